// Controls that narrow a view. What they hold is in the address.

import { h, withValue } from "../core/dom.js";
import { amend, changed, here } from "../core/router.js";
import { cut, short, words } from "../core/text.js";
import { absolute, fromField, now, toField, UNITS } from "../core/time.js";
import { icon } from "./icons.js";

/** @typedef {{label: string, href: string, current: boolean, count?: number, tone?: Tone}} Tab */

/** @param {string} label @param {Tab[]} choices @param {"tabs" | "segments"} [look] */
export function tabs(label, choices, look = "tabs") {
  const tab = (/** @type {Tab} */ { label, href, current, count, tone }) =>
    h("a", { href, "aria-current": current && "page" }, label, count !== undefined && pill(count, tone));
  return h(`nav.${look}`, { "aria-label": label }, choices.map(tab));
}

/** @param {number} count @param {Tone} [tone] */
export const pill = (count, tone) => h("span.pill", { class: count > 0 && tone }, short(count));

/** Sets one parameter. @param {string} name @param {string} current @param {Record<string, string>} labels */
export function segments(name, current, labels) {
  const choices = Object.entries(labels).map(([value, label]) => {
    return { label, href: changed({ [name]: value }), current: value === current };
  });
  return tabs(words(name), choices, "segments");
}

/** @type {Map<string, number>} */
const typing = new Map();

/** @param {string} name @param {string} label */
export function searchBox(name, label) {
  const { path, query } = here();
  const oninput = withValue((value) => {
    clearTimeout(typing.get(name));
    typing.set(
      name,
      setTimeout(() => here().path === path && amend({ [name]: value }), 300),
    );
  });
  const field = { type: "search", placeholder: label, "aria-label": label, spellcheck: "false", autocomplete: "off" };
  return h("div.search", { key: name }, icon("search"), h("input", { ...field, value: query[name] ?? "", oninput }));
}

/** @param {string} label @param {string} value @param {[string, string][]} choices @param {(value: string) => void} take */
export function select(label, value, choices, take) {
  const all = choices.some(([choice]) => choice === value) ? choices : [...choices, [value, value]];
  const options = all.map(([value, text]) => h("option", { key: value, value }, cut(text, 80)));
  return h("select", { key: label, "aria-label": label, value, onchange: withValue(take) }, options);
}

/** @param {string} name @param {string} label @param {[string, string][]} choices */
export function dropdown(name, label, choices) {
  return select(label, here().query[name] ?? "", choices, (value) => amend({ [name]: value }));
}

/** @type {[string, string][]} */
const PERIODS = [
  ["", "Any time"],
  ["15m", "Last 15 minutes"],
  ["1h", "Last hour"],
  ["24h", "Last 24 hours"],
  ["7d", "Last 7 days"],
  ["range", "Between two times"],
];

/** Sets `since` to a length of time, or `since` and `until` to two times. */
export function periodFilter() {
  const { query } = here();
  const isRange = !!query.until || /^\d{4}-/.test(query.since ?? "");
  const iso = (/** @type {number} */ time) => (Number.isNaN(time) ? undefined : new Date(time).toISOString());
  const choose = (/** @type {string} */ since) =>
    amend(since === "range" ? { since: iso(now() - UNITS.h), until: iso(now()) } : { since, until: undefined });
  const edge = (/** @type {string} */ name) => {
    const time = Date.parse(query[name] ?? "");
    const onchange = withValue((value) => amend({ [name]: iso(fromField(value)) }));
    const value = Number.isNaN(time) ? "" : toField(time);
    return h("input", { key: name, type: "datetime-local", step: 1, "aria-label": words(name), value, onchange });
  };
  return [
    select("Period", isRange ? "range" : (query.since ?? ""), PERIODS, choose),
    isRange && h("div.actions", edge("since"), "to", edge("until")),
  ];
}

/** Filters that came with a link, each of which can be removed. @param {string[]} names */
export function chips(names) {
  const { query } = here();
  return names.map((name) => {
    const [value, href] = [query[name], changed({ [name]: undefined })];
    const shown = value && (name.startsWith("due_") ? absolute(value, "day") : cut(value, 60));
    return (
      shown && h("a.chip", { href, title: "Remove this filter" }, h("span.muted", words(name)), shown, icon("close"))
    );
  });
}
