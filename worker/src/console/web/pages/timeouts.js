// Saga timeouts: the list, the groups and the latest changes.

import { bulkTimeoutButtons, mayManageTimeouts, timeoutButtons } from "../actions/timeouts.js";
import { h } from "../core/dom.js";
import { live } from "../core/live.js";
import { pick, to } from "../core/router.js";
import { cut } from "../core/text.js";
import { now, UNITS } from "../core/time.js";
import { dueChart } from "../ui/charts.js";
import { chips, searchBox, segments, tabs } from "../ui/filters.js";
import { amount, badge, card, empty, heading, link, loaded, twoLines, when } from "../ui/parts.js";
import { list, noMatch, paging, Selection } from "../ui/table.js";
import { describeChange, standing, timeoutName } from "../ui/timeline.js";

const SCOPE = ["endpoint", "saga_type", "timeout_type"];
const LINKED = [...SCOPE, "saga_id", "due_after", "due_before"];
const SEARCH = "Search by correlation value, type or endpoint";

const HORIZONS = { "1h": "1 h", "24h": "24 h", "7d": "7 days", "60d": "60 days" };
/** The minutes in a bar, and the number of bars. */
const BARS = new Map([
  ["1h", [1, 60]],
  ["24h", [30, 48]],
  ["7d", [180, 56]],
  ["60d", [1440, 60]],
]);

/** @param {string} current @param {Query} filter */
function statusTabs(current, filter) {
  const isCounted = Object.keys(filter).every((name) => SCOPE.includes(name));
  const counts = isCounted ? live("timeouts/counts", filter).data : undefined;
  const tab = (/** @type {string} */ label, /** @type {string} */ href) => ({
    label,
    href,
    current: label.toLowerCase() === current,
  });
  const status = (/** @type {string} */ label) =>
    tab(label, to("timeouts", { ...filter, status: label.toLowerCase() }));
  return tabs("Status", [
    { ...status("Pending"), count: counts?.pending },
    { ...status("Overdue"), count: counts?.overdue, tone: "warn" },
    { ...status("Failed"), count: counts?.failed, tone: "bad" },
    status("All"),
    tab("Groups", to("timeouts/groups")),
    tab("History", to("timeouts/history")),
  ]);
}

/** @param {string} status */
function nothing(status) {
  if (status === "overdue")
    return empty(
      "No timeout is overdue",
      "A timeout that has not fired well after its due time shows up here.",
      "good",
    );
  if (status === "failed")
    return empty("No timeout has failed", "A timeout whose message lands in the error queue shows up here.", "good");
  return empty("No timeouts", "They appear when a saga of this fleet sets one, or another endpoint reports one.");
}

/** @param {Api.TimeoutNames} timeout */
const timeoutHref = ({ timeout_id: id }) => to("timeout/{id}", { id });

/** @type {Column<Api.TimeoutNames>[]} */
const NAMES = [
  {
    title: "Timeout",
    kind: "main",
    sort: "timeout_type",
    cell: (it) => twoLines(link(timeoutHref(it), timeoutName(it)), cut(it.correlation_value ?? it.saga_id, 200)),
  },
  {
    title: "Saga",
    sort: "saga_type",
    cell: (it) => twoLines(link(to("saga/{id}", { id: it.saga_id }), cut(it.saga_type, 40)), cut(it.endpoint_name, 40)),
  },
];

/** @type {import("../ui/table.js").Layout<Api.TimeoutItem>} */
export const timeoutLayout = {
  key: ({ timeout_id }) => timeout_id,
  href: timeoutHref,
  columns: [
    ...NAMES,
    {
      title: "Status",
      cell: (it) => [
        badge(standing(it)),
        it.failure_id && h("div.second", link(to("failure/{id}", { id: it.failure_id }), "Open the failure")),
        it.pending_operation && h("div.second", `${it.pending_operation.change} requested`),
      ],
    },
    { title: "Due", sort: "due_time", cell: ({ due_time }) => when(due_time) },
  ],
};

