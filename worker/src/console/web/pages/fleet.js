// The workers and their queues.

import { h } from "../core/dom.js";
import { live } from "../core/live.js";
import { to } from "../core/router.js";
import { counted, cut } from "../core/text.js";
import { ago, amount, badge, card, empty, heading, loaded, twoLines } from "../ui/parts.js";
import { table } from "../ui/table.js";

/** @type {Page} */
export const fleetPage = () => () => {
  /** @type {Column<Api.Worker>[]} */
  const more = [
    { title: "Heavy pool", kind: "number", cell: ({ pool }) => amount(pool) },
    { title: "Leases", kind: "number", cell: ({ holds }) => amount(holds) },
    { title: "Work", kind: "wide", cell: handlers },
    { title: "Last seen", cell: ({ seen_at }) => ago(seen_at) },
  ];
  const overview = live("overview");
  const outbox = overview.data && h("span.muted", `${counted(overview.data.outbox, "message")} in the outbox`);
  return [
    heading("Fleet", { below: "A dead worker is listed until other workers have taken over its commands." }),
    card(
      "Workers",
      loaded(live("workers"), (workers) => workerTable(workers, more)),
    ),
    card(
      "Queues",
      loaded(overview, ({ queues }) => queueTable(queues)),
      outbox,
    ),
  ];
};

/** @param {Api.Worker} worker */
function handlers({ handlers, unreachable, duties }) {
  const tags = (/** @type {string[]} */ types, tone = "") =>
    h(
      "div.tags",
      types.map((type) => h("a.tag", { href: to("commands", { type }), class: tone }, cut(type, 80))),
    );
  return [
    h("details", h("summary", counted(handlers.length, "handler")), tags(handlers)),
    unreachable.length > 0 && [h("small", "Cannot reach"), tags(unreachable, "bad")],
    duties.length > 0 && h("div.second", `For the fleet: ${duties.join(", ")}`),
  ];
}

/** @param {Api.Worker[]} workers @param {Column<Api.Worker>[]} [more] */
export function workerTable(workers, more = []) {
  if (workers.length === 0) return empty("No worker has reported in");
  const name = (/** @type {Api.Worker} */ { host, pid, version, started_at }) =>
    twoLines(host, [`pid ${pid} · ${version} · started `, ago(started_at)]);
  return table(workers, {
    key: ({ id }) => id,
    columns: [
      { title: "Worker", kind: "main", cell: name },
      { title: "Status", cell: ({ alive }) => badge(alive ? "Alive" : "Dead") },
      { title: "Running", kind: "number", cell: ({ running }) => amount(running) },
      { title: "Permits", kind: "number", cell: ({ permits }) => amount(permits) },
      ...more,
    ],
  });
}

/** @param {Api.QueueDepth[]} queues */
export function queueTable(queues) {
  const known = (/** @type {number | null | undefined} */ count) =>
    typeof count !== "number" ? h("span.muted", "unknown") : amount(count);
  return table(queues, {
    key: ({ name }) => name,
    columns: [
      { title: "Queue", kind: "main", cell: ({ name, not_consumed }) => twoLines(name, not_consumed) },
      { title: "Messages", kind: "number", cell: ({ messages }) => known(messages) },
      { title: "Consumers", kind: "number", cell: ({ consumers }) => known(consumers) },
    ],
  });
}
