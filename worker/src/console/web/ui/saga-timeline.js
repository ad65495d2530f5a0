// One of the fleet's own sagas as a diagram. Its messages are one line, and each timeout is another.

import { changeButtons } from "../actions/timeouts.js";
import { h } from "../core/dom.js";
import { members } from "../core/json.js";
import { to } from "../core/router.js";
import { counted, cut } from "../core/text.js";
import { absolute } from "../core/time.js";
import { code } from "./code.js";
import { badge, link, toneOf } from "./parts.js";
import { diagram, standing } from "./timeline.js";

/** @import { Step } from "./timeline.js" */

const MESSAGES = "messages";

/** @param {string} id @param {string} type */
const commandLink = (id, type) => link(to("command/{id}", { id }), type);

/** @param {Api.SagaTimeoutEntry} entry */
function describe({ change, name, due_time }) {
  const verb = change === "Dropped" ? "Ended" : change;
  return `${verb} “${cut(name, 80)}”${due_time ? ` to ${absolute(due_time)}` : ""}`;
}

/** @param {Api.SagaEntry} entry @param {string} json the same, as it came @returns {Step} */
function pastStep({ at, kind, command_id, command_type, timeouts, state_changed, completes }, json) {
  const changed = timeouts.filter(({ change }) => change !== "Fired");
  /** @type {Step["marks"]} */
  const marks = timeouts.map(({ id, change }) => [id, toneOf(change)]);
  if (!command_id) {
    const title = timeouts.map(({ change, type }) => [badge(change), h("strong", cut(type, 300))]);
    return { at, marks, title, text: changed.map((it) => h("small", `${describe(it)}, by an operator`)) };
  }
  const status = kind === "Handled" && changed.length < timeouts.length ? "Fired" : kind;
  const state = members(json).get("state");
  return {
    at,
    marks: [[MESSAGES, toneOf(status)], ...marks],
    title: [badge(status), commandLink(command_id, command_type ?? command_id)],
    text: [
      kind === "Ignored" && h("small", "It came after the saga had completed"),
      changed.map((it) => h("small", describe(it))),
      completes && h("small", "Completed the saga"),
      state_changed &&
        (state ? h("details", h("summary", "Changed the state"), code(state)) : h("small", "Changed the state")),
    ],
  };
}

/**
 * @param {Api.SagaDetail} saga @param {string} json the same, as it came
 * @param {Api.TimeoutItem[]} records its timeouts as an operator changes them
 */
export function sagaTimeline({ history, history_omitted, unfinished, timeouts, status }, json, records) {
  const entries = members(json);
  const past = history.map((entry, index) => pastStep(entry, entries.get(index) ?? "{}"));

  const commandOf = (/** @type {Api.SagaTimeout} */ { id, version }) => `${id}-${version}`;
  const recordOf = (/** @type {Api.SagaTimeout | undefined} */ timeout) =>
    records.find(({ timeout_id }) => timeout_id === timeout?.id);
  /** @type {Step[]} */
  const waiting = unfinished.map(({ id, type, status, received_at, error }) => {
    const timeout = timeouts.find((it) => commandOf(it) === id);
    // A timeout whose handler has started can no longer be changed.
    const record = status !== "Running" && recordOf(timeout);
    const lines = timeout ? [MESSAGES, timeout.id] : [MESSAGES];
    return {
      at: received_at,
      marks: lines.map((line) => [line, toneOf(status)]),
      title: [badge(status), commandLink(id, type)],
      text: [
        timeout && h("small", `“${cut(timeout.name, 80)}” has fallen due`),
        error && h("small", cut(error, 300)),
        record && h("div.actions", changeButtons([record], "small")),
      ],
    };
  });
  /** @type {Step[]} */
  const pending = timeouts
    .filter((timeout) => !unfinished.some(({ id }) => id === commandOf(timeout)))
    .map((timeout) => {
      const { id, name, type, due_time } = timeout;
      const record = recordOf(timeout);
      const status = record ? standing(record) : "Pending";
      const asked = record?.pending_operation && `. ${record.pending_operation.change} requested`;
      return {
        at: due_time,
        marks: [[id, toneOf(status)]],
        title: [badge(status), record ? link(to("timeout/{id}", { id }), type) : h("strong", cut(type, 300))],
        text: [
          h("small", `“${cut(name, 80)}” will fire`, asked),
          record && h("div.actions", changeButtons([record], "small")),
        ],
      };
    });
  const ahead = [...waiting, ...pending];
  return [
    history_omitted > 0 && h("p.cut", `It no longer has its first ${counted(history_omitted, "step")}.`),
    diagram(past, ahead, "Still to come"),
    status === "Open" && ahead.length === 0 && h("p.cut", "It has no pending timeout, and waits for a message."),
  ];
}
