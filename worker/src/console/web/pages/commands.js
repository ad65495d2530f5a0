// The list of commands.

import { bulkCommandButtons, commandButtons, mayManageCommands, pauseButton, sendButton } from "../actions/commands.js";
import { h } from "../core/dom.js";
import { live } from "../core/live.js";
import { pick, to } from "../core/router.js";
import { may } from "../core/session.js";
import { cut } from "../core/text.js";
import { duration } from "../core/time.js";
import { meter } from "../ui/charts.js";
import { chips, dropdown, periodFilter, searchBox, tabs } from "../ui/filters.js";
import { standing } from "../ui/flow-chart.js";
import { ago, badge, empty, heading, link, notice, twoLines } from "../ui/parts.js";
import { list, noMatch, paging, Selection } from "../ui/table.js";

const STATUSES = ["Backlog", "Scheduled", "Running", "Completed", "Failed", "Canceled", "Rejected"];
const LINKED = ["correlation_id", "parent_id"];
const FILTERS = ["q", "type", "since", "until", "heavy", "aggregate", "tenant", "key", ...LINKED];
/** A search for words reads every body, so it is repeated rarely. */
const SEARCH_EVERY = 30_000;

/** How many commands have each status, with the scheduled apart from the backlog. @param {Api.CommandCounts} counts */
export function byStatus(counts) {
  /** @type {Record<string, number>} */
  const all = { ...counts, backlog: counts.waiting - counts.scheduled };
  return new Map(STATUSES.map((status) => [status, all[status.toLowerCase()]]));
}

/** @param {string | undefined} current @param {Query} filter */
export function statusTabs(current, filter) {
  const counts = Object.keys(filter).length === 0 ? live("commands/counts").data : undefined;
  // `Waiting` is the backlog and the scheduled together, and has a tab only if a link has asked for it.
  const statuses = [...(current === "Waiting" ? [current] : []), ...STATUSES].map((status) => {
    const href = to("commands", { ...filter, status });
    return { label: status, href, current: status === current, count: counts && byStatus(counts).get(status) };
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
  if (command.erased) return h("span.muted", "Erased");
  if (command.canceled_because) return h("span.muted", cancellation(command));
  if (wait) return [`Waits for ${cut(wait.detail, 200)}`, wait.until && [" (", ago(wait.until), ")"]];
  if (error) return cut(error, 200);
  if (finished_at)
    return h("span.muted", `Ended after ${duration(Math.max(0, Date.parse(finished_at) - Date.parse(received_at)))}`);
  return cancel_requested ? "Stopping" : progress !== undefined && progressView(progress);
}

/** @param {Api.Command} command */
export const commandHref = ({ id }) => to("command/{id}", { id });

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
    { title: "Status", cell: (command) => badge(standing(command)) },
    { title: "Detail", kind: "wide", cell: (command) => h("div.clamped", situation(command)) },
    {
      title: "Aggregate",
      cell: ({ aggregate }) => aggregate && link(to("commands", { aggregate }), cut(aggregate, 24)),
    },
    { title: "Received", cell: ({ received_at }) => ago(received_at) },
  ],
};

/** For a card that is only a part of a page. */
export const briefLayout = { ...commandLayout, columns: commandLayout.columns.slice(0, 3) };

/** @type {Page} */
export const commandsPage = () => {
  /** @type {Selection<Api.Command>} */
  const selection = new Selection();
  return (query) => {
    const [status, filter] = [query.status, pick(query, FILTERS)];
    const commands = live("commands", { status, ...filter, ...paging(query) }, filter.q ? SEARCH_EVERY : undefined);
    const types = live("command-types").data ?? [];
    const chosen = types.find(({ type }) => type === query.type);
    /** @type {[string, string][]} */
    const names = types.map(({ type }) => [type, type]);
    const none = status
      ? empty(status === "Backlog" ? "There is no backlog" : `No command is ${status.toLowerCase()}`)
      : empty("No commands yet", ["Publish one to the commands queue, or try ", h("code", "ackwell send TYPE '{}'")]);
    return [
      heading("Commands", {
        actions: [
          commands.total > 0 && bulkCommandButtons({ status, ...filter }),
          chosen && pauseButton(chosen.type, chosen.paused),
          !status && sendButton(query.type ?? ""),
        ],
      }),
      chosen?.paused && notice("warn", "This type is paused, so its commands wait."),
      statusTabs(status, filter),
      h(
        "div.toolbar",
        may("commands:view-content") && searchBox("q", "Words in the body"),
        dropdown("type", "Type", [["", "All types"], ...names]),
        dropdown("heavy", "Weight", [
          ["", "Heavy and ordinary"],
          ["true", "Heavy"],
          ["false", "Ordinary"],
        ]),
        periodFilter(),
      ),
      h(
        "div.toolbar.exact",
        searchBox("aggregate", "Aggregate"),
        searchBox("tenant", "Tenant"),
        searchBox("key", "Key"),
        chips(LINKED),
        query.type && link(to("type/{type}", { type: query.type }), "The type's charts"),
        query.aggregate && link(to("stream/{id}", { id: query.aggregate }), "Its event stream"),
      ),
      list(
        commands,
        { ...commandLayout, selection: mayManageCommands() && selection },
        Object.keys(filter).length > 0 ? noMatch("commands") : none,
      ),
      selection.under({ status, ...filter }).bar(commandButtons),
    ];
  };
};
