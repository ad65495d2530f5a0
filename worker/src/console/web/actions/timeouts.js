// Reschedule, trigger, cancel and forget.

import { address, get, post, readContent, request } from "../core/api.js";
import { h } from "../core/dom.js";
import { go, to } from "../core/router.js";
import { may } from "../core/session.js";
import { counted, words } from "../core/text.js";
import { ask, awaited, subjects } from "../ui/dialog.js";
import { Draft } from "../ui/draft.js";
import { done, track } from "../ui/outcomes.js";
import { button, loaded, notice } from "../ui/parts.js";
import { timeoutName } from "../ui/timeline.js";
import { DueForm } from "./due-form.js";
import { MAX_ITEMS, paceField } from "./jobs.js";

/** @typedef {"reschedule" | "trigger" | "cancel" | "forget"} Verb */

/** @type {Record<Verb, {icon?: import("../ui/icons.js").Icon, effect: string}>} */
const VERBS = {
  reschedule: { icon: "clock", effect: "The endpoint is asked to change the due time." },
  trigger: {
    icon: "trigger",
    effect: "The endpoint is asked to fire the timeout immediately, and the saga acts as if the time had come.",
  },
  cancel: { icon: "close", effect: "The endpoint is asked to cancel the timeout. This cannot be undone." },
  forget: {
    effect: "Only Ackwell's record is deleted. The endpoint is not notified, and still fires pending timeouts.",
  },
};
const CHANGES = /** @type {const} */ (["reschedule", "trigger", "cancel"]);

export const mayManageTimeouts = () => may("error:timeouts:manage");

/** @param {Api.TimeoutNames} timeout */
const label = (timeout) => [timeoutName(timeout), timeout.correlation_value].filter(Boolean).join(" · ");

/** @param {Api.TimeoutItem[]} timeouts @param {() => void} [after] */
export function timeoutButtons(timeouts, after) {
  if (!mayManageTimeouts()) return undefined;
  return [changeButtons(timeouts, "", after), button("Forget", () => askAbout("forget", timeouts, after))];
}

/** @param {Api.TimeoutItem[]} timeouts @param {"" | "small"} size @param {() => void} [after] */
export function changeButtons(timeouts, size, after) {
  if (!mayManageTimeouts()) return undefined;
  const open = timeouts.filter(({ status, management_address }) => status === "Pending" && management_address);
  const disabled = open.every((timeout) => timeout.pending_operation);
  const change = (/** @type {Verb} */ verb) => {
    const isLikely = verb === (open.every((it) => it.is_overdue) ? "trigger" : "reschedule");
    const kind = size || (isLikely ? "primary" : "");
    return button(words(verb), () => askAbout(verb, open, after), { icon: VERBS[verb].icon, kind, disabled });
  };
  return open.length > 0 && CHANGES.map(change);
}

/** @param {string} id @returns {Outcome} */
function underWay(id) {
  /** @returns {Promise<Outcome>} */
  const next = async () => {
    const { outcome, reason } = await get("operations/{id}", { id });
    if (outcome === "Pending") return underWay(id);
    if (outcome === "Applied") return done(outcome);
    return { tone: outcome === "Superseded" ? "warn" : "bad", text: [outcome, reason].filter(Boolean).join(": ") };
  };
  return { tone: "busy", text: "Waiting for the endpoint", next };
}

/** The payload of the one timeout that is being rescheduled. @param {Api.TimeoutItem} timeout */
function payloadForm({ timeout_id: id }) {
  const read = async () => {
    const response = await request("GET", address("timeouts/{id}/payload", { id }));
    return { type: response.headers.get("content-type"), draft: new Draft(await readContent(response)) };
  };
  /** @type {Live<Awaited<ReturnType<typeof read>>> | undefined} */
  let answer;
  const open = () => {
    answer = awaited(read());
  };
  return {
    view: () =>
      answer
        ? loaded(answer, ({ draft }) => [draft.editor("Payload", 5), draft.changes()])
        : h(
            "div.actions",
            { key: "payload" },
            button("Change the payload too", open, { icon: "edit", kind: "small quiet" }),
          ),
    fields: () => {
      const payload = answer?.data?.draft.edited();
      if (payload === "") throw new Error("a payload cannot be empty");
      return payload === undefined ? {} : { payload, payload_content_type: answer?.data?.type };
    },
  };
}

