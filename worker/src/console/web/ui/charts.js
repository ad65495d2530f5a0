// Charts. Shapes stretch with their box, and labels are ordinary text beside them.

import { h } from "../core/dom.js";
import { changed } from "../core/router.js";
import { counted, number, short } from "../core/text.js";
import { absolute, UNITS } from "../core/time.js";

export const RANGES = { "15m": "15 min", "1h": "1 h", "6h": "6 h", "24h": "24 h" };

/** The time under the pointer, which all charts mark. @type {number | undefined} */
let pointed;

/** A round top for an axis, whose half is round too. @param {number} highest @param {number} least */
function ceiling(highest, least) {
  const value = Math.max(highest, least);
  const power = 10 ** Math.floor(Math.log10(value));
  return power * ([1, 2, 4, 6, 8].find((step) => step * power >= value) ?? 10);
}

/** @param {number} top @param {View} plot @param {string[]} labels @param {(value: number) => string} [format] */
function frame(top, plot, labels, format = short) {
  const axis = (/** @type {string} */ name, /** @type {string[]} */ texts) =>
    h(
      `div.${name}`,
      { "aria-hidden": "true" },
      texts.map((text) => h("span", text)),
    );
  return h("div.chart", axis("y", [format(top), format(top / 2), "0"]), plot, axis("x", labels));
}

/** The point that the pointer is nearest to, if it is over a chart. @template {{at: string}} P @param {P[]} points */
export function pointedAt(points) {
  if (pointed === undefined) return undefined;
  const distance = (/** @type {P} */ point) => Math.abs(Date.parse(point.at) - (pointed ?? 0));
  return points.toSorted((a, b) => distance(a) - distance(b))[0];
}

/** @template P @typedef {{label: string, tone: Tone, value: (point: P) => number | undefined}} Curve */

/**
 * @template {{at: string}} P
 * @param {{points: P[], step_seconds: number}} series @param {Curve<P>[]} curves
 * @param {number} least the lowest top of the axis @param {(value: number) => string} [format]
 */
export function timeChart({ points, step_seconds }, curves, least, format = short) {
  if (points.length < 2) return h("div.chart.waiting", "Collecting the first samples…");
  const [start, end] = [points[0], points[points.length - 1]].map(({ at }) => Date.parse(at));
  const highest = Math.max(...curves.flatMap(({ value }) => points.map((point) => value(point) ?? 0)));
  const top = ceiling(highest, least);
  const x = (/** @type {number} */ time) => (((time - start) / (end - start)) * 100).toFixed(2);
  const shapes = curves.map(({ tone, value }) => {
    const known = points.filter((point) => value(point) !== undefined);
    const times = known.map(({ at }) => Date.parse(at));
    // Where nothing was measured, nothing is drawn.
    const starts = [...times.keys()].filter((at) => at === 0 || times[at] - times[at - 1] > step_seconds * 3000);
    return starts.map((from, index) => {
      const heights = known.slice(from, starts[index + 1]).map((point) => 100 - ((value(point) ?? 0) / top) * 100);
      const line = heights.map((height, at) => `${x(times[from + at])},${height.toFixed(2)}`);
      const d = `M${line[0]}L${line.join(" ")}`;
      return [
        h("path.area", { class: tone, d: `${d}V100H${x(times[from])}z` }),
        h("path.line", { class: line.length === 1 ? `${tone} alone` : tone, d }),
      ];
    });
  });
  const marked = pointedAt(points);
  const at = marked && x(Date.parse(marked.at));
  const onpointermove = (/** @type {PointerEvent} */ event) => {
    const box = /** @type {Element} */ (event.currentTarget).getBoundingClientRect();
    pointed = start + ((event.clientX - box.left) / box.width) * (end - start);
  };
  const onpointerleave = () => {
    pointed = undefined;
  };
  const label = `${curves.map((curve) => curve.label).join(" and ")} over time, at most ${format(highest)}`;
  const plot = h(
    "svg.plot",
    {
      viewBox: "0 0 100 100",
      preserveAspectRatio: "none",
      role: "img",
      "aria-label": label,
      onpointermove,
      onpointerleave,
    },
    shapes,
    at && h("line.pointer", { x1: at, x2: at, y1: 0, y2: 100 }),
  );
  return frame(
    top,
    plot,
    [start, end].map((time) => absolute(time, end - start > 12 * UNITS.h ? "day" : "clock")),
    format,
  );
}

/** Each bar leads to the timeouts that it counts. @param {Api.DueBucket[]} buckets */
export function dueChart(buckets) {
  const top = ceiling(Math.max(...buckets.map(({ count }) => count)), 2);
  const bars = buckets.map(({ start, end, count }) => {
    const title = `${counted(count, "timeout")} from ${absolute(start, "day")} to ${absolute(end, "day")}`;
    const attributes = { title, "aria-label": title, href: changed({ due_after: start, due_before: end }) };
    return count ? h("a", attributes, h("i", { vars: { share: count / top } })) : h("span");
  });
  const edges = [buckets[0].start, buckets[buckets.length >> 1].start, buckets[buckets.length - 1].end];
  return frame(
    top,
    h("div.plot.bars", bars),
    edges.map((time) => absolute(time, "day")),
  );
}

/** A bar of parts. @param {string} label @param {number} total @param {[Tone, number][]} parts */
export function meter(label, total, parts) {
  const value = parts.reduce((sum, [, count]) => sum + count, 0);
  const range = { "aria-valuemax": total, "aria-valuenow": value, title: `${number(value)} of ${number(total)}` };
  const pieces = parts.map(
    ([tone, count]) => count > 0 && h("i", { key: tone, class: tone, vars: { share: count / total } }),
  );
  return h("div.meter", { role: "progressbar", "aria-label": label, ...range }, pieces);
}
