// What is wrong, with the way to put it right, and then how the fleet is doing.

import { pauseButton } from "../actions/commands.js";
import { askBulk, mayManageFailures } from "../actions/failures.js";
import { jobButtons } from "../actions/jobs.js";
import { askBulkTimeouts, mayManageTimeouts } from "../actions/timeouts.js";
import { h } from "../core/dom.js";
import { live, outage } from "../core/live.js";
import { to } from "../core/router.js";
import { counted, cut, number, short } from "../core/text.js";
import { absolute, duration } from "../core/time.js";
import { pointedAt, RANGES, timeChart } from "../ui/charts.js";
import { segments } from "../ui/filters.js";
import { icon } from "../ui/icons.js";
import { ago, button, card, heading, link, loaded } from "../ui/parts.js";
import { queueTable, workerTable } from "./fleet.js";
import { jobMeter, jobName } from "./jobs.js";

/** @import { Curve } from "../ui/charts.js" */

const TOP_CAUSES = 3;

/** @type {Page} */
export const overviewPage = () => (query) => {
  const range = query.range ?? "15m";
  const [overview, series, workers] = [
    live("overview"),
    live("overview/series", { range, points: 90 }, 10_000),
    live("workers"),
  ];
  return [
    heading("Overview", { actions: segments("range", range, RANGES) }),
    loaded(overview, (fleet) => [
      attention(fleet),
      loaded(series, (series) => h("div.tiles", tiles(fleet, series))),
      h(
        "div.halves",
        card(
          "Workers",
          loaded(workers, (all) => workerTable(all.slice(0, 6))),
          link(to("fleet"), `${number(fleet.workers)} alive`),
        ),
        card("Queues", queueTable(fleet.queues)),
      ),
    ]),
  ];
};

/** @param {Api.FleetOverview} fleet */
function attention(fleet) {
  const jobs = live("jobs", { status: "Running,Paused", per_page: 5 }).data ?? [];
  const concerns = fleet.attention.map((item) => {
    const tone = /** @type {const} */ ({ critical: "bad", warning: "warn", info: "plain" })[item.urgency];
    const { advice, actions, more } = remedy(item);
    return concern(`${item.kind} ${item.subject}`, tone, item.text, advice, actions, more);
  });
  const underWay = jobs.map((job) => {
    const [title, tone] = [
      link(to("job/{id}", { id: job.id }), jobName(job)),
      job.status === "Paused" ? "warn" : "busy",
    ];
    const state = [job.status === "Paused" ? `Paused: ${job.reason}` : cut(job.description, 200), jobMeter(job)];
    return concern(job.id, /** @type {Tone} */ (tone), title, state, jobButtons(job, "small"));
  });
  const calm = outage()
    ? concern("calm", "plain", "The fleet's state is unknown", "Nothing was wrong at the last update.")
    : concern("calm", "good", "All is well", "Nothing has failed, stalled or run late.");
  return h(
    "section.card",
    { key: "attention", "aria-label": "Needs attention" },
    h("ul.concerns", concerns.length > 0 ? concerns : calm, underWay),
  );
}

/** @param {string} key @param {Tone} tone @param {View} title @param {View} advice @param {View} [actions] @param {View} [more] */
function concern(key, tone, title, advice, actions, more) {
  const text = h("div.words", h("strong", title), advice && h("div.muted", advice));
  return h("li", { key }, h("span.sign", { class: tone }, icon(tone)), text, h("div.actions", actions), more);
}

/** @param {Api.Attention} item @returns {{advice?: string, actions?: View, more?: View}} */
function remedy({ kind, subject: type }) {
  const see = (/** @type {string} */ label, /** @type {string} */ href) => button(label, href, { kind: "small" });
  const waiting = see("See what waits", to("commands", { status: "Backlog", type }));
  switch (kind) {
    case "unresolved_failures":
      return {
        advice: "Fix the cause, then replay. Nothing is lost meanwhile.",
        actions: see("See all", to("failures")),
        more: causes(),
      };
    case "overdue_timeouts": {
      const trigger = () => askBulkTimeouts("trigger", { status: "overdue" });
      return {
        advice: "The endpoint may be down, or the timeout's message was lost.",
        actions: [
          see("See all", to("timeouts", { status: "overdue" })),
          mayManageTimeouts() && button("Trigger", trigger, { icon: "trigger", kind: "small" }),
        ],
      };
    }
    case "failed_triggers":
      return {
        advice: "The saga continues once the failure is replayed.",
        actions: see("See all", to("timeouts", { status: "failed" })),
      };
    case "held_aggregates":
      return { advice: "Later commands wait until the failure is replayed or archived.", actions: waiting };
    case "blocked_outbox":
      return { advice: "They are safe in the database, and leave in order once the broker takes them." };
    case "stalled_backlog":
      return { advice: "Each waiting command says what it waits for.", actions: waiting };
    case "missing_handler":
      return { advice: "Start a worker that has the handler, or cancel them.", actions: waiting };
    case "unreachable_handler":
      return {
        advice: "They continue automatically once the handler answers, without using an attempt.",
        actions: waiting,
      };
    case "paused_type":
      return { actions: [waiting, pauseButton(type ?? "", true, "small")] };
    default:
      return {};
  }
}

