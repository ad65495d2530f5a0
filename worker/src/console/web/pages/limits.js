// The limits on concurrency and rate: their use, their backlog and their busiest keys.

import { inWords, limitButtons } from "../actions/limits.js";
import { h } from "../core/dom.js";
import { live } from "../core/live.js";
import { to } from "../core/router.js";
import { cut, number } from "../core/text.js";
import { meter } from "../ui/charts.js";
import { amount, card, empty, facts, heading, link, loaded, notice, twoLines } from "../ui/parts.js";
import { list, table } from "../ui/table.js";

/** @param {Api.Limit} limit */
const limitHref = ({ name }) => to("limit/{name}", { name });

/** @param {Api.LimitKey} counts */
const keyName = ({ key }, length = 300) => (typeof key === "string" ? cut(key, length) : h("span.muted", "none"));

/** @param {number} running @param {number | null | undefined} most */
function use(running, most) {
  if (!most) return amount(running);
  const bar = meter("Use", Math.max(most, running), [["busy", running]]);
  return h("div.share", bar, `${number(running)} of ${number(most)}`);
}

/** With `per`, the concurrency bounds each key, and not the sum. @param {Api.Limit} limit */
const totalUse = ({ running, concurrency, per }) => use(running, per ? undefined : concurrency);

/** @param {Api.Limit} limit */
function summary(limit) {
  const { burst, per, configured } = limit;
  const values = [inWords(limit), burst > 1 && ` in bursts of ${number(burst)}`, per && ` per ${cut(per, 60)}`];
  return twoLines([link(limitHref(limit), limit.name), configured && h("span.tag", "changed")], values);
}

/** @param {Api.Limit} limit */
function busiest({ busiest_keys }) {
  const tag = (/** @type {Api.LimitKey} */ it) =>
    h("span.tag", keyName(it, 24), it.waiting > 0 && ` · ${number(it.waiting)} waiting`);
  return busiest_keys.length > 0 && h("div.tags", busiest_keys.slice(0, 3).map(tag));
}

/** @type {Page} */
export const limitsPage = () => () => {
  /** @type {Column<Api.Limit>[]} */
  const columns = [
    { title: "Limit", kind: "main", cell: summary },
    { title: "Busiest keys", kind: "wide", cell: busiest },
    { title: "Running", kind: "number", cell: totalUse },
    { title: "Waiting", kind: "number", cell: ({ waiting }) => amount(waiting) },
    { title: "Actions", kind: "actions", cell: (limit) => h("div.actions", limitButtons(limit, "small")) },
  ];
  return [
    heading("Limits", { below: "Limits apply across the whole fleet. Waiting for a limit does not use an attempt." }),
    list(live("limits"), { columns, href: limitHref, key: ({ name }) => name }, empty("No worker has reported in")),
  ];
};

/** @type {Page} */
export const limitPage = (name) => () =>
  loaded(live("limits/{name}", { name }), (limit) => [
    heading(limit.name, { above: link(to("limits"), "Limits"), actions: limitButtons(limit) }),
    limit.configured && notice("warn", `An operator has changed it. The settings have ${inWords(limit.configured)}.`),
    h("div.split", card("Busiest keys", keyTable(limit)), card("Details", details(limit))),
  ]);

/** @param {Api.Limit} limit */
function keyTable({ busiest_keys, per, concurrency }) {
  if (!per) return empty("It has no keys", "All its commands share one count.");
  if (busiest_keys.length === 0) return empty("No key is busy");
  return table(busiest_keys, {
    key: ({ key }) => key ?? "",
    columns: [
      { title: "Key", kind: "main", cell: (it) => h("div.first", keyName(it)) },
      { title: "Running", kind: "number", cell: ({ running }) => use(running, concurrency) },
      { title: "Waiting", kind: "number", cell: ({ waiting }) => amount(waiting) },
    ],
  });
}

/** @param {Api.Limit} limit */
function details({ name, concurrency, rate, burst, per, running, waiting, types }) {
  const commands = types.map((type) => h("div", link(to("commands", { type }), type)));
  return facts([
    ["Concurrency", concurrency && number(concurrency)],
    ["Rate", rate],
    ["Burst", rate && number(burst)],
    ["Per", per],
    ["Running", number(running)],
    ["Waiting", number(waiting)],
    ["Commands", name === "heavy" ? link(to("commands", { heavy: "true" }), "All heavy ones") : commands],
  ]);
}
