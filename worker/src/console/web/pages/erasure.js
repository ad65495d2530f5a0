// Finds a person's data, and erases it. The text never goes into an address, which the browser would remember.

import { post } from "../core/api.js";
import { h, withValue } from "../core/dom.js";
import { live } from "../core/live.js";
import { go, to } from "../core/router.js";
import { may } from "../core/session.js";
import { counted, cut, number, reason, words } from "../core/text.js";
import { ask, awaited, field, subjects } from "../ui/dialog.js";
import { badge, button, card, empty, heading, loaded, notice, twoLines } from "../ui/parts.js";
import { table } from "../ui/table.js";
import { jobLayout } from "./jobs.js";

/** What goes only if the request says so. */
const CONSENTS = {
  unfinished: "Also cancel and erase unfinished commands, and drop unsent messages",
  streams: "Also delete every event stream that contains the text, with all its events",
};

/** @type {Page} */
export const erasurePage = () => {
  const form = { typed: "", unfinished: false, streams: false };
  /** @type {{containing: string, answer: Live<Api.Erasure>} | undefined} */
  let search;

  const onsubmit = (/** @type {Event} */ event) => {
    event.preventDefault();
    const containing = form.typed;
    search = { containing, answer: awaited(post("erasures", {}, { containing, dry_run: true })) };
  };
  const oninput = withValue((typed) => {
    Object.assign(form, { typed, unfinished: false, streams: false });
    search = undefined;
  });
  const goes = (/** @type {Api.ErasureFinding} */ { erased, needs }) => (needs ? form[needs] : erased);

  /** @param {string} containing @param {string} what */
  const confirm = (containing, what) =>
    ask({
      title: `Erase ${what}`,
      body: () => [
        subjects([containing]),
        h(
          "p",
          "This cannot be undone. The audit log records who asked and how many records were erased, but not the text.",
        ),
      ],
      confirm: () => "Erase permanently",
      danger: true,
      run: async () => {
        /** @type {Api.Erasure} */
        const { job } = await post("erasures", {}, { containing, unfinished: form.unfinished, streams: form.streams });
        go(to("job/{id}", { id: job?.id }));
      },
    });

  /** @param {string} containing @param {Api.Erasure} erasure */
  const findings = (containing, { found, complete }) => {
    const all = found ?? [];
    if (all.length === 0 && complete) return h("section.card", empty("Nothing has this text", undefined, "good"));
    const count = all.filter(goes).reduce((sum, finding) => sum + finding.count, 0);
    const what = `${complete ? "" : "at least "}${counted(count, "record")}`;
    const consents = /** @type {(keyof typeof CONSENTS)[]} */ (Object.keys(CONSENTS))
      .filter((name) => !complete || all.some(({ needs }) => needs === name))
      .map((name) => {
        const onchange = () => Object.assign(form, { [name]: !form[name] });
        return h(
          "label.choice",
          { key: name },
          h("input", { type: "checkbox", checked: form[name], onchange }),
          CONSENTS[name],
        );
      });
    const erase = button(`Erase ${what}`, () => confirm(containing, what), {
      kind: "danger",
      disabled: count === 0 && !!complete,
    });
    return [
      !complete &&
        notice("warn", "There is more than can be searched while you wait. The erasure searches everything."),
      card("What has the text", [
        findingsTable(all, goes),
        h("div.stack.padded.ruled", consents, h("div.actions", erase)),
      ]),
    ];
  };

  return () => {
    if (!may("erasures:manage")) return empty("Only an admin can erase data");
    const [earlier, last] = [live("jobs", { kind: "data", per_page: 10 }).data, search];
    const input = h("input", {
      autofocus: true,
      autocomplete: "off",
      spellcheck: "false",
      placeholder: "ada@example.com",
      oninput,
    });
    const isSearching = !!last && !last.answer.data && !last.answer.error;
    return [
      heading("Erasure", {
        below:
          "Erases a text from all data that Ackwell stores. Backups, and messages still in the broker, are not affected.",
      }),
      h(
        "form.card.stack.padded",
        { onsubmit },
        field(
          "Text to erase",
          input,
          "At least six characters. The search ignores letter case, and also matches inside longer words.",
        ),
        h("div.actions", h("button.button.primary", { disabled: !form.typed.trim() || isSearching }, "Find it")),
      ),
      last?.answer.error
        ? notice("bad", reason(last.answer.error.message.replace("`containing`", "the text")))
        : last && loaded(last.answer, (erasure) => findings(last.containing, erasure)),
      !!earlier?.length && card("Latest erasures", table(earlier, jobLayout)),
    ];
  };
};

/** @param {Api.ErasureFinding[]} all @param {(finding: Api.ErasureFinding) => boolean} goes */
function findingsTable(all, goes) {
  const name = (/** @type {Api.ErasureFinding} */ { kind, needs }) =>
    words(needs === "unfinished" ? `unfinished ${kind}` : kind);
  const which = (/** @type {Api.ErasureFinding} */ { kind, ids, count }) =>
    kind === "settings"
      ? "Workers write these records from their settings or code, so change them there."
      : cut(ids.join(", "), 1000) + (count > ids.length ? ", …" : "");
  return table(all, {
    key: name,
    columns: [
      { title: "Kind", kind: "main", cell: (it) => twoLines(name(it), which(it)) },
      { title: "Count", kind: "number", cell: ({ count }) => number(count) },
      { title: "Plan", cell: (it) => badge(goes(it) ? "ToErase" : "ToKeep") },
    ],
  });
}