/** @param {Query} filter @param {string} horizon */
function dueCard(filter, horizon) {
  const [minutes, bars] = BARS.get(horizon) ?? [30, 48];
  const step = minutes * UNITS.m;
  const start = Math.floor(now() / step) * step;
  const [due_after, due_before] = [start, start + bars * step].map((time) => new Date(time).toISOString());
  const buckets = live("timeouts/due", { ...filter, due_after, due_before, bucket: `${minutes}m` }, 10_000);
  return card("What falls due", h("div.padded", loaded(buckets, dueChart)), segments("horizon", horizon, HORIZONS));
}

/** @type {Page} */
export const timeoutsPage = () => {
  /** @type {Selection<Api.TimeoutItem>} */
  const selection = new Selection();
  return (query) => {
    const [status, narrowing] = [query.status ?? "pending", pick(query, ["q", ...LINKED])];
    const filter = { status, ...narrowing };
    const order = { sort: query.sort ?? "due_time", direction: query.direction ?? "asc" };
    const timeouts = live("timeouts", { ...filter, ...order, ...paging(query) });
    const isNarrowed = Object.keys(narrowing).length > 0;
    return [
      heading("Timeouts", { actions: timeouts.total > 0 && bulkTimeoutButtons(filter) }),
      statusTabs(status, narrowing),
      status === "pending" && (isNarrowed || timeouts.data?.length !== 0) && dueCard(filter, query.horizon ?? "24h"),
      h("div.toolbar", searchBox("q", SEARCH), chips(LINKED)),
      list(
        timeouts,
        { ...timeoutLayout, order, selection: mayManageTimeouts() && selection },
        isNarrowed ? noMatch("timeouts") : nothing(status),
      ),
      selection.under(filter).bar(timeoutButtons),
    ];
  };
};

/** @type {Page} */
export const timeoutGroupsPage = () => () => {
  const href = (/** @type {Api.TimeoutGroup} */ { endpoint_name: endpoint, saga_type, timeout_type }, status = "all") =>
    to("timeouts", { status, endpoint, saga_type, timeout_type });
  /** @type {Column<Api.TimeoutGroup>[]} */
  const columns = [
    {
      title: "Timeout type",
      kind: "main",
      cell: (it) =>
        twoLines(link(href(it), it.timeout_type || "Unknown type"), cut(`${it.saga_type} · ${it.endpoint_name}`, 300)),
    },
    { title: "Pending", kind: "number", cell: (it) => amount(it.pending, href(it, "pending")) },
    { title: "Overdue", kind: "number", cell: (it) => amount(it.overdue, href(it, "overdue"), "warn") },
    { title: "Failed", kind: "number", cell: (it) => amount(it.failed, href(it, "failed"), "bad") },
    { title: "First due", cell: (it) => when(it.next_due_time) },
  ];
  const layout = { columns, href, key: (/** @type {Api.TimeoutGroup} */ group) => href(group) };
  return [heading("Timeouts"), statusTabs("groups", {}), list(live("timeouts/groups"), layout, nothing("all"))];
};

/** @type {Page} */
export const timeoutHistoryPage = () => (query) => {
  const changes = live("timeouts/history", { q: query.q, ...paging(query) });
  /** @type {import("../ui/table.js").Layout<Api.TimeoutNames & Api.HistoryEntry>} */
  const layout = {
    key: (it) => `${it.timeout_id} ${it.kind} ${it.changed_at}`,
    href: timeoutHref,
    columns: [
      NAMES[0],
      { title: "Change", cell: ({ kind }) => badge(kind) },
      { title: "Detail", kind: "wide", cell: describeChange },
      { title: "When", cell: ({ changed_at }) => when(changed_at) },
    ],
  };
  return [
    heading("Timeouts"),
    statusTabs("history", {}),
    h("div.toolbar", searchBox("q", SEARCH)),
    list(changes, layout, query.q ? noMatch("changes") : nothing("all")),
  ];
};