/** Each request names the version that was on the screen. @param {Verb} verb @param {Api.TimeoutItem[]} timeouts @param {() => void} [after] */
function askAbout(verb, timeouts, after) {
  const only = timeouts.length === 1 ? timeouts[0] : undefined;
  const due = verb === "reschedule" ? new DueForm(only?.due_time) : undefined;
  const payload = due && only && payloadForm(only);
  const title = `${words(verb)} ${counted(timeouts.length, "timeout")}`;
  const send = async (/** @type {Api.TimeoutItem} */ { timeout_id: id, version, due_time }) => {
    if (verb === "forget") return request("DELETE", address("timeouts/{id}", { id })).then(() => done("Forgotten"));
    const change = due && { due_time: new Date(due.dueTime(due_time)).toISOString(), ...payload?.fields() };
    /** @type {Api.OperationStarted} */
    const { operation_id } = await post(`timeouts/{id}/${verb}`, { id }, { expected_version: version, ...change });
    return underWay(operation_id);
  };
  const run = async () => {
    // One refusal is shown in the dialog, which keeps what was typed.
    const sent = only && (await send(only));
    const requests = timeouts.map((timeout) => {
      const href = verb === "forget" ? undefined : to("timeout/{id}", { id: timeout.timeout_id });
      return { label: label(timeout), href, start: async () => sent ?? send(timeout) };
    });
    track(title, requests);
    if (verb === "forget" && !after) go(to("timeouts"));
    after?.();
  };
  ask({
    title,
    body: () => [subjects(timeouts.map(label)), due?.view() ?? h("p", VERBS[verb].effect), payload?.view()],
    confirm: () => (only ? `${words(verb)} timeout` : title),
    ready: () => !due?.problem(),
    danger: verb === "cancel" || verb === "forget",
    run,
  });
}

/** Buttons that act on all that a filter matches, as a job. @param {Query} filter */
export function bulkTimeoutButtons(filter) {
  if (!mayManageTimeouts()) return undefined;
  return CHANGES.map((verb) =>
    button(`${words(verb)} all`, () => askBulkTimeouts(verb, filter), { icon: VERBS[verb].icon }),
  );
}

/** @param {Verb} action @param {Query} filter */
export function askBulkTimeouts(action, filter) {
  const due = action === "reschedule" ? new DueForm() : undefined;
  // Which timeouts match does not depend on the action, and a reschedule has no time yet.
  /** @type {Live<Api.TimeoutAction>} */
  const preview = awaited(post("timeouts/actions", {}, { action: "trigger", filter, limit: MAX_ITEMS, dry_run: true }));
  const form = { rate: "50" };
  const details = (/** @type {Api.TimeoutAction} */ { count, timeouts }) => {
    if (count === 0) return notice("plain", "No pending timeout matches any more.");
    const refusal = timeouts?.find((timeout) => timeout.refusal)?.refusal;
    return [
      subjects(timeouts?.map(label) ?? [], count),
      refusal && notice("warn", `Some will be left as they are: ${refusal}`),
      due?.view() ?? h("p", VERBS[action].effect),
      count > 1 && paceField(form.rate, (rate) => Object.assign(form, { rate })),
    ];
  };
  const run = async () => {
    const shift = due?.shift();
    const time =
      shift === undefined ? { due_time: due && new Date(due.dueTime()).toISOString() } : { by: `${shift / 1000}s` };
    const wish = { action, filter, ...time, limit: preview.data?.count, rate: +form.rate || undefined };
    /** @type {Api.TimeoutAction} */
    const { job } = await post("timeouts/actions", {}, wish);
    go(to("job/{id}", { id: job?.id }));
  };
  ask({
    title: `${words(action)} timeouts`,
    body: () => loaded(preview, details),
    confirm: () => (preview.data ? `${words(action)} ${counted(preview.data.count, "timeout")}` : words(action)),
    ready: () => !!preview.data?.count && !due?.problem(),
    danger: action === "cancel",
    run,
  });
}
