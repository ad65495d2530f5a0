// One timeout.

import { timeoutButtons } from "../actions/timeouts.js";
import { address } from "../core/api.js";
import { h } from "../core/dom.js";
import { live } from "../core/live.js";
import { to } from "../core/router.js";
import { cut } from "../core/text.js";
import { contentCard, downloadButton } from "../ui/code.js";
import {
  ago,
  badge,
  button,
  card,
  facts,
  heading,
  identifier,
  link,
  loaded,
  notice,
  twoLines,
  when,
} from "../ui/parts.js";
import { table } from "../ui/table.js";
import { describeChange, standing, timeline, timeoutName } from "../ui/timeline.js";

/** @type {Page} */
export const timeoutPage = (id) => () =>
  loaded(live("timeouts/{id}", { id }), (timeout) => {
    const version = Math.max(...timeout.history.filter(hasPayload).map((change) => change.version));
    const payload = address("timeouts/{id}/payload", { id, version: Number.isFinite(version) ? version : undefined });
    const saga = live("sagas/{id}/timeline", { id: timeout.saga_id });
    return [
      heading(cut(timeoutName(timeout), 200), {
        above: link(to("timeouts"), "Timeouts"),
        beside: badge(standing(timeout)),
        below: cut(timeout.correlation_value ?? "", 200),
        actions: timeoutButtons([timeout]),
      }),
      explanation(timeout),
      h(
        "div.split",
        h(
          "div.stack",
          card("History", history(timeout)),
          timeout.payload !== undefined && contentCard("Payload", payload, "payload"),
          card(
            "Saga timeline",
            loaded(saga, (saga) => timeline(saga, id)),
            link(to("saga/{id}", { id: timeout.saga_id }), "Open the saga"),
          ),
        ),
        card("Details", details(timeout)),
      ),
    ];
  });

/** @param {Api.HistoryEntry} change */
const hasPayload = ({ kind }) => kind === "Requested" || kind === "Rescheduled";

/** @param {Api.TimeoutItem} timeout */
function explanation({ pending_operation: operation, failure_id, is_overdue, status, management_address }) {
  const failure = failure_id && button("Open the failure", to("failure/{id}", { id: failure_id }), { kind: "small" });
  return [
    operation &&
      notice("busy", [
        `${operation.change} requested `,
        ago(operation.requested_at),
        ". The endpoint has not answered yet.",
      ]),
    failure && notice("bad", "It fired, but its message failed. The saga continues once that is replayed.", failure),
    is_overdue &&
      notice(
        "warn",
        "It should have fired by now. Its endpoint may be down, a failed message may hold its saga, or its message was lost.",
      ),
    status === "Pending" &&
      !management_address &&
      notice("plain", "Its endpoint accepts no requests, so it cannot be changed from here."),
  ];
}

/** @param {Api.TimeoutDetail} timeout */
function history({ timeout_id: id, history, history_truncated, payload }) {
  const download = (/** @type {Api.HistoryEntry} */ change) =>
    payload !== undefined &&
    hasPayload(change) &&
    downloadButton(
      address("timeouts/{id}/payload", { id, version: change.version }),
      `payload-${change.version}.bin`,
      "Payload",
    );
  const rows = table(history.toReversed(), {
    key: (change) => `${change.kind} ${change.changed_at}`,
    columns: [
      {
        title: "Change",
        kind: "main",
        cell: (it) =>
          twoLines([badge(it.kind), it.version > 0 && h("span.aside", `version ${it.version}`)], describeChange(it)),
      },
      { title: "When", cell: ({ changed_at }) => when(changed_at) },
      { title: "Payload", kind: "actions", cell: download },
    ],
  });
  return [rows, history_truncated && h("p.cut", "Older changes are no longer kept.")];
}

/** @param {Api.TimeoutDetail} timeout */
function details(timeout) {
  const { endpoint_name: endpoint, saga_type } = timeout;
  return facts([
    ["Due", when(timeout.due_time)],
    ["Requested", when(timeout.requested_at)],
    ["Version", timeout.version],
    ["Saga", link(to("saga/{id}", { id: timeout.saga_id }), timeout.correlation_value ?? timeout.saga_id)],
    ["Saga type", link(to("timeouts", { status: "all", saga_type }), saga_type)],
    ["Endpoint", link(to("timeouts", { status: "all", endpoint }), endpoint)],
    ["Host", timeout.host],
    ["Content type", timeout.payload_content_type],
    ["Requests go to", timeout.management_address],
    ["Saga id", identifier(timeout.saga_id)],
    ["Timeout id", identifier(timeout.timeout_id)],
  ]);
}
