// Replay, archive, unarchive and resolve.

import { get, post } from "../core/api.js";
import { h, withValue } from "../core/dom.js";
import { go, to } from "../core/router.js";
import { may } from "../core/session.js";
import { counted, number, reason, words } from "../core/text.js";
import { ask, awaited, field, subjects } from "../ui/dialog.js";
import { done, track } from "../ui/outcomes.js";
import { button, facts, loaded, notice } from "../ui/parts.js";
import { MAX_ITEMS, paceField } from "./jobs.js";

/** @typedef {"replay" | "archive" | "unarchive" | "resolve"} Verb */

/** @type {Record<Verb, {icon: import("../ui/icons.js").Icon, past: string, effect: string}>} */
const VERBS = {
  replay: { icon: "replay", past: "Sent", effect: "Each message goes back to where it failed, oldest first." },
  archive: {
    icon: "archive",
    past: "Archived",
    effect: "Archived failures can be restored until they expire.",
  },
  unarchive: {
    icon: "archive",
    past: "Unarchived",
    effect: "Unarchived failures are unresolved again, and can be replayed.",
  },
  resolve: { icon: "good", past: "Resolved", effect: "Resolved failures count as dealt with, and cannot be replayed." },
};

/** @type {Map<string, Verb[]>} */
const BY_STATUS = new Map([
  ["unresolved", ["replay", "archive"]],
  ["retryIssued", ["resolve"]],
  ["archived", ["unarchive"]],
]);

export const mayManageFailures = () => may("error:messages:manage");

/** @param {string} status */
export const verbsFor = (status) => (mayManageFailures() && BY_STATUS.get(status)) || [];

/** @param {Api.FailureView} failure */
export const failureName = (failure) => failure.message_type ?? failure.message_id;

/** @param {Api.FailureView[]} failures @param {() => void} [after] */
export function failureButtons(failures, after) {
  const verbs = [...new Set(failures.flatMap(({ status }) => verbsFor(status)))];
  return verbs.map((verb) => {
    const chosen = failures.filter(({ status }) => verbsFor(status).includes(verb));
    const title = `${words(verb)} ${counted(chosen.length, "failure")}`;
    let queue = "";
    const needsQueue = verb === "replay" && chosen.every((failure) => !failure.queue_address || failure.replay_problem);
    const run = () => act(verb, title, chosen, queue).then(after);
    const body = () => [
      subjects(chosen.map(({ message_id }) => message_id)),
      h("p", VERBS[verb].effect),
      needsQueue &&
        queueField((value) => {
          queue = value;
        }),
    ];
    const start = () => ask({ title, body, run, confirm: () => words(verb) });
    return button(words(verb), start, { icon: VERBS[verb].icon, kind: verb === "replay" ? "primary" : "" });
  });
}

/** @param {(queue: string) => void} take */
export function queueField(take) {
  const input = h("input", { placeholder: "Where it failed", oninput: withValue((value) => take(value.trim())) });
  return field("Send to the queue", input);
}

/** @param {Verb} action @param {string} title @param {Api.FailureView[]} failures @param {string} queue */
async function act(action, title, failures, queue) {
  /** @type {Api.FailureAction} */
  const answer = await post(
    "errors/actions",
    {},
    { action, ids: failures.map(({ id }) => id), queue: queue || undefined },
  );
  if (answer.job) return go(to("job/{id}", { id: answer.job.id }));
  const requests = failures.map(({ id, message_id }) => {
    /** @returns {Promise<Outcome>} */
    const start = async () => {
      const { outcome, detail } = answer.results?.find((result) => result.id === id) ?? {};
      if (detail) return { tone: outcome === "Failed" ? "bad" : "warn", text: reason(detail) };
      return outcome === "Sent" ? replayUnderWay(id) : done(VERBS[action].past);
    };
    return { label: message_id, href: to("failure/{id}", { id }), start };
  });
  track(title, requests);
}

/** @param {string} id a failure's @returns {Outcome} */
export function replayUnderWay(id) {
  /** @returns {Promise<Outcome>} */
  const next = async () => {
    const { outcome = "Pending", reason } = (await get("errors/{id}", { id })).replays.at(-1) ?? {};
    if (outcome === "Pending") return replayUnderWay(id);
    if (outcome === "Succeeded" || outcome === "Sent") return done(outcome);
    return { tone: "bad", text: [words(outcome), reason].filter(Boolean).join(": ") };
  };
  return { tone: "busy", text: "Sent, waiting for the result", next };
}

/**
 * Buttons that act on all that a filter matches, as a job.
 * @param {Query} filter @param {string} what the same in words @param {{suffix?: string, kind?: string}} [look]
 */
export function bulkButtons(filter, what, { suffix = "", kind = "" } = {}) {
  // Only a filter can ask for what got no answer to be sent again.
  const again = /** @type {Verb[]} */ (filter.status === "retryIssued" && mayManageFailures() ? ["replay"] : []);
  return [...again, ...verbsFor(filter.status ?? "")].map((verb) =>
    button(words(verb) + suffix, () => askBulk(verb, filter, what), { icon: VERBS[verb].icon, kind }),
  );
}

/** @param {Verb} action @param {Query} filter @param {string} what */
export function askBulk(action, filter, what) {
  /** @type {Live<Api.FailureAction>} */
  const preview = awaited(post("errors/actions", {}, { action, filter, limit: MAX_ITEMS, dry_run: true }));
  const form = { rate: action === "replay" ? "50" : "", limit: "" };
  // Never more than was shown, though more may have failed since.
  const count = () => Math.min(preview.data?.count ?? 0, Number(form.limit) || Number.POSITIVE_INFINITY);
  const oninput = withValue((limit) => Object.assign(form, { limit }));
  const details = (/** @type {Api.FailureAction} */ { count, queues }) => {
    if (count === 0) return notice("plain", "No failure matches any more.");
    if (action !== "replay") return undefined;
    return [
      filter.status === "retryIssued" &&
        notice("warn", "These were replayed before, and may have been handled without an acknowledgement."),
      facts(
        queues?.slice(0, 8).map(({ queue, count }) => [queue ? `To ${queue}` : "Origin unknown", number(count)]) ?? [],
      ),
      h(
        "div.pair",
        paceField(form.rate, (rate) => Object.assign(form, { rate })),
        field("Only the oldest", h("input", { type: "number", min: 1, placeholder: `All ${number(count)}`, oninput })),
      ),
      h("small", "You can stop it at any time. It pauses automatically if many replays fail again."),
    ];
  };
  ask({
    title: `${words(action)} failures`,
    body: () => [subjects([what]), h("p", VERBS[action].effect), loaded(preview, details)],
    confirm: () => (preview.data ? `${words(action)} ${counted(count(), "failure")}` : words(action)),
    ready: () => count() > 0,
    run: async () => {
      /** @type {Api.FailureAction} */
      const { job } = await post(
        "errors/actions",
        {},
        { action, filter, limit: count(), rate: +form.rate || undefined },
      );
      go(to("job/{id}", { id: job?.id }));
    },
  });
}

/** @param {Api.FailureGroup} group */
export function askNote({ id, title, comment }) {
  const form = { comment: comment ?? "" };
  const oninput = withValue((comment) => Object.assign(form, { comment }));
  ask({
    title: "Note on this group",
    body: () => [
      subjects([title]),
      field("Note", h("textarea", { rows: 3, maxlength: 1000, value: comment, oninput })),
    ],
    confirm: () => "Save",
    run: () => post("recoverability/groups/{id}/comment", { id, comment: form.comment.trim() }),
  });
}
