// The small pieces that pages are made of.

import { h } from "../core/dom.js";
import { refresh } from "../core/live.js";
import { to } from "../core/router.js";
import { cut, number, reason, words } from "../core/text.js";
import { absolute, relative } from "../core/time.js";
import { icon } from "./icons.js";

/** @import { Icon } from "./icons.js" */

/** @type {[Tone, string[]][]} */
const TONES = [
  [
    "good",
    ["Completed", "Succeeded", "Triggered", "Fired", "Started", "Handled", "Accepted", "Alive", "Active", "resolved"],
  ],
  [
    "bad",
    [
      "Failed",
      "FailedAgain",
      "Crashed",
      "Undeliverable",
      "Denied",
      "Dead",
      "NoHandler",
      "ToErase",
      "unresolved",
      "error",
    ],
  ],
  ["warn", ["Overdue", "Stuck", "Paused", "Lapsed", "Rejected", "Refused", "warning"]],
  ["busy", ["Running", "Pending", "Sent", "Requested", "Rescheduled", "Open", "Set", "Moved", "retryIssued"]],
];

/** @param {string} status */
export const toneOf = (status) => TONES.find(([, statuses]) => statuses.includes(status))?.[0] ?? "plain";

/** @param {string} status as the API spells it */
export function badge(status) {
  return h("span.badge", { class: toneOf(status) }, status === "retryIssued" ? "Replayed" : words(status));
}

/** @param {string} href @param {string} text */
export const link = (href, text) => h("a", { href }, cut(text, 300));

/**
 * @param {string} label @param {(() => unknown) | string} action a handler, or an address
 * @param {{icon?: Icon, kind?: string, disabled?: boolean}} [options]
 */
export function button(label, action, { icon: name, kind, disabled } = {}) {
  const inside = [name && icon(name), label];
  if (typeof action === "string") return h("a.button", { key: label, class: kind, href: action }, inside);
  return h("button.button", { key: label, class: kind, type: "button", disabled, onclick: () => action() }, inside);
}

/** @param {View} title @param {{above?: View, beside?: View, below?: View, actions?: View}} [parts] */
export function heading(title, { above, beside, below, actions } = {}) {
  return h(
    "header.heading",
    h(
      "div.titles",
      above && h("div.crumbs", above),
      h("div.title", h("h1", title), beside),
      below && h("p.muted", below),
    ),
    h("div.actions", actions),
  );
}

/** @param {string} title @param {View} body @param {View} [tools] */
export function card(title, body, tools) {
  return h(
    "section.card",
    { key: title, "aria-label": title },
    h("header", h("h2", title), h("div.actions", tools)),
    body,
  );
}

/** Pairs with no value are left out. @param {[string, View][]} pairs */
export function facts(pairs) {
  const given = pairs.filter(([, value]) => value || value === 0);
  return h(
    "dl.facts",
    given.map(([name, value]) => h("div", { key: name }, h("dt", name), h("dd", value))),
  );
}

/** @param {Tone} tone @param {View} text @param {View} [actions] */
export function notice(tone, text, actions) {
  const role = tone === "bad" ? "alert" : undefined;
  return h("div.notice", { class: tone, role }, icon(tone), h("div.words", text), actions && h("div.actions", actions));
}

/** @param {string} title @param {View} [advice] @param {"empty" | "good" | "bad" | "search"} [kind] */
export function empty(title, advice, kind = "empty") {
  return h(
    "div.empty",
    { class: kind === "search" ? "unfound" : kind },
    icon(kind),
    h("strong", title),
    advice && h("p", advice),
  );
}

/**
 * Shows an answer, or that it is on its way, or why there is none.
 * @template T
 * @param {Live<T>} answer @param {(data: T) => View} show
 */
export function loaded({ data, error }, show) {
  if (data !== undefined) return show(data);
  if (!error) return h("div.loading", { role: "status", "aria-label": "Loading" }, h("i"), h("i"), h("i"));
  if (error.status === 404) return empty("Not found", reason(error), "search");
  return empty("This cannot be shown", [h("span", reason(error)), button("Try again", refresh)], "bad");
}

/** How long ago, with the time itself on hover. @param {string | null | undefined} time */
export const ago = (time) => time && h("time", { datetime: time, title: absolute(time) }, relative(time));

/** Both how long ago and the time itself. @param {string | null | undefined} time */
export const when = (time) => time && h("span.when", ago(time), h("small", absolute(time)));

/** @param {View} first @param {View} second */
export const twoLines = (first, second) => [h("div.first", first), second && h("div.second", second)];

/** @param {number} count @param {string} [href] @param {Tone} [tone] */
export function amount(count, href, tone) {
  if (count === 0) return h("span.muted", "0");
  return h(href ? "a.amount" : "span.amount", { href, class: tone }, number(count));
}

/** The address of the sagas whose messages have this aggregate, if it is a saga's. @param {string | null | undefined} aggregate */
export function sagasOf(aggregate) {
  const [, type, key] = /^saga:([^:]+):(.*)$/s.exec(aggregate ?? "") ?? [];
  return type && to("sagas", { status: "All", type, key });
}

/** An id, which one click selects. @param {string | undefined} text */
export const identifier = (text) => text && h("code.id", cut(text, 2000));
