// One command: what it holds, why it waits, how it ran, and what came of it.

import { commandButtons, pauseButton } from "../actions/commands.js";
import { address } from "../core/api.js";
import { h } from "../core/dom.js";
import { members } from "../core/json.js";
import { live } from "../core/live.js";
import { to } from "../core/router.js";
import { cut, words } from "../core/text.js";
import { duration, now } from "../core/time.js";
import { code, contentCard, copyButton, pairs, stackTrace } from "../ui/code.js";
import { standing } from "../ui/flow-chart.js";
import {
  ago,
  badge,
  button,
  card,
  empty,
  facts,
  heading,
  identifier,
  link,
  loaded,
  notice,
  sagasOf,
  twoLines,
  when,
} from "../ui/parts.js";
import { table } from "../ui/table.js";
import { briefLayout, cancellation, progressView } from "./commands.js";
import { flowMeter, flowSummary } from "./flow.js";

/** @type {Page} */
export const commandPage = (id) => () => {
  const answer = live("commands/{id}", { id }, 1000);
  return loaded(answer, (command) => {
    const { type, progress, headers, erased } = command;
    const raw = members(answer.text);
    const result = raw.get("result");
    const children = live("commands", { parent_id: id, per_page: 10 }, 10_000);
    const flow = live("flows/{id}", { id, limit: 50 }, 5000).data;
    const paused = live("command-types").data?.find((it) => it.type === type)?.paused;
    const bar = progress !== undefined && progressView(progress);
    return [
      heading(cut(type, 200), {
        above: link(to("commands"), "Commands"),
        beside: badge(standing(command)),
        actions: [commandButtons([command]), paused !== undefined && pauseButton(type, paused)],
      }),
      erased ? notice("plain", "Its message, result and errors have been erased.") : explanation(command),
      flow && trouble(flow, id),
      h(
        "div.split",
        h(
          "div.stack",
          bar && card("Progress", [typeof bar !== "string" && h("div.padded", bar), code(raw.get("progress") ?? "")]),
          // Whoever gets the headers may see the body too.
          headers && !erased && contentCard("Body", address("commands/{id}/body", { id, decompress: "true" }), id),
          result && card("Result", code(result), copyButton("Result", result)),
          card("Runs", runs(command.runs ?? [])),
          !!children.data?.length &&
            card(
              "Commands that it sent",
              table(children.data, briefLayout),
              link(to("commands", { parent_id: id }), `All ${children.total}`),
            ),
          headers && !erased && card("Headers", pairs(headers)),
        ),
        h(
          "div.stack",
          flow &&
            flow.total + flow.batches.length + flow.sagas.length > 1 &&
            card(
              "Flow",
              h("div.stack.padded", flowMeter(flow), h("small", flowSummary(flow))),
              link(to("flow/{id}", { id }), "Open the flow"),
            ),
          card("Details", details(command)),
        ),
      ),
    ];
  });
};

/** A command that has completed can still be part of a flow that has not. @param {Api.Flow} flow @param {string} id */
function trouble({ attention, commands }, id) {
  const other = commands.find((command) => command.id === attention[0]);
  if (!other || attention.includes(id)) return undefined;
  const hasFailed = other.status === "Failed";
  return notice(
    hasFailed ? "bad" : "warn",
    `In its flow, ${cut(other.type, 200)} ${hasFailed ? "has failed" : "is stuck"}.`,
    button("See the flow", to("flow/{id}", { id }), { icon: "flow", kind: "small" }),
  );
}

/** @param {string | null | undefined} id a failure's */
export const failureButton = (id) => id && button("Open the failure", to("failure/{id}", { id }), { kind: "small" });

/** @param {Api.Command} command */
function explanation(command) {
  const { status, waiting_for: wait, error, cancel_requested, replaced_by, failure_id } = command;
  const open = (/** @type {string | null | undefined} */ id) =>
    id && button("Open that command", to("command/{id}", { id }), { kind: "small" });
  if (status === "Failed") return notice("bad", cut(error ?? "It failed.", 2000), failureButton(failure_id));
  if (status === "Rejected") return notice("plain", `Its handler rejected it: ${cut(error ?? "", 2000)}`);
  if (status === "Canceled") return notice("plain", cancellation(command) ?? "Canceled", open(replaced_by));
  if (status === "Running" && cancel_requested) return notice("busy", "Its handler is being stopped.");
  if (!wait) return undefined;
  if (wait.reason === "Saga")
    return notice("plain", ["It waits for its saga to start. Unless that happens, it fails ", ago(wait.until), "."]);
  const name = wait.reason === "Permit" ? "heavy" : wait.limit;
  const cause = name
    ? button("Open the limit", to("limit/{name}", { name }), { kind: "small" })
    : open(wait.command_id);
  const tone = wait.stuck ? "warn" : "plain";
  return notice(tone, [`It waits for ${cut(wait.detail, 2000)}`, wait.until && [" (", ago(wait.until), ")"]], cause);
}

/** @param {Api.CommandRun[]} all */
function runs(all) {
  if (all.length === 0) return empty("It has not run");
  const took = (/** @type {Api.CommandRun} */ { started_at, ended_at }) =>
    started_at && duration(Math.max(0, (ended_at ? Date.parse(ended_at) : now()) - Date.parse(started_at)));
  return table(all, {
    key: (_, index) => String(index),
    columns: [
      {
        title: "Worker",
        kind: "main",
        cell: ({ host, worker, error, error_type, stack }) => [
          twoLines(
            host ?? worker,
            error && h("span.whole", error_type && `${cut(error_type, 200)}: `, cut(error, 2000)),
          ),
          stack && stack !== error && h("details", h("summary", "Stack trace"), stackTrace(stack)),
        ],
      },
      { title: "Outcome", cell: (run) => badge(run.outcome) },
      { title: "Took", kind: "number", cell: took },
      { title: "Started", cell: (run) => when(run.started_at) },
    ],
  });
}

/** @param {Api.Command} command */
function details(command) {
  const { aggregate, parent_id, batch_id, correlation_id, replaced_by, tenant, key } = command;
  const sagas = sagasOf(aggregate);
  return facts([
    ["Received", when(command.received_at)],
    ["Due", when(command.due_time)],
    ["Expires", when(command.expires_at)],
    ["Ended", when(command.finished_at)],
    ["Attempts", command.attempts],
    ["Conflicts", command.conflicts || undefined],
    ["Crashes", command.crashes || undefined],
    ["Suspect", command.suspect && "It may be a poison message"],
    ["Weight", command.heavy && "Heavy"],
    ["Type", link(to("type/{type}", { type: command.type }), "Its charts")],
    ["Tenant", tenant && link(to("commands", { tenant }), tenant)],
    ["Priority", command.priority !== "normal" && words(command.priority)],
    ["Key", key && link(to("commands", { key }), key)],
    ["Replaced by", replaced_by && link(to("command/{id}", { id: replaced_by }), replaced_by)],
    ["Aggregate", aggregate && link(to("commands", { aggregate }), aggregate)],
    ["Saga", sagas && link(sagas, "The sagas with its key")],
    ["Stream", aggregate && !sagas && link(to("stream/{id}", { id: aggregate }), "The aggregate's events")],
    ["Sent by", parent_id && link(to("command/{id}", { id: parent_id }), parent_id)],
    ["Batch", batch_id && link(to("batch/{id}", { id: batch_id }), batch_id)],
    ["Correlation", correlation_id && link(to("commands", { correlation_id }), correlation_id)],
    ["Id", identifier(command.id)],
  ]);
}
