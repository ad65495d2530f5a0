// Bulk actions, as they go.

import { jobButtons } from "../actions/jobs.js";
import { h } from "../core/dom.js";
import { live } from "../core/live.js";
import { changed, to } from "../core/router.js";
import { counted, cut, number, reason, words } from "../core/text.js";
import { absolute, duration } from "../core/time.js";
import { meter } from "../ui/charts.js";
import { tabs } from "../ui/filters.js";
import { ago, badge, empty, heading, link, loaded, notice, toneOf, twoLines } from "../ui/parts.js";
import { list, paging } from "../ui/table.js";

const OUTCOMES = /** @type {const} */ ([
  ["Succeeded", "succeeded"],
  ["Failed", "failed"],
  ["Skipped", "skipped"],
  ["Sent", "sent"],
  ["Waiting", "waiting"],
]);

/** @param {Api.JobView} job */
export function jobMeter(job) {
  return meter(
    "Progress",
    job.total,
    OUTCOMES.slice(0, -1).map(([outcome, count]) => [toneOf(outcome), job[count]]),
  );
}

/** @param {Api.JobView} job */
const handled = ({ total, waiting }) => `${number(total - waiting)} of ${number(total)}`;

/** Such as "Replay 40 failures". @param {Api.JobView} job */
export function jobName({ kind, total }) {
  const [noun, verb] = kind.split(".");
  return noun === "data" ? "Erase data" : `${words(verb)} ${counted(total, noun)}`;
}

/** @param {Api.JobView} job */
const jobHref = ({ id }) => to("job/{id}", { id });

/** @type {import("../ui/table.js").Layout<Api.JobView>} */
export const jobLayout = {
  key: ({ id }) => id,
  href: jobHref,
  columns: [
    {
      title: "Job",
      kind: "main",
      cell: (job) => twoLines(link(jobHref(job), jobName(job)), cut(job.description, 300)),
    },
    { title: "Started", cell: (job) => twoLines(ago(job.created_at), cut(job.started_by, 32)) },
    { title: "Status", cell: (job) => badge(job.status) },
    {
      title: "Progress",
      cell: (job) => [jobMeter(job), h("small", handled(job), job.failed > 0 && `, ${number(job.failed)} failed`)],
    },
    { title: "Actions", kind: "actions", cell: (job) => h("div.actions", jobButtons(job, "small")) },
  ],
};

/** @type {Page} */
export const jobsPage = () => (query) => {
  const none = empty("No bulk jobs yet", "Act on many failures, commands or timeouts at once, and follow it here.");
  return [heading("Bulk jobs"), list(live("jobs", paging(query)), jobLayout, none)];
};

/** @type {Page} */
export const jobPage = (id) => {
  let every = 900;
  return (query) =>
    loaded(live("jobs/{id}", { id }, every), (job) => {
      every = job.status === "Running" || job.sent > 0 ? 900 : 3000;
      const isOver = job.finished_at !== undefined;
      const items = live("jobs/{id}/items", { id, outcome: query.outcome, ...paging(query) }, every * 2);
      const [noun] = job.kind.split(".");
      // The items of an erasure are kinds of record.
      const href = (/** @type {Api.JobItem} */ { id }) => (noun === "data" ? undefined : to(`${noun}/{id}`, { id }));
      const name = (/** @type {Api.JobItem} */ item) => {
        const target = href(item);
        if (!target) return twoLines(words(item.id), undefined);
        return twoLines(
          link(target, item.message_type ?? item.id),
          item.message_type && cut(item.message_id ?? item.id, 200),
        );
      };
      /** @type {Column<Api.JobItem>[]} */
      const columns = [
        { title: "Item", kind: "main", cell: name },
        { title: "Outcome", cell: ({ outcome }) => badge(isOver && outcome === "Waiting" ? "Untouched" : outcome) },
        { title: "Detail", kind: "wide", cell: ({ detail }) => h("div.clamped", detail && reason(cut(detail, 300))) },
      ];
      const choices = OUTCOMES.map(([outcome, count]) => {
        const label = isOver && outcome === "Waiting" ? "Untouched" : outcome;
        return {
          label,
          href: changed({ outcome }),
          current: query.outcome === outcome,
          count: job[count],
          tone: toneOf(outcome),
        };
      });
      const pace =
        job.status === "Running" &&
        job.rate &&
        `${job.rate} a second, about ${duration(Math.max(1, job.waiting / job.rate) * 1000)} left`;
      return [
        heading(jobName(job), {
          above: link(to("jobs"), "Bulk jobs"),
          beside: badge(job.status),
          below: `${cut(job.description, 400)}. Started by ${job.started_by}, ${absolute(job.created_at)}.`,
          actions: jobButtons(job),
        }),
        job.reason && notice(job.status === "Paused" ? "warn" : "plain", `${job.status}: ${job.reason}`),
        h(
          "section.card.tile.job",
          h(
            "p.figure",
            h("strong", handled(job)),
            pace || (job.sent > 0 && `${number(job.sent)} sent, with no answer yet`),
          ),
          jobMeter(job),
        ),
        tabs("Outcome", [{ label: "All", href: changed({ outcome: undefined }), current: !query.outcome }, ...choices]),
        list(items, { columns, href, key: ({ position }) => String(position) }, empty("No item has this outcome")),
      ];
    });
};
