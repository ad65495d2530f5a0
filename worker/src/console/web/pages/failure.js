// One failure: why it failed, what it held, and what was tried.

import { failureButtons, failureName, mayManageFailures } from "../actions/failures.js";
import { address } from "../core/api.js";
import { h } from "../core/dom.js";
import { live } from "../core/live.js";
import { amend, to } from "../core/router.js";
import { counted, cut } from "../core/text.js";
import { absolute } from "../core/time.js";
import { contentCard, copyButton, pairs, stackTrace } from "../ui/code.js";
import { select } from "../ui/filters.js";
import {
  badge,
  button,
  card,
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

/** @type {Page} */
export const failurePage = (id) => (query) =>
  loaded(live("errors/{id}", { id }), (failure) => {
    const attempts = failure.processing_attempts;
    const number = attempts[Number(query.attempt) - 1] ? Number(query.attempt) : attempts.length;
    const attempt = attempts[number - 1];
    const mayEdit = mayManageFailures() && failure.status === "unresolved" && !failure.edited_as;
    /** @type {[string, string][]} */
    const choices = attempts.map((it, at) => [`${at + 1}`, `Attempt ${at + 1}, ${absolute(it.attempted_at, "day")}`]);
    const picker = attempts.length > 1 && select("Attempt", `${number}`, choices, (attempt) => amend({ attempt }));
    return [
      heading(cut(failureName(failure), 200), {
        above: link(to("failures"), "Failures"),
        beside: badge(failure.status),
        actions: [
          failureButtons([failure]),
          mayEdit && button("Edit and replay", to("failure/{id}/edit", { id }), { icon: "edit" }),
        ],
      }),
      failure.holds && holdNotice(failure.holds),
      failure.possible_duplicate_of &&
        notice("warn", [
          "The broker delivered this message again, so it may be the same as ",
          link(to("failure/{id}", { id: failure.possible_duplicate_of }), "an equal failure"),
          ".",
        ]),
      failure.replay_problem && notice("warn", `The last replay was not delivered: ${failure.replay_problem}`),
      failure.edited_as &&
        notice("plain", [
          "An edited copy replaced it: ",
          link(to("search", { q: failure.edited_as }), failure.edited_as),
        ]),
      h(
        "div.split",
        h(
          "div.stack",
          exceptionCard(attempt.failure_details.exception, picker),
          contentCard("Body", address("messages/{id}/body", { id: failure.id, attempt: number }), failure.id),
          failure.replays.length > 0 && card("Replays", replays(failure.replays)),
          card("Headers", pairs(attempt.headers)),
          Object.keys(attempt.properties).length > 0 && card("Properties", pairs(attempt.properties)),
        ),
        card("Details", details(failure, attempt)),
      ),
    ];
  });

/** @param {Api.FailureHold} hold */
function holdNotice({ aggregate, waiting }) {
  const sagas = sagasOf(aggregate);
  const what = sagas ? "saga" : "aggregate";
  return notice("warn", [
    `It holds the ${what} `,
    link(sagas || to("commands", { aggregate }), cut(sagas ? aggregate.slice("saga:".length) : aggregate, 200)),
    `, with ${counted(waiting, "command")} waiting. Replay, edit or archive it to let the ${what} continue.`,
  ]);
}

/** @param {Api.FailureException} exception @param {View} [tools] */
export function exceptionCard({ exception_type, message, stack_trace }, tools) {
  const whole = [`${exception_type}: ${message}`, stack_trace].filter(Boolean).join("\n");
  const body = [
    h("div.exception", h("strong", cut(exception_type, 300)), h("p", cut(message, 20_000))),
    stack_trace && stack_trace !== message && stackTrace(stack_trace),
  ];
  return card("Error", body, [tools, copyButton("Error", whole)]);
}

/** @param {Api.ReplayView[]} all */
function replays(all) {
  const what = (/** @type {Api.ReplayView} */ { edited, destination, requested_by, job_id, reason }) =>
    twoLines(
      [
        `${edited ? "Edited and sent" : "Sent"} to ${destination || "nowhere"} by ${requested_by}`,
        job_id && [", in ", link(to("job/{id}", { id: job_id }), "a job")],
      ],
      reason,
    );
  return table(all.toReversed(), {
    key: ({ id }) => id,
    columns: [
      { title: "Replay", kind: "main", cell: what },
      { title: "Outcome", cell: ({ outcome }) => badge(outcome) },
      { title: "When", cell: ({ requested_at }) => when(requested_at) },
    ],
  });
}

/** @param {Api.FailureDetail} failure @param {Api.FailureAttempt} attempt */
function details(failure, { headers }) {
  const { queue_address: queue, receiving_endpoint: endpoint, message_id, edit_of, status } = failure;
  const cause = failure.failure_groups.find(({ type }) => type === "Cause");
  const command = failure.holds?.command_id ?? message_id;
  const saga = headers["NServiceBus.SagaId"];
  return facts([
    ["Failed", when(failure.time_of_failure)],
    ["Sent", when(failure.time_sent)],
    ["Attempts", failure.number_of_processing_attempts],
    ["Endpoint", endpoint && link(to("failures/list", { status, endpoint: endpoint.name }), endpoint.name)],
    ["Host", endpoint?.host],
    ["Queue", queue && link(to("failures/list", { status, queue }), queue)],
    ["Sent by", failure.sending_endpoint?.name],
    ["Same cause", cause && link(to("failures/list", { group: cause.id }), "All failures like this one")],
    ["Command", "ackwell-failure" in headers && link(to("command/{id}", { id: command }), "Its runs")],
    ["Saga", saga && link(to("saga/{id}", { id: saga }), "Its timeline")],
    ["Edit of", edit_of && link(to("failure/{id}", { id: edit_of }), "The original failure")],
    ["Message id", identifier(message_id)],
    ["Failure id", identifier(failure.id)],
  ]);
}
