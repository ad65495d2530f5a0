// Everything that has followed from one command.

import { remedyButtons } from "../actions/commands.js";
import { h } from "../core/dom.js";
import { live } from "../core/live.js";
import { to } from "../core/router.js";
import { counted, cut, number } from "../core/text.js";
import { meter } from "../ui/charts.js";
import { FlowChart } from "../ui/flow-chart.js";
import { badge, card, heading, link, loaded, notice, toneOf } from "../ui/parts.js";
import { table } from "../ui/table.js";
import { briefLayout, byStatus, commandHref } from "./commands.js";

/** So many of the commands that need attention are listed above the tree. */
const MAX_LISTED = 5;

/** @param {Api.Flow} flow */
export function flowMeter({ counts, total }) {
  const { completed, rejected, canceled, running, failed } = counts;
  return meter("Progress", total, [
    ["good", completed],
    ["plain", rejected + canceled],
    ["bad", failed],
    ["busy", running],
  ]);
}

/** Such as "19 completed, 1 failed". @param {Api.Flow} flow */
export function flowSummary({ counts }) {
  const parts = [...byStatus(counts)].filter(([, count]) => count > 0);
  const word = (/** @type {string} */ status) => (status === "Backlog" ? "waiting" : status.toLowerCase());
  return parts.map(([status, count]) => `${number(count)} ${word(status)}`).join(", ");
}

/** @param {Api.Flow} flow @param {Api.Command[]} troubled */
function flowStatus({ counts, batches, sagas }, troubled) {
  if (troubled.length > 0) return troubled[0].status === "Failed" ? "Failed" : "Stuck";
  if (counts.running + counts.waiting - counts.scheduled > 0) return "Running";
  if (counts.scheduled > 0 || [...batches, ...sagas].some((it) => !it.completed_at)) return "Waiting";
  return counts.failed + counts.canceled + counts.rejected > 0 ? "Ended" : "Completed";
}

/** @type {import("../ui/table.js").Layout<Api.Command>} */
const attentionLayout = {
  ...briefLayout,
  columns: [
    ...briefLayout.columns,
    { title: "Actions", kind: "actions", cell: (command) => h("div.actions", remedyButtons([command])) },
  ],
};

/** @type {Page} */
export const flowPage = (id) => {
  const chart = new FlowChart(id);
  return () =>
    loaded(live("flows/{id}", { id }), (flow) => {
      const { commands, total, complete, attention } = flow;
      const byId = new Map(commands.map((command) => [command.id, command]));
      const troubled = attention.flatMap((id) => byId.get(id) ?? []);
      const [first, more] = [commands[0], troubled.length - MAX_LISTED];
      const key = (/** @type {string} */ look, /** @type {string} */ label) =>
        h("span.legend", h("i.key", { class: look }), label);
      return [
        heading(`Flow of ${cut(first.type, 200)}`, {
          above: link(to("commands"), "Commands"),
          beside: badge(flowStatus(flow, troubled)),
          below: ["It began with ", link(commandHref(first), first.id), "."],
        }),
        h(
          "section.card.tile.job",
          h("p.figure", h("strong", `${complete ? "" : "At least "}${counted(total, "command")}`), flowSummary(flow)),
          flowMeter(flow),
        ),
        troubled.length > 0 &&
          card(
            "Needs attention",
            [
              table(troubled.slice(0, MAX_LISTED), attentionLayout),
              more > 0 && h("p.cut", `${number(more)} more are first among the steps.`),
            ],
            remedyButtons(troubled, " all"),
          ),
        commands.length < total &&
          notice(
            "plain",
            `Only ${number(commands.length)} are shown. Failed and unfinished commands were chosen first.`,
          ),
        card(
          "Steps",
          chart.view(flow),
          h(
            "small.actions",
            key("delay", "Scheduled"),
            key("wait", "Waiting"),
            key(`run ${toneOf("Completed")}`, "Running"),
          ),
        ),
      ];
    });
};
