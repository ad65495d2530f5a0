// Batches: how far each has come, and what became of its members.

import { h } from "../core/dom.js";
import { members } from "../core/json.js";
import { live } from "../core/live.js";
import { changed, to } from "../core/router.js";
import { counted, cut, number } from "../core/text.js";
import { absolute, duration } from "../core/time.js";
import { meter } from "../ui/charts.js";
import { code } from "../ui/code.js";
import { tabs } from "../ui/filters.js";
import { ago, badge, card, empty, heading, link, loaded, toneOf, twoLines } from "../ui/parts.js";
import { list, paging, table } from "../ui/table.js";
import { failureButton } from "./command.js";

/** So many failed members are shown above the list of all. */
const FIRST_FAILED = 5;

/** Such as "19 of 20, 1 failed". @param {Api.Batch} batch */
function progress({ total, completed, failed }) {
  return `${number(completed)} of ${number(total)}${failed > 0 ? `, ${number(failed)} failed` : ""}`;
}

/** @param {Api.Batch} batch */
function batchMeter({ total, completed, failed }) {
  return meter("Progress", total, [
    ["good", completed],
    ["bad", failed],
  ]);
}

/** @param {Api.Batch} batch */
const batchHref = ({ id }) => to("batch/{id}", { id });

/** @param {string} id */
const commandHref = (id) => to("command/{id}", { id });

/** @type {import("../ui/table.js").Layout<Api.Batch>} */
export const batchLayout = {
  key: ({ id }) => id,
  href: batchHref,
  columns: [
    { title: "Batch", kind: "main", cell: (it) => h("div.first", link(batchHref(it), it.id)) },
    { title: "Status", cell: ({ status }) => badge(status) },
    { title: "Progress", kind: "wide", cell: (it) => h("div", batchMeter(it), h("small", progress(it))) },
    { title: "Started", cell: ({ created_at }) => ago(created_at) },
  ],
};

/** @param {string | undefined} current @param {[string, number?][]} statuses */
function statusTabs(current, statuses) {
  const choices = statuses.map(([status, count]) => {
    return { label: status, href: changed({ status }), current: status === current, count, tone: toneOf(status) };
  });
  return tabs("Status", [{ label: "All", href: changed({ status: undefined }), current: !current }, ...choices]);
}

/** @type {Page} */
export const batchesPage = () => (query) => {
  const { status } = query;
  const none = status
    ? empty(status === "Running" ? "No batch is running" : `No batch has ${status.toLowerCase()}`)
    : empty("No batches", "A handler starts a batch to send many commands, and to continue when all have completed.");
  return [
    heading("Batches"),
    statusTabs(status, [["Running"], ["Failed"], ["Completed"]]),
    list(live("batches", { status, ...paging(query) }), batchLayout, none),
  ];
};

/** @typedef {Omit<Api.BatchMember, "result"> & {result?: string}} Member one whose result is JSON as it came */

/** @param {Member} member */
function outcome({ error, result }) {
  if (error) return h("div.clamped", cut(error, 300));
  if (!result || result === "null") return undefined;
  return result.length <= 60 ? h("code", result) : h("details", h("summary", h("code", cut(result, 40))), code(result));
}

/** @type {import("../ui/table.js").Layout<Member>} */
const memberLayout = {
  key: (_, index) => String(index),
  href: ({ id }) => commandHref(id),
  columns: [
    { title: "Command", kind: "main", cell: (it) => twoLines(link(commandHref(it.id), it.type), cut(it.id, 200)) },
    { title: "Status", cell: ({ status }) => badge(status) },
    { title: "Outcome", kind: "wide", cell: outcome },
    {
      title: "Failure",
      kind: "actions",
      cell: ({ failure_id }) => failureButton(failure_id),
    },
  ],
};

/** @param {Live<Api.Batch>} answer @returns {Member[] | undefined} */
function membersOf({ data, text }) {
  const raw = members(members(text).get("members") ?? "[]");
  return data?.members?.map((member, index) => ({ ...member, result: members(raw.get(index) ?? "{}").get("result") }));
}

/** @type {Page} */
export const batchPage = (id) => (query) => {
  const summary = live("batches/{id}", { id, status: "Failed", per_page: FIRST_FAILED }, 1000);
  return loaded(summary, (batch) => {
    const { total, completed, failed, parent_id, created_at, completed_at } = batch;
    const pending = total - completed - failed;
    /** @type {[string, number][]} */
    const counts = [
      ["Failed", failed],
      ["Pending", pending],
      ["Completed", completed],
    ];
    const page = live("batches/{id}", { id, status: query.status, ...paging(query) });
    const matching = counts.find(([status]) => status === query.status)?.[1] ?? total;
    const firstFailed = membersOf(summary) ?? [];
    const outlook = completed_at
      ? `Completed after ${duration(Math.max(0, Date.parse(completed_at) - Date.parse(created_at)))}`
      : pending > 0
        ? `${counted(pending, "member")} still to finish`
        : failed > 0 && "The batch stays open until those have completed too";
    return [
      heading(cut(id, 255), {
        above: link(to("batches"), "Batches"),
        beside: badge(batch.status),
        below: ["Started by ", link(commandHref(parent_id), parent_id), `, ${absolute(created_at)}.`],
        actions: link(to("flow/{id}", { id: parent_id }), "Open the flow"),
      }),
      h("section.card.tile.job", h("p.figure", h("strong", progress(batch)), outlook), batchMeter(batch)),
      firstFailed.length > 0 &&
        !query.status &&
        card(
          "Failed members",
          table(firstFailed, memberLayout),
          failed > firstFailed.length && link(changed({ status: "Failed" }), `All ${number(failed)}`),
        ),
      statusTabs(query.status, counts),
      list(
        { ...page, data: membersOf(page), total: matching },
        memberLayout,
        empty(query.status ? "No member has this status" : "It has no members"),
      ),
    ];
  });
};
