// Send, cancel, reschedule and rerun commands, and pause and resume their types.

import { get, post } from "../core/api.js";
import { h, withValue } from "../core/dom.js";
import { flaw } from "../core/json.js";
import { go, to } from "../core/router.js";
import { may } from "../core/session.js";
import { counted, cut, number } from "../core/text.js";
import { ask, awaited, field, subjects } from "../ui/dialog.js";
import { done, perform, track } from "../ui/outcomes.js";
import { button, facts, loaded, notice } from "../ui/parts.js";
import { DueForm } from "./due-form.js";
import { replayUnderWay } from "./failures.js";
import { MAX_ITEMS, paceField } from "./jobs.js";

/**
 * @typedef {object} Verb
 * @property {string} label
 * @property {(count: string) => string} title
 * @property {"cancel" | "reschedule" | "rerun"} action
 * @property {import("../ui/icons.js").Icon} icon
 * @property {string} [effect] without one, the dialog asks for a due time
 * @property {string[]} statuses the lists in which it is offered for all
 * @property {(command: Api.Command) => boolean} applies
 */

/** @param {Api.Command} command */
const isOpen = ({ status }) => status === "Waiting" || status === "Running";

/** @param {Api.Command} command */
const isTimed = ({ waiting_for: wait }) =>
  !!wait?.until && ["DueTime", "Retry", "Later", "Conflict", "Outage"].includes(wait.reason);

/** @type {Verb} */
const REPLAY = {
  label: "Replay",
  title: (count) => `Replay ${count}`,
  action: "rerun",
  icon: "replay",
  effect:
    "A failed command runs again with its own id. A command whose failure was archived or resolved gets a new one.",
  statuses: ["Failed"],
  applies: ({ failure_status }) => failure_status === "unresolved",
};

/** @type {Verb} */
const RUN_NOW = {
  label: "Run now",
  title: (count) => `Run ${count} now`,
  action: "reschedule",
  icon: "trigger",
  effect: "Delayed commands, and those waiting for a retry, become due immediately. Order and limits still apply.",
  statuses: ["Scheduled", "Backlog", "Waiting"],
  applies: isTimed,
};

/** @type {Verb[]} */
const VERBS = [
  REPLAY,
  RUN_NOW,
  {
    label: "Reschedule",
    title: (count) => `Reschedule ${count}`,
    action: "reschedule",
    icon: "clock",
    statuses: ["Scheduled", "Waiting"],
    applies: isTimed,
  },
  {
    label: "Rerun",
    title: (count) => `Rerun ${count}`,
    action: "rerun",
    icon: "replay",
    effect: "The same message is sent under a new id, so its effects happen again.",
    statuses: ["Completed", "Canceled", "Rejected"],
    applies: (it) =>
      !isOpen(it) &&
      !it.erased &&
      (it.status !== "Failed" || ["archived", "resolved"].includes(it.failure_status ?? "")),
  },
  {
    label: "Cancel",
    title: (count) => `Cancel ${count}`,
    action: "cancel",
    icon: "close",
    effect: "A running handler is stopped, and nothing of it commits. This cannot be undone.",
    statuses: ["Scheduled", "Backlog", "Waiting", "Running"],
    applies: isOpen,
  },
];

export const mayManageCommands = () => may("commands:manage");

/** @param {string} id */
const commandHref = (id) => to("command/{id}", { id });

/** Buttons for what can be done to these commands. Several are dealt with as a job. @param {Api.Command[]} commands */
export const commandButtons = (commands) => VERBS.map((verb) => buttonFor(verb, commands));

/** Buttons for what makes these commands go on. @param {Api.Command[]} commands */
export const remedyButtons = (commands, suffix = "") =>
  [REPLAY, RUN_NOW].map((verb) => buttonFor(verb, commands, suffix, "small"));

/** @param {Verb} verb @param {Api.Command[]} commands */
function buttonFor(verb, commands, suffix = "", kind = verb === REPLAY ? "primary" : "") {
  const chosen = commands.filter(verb.applies);
  if (!mayManageCommands() || chosen.length <= (suffix ? 1 : 0)) return undefined;
  const start = () =>
    chosen.length === 1 ? askOne(verb, chosen[0]) : askMany(verb, { ids: chosen.map(({ id }) => id) });
  return button(verb.label + suffix, start, { icon: verb.icon, kind });
}

/** Buttons that act on all that a filter matches. @param {Query} filter */
export function bulkCommandButtons(filter) {
  const verbs = VERBS.filter(({ statuses }) => mayManageCommands() && statuses.includes(filter.status ?? ""));
  return verbs.map((verb) => button(verb.title("all"), () => askMany(verb, { filter }), { icon: verb.icon }));
}

/** @param {Verb} verb @param {DueForm | undefined} due */
function dueTime({ action }, due) {
  if (action !== "reschedule") return undefined;
  return { due_time: due ? new Date(due.dueTime(due.current)).toISOString() : "now" };
}

