// One command: why it waits, how it ran, and what came of it.

import { cancelButton, pauseButton } from "../actions/commands.js";
import { h } from "../core/dom.js";
import { members } from "../core/json.js";
import { live } from "../core/live.js";
import { to } from "../core/router.js";
import { cut, words } from "../core/text.js";
import { duration, now } from "../core/time.js";
import { code, copyButton } from "../ui/code.js";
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
import { cancellation, commandLayout, progressView } from "./commands.js";

/** @type {Page} */
export const commandPage = (id) => () => {
  const answer = live("commands/{id}", { id }, 1000);
  return loaded(answer, (command) => {
    const { type, status, progress } = command;
    const raw = members(answer.text);
    const result = raw.get("result");
    const children = live("commands", { parent_id: id, per_page: 10 }, 10_000);
    const paused = live("command-types").data?.find((it) => it.type === type)?.paused;
    const bar = progress !== undefined && progressView(progress);
    return [
      heading(cut(type, 200), {
        above: link(to("commands"), "Commands"),
        beside: badge(status),
        actions: [paused !== undefined && pauseButton(type, paused), cancelButton([command])],
      }),
      explanation(command),
      h(
        "div.split",
        h(
          "div.stack",
          bar && card("Progress", [typeof bar !== "string" && h("div.padded", bar), code(raw.get("progress") ?? "")]),
          card("Runs", runs(command.runs ?? [])),
          result && card("Result", code(result), copyButton("Result", result)),
          !!children.data?.length &&
            card(
              "Commands that it sent",
              table(children.data, commandLayout),
              link(to("commands", { parent_id: id }), `All ${children.total}`),
            ),
        ),
        card("Details", details(command)),
      ),
    ];
  });
};

/** Leads from a failed command to its failure. @param {string} id */
export function failureButton(id) {
  // Other messages with this id have failures of their own.
  const { data, outdated } = live("errors", { message_id: id, header: "ackwell-failure", per_page: 1 });
  const failure = !outdated && data?.[0];
  return failure && button("Open the failure", to("failure/{id}", { id: failure.id }), { kind: "small" });
}

/** @param {Api.Command} command */
function explanation(command) {
  const { id, status, waiting_for: wait, error, cancel_requested, replaced_by } = command;
  const open = (/** @type {string | null | undefined} */ id) =>
    id && button("Open that command", to("command/{id}", { id }), { kind: "small" });
  if (status === "Failed") return notice("bad", cut(error ?? "It failed.", 2000), failureButton(id));
  if (status === "Rejected") return notice("plain", `Its handler said no: ${cut(error ?? "", 2000)}`);
  if (status === "Canceled") return notice("plain", cancellation(command) ?? "Canceled", open(replaced_by));
  if (status === "Running" && cancel_requested) return notice("busy", "Its handler is being stopped.");
  if (!wait) return undefined;
  if (wait.reason === "Saga")
    return notice("plain", ["It waits for its saga to start. Unless that happens, it fails ", ago(wait.until), "."]);
  const name = wait.reason === "Permit" ? "heavy" : wait.limit;
  const cause = name
    ? button("Open the limit", to("limit/{name}", { name }), { kind: "small" })
    : open(wait.command_id);
  const tone = ["NoHandler", "Unreachable", "Throttled", "Pause"].includes(wait.reason) ? "warn" : "plain";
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
        cell: (run) => twoLines(run.host ?? run.worker, run.error && h("span.whole", cut(run.error, 2000))),
      },
      { title: "Outcome", cell: (run) => badge(run.outcome) },
      { title: "Took", kind: "number", cell: took },
      { title: "Started", cell: (run) => when(run.started_at) },
    ],
  });
}

/** @param {Api.Command} command */
function details(command) {
  const { aggregate, parent_id, batch_id, correlation_id, replaced_by } = command;
  const sagas = sagasOf(aggregate);
  return facts([
    ["Received", when(command.received_at)],
    ["Expires", when(command.expires_at)],
    ["Ended", when(command.finished_at)],
    ["Attempts", command.attempts],
    ["Conflicts", command.conflicts || undefined],
    ["Crashes", command.crashes || undefined],
    ["Suspect", command.suspect && "It may be what kills workers"],
    ["Weight", command.heavy && "Heavy"],
    ["Tenant", command.tenant],
    ["Priority", command.priority !== "normal" && words(command.priority)],
    ["Key", identifier(command.key ?? undefined)],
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
