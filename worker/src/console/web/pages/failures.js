// Failures, in groups and one by one.

import { askNote, bulkButtons, failureButtons, failureName, mayManageFailures, verbsFor } from "../actions/failures.js";
import { h } from "../core/dom.js";
import { live } from "../core/live.js";
import { changed, go, pick, to } from "../core/router.js";
import { counted, cut, words } from "../core/text.js";
import { meter } from "../ui/charts.js";
import { chips, dropdown, periodFilter, searchBox, tabs } from "../ui/filters.js";
import { icon } from "../ui/icons.js";
import { ago, amount, badge, button, empty, heading, link, notice, twoLines } from "../ui/parts.js";
import { list, noMatch, paging, Selection } from "../ui/table.js";

const STATUSES = { unresolved: "Unresolved", retryIssued: "Replayed", resolved: "Resolved", archived: "Archived" };
const LINKED = ["queue", "endpoint", "message_type", "message_id", "header"];

/** @type {[string, string][]} */
const GROUPINGS = [
  ["", "By cause"],
  ["stack", "By stack trace"],
  ["type", "By message type"],
  ["endpoint", "By endpoint"],
  ["queue", "By queue"],
  ["instance", "By instance"],
];

/** @param {string} status @param {Query} filter */
function statusTabs(status, filter) {
  // Counting a search reads every failure once more for each status.
  const counts = filter.q || filter.header ? undefined : live("errors/counts", filter).data;
  const choices = Object.entries(STATUSES).map(([name, label]) => {
    const tone = name === "unresolved" ? /** @type {const} */ ("bad") : undefined;
    return { label, tone, href: changed({ status: name }), current: name === status, count: counts?.[name] };
  });
  return tabs("Status", choices);
}

/** @param {string} status @param {boolean} isGrouped */
function viewSwitch(status, isGrouped) {
  const choices = [
    { label: "Groups", href: to("failures", { status }), current: isGrouped },
    { label: "Messages", href: to("failures/list", { status }), current: !isGrouped },
  ];
  return tabs("View", choices, "segments");
}

/** @param {string} status */
function nothing(status) {
  if (status === "unresolved")
    return empty(
      "No unresolved failures",
      "A message that fails permanently shows up here, ready to be replayed.",
      "good",
    );
  return empty(status === "retryIssued" ? "No replay waits for its result" : `No ${status} failures`);
}

/** @type {Page} */
export const failureGroupsPage = () => (query) => {
  const status = query.status ?? "unresolved";
  const groups = live("recoverability/groups/{classifier}", {
    classifier: query.by ?? "cause",
    status,
    ...paging(query),
  });
  const largest = Math.max(...(groups.data ?? []).map(({ count }) => count));
  const href = (/** @type {Api.FailureGroup} */ { id }) => to("failures/list", { status, group: id });
  /** @type {Column<Api.FailureGroup>[]} */
  const columns = [
    {
      title: "Group",
      kind: "main",
      cell: (it) => twoLines(link(href(it), it.title), it.comment && `Note: ${it.comment}`),
    },
    {
      title: "Failures",
      kind: "number",
      cell: ({ count }) =>
        h("div.share", amount(count), meter("Share", largest, [[status === "unresolved" ? "bad" : "plain", count]])),
    },
    { title: "First", cell: ({ first }) => ago(first) },
    { title: "Last", cell: ({ last }) => ago(last) },
    { title: "Actions", kind: "actions", cell: (group) => h("div.actions", groupActions(group, status)) },
  ];
  const onsubmit = (/** @type {Event} */ event) => {
    event.preventDefault();
    const q = String(new FormData(/** @type {HTMLFormElement} */ (event.target)).get("q"));
    go(to("failures/list", { status, q }));
  };
  const label = "Search headers and bodies";
  const all =
    !!groups.data?.length && bulkButtons({ status }, `All ${words(status).toLowerCase()} failures`, { suffix: " all" });
  return [
    heading("Failures", { actions: all }),
    statusTabs(status, {}),
    h(
      "div.toolbar",
      viewSwitch(status, true),
      h(
        "form.search",
        { onsubmit },
        icon("search"),
        h("input", { name: "q", type: "search", placeholder: label, "aria-label": label }),
      ),
      dropdown("by", "Grouping", GROUPINGS),
    ),
    list(groups, { columns, href, key: ({ id }) => id }, nothing(status)),
  ];
};

