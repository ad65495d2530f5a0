// A flow's steps on a time axis.

import { h } from "../core/dom.js";
import { FlowTree } from "../core/flow.js";
import { to } from "../core/router.js";
import { counted, cut, number, reason } from "../core/text.js";
import { absolute, measured, now, relative } from "../core/time.js";
import { badge, link, toneOf } from "./parts.js";

/** @import { Step } from "../core/flow.js" */

/** Deeper steps are indented no further. */
const MAX_INDENT = 8;
/** A click on a fold shows so many more. */
const UNFOLDED_AT_ONCE = 100;

/** @typedef {string | null | undefined} Time */

/** A part of a bar. With no end, it still goes on. @typedef {[look: string, from: Time, to: Time]} Span */

/** Its status, with a scheduled command told from one that waits in the backlog. @param {Api.Command} command */
export const standing = ({ status, waiting_for: wait }) => (wait?.reason === "DueTime" ? "Scheduled" : status);

/** @param {Time} from @param {Time} until */
const length = (from, until) => measured(Math.max(0, (until ? Date.parse(until) : now()) - Date.parse(from ?? "")));

export class FlowChart {
  /** @type {Set<string>} */
  #unfolded = new Set();
  /** The page is drawn far more often than its answer changes. @type {{flow: Api.Flow, view: View} | undefined} */
  #drawn;

  /** @param {string} own the id of the command to bring out */
  constructor(own) {
    this.own = own;
  }

  /** @param {Api.Flow} flow */
  view(flow) {
    if (this.#drawn?.flow !== flow) this.#drawn = { flow, view: this.#draw(flow) };
    return this.#drawn.view;
  }

  /** @param {Api.Flow} flow */
  #draw(flow) {
    // The axis ends with the last thing that has happened, so that a long wait after it does not squeeze the rest.
    const start = flow.commands.reduce((first, it) => Math.min(first, Date.parse(it.received_at)), Infinity);
    const end = flow.commands.reduce(
      (last, it) => Math.max(last, it.status === "Running" ? now() : Date.parse(it.finished_at ?? it.received_at)),
      start + 1,
    );
    const share = (/** @type {Time} */ time) =>
      time ? Math.max(0, Math.min(1, (Date.parse(time) - start) / (end - start))) : 1;
    const bar = (/** @type {Span} */ [look, from, until]) =>
      from && h("i", { class: look, vars: { from: share(from), to: share(until) } });
    const rows = new FlowTree(flow, this.own).rows(this.#unfolded).map((row) => {
      const { key, depth, command } = Array.isArray(row) ? row[0] : row;
      const { name, note, status, spans } = Array.isArray(row) ? this.#fold(row) : describe(row);
      const look = Array.isArray(row) ? "fold" : command?.id === this.own && "own";
      return h(
        "li",
        { key, class: look, vars: { depth: Math.min(depth, MAX_INDENT) } },
        h("div.name", h("div.first", name), h("small", note)),
        h("div.state", status && badge(status)),
        h("div.track", { "aria-hidden": "true" }, spans.map(bar)),
      );
    });
    const ticks = ["0", measured((end - start) / 2), measured(end - start)].map((text) => h("span", text));
    const axis = h("li.axis", h("div.name", `From ${absolute(start)}`), h("div.state"), h("div.track", ticks));
    return h("ol.flow", axis, rows);
  }

  /** @param {Step[]} steps @returns {Row} */
  #fold(steps) {
    const commands = steps.flatMap(({ command }) => command ?? []);
    const types = new Set(commands.map(({ type }) => type));
    const onclick = () => {
      for (const { key } of steps.slice(0, UNFOLDED_AT_ONCE)) this.#unfolded.add(key);
      this.#drawn = undefined;
    };
    const what = types.size === 1 ? cut([...types][0], 200) : `of ${counted(types.size, "type")}`;
    const statuses = [...Map.groupBy(commands, standing)];
    const [from, ends] = [commands.map((it) => it.received_at), commands.map((it) => it.finished_at)];
    const inOrder = (/** @type {Time[]} */ times) =>
      times.toSorted((a, b) => Date.parse(a ?? "") - Date.parse(b ?? ""));
    return {
      name: h("button", { type: "button", onclick }, `${number(steps.length)} more ${what}`),
      note: statuses.map(([status, all]) => `${number(all.length)} ${status.toLowerCase()}`).join(", "),
      spans: [["span", inOrder(from)[0], ends.every(Boolean) ? inOrder(ends).at(-1) : undefined]],
    };
  }
}

/** @typedef {{name: View, note: View, status?: string, spans: Span[]}} Row */

/** @param {Step} step @returns {Row} */
function describe({ command, batch, saga }) {
  if (batch) {
    const { id, total, completed, failed, created_at, completed_at } = batch;
    const status = completed_at ? "Completed" : failed > 0 ? "Failed" : "Running";
    return {
      name: [link(to("batch/{id}", { id }), id), h("span.tag", "batch")],
      note: `${number(completed)} of ${number(total)} completed${failed > 0 ? `, ${number(failed)} failed` : ""}`,
      status,
      spans: [[`span ${toneOf(status)}`, created_at, completed_at]],
    };
  }
  if (saga) {
    const {
      id,
      type,
      key,
      started_at,
      completed_at,
      timeouts: [next],
    } = saga;
    const status = completed_at ? "Completed" : "Open";
    return {
      name: [link(to("saga/{id}", { id }), type), h("span.tag", "saga")],
      note: [cut(key, 100), next && ` · “${cut(next.name, 80)}” fires ${relative(next.due_time)}`],
      status,
      spans: [[`span ${toneOf(status)}`, started_at, completed_at]],
    };
  }
  const it = /** @type {Api.Command} */ (command);
  const { id, type, status, received_at, due_time, started_at, finished_at, waiting_for: wait } = it;
  const due = due_time ?? received_at;
  const before = it.attempts > 1 ? counted(it.attempts, "attempt") : `waited ${length(due, started_at)}`;
  const times = wait
    ? `waits for ${cut(wait.detail, 200)}${wait.until ? ` (${relative(wait.until)})` : ""}`
    : started_at && `${before}, ran ${length(started_at, finished_at)}`;
  return {
    name: [link(to("command/{id}", { id }), type), h("span.aside", cut(id, 100))],
    note: times && reason(times),
    status: standing(it),
    spans: [
      ["delay", due_time && received_at, due_time],
      [wait?.stuck ? "wait warn" : "wait", wait?.reason !== "DueTime" ? due : undefined, started_at ?? finished_at],
      [`run ${toneOf(status)}`, started_at, finished_at],
    ],
  };
}
