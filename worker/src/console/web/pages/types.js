// The types of command, and how each is doing.

import { pauseButton, sendButton } from "../actions/commands.js";
import { h } from "../core/dom.js";
import { live } from "../core/live.js";
import { to } from "../core/router.js";
import { counted, cut, number, short } from "../core/text.js";
import { absolute, measured } from "../core/time.js";
import { pointedAt, RANGES, timeChart } from "../ui/charts.js";
import { segments } from "../ui/filters.js";
import { amount, badge, empty, heading, link, loaded } from "../ui/parts.js";
import { list } from "../ui/table.js";
import { statusTabs } from "./commands.js";

/** @import { Curve } from "../ui/charts.js" */

/** @param {Api.CommandType} kind */
const typeBadge = ({ paused, workers }) => badge(paused ? "Paused" : workers > 0 ? "Active" : "NoHandler");

/** @param {string} type @param {string} [status] */
const listHref = (type, status) => to("commands", { type, status });

/** @type {Page} */
export const typesPage = () => () => {
  const href = (/** @type {Api.CommandType} */ { type }) => to("type/{type}", { type });
  /** @param {string} title @param {(kind: Api.CommandType) => number} count @returns {Column<Api.CommandType>} */
  const status = (title, count) => ({
    title,
    kind: "number",
    cell: (it) => amount(count(it), listHref(it.type, title)),
  });
  /** @type {Column<Api.CommandType>[]} */
  const columns = [
    {
      title: "Type",
      kind: "main",
      cell: (it) => h("div.first", link(href(it), it.type), it.heavy && h("span.tag", "heavy")),
    },
    { title: "Status", cell: typeBadge },
    { title: "Workers", kind: "number", cell: (it) => amount(it.workers) },
    status("Backlog", (it) => it.waiting - it.scheduled),
    status("Scheduled", (it) => it.scheduled),
    status("Running", (it) => it.running),
    { title: "Actions", kind: "actions", cell: (it) => pauseButton(it.type, it.paused, "small") },
  ];
  return [
    heading("Commands"),
    statusTabs("types", {}),
    list(live("command-types"), { columns, href, key: ({ type }) => type }, empty("No worker has a handler yet")),
  ];
};

/** @type {Page} */
export const typePage = (type) => (query) => {
  const range = query.range ?? "1h";
  const series = live("command-types/{type}/series", { type, range, points: 90 }, 10_000);
  const kind = live("command-types").data?.find((it) => it.type === type);
  const part = (/** @type {string} */ status, /** @type {number} */ count, /** @type {string} */ text) => [
    link(listHref(type, status), `${number(count)} ${text}`),
    " · ",
  ];
  return [
    heading(cut(type, 200), {
      above: [link(to("commands"), "Commands"), link(to("commands/types"), "Types")],
      beside: kind && typeBadge(kind),
      below: [
        kind && [
          part("Backlog", kind.waiting - kind.scheduled, "in the backlog"),
          part("Scheduled", kind.scheduled, "scheduled"),
          part("Running", kind.running, "running"),
        ],
        link(listHref(type), "All its commands"),
      ],
      actions: [segments("range", range, RANGES), kind && [pauseButton(type, kind.paused), sendButton(type)]],
    }),
    loaded(series, (series) =>
      series.total.ended + series.total.failed_attempts === 0
        ? h("section.card", empty("No command has finished in this period", "The charts are a few seconds behind."))
        : h("div.tiles.four", tiles(series)),
    ),
  ];
};

/** In percent. What was canceled or rejected does not count. @param {Api.TypePoint} point */
const failureRate = ({ completed, failed }) =>
  completed + failed > 0 ? (100 * failed) / (completed + failed) : undefined;

/** The figures are those of the whole range, or of the step under the pointer. @param {Api.TypeSeries} series */
function tiles(series) {
  const pointed = pointedAt(series.points);
  const shown = pointed ?? series.total;
  /** @param {string} title @param {Curve<Api.TypePoint>[]} curves @param {(value: number) => string} format @param {string} note */
  const tile = (title, curves, format, note, least = 1) => {
    const figure = (/** @type {Curve<Api.TypePoint>} */ { label, tone, value }) => {
      const known = value(shown);
      return h(
        "span.figure",
        h("strong", known === undefined ? "–" : format(known)),
        h("span.legend", curves.length > 1 && h("i.dot", { class: tone }), label),
      );
    };
    return h(
      "section.card.tile",
      { key: title, "aria-label": title },
      h("h2", title),
      h("p.figure", curves.map(figure)),
      h("small", pointed ? absolute(pointed.at) : note),
      timeChart(series, curves, least, format),
    );
  };
  /** @param {"waiting" | "running"} time @returns {Curve<Api.TypePoint>[]} */
  const percentiles = (time) => [
    { label: "median", tone: "busy", value: (point) => point[time]?.median_seconds },
    { label: "95th percentile", tone: "warn", value: (point) => point[time]?.p95_seconds },
  ];
  const seconds = (/** @type {number} */ value) => measured(value * 1000);
  const { completed, failed, failed_attempts } = series.total;
  return [
    tile(
      "Throughput",
      [{ label: "completed a minute", tone: "good", value: (point) => (60 * point.completed) / point.seconds }],
      short,
      `${number(completed)} completed`,
    ),
    tile(
      "Failure rate",
      [{ label: "failed", tone: "bad", value: failureRate }],
      (share) => `${short(share)}%`,
      `${counted(failed, "failed command")}, ${counted(failed_attempts, "failed attempt")}`,
    ),
    tile("Waiting time", percentiles("waiting"), seconds, "From falling due to the first run", 0.002),
    tile("Running time", percentiles("running"), seconds, "Of each command's last run", 0.002),
  ];
}
