// The schedules, with their last and next runs.

import { scheduleButtons } from "../actions/schedules.js";
import { h } from "../core/dom.js";
import { live } from "../core/live.js";
import { to } from "../core/router.js";
import { counted, cut, number } from "../core/text.js";
import { absolute, now } from "../core/time.js";
import {
  ago,
  amount,
  badge,
  card,
  empty,
  facts,
  heading,
  identifier,
  link,
  loaded,
  notice,
  twoLines,
  when,
} from "../ui/parts.js";
import { list, table } from "../ui/table.js";

/** @type {Record<string, string>} */
const CATCH_UP = { last: "The latest one runs", all: "All run, oldest first", none: "None runs" };

/** @param {Api.Schedule} schedule */
const scheduleHref = ({ name }) => to("schedule/{name}", { name });

/** @param {Api.Schedule} schedule */
function summary(schedule) {
  const { name, cron, timezone, type } = schedule;
  return twoLines(link(scheduleHref(schedule), name), [h("code", cut(cron, 60)), ` · ${timezone} · ${cut(type, 100)}`]);
}

/** @param {Api.Schedule} schedule */
function lastRun({ last }) {
  if (!last) return h("span.muted", "No run yet");
  return last.status ? twoLines(badge(last.status), ago(last.sent_at)) : ago(last.sent_at);
}

/** @param {Api.Schedule} schedule */
function nextRun({ paused, next }) {
  // The first may have passed since the worker answered.
  const time = next.find((time) => Date.parse(time) > now()) ?? next.at(-1);
  return paused ? badge("Paused") : time && twoLines(ago(time), absolute(time, "day"));
}

/** @type {Page} */
export const schedulesPage = () => () => {
  /** @type {Column<Api.Schedule>[]} */
  const columns = [
    { title: "Schedule", kind: "main", cell: summary },
    { title: "Last run", cell: lastRun },
    { title: "Next run", cell: nextRun },
    { title: "Skipped", kind: "number", cell: ({ skipped }) => amount(skipped) },
    { title: "Actions", kind: "actions", cell: (schedule) => h("div.actions", scheduleButtons(schedule, "small")) },
  ];
  const none = empty(
    "No worker has a schedule",
    "Add one under [[schedules]] in the settings, or with Worker::schedule.",
  );
  return [
    heading("Schedules", {
      below: "A schedule sends a message at the times of its cron expression, once for the whole fleet.",
    }),
    list(live("schedules"), { columns, href: scheduleHref, key: ({ name }) => name }, none),
  ];
};

/** @type {Page} */
export const schedulePage = (name) => () =>
  loaded(live("schedules/{name}", { name }), (schedule) => [
    heading(schedule.name, {
      above: link(to("schedules"), "Schedules"),
      beside: badge(schedule.paused ? "Paused" : "Active"),
      actions: scheduleButtons(schedule),
    }),
    schedule.paused && notice("warn", "An operator has paused this schedule. It sends nothing until it is resumed."),
    schedule.catching_up > 0 && notice("plain", `It is catching up: ${counted(schedule.catching_up, "tick")} to go.`),
    h(
      "div.split",
      h("div.stack", card("Last run", lastDetails(schedule)), card("Next times", nextTimes(schedule))),
      card("Details", details(schedule)),
    ),
  ]);

/** @param {Api.Schedule} schedule */
function lastDetails({ last }) {
  if (!last) return empty("It has not run yet");
  const { command_id: id, status, scheduled_for, sent_at, triggered } = last;
  // The search also finds a message that was set aside as a failure.
  const href = status === "Failed" ? to("search", { q: id }) : to("command/{id}", { id });
  return facts([
    ["Status", status && badge(status)],
    ["Command", status && status !== "Sent" ? link(href, id) : identifier(id)],
    ["Scheduled for", !triggered && when(scheduled_for)],
    [triggered ? "Triggered" : "Sent", when(sent_at)],
  ]);
}

/** @param {Api.Schedule} schedule */
function nextTimes({ next }) {
  return table(next, {
    key: (time) => time,
    columns: [
      { title: "Time", kind: "main", cell: (time) => h("div.first", absolute(time)) },
      { title: "Due", kind: "number", cell: ago },
    ],
  });
}

/** @param {Api.Schedule} schedule */
function details({ cron, timezone, type, catch_up, overlap, skipped }) {
  return facts([
    ["Cron line", h("code", cron)],
    ["Time zone", timezone],
    ["Type", link(to("commands", { type }), type)],
    ["Missed ticks", CATCH_UP[catch_up] ?? catch_up],
    [
      "Overlap",
      overlap === "skip" ? "Ticks are skipped until the previous command has finished" : "Commands may overlap",
    ],
    ["Skipped ticks", number(skipped)],
  ]);
}