function causes() {
  const groups = live("recoverability/groups/{classifier}", { classifier: "cause", per_page: TOP_CAUSES }).data ?? [];
  const rows = groups.map(({ id, title, count, last, job_id }) => {
    const replay = () => askBulk("replay", { group: id, status: "unresolved" }, title);
    return h(
      "li",
      { key: id },
      h("span.pill.bad", short(count)),
      h("a", { href: to("failures/list", { group: id }), title: cut(title, 1000) }, cut(title, 300)),
      h("small", "last ", ago(last)),
      job_id
        ? button("Under way", to("job/{id}", { id: job_id }), { kind: "small" })
        : mayManageFailures() && button("Replay", replay, { icon: "replay", kind: "small" }),
    );
  });
  return h("ul.causes", rows);
}

/** @param {Api.FleetOverview} fleet @param {Api.Series} series */
function tiles(fleet, series) {
  const [pointed, last] = [pointedAt(series.points), series.points.at(-1)];
  const { backlog, running, oldest_waiting_seconds: oldest } = fleet.commands;
  const queued = fleet.commands.queued ?? 0;
  /** @param {Curve<Api.SeriesPoint>} curve @param {string} href @param {number} current @param {string} unit @param {string} note */
  const tile = (curve, href, current, unit, note, least = 2) =>
    h(
      "section.card.tile",
      { key: curve.label, "aria-label": curve.label },
      h("h2", link(href, curve.label)),
      h("p.figure", h("strong", short((pointed && curve.value(pointed)) ?? current)), unit),
      h("small", pointed ? absolute(pointed.at) : note),
      timeChart(series, [curve], least),
    );
  const fired = `${number(fleet.timeouts.pending)} pending, ${number(fleet.timeouts.failed)} failed`;
  return [
    tile(
      { label: "Throughput", tone: "good", value: (point) => point.completed_per_second },
      to("commands", { status: "Completed" }),
      last?.completed_per_second ?? 0,
      "completed a second",
      `${counted(running, "command")} running`,
      1,
    ),
    tile(
      { label: "Backlog", tone: "busy", value: (point) => point.backlog + (point.queued ?? 0) },
      to("commands", { status: "Backlog" }),
      backlog + queued,
      "waiting",
      `${number(queued)} in the broker${oldest >= 1 ? `, longest wait ${duration(oldest * 1000)}` : ""}`,
    ),
    tile(
      { label: "Failure rate", tone: "bad", value: (point) => point.failed_per_second * 60 },
      to("commands", { status: "Failed" }),
      (last?.failed_per_second ?? 0) * 60,
      "a minute",
      "Commands that failed permanently",
    ),
    tile(
      { label: "Unresolved failures", tone: "bad", value: (point) => point.unresolved_failures },
      to("failures"),
      fleet.unresolved_failures,
      "to deal with",
      "From all endpoints",
    ),
    tile(
      { label: "Heavy permits", tone: "busy", value: (point) => point.permits_in_use },
      to("commands", { heavy: "true" }),
      fleet.permits_in_use,
      `of ${number(fleet.permit_limit)} in use`,
      fleet.permits_in_use >= fleet.permit_limit ? "Further heavy commands wait" : "Across the fleet",
      fleet.permit_limit,
    ),
    tile(
      { label: "Overdue timeouts", tone: "warn", value: (point) => point.overdue_timeouts },
      to("timeouts", { status: "overdue" }),
      fleet.timeouts.overdue,
      "overdue",
      fired,
    ),
  ];
}
