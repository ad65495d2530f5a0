// What happened, and who did what.

import { h } from "../core/dom.js";
import { live } from "../core/live.js";
import { decode, pick, to } from "../core/router.js";
import { cut, words } from "../core/text.js";
import { chips, dropdown, searchBox } from "../ui/filters.js";
import { badge, empty, heading, link, twoLines, when } from "../ui/parts.js";
import { list, noMatch, paging } from "../ui/table.js";

/** @param {string} any @param {string[]} values @returns {[string, string][]} */
const choices = (any, values) => [
  ["", any],
  ...values.map((value) => /** @type {[string, string]} */ ([value, words(value)])),
];

/** @param {Api.EventLogItem} item */
function related({ related_to: [path = ""] }) {
  const [, kind, id] = /^\/(message|timeouts)\/(.+)$/.exec(path) ?? [];
  return id && to(kind === "message" ? "failure/{id}" : "timeout/{id}", { id: decode(id) });
}

/** @type {Page} */
export const eventsPage = () => (query) => {
  const filter = pick(query, ["q", "severity"]);
  const description = (/** @type {Api.EventLogItem} */ item) => {
    const href = related(item);
    return twoLines(href ? link(href, item.description) : cut(item.description, 300), words(item.event_type));
  };
  /** @type {Column<Api.EventLogItem>[]} */
  const columns = [
    { title: "Event", kind: "main", cell: description },
    { title: "Severity", cell: ({ severity }) => badge(severity) },
    { title: "When", cell: ({ raised_at }) => when(raised_at) },
  ];
  const none =
    Object.keys(filter).length > 0
      ? noMatch("events")
      : empty("Nothing has happened yet", "Notifications about failures and timeouts show up here.");
  return [
    heading("Event log"),
    h(
      "div.toolbar",
      searchBox("q", "Search events"),
      dropdown("severity", "Severity", choices("Any severity", ["error", "warning", "info"])),
    ),
    list(live("eventlogitems", { ...filter, ...paging(query) }), { columns, href: related, key: ({ id }) => id }, none),
  ];
};

/** @param {Api.AuditEntry} entry */
function target({ action, target: id, outcome }) {
  const [noun] = action.split(".");
  if (outcome === "Denied") return cut(id, 200);
  if (noun === "command-type") return link(to("commands", { type: id }), id);
  if (noun === "group") return link(to("failures/list", { group: id }), id);
  // The target of a bulk action is its job, so a search finds what the id belongs to.
  return link(to("search", { q: id }), id);
}

/** @type {Page} */
export const auditPage = () => (query) => {
  const filter = pick(query, ["q", "outcome", "actor"]);
  /** @type {Column<Api.AuditEntry>[]} */
  const columns = [
    {
      title: "Action",
      kind: "main",
      cell: (it) => twoLines([it.action, h("span.aside", target(it))], cut(it.detail ?? "", 400)),
    },
    { title: "Who", cell: ({ actor }) => link(to("audit", { actor }), cut(actor, 32)) },
    { title: "Outcome", cell: ({ outcome }) => badge(outcome) },
    { title: "When", cell: ({ at }) => when(at) },
  ];
  const none =
    Object.keys(filter).length > 0
      ? noMatch("entries")
      : empty("Nobody has done anything yet", "Every action, and every denied request, is recorded here.");
  const outcomes = choices("Any outcome", ["Accepted", "Refused", "Denied"]);
  return [
    heading("Audit log"),
    h(
      "div.toolbar",
      searchBox("q", "Search the audit log"),
      dropdown("outcome", "Outcome", outcomes),
      chips(["actor"]),
    ),
    list(live("audit", { ...filter, ...paging(query) }), { columns, key: ({ id }) => String(id) }, none),
  ];
};
