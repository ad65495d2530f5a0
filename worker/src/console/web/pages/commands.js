// Commands, and their types.

import { cancelButton, mayManageCommands, pauseButton } from "../actions/commands.js";
import { h } from "../core/dom.js";
import { live } from "../core/live.js";
import { pick, to } from "../core/router.js";
import { cut } from "../core/text.js";
import { duration } from "../core/time.js";
import { meter } from "../ui/charts.js";
import { chips, dropdown, searchBox, tabs } from "../ui/filters.js";
import { ago, amount, badge, empty, heading, link, notice, twoLines } from "../ui/parts.js";
import { list, noMatch, paging, Selection } from "../ui/table.js";

const STATUSES = ["Waiting", "Running", "Completed", "Failed", "Canceled", "Rejected"];
const LINKED = ["correlation_id", "parent_id"];

/** @param {string | undefined} current @param {Query} filter */
function statusTabs(current, filter) {
  const counts = Object.keys(filter).length === 0 ? live("commands/counts").data : undefined;
  const statuses = STATUSES.map((status) => {
    const href = to("commands", { ...filter, status });
    const count = counts?.[/** @type {keyof Api.CommandCounts} */ (status.toLowerCase())];
    return { label: status, href, current: status === current, count };
  });
  return tabs("Status", [
    { label: "All", href: to("commands", filter), current: !current },
    ...statuses,
    { label: "Types", href: to("commands/types"), current: current === "types" },
  ]);
}

/**
 * A bar for a fraction, a `percent`, or a count beside its `total` or `of`. Anything else is shown as it is.
 * @param {unknown} progress
 */
export function progressView(progress) {
  const { total, of, percent, ...rest } = Object(progress);
  const count = rest.done ?? Object.values(rest).find((value) => typeof value === "number");
  const shares = [progress, percent / 100, count / (total ?? of)];
  const share = shares.find((it) => typeof it === "number" && it >= 0 && it <= 1);
  const text = typeof progress === "string" ? progress : JSON.stringify(progress);
  if (typeof share !== "number") return cut(text, 200);
  return h(
    "div.share",
    { title: cut(text, 1000) },
    meter("Progress", 100, [["busy", share * 100]]),
    `${Math.round(share * 100)}%`,
  );
}

/** @type {Record<string, string>} */
const CANCELLATIONS = {
  Operator: "Canceled by an operator",
  Handler: "Canceled by a handler, through its key",
  Replaced: "Replaced by another command with its key",
  Expired: "Expired while it waited",
};

/** @param {Api.Command} command */
export const cancellation = ({ canceled_because }) => CANCELLATIONS[canceled_because ?? ""];

/** @param {Api.Command} command */
function tags({ heavy, priority }) {
  return [heavy && h("span.tag", "heavy"), priority !== "normal" && h("span.tag", `${priority} priority`)];
}

/** @param {Api.Command} command */
function situation(command) {
  const { waiting_for: wait, progress, error, cancel_requested, received_at, finished_at } = command;
  if (command.canceled_because) return h("span.muted", cancellation(command));
  if (wait) return [`Waits for ${cut(wait.detail, 200)}`, wait.until && [" (", ago(wait.until), ")"]];
  if (error) return cut(error, 200);
  if (finished_at)
    return h("span.muted", `Ended after ${duration(Math.max(0, Date.parse(finished_at) - Date.parse(received_at)))}`);
  return cancel_requested ? "Stopping" : progress !== undefined && progressView(progress);
}

/** @param {Api.Command} command */
const commandHref = ({ id }) => to("command/{id}", { id });

/** @type {import("../ui/table.js").Layout<Api.Command>} */
export const commandLayout = {
  key: ({ id }) => id,
  href: commandHref,
  columns: [
    {
      title: "Command",
      kind: "main",
      cell: (it) =>
        twoLines([link(commandHref(it), it.type), tags(it)], [cut(it.id, 200), it.tenant && ` · for ${it.tenant}`]),
    },
    { title: "Status", cell: ({ status }) => badge(status) },
    { title: "Detail", kind: "wide", cell: (command) => h("div.clamped", situation(command)) },
    {
      title: "Aggregate",
      cell: ({ aggregate }) => aggregate && link(to("commands", { aggregate }), cut(aggregate, 24)),
    },
    { title: "Received", cell: ({ received_at }) => ago(received_at) },
  ],
};

/** @type {Page} */
export const commandsPage = () => {
  /** @type {Selection<Api.Command>} */
  const selection = new Selection();
  return (query) => {
    const [status, filter] = [query.status, pick(query, ["type", "aggregate", "heavy", ...LINKED])];
    const commands = live("commands", { status, ...filter, ...paging(query) });
    const types = live("command-types").data ?? [];
    const chosen = types.find(({ type }) => type === query.type);
    /** @type {[string, string][]} */
    const names = types.map(({ type }) => [type, type]);
    const mayCancel = mayManageCommands() && (status === "Waiting" || status === "Running");
    const none = status
      ? empty(`No command is ${status.toLowerCase()}`)
      : empty("No commands yet", ["Publish one to the commands queue, or try ", h("code", "ackwell send TYPE '{}'")]);
    return [
      heading("Commands", { actions: chosen && pauseButton(chosen.type, chosen.paused) }),
      chosen?.paused && notice("warn", "This type is paused, so its commands wait."),
      statusTabs(status, filter),
      h(
        "div.toolbar",
        searchBox("aggregate", "Aggregate, in full"),
        dropdown("type", "Type", [["", "All types"], ...names]),
        dropdown("heavy", "Weight", [
          ["", "Heavy and ordinary"],
          ["true", "Heavy"],
          ["false", "Ordinary"],
        ]),
        chips(LINKED),
        query.aggregate && link(to("stream/{id}", { id: query.aggregate }), "Its event stream"),
      ),
      list(
        commands,
        { ...commandLayout, selection: mayCancel && selection },
        Object.keys(filter).length > 0 ? noMatch("commands") : none,
      ),
      selection.under({ status, ...filter }).bar(cancelButton),
    ];
  };
};

/** @type {Page} */
export const typesPage = () => () => {
  const href = (/** @type {Api.CommandType} */ { type }, status = "") => to("commands", { type, status });
  /** @type {Column<Api.CommandType>[]} */
  const columns = [
    {
      title: "Type",
      kind: "main",
      cell: (it) => h("div.first", link(href(it), it.type), it.heavy && h("span.tag", "heavy")),
    },
    { title: "Status", cell: (it) => badge(it.paused ? "Paused" : it.workers > 0 ? "Active" : "NoHandler") },
    { title: "Workers", kind: "number", cell: (it) => amount(it.workers) },
    { title: "Waiting", kind: "number", cell: (it) => amount(it.waiting, href(it, "Waiting")) },
    { title: "Running", kind: "number", cell: (it) => amount(it.running, href(it, "Running")) },
    { title: "Actions", kind: "actions", cell: (it) => pauseButton(it.type, it.paused, "small") },
  ];
  return [
    heading("Commands"),
    statusTabs("types", {}),
    list(live("command-types"), { columns, href, key: ({ type }) => type }, empty("No worker has a handler yet")),
  ];
};
