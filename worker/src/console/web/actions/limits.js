// Change a limit, and reset it.

import { address, request } from "../core/api.js";
import { h, withValue } from "../core/dom.js";
import { may } from "../core/session.js";
import { number } from "../core/text.js";
import { ask, field, subjects } from "../ui/dialog.js";
import { button } from "../ui/parts.js";

/** `2 at once, 10/s`. @param {Api.LimitValues} values */
export function inWords({ concurrency, rate }) {
  return [concurrency && `${number(concurrency)} at once`, rate].filter(Boolean).join(", ");
}

/** @param {Api.Limit} limit */
function change({ name, concurrency, rate, per }) {
  const before = { concurrency: String(concurrency ?? ""), rate: rate ?? "" };
  const form = { ...before };
  /** @typedef {keyof typeof form} Name */
  const input = (/** @type {Name} */ name) =>
    h("input", { value: form[name], oninput: withValue((value) => Object.assign(form, { [name]: value })) });
  // A value that is not changed is not sent, so it goes on following the settings.
  const changed = (/** @type {Name} */ name) => (form[name].trim() === before[name] ? undefined : form[name].trim());
  const problem = () => {
    if (changed("concurrency") === "" || changed("rate") === "") return "You can change a value, but not remove it.";
    return /^\d{0,9}$/.test(form.concurrency.trim()) ? undefined : "The concurrency is a whole number, such as 4.";
  };
  const scope = per ? `for each ${per.startsWith("/") ? `value of ${per}` : per}` : "in the whole fleet";
  ask({
    title: "Change this limit",
    body: () => [
      subjects([name]),
      field("Concurrency", input("concurrency"), `The maximum number of commands that run concurrently, ${scope}.`),
      field("Rate", input("rate"), `How often commands start, ${scope}: 10/s, 100/m or 5/10s.`),
      h(
        "p.result",
        { class: problem() && "bad" },
        problem() ?? "The change applies until you reset it. Running commands continue.",
      ),
    ],
    ready: () => !problem() && Boolean(changed("concurrency") ?? changed("rate")),
    confirm: () => "Change",
    run: () => {
      const most = changed("concurrency");
      const values = { concurrency: most && Number(most), rate: changed("rate") };
      return request("PUT", address("limits/{name}", { name }), values);
    },
  });
}

/** @param {string} name @param {Api.LimitValues} configured */
function reset(name, configured) {
  ask({
    title: "Reset this limit",
    body: () => [subjects([name]), h("p", `The workers' settings apply again: ${inWords(configured)}.`)],
    confirm: () => "Reset",
    run: () => request("DELETE", address("limits/{name}", { name })),
  });
}

/** @param {Api.Limit} limit */
export function limitButtons(limit, kind = "") {
  const { name, configured } = limit;
  if (!may("limits:manage")) return undefined;
  return [
    configured && button("Reset", () => reset(name, configured), { icon: "replay", kind }),
    button("Change", () => change(limit), { icon: "edit", kind }),
  ];
}