/** @param {Api.FailureGroup} group @param {string} status */
function groupActions({ id, title, job_id }, status) {
  if (job_id) return button("Job under way", to("job/{id}", { id: job_id }), { icon: "jobs", kind: "small" });
  return bulkButtons({ status, group: id }, title, { kind: "small" });
}

/** @param {Api.FailureView} failure */
const failureHref = ({ id }) => to("failure/{id}", { id });

/** @type {import("../ui/table.js").Layout<Api.FailureView>} */
export const failureLayout = {
  key: ({ id }) => id,
  href: failureHref,
  columns: [
    {
      title: "Message",
      kind: "main",
      sort: "message_type",
      cell: (it) =>
        twoLines(
          [link(failureHref(it), failureName(it)), it.message_type && h("span.aside", cut(it.message_id, 80))],
          cut(it.replay_problem ?? (it.summary || it.exception.exception_type), 300),
        ),
    },
    { title: "Endpoint", cell: (it) => cut(it.receiving_endpoint?.name ?? it.queue_address ?? "unknown", 32) },
    {
      title: "Status",
      cell: ({ status, holds }) => [
        badge(status),
        holds && h("span.aside", `holds ${counted(holds.waiting, "command")}`),
      ],
    },
    { title: "Attempts", kind: "number", cell: (it) => amount(it.number_of_processing_attempts) },
    { title: "Failed", sort: "time_of_failure", cell: (it) => ago(it.time_of_failure) },
  ],
};

/** @type {Page} */
export const failuresPage = () => {
  /** @type {Selection<Api.FailureView>} */
  const selection = new Selection();
  return (query) => {
    const [status, narrowing] = [
      query.status ?? "unresolved",
      pick(query, ["q", "since", "until", "group", ...LINKED]),
    ];
    const filter = { status, ...narrowing };
    const order = { sort: query.sort ?? "time_of_failure", direction: query.direction ?? "desc" };
    const failures = live("errors", { ...filter, ...order, ...paging(query) }, query.q ? 15_000 : undefined);
    const group = query.group ? live("recoverability/groups/id/{id}", { id: query.group }).data : undefined;
    const parts = Object.entries(narrowing).map(
      ([name, value]) => (name === "group" && group?.title) || `${words(name)}: ${value}`,
    );
    const what = parts.join(" · ") || `All ${words(status).toLowerCase()} failures`;
    const actions = [
      group && mayManageFailures() && button("Note", () => askNote(group), { icon: "edit" }),
      failures.total > 0 && bulkButtons(filter, what, { suffix: " all" }),
    ];
    const columns = failureLayout.columns.filter(({ title }) => title !== "Status");
    const layout = {
      ...failureLayout,
      columns,
      order,
      selection: verbsFor(status).length > 0 && selection.under(filter),
    };
    const isNarrowed = parts.length > (group ? 1 : 0);
    return [
      heading(group ? cut(group.title, 300) : "Failures", {
        above: group && link(to("failures", { status }), "Failures"),
        actions,
      }),
      group?.comment && notice("plain", group.comment),
      group?.job_id && notice("busy", link(to("job/{id}", { id: group.job_id }), "A job is acting on this group")),
      statusTabs(status, narrowing),
      h(
        "div.toolbar",
        !group && viewSwitch(status, false),
        searchBox("q", "Search headers and bodies"),
        periodFilter(),
        chips(LINKED),
      ),
      list(failures, layout, isNarrowed ? noMatch("failures") : nothing(status)),
      selection.under(filter).bar(failureButtons),
    ];
  };
};