/** @param {string} id @returns {Promise<Outcome>} */
async function canceling(id) {
  const { status } = await get("commands/{id}", { id });
  if (status === "Canceled") return done(status);
  if (["Completed", "Rejected", "Failed"].includes(status))
    return { tone: "warn", text: `${status} before it was stopped` };
  return { tone: "busy", text: "Stopping", next: () => canceling(id) };
}

/** @param {Verb} verb @param {Api.Command} command */
function askOne(verb, { id, waiting_for, failure_id }) {
  const due = verb.effect ? undefined : new DueForm(waiting_for?.until);
  const title = verb.title("1 command");
  const run = async () => {
    // A refusal is shown in the dialog, which keeps what was typed.
    /** @type {Api.SentCommand | null} */
    const sent = await post(`commands/{id}/${verb.action}`, { id }, dueTime(verb, due));
    if (sent && sent.id !== id) return go(commandHref(sent.id));
    const start = async () =>
      verb.action === "cancel" ? canceling(id) : sent ? replayUnderWay(failure_id ?? "") : done("Rescheduled");
    track(title, [{ label: id, href: commandHref(id), start }]);
  };
  ask({
    title,
    body: () => [subjects([id]), due?.view() ?? h("p", verb.effect)],
    confirm: () => title,
    ready: () => !due?.problem(),
    danger: verb.action === "cancel",
    run,
  });
}

/** @param {Verb} verb @param {{ids: string[]} | {filter: Query}} which */
function askMany(verb, which) {
  const { action } = verb;
  const due = verb.effect ? undefined : new DueForm(undefined, { canShift: false });
  const form = { rate: verb === RUN_NOW || action === "rerun" ? "50" : "" };
  /** @type {Live<Api.CommandAction>} */
  const preview = awaited(
    post("commands/actions", {}, { action, ...which, ...dueTime(verb, undefined), limit: MAX_ITEMS, dry_run: true }),
  );
  const details = (/** @type {Api.CommandAction} */ { count, types = [] }) => {
    if (count === 0) return notice("plain", "This applies to none of them.");
    const shown = types?.slice(0, 8) ?? [];
    const others = shown.reduce((rest, one) => rest - one.count, count);
    /** @type {[string, View][]} */
    const rows = shown.map((one) => [cut(one.type, 200), number(one.count)]);
    return [
      facts([...rows, ["Other types", others > 0 && number(others)]]),
      due?.view(),
      count > 1 && paceField(form.rate, (rate) => Object.assign(form, { rate })),
    ];
  };
  const run = async () => {
    // Never more than was shown, though more may match by now.
    const wish = { action, ...which, ...dueTime(verb, due), limit: preview.data?.count, rate: +form.rate || undefined };
    /** @type {Api.CommandAction} */
    const { job } = await post("commands/actions", {}, wish);
    go(to("job/{id}", { id: job?.id }));
  };
  ask({
    title: verb.title("commands"),
    body: () => [verb.effect && h("p", verb.effect), loaded(preview, details)],
    confirm: () => (preview.data ? verb.title(counted(preview.data.count, "command")) : verb.label),
    ready: () => !!preview.data?.count && !due?.problem(),
    danger: action === "cancel",
    run,
  });
}

/** @param {string} type */
export function sendButton(type) {
  if (!mayManageCommands()) return undefined;
  const start = () => {
    const form = { type, body: "{}" };
    const into = (/** @type {string} */ name) => withValue((value) => Object.assign(form, { [name]: value }));
    const run = async () => {
      /** @type {Api.SentCommand} */
      const { id } = await post("commands", {}, `{"type":${JSON.stringify(form.type.trim())},"body":${form.body}}`);
      go(commandHref(id));
    };
    const editor = { rows: 8, spellcheck: "false", value: "{}", oninput: into("body") };
    ask({
      title: "Send a command",
      body: () => [
        field("Type", h("input", { autofocus: true, spellcheck: "false", value: type, oninput: into("type") })),
        field("Body", h("textarea.editor", editor), flaw(form.body) && `This is not JSON: ${flaw(form.body)}`),
      ],
      confirm: () => "Send",
      ready: () => !!form.type.trim() && !flaw(form.body),
      run,
    });
  };
  return button("Send", start, { icon: "commands" });
}

/** @param {string} type @param {boolean} paused */
export function pauseButton(type, paused, kind = "") {
  if (!mayManageCommands()) return undefined;
  const resume = () => perform("Resume", type, () => post("command-types/{type}/resume", { type }), "Resumed");
  if (paused) return button("Resume type", resume, { icon: "play", kind });
  const pause = () =>
    ask({
      title: "Pause this type",
      body: () => [
        subjects([type]),
        h("p", "No command of this type starts until you resume it. Running commands continue, and new ones wait."),
      ],
      confirm: () => "Pause",
      run: () => post("command-types/{type}/pause", { type }),
    });
  return button("Pause type", pause, { icon: "pause", kind });
}
