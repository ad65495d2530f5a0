// A saga's timeouts as a diagram: time runs down, and each timeout is a line from its request to its end.

import { h } from "../core/dom.js";
import { to } from "../core/router.js";
import { words } from "../core/text.js";
import { absolute } from "../core/time.js";
import { badge, link, toneOf, when } from "./parts.js";

/** Lines beyond these share the last lane. */
const MAX_LANES = 8;
const MAX_CHANGES = 300;

/** @param {Api.TimeoutNames} timeout */
export const timeoutName = (timeout) => timeout.timeout_type ?? timeout.timeout_id;

/** @param {Api.TimeoutItem} timeout */
export const standing = (timeout) => (timeout.is_failed ? "Failed" : timeout.is_overdue ? "Overdue" : timeout.status);

/** @param {Api.HistoryEntry} change */
export function describeChange({ kind, source, due_time, requested_change, reason }) {
  if (kind === "Rejected") return `${requested_change ?? "A change"} refused: ${words(reason ?? "").toLowerCase()}`;
  const by = kind === "Triggered" ? "It fired" : source === "Operator" ? "By an operator" : "By the saga";
  return due_time && kind.startsWith("Re") ? `${by}, due ${absolute(due_time)}` : by;
}

/** @param {Api.SagaTimeline} saga @param {string} [own] the timeout to bring out */
export function timeline({ timeouts, changes, truncated }, own) {
  /** @param {Api.TimeoutNames} of @param {Step["at"]} at @param {string} status @param {string} text @returns {Step} */
  const step = (of, at, status, text) => ({
    at,
    marks: [[of.timeout_id, toneOf(status)]],
    title: [badge(status), link(to("timeout/{id}", { id: of.timeout_id }), timeoutName(of))],
    text: h("small", text),
    standsOut: of.timeout_id === own,
  });
  const past = changes.slice(-MAX_CHANGES).map((it) => step(it, it.changed_at, it.kind, describeChange(it)));
  const open = timeouts.filter(({ status }) => status === "Pending").slice(0, MAX_CHANGES);
  const ahead = open.map((it) =>
    step(it, it.due_time, standing(it), it.is_overdue || it.is_failed ? "It was due" : "It will fire"),
  );
  const isCut = truncated || changes.length > MAX_CHANGES;
  return [diagram(past, ahead, "Still to fire"), isCut && h("p.cut", "This saga has more changes than are shown.")];
}

/**
 * One row of a diagram.
 * @typedef {object} Step
 * @property {string | null | undefined} at
 * @property {[string, Tone][]} marks the lines on which it has a dot
 * @property {View} title
 * @property {View} text
 * @property {boolean} [standsOut]
 */

/** @param {Step[]} past @param {Step[]} ahead @param {string} divider the words between the two */
export function diagram(past, ahead, divider) {
  const steps = [...past, ...(ahead.length > 0 ? [undefined, ...ahead] : [])];

  /** @type {Map<string, {lane: number, first: number, last: number}>} */
  const lines = new Map();
  steps.forEach((step, at) => {
    for (const [id] of step?.marks ?? []) lines.set(id, { lane: 0, first: lines.get(id)?.first ?? at, last: at });
  });
  /** The row at which each lane is free again. @type {number[]} */
  const lanes = [];
  for (const line of lines.values()) {
    const free = lanes.findIndex((last) => last < line.first);
    line.lane = free >= 0 ? free : Math.min(lanes.length, MAX_LANES - 1);
    lanes[line.lane] = Math.max(lanes[line.lane] ?? 0, line.last);
  }

  const rows = steps.map((step, at) => {
    const crossing = [...lines.values()].filter(({ first, last }) => first <= at && at <= last);
    const cells = lanes.map((_, lane) => {
      const here = crossing.filter((line) => line.lane === lane);
      const ends = [here.some(({ first }) => first < at) && "above", here.some(({ last }) => at < last) && "below"];
      const mark = step?.marks.find(([id]) => lines.get(id)?.lane === lane);
      return h("span.lane", { class: ends.filter(Boolean).join(" ") }, mark && h("i", { class: mark[1] }));
    });
    const graph = h("div.lanes", { "aria-hidden": "true" }, cells);
    if (!step) return h("li.ahead.divider", graph, h("span", divider));
    return h(
      "li",
      { class: `${at > past.length ? "ahead" : "past"}${step.standsOut ? " own" : ""}` },
      graph,
      h("div.step", h("div", step.title), step.text),
      when(step.at),
    );
  });
  return h("ol.timeline", rows);
}
