// Controls that narrow a view. What they hold is in the address.

import { h, withValue } from "../core/dom.js";
import { amend, changed, here } from "../core/router.js";
import { cut, short, words } from "../core/text.js";
import { absolute } from "../core/time.js";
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
