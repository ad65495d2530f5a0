// The fleet's own sagas, and the page of any saga.

import { h } from "../core/dom.js";
import { members } from "../core/json.js";
import { live } from "../core/live.js";
import { changed, pick, to } from "../core/router.js";
import { cut } from "../core/text.js";
import { code, copyButton } from "../ui/code.js";
import { chips, searchBox, tabs } from "../ui/filters.js";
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
  when,
} from "../ui/parts.js";
import { sagaTimeline } from "../ui/saga-timeline.js";
import { list, noMatch, paging, table } from "../ui/table.js";
import { timeline } from "../ui/timeline.js";
import { failureButton } from "./command.js";
import { timeoutLayout } from "./timeouts.js";

/** @param {Api.SagaItem} saga */
const sagaHref = ({ id }) => to("saga/{id}", { id });

/** @type {import("../ui/table.js").Layout<Api.SagaItem>} */
export const sagaLayout = {
  key: ({ id }) => id,
  href: sagaHref,
  columns: [
    { title: "Saga", kind: "main", cell: (it) => h("div.first", link(sagaHref(it), it.key || it.id)) },
    { title: "Type", cell: ({ type }) => h("a", { href: to("sagas", { type }) }, cut(type, 40)) },
    { title: "Status", cell: ({ status }) => badge(status) },
    { title: "Started", cell: ({ started_at }) => ago(started_at) },
    { title: "Changed", cell: ({ changed_at }) => ago(changed_at) },
    { title: "Next timeout", cell: ({ next_timeout }) => ago(next_timeout) },
  ],
};

/** @type {Page} */
export const sagasPage = () => (query) => {
  const [status, filter] = [query.status ?? "Open", pick(query, ["type", "key"])];
  const choices = ["Open", "Completed", "All"].map((label) => {
    return { label, href: changed({ status: label }), current: label === status };
  });
  const none =
    status === "Completed"
      ? empty("No saga has completed", "Completed sagas stay here for as long as commands are kept.")
      : empty(
          status === "Open" ? "No open sagas" : "No sagas",
          h("span", "The sagas of other endpoints are known by their ", link(to("timeouts"), "timeouts"), "."),
        );
  return [
    heading("Sagas"),
    tabs("Status", choices),
    h("div.toolbar", searchBox("key", "Key, in full"), chips(["type"])),
    list(
      live("sagas", { status, ...filter, ...paging(query) }),
      sagaLayout,
      Object.keys(filter).length > 0 ? noMatch(status === "All" ? "sagas" : `${status.toLowerCase()} sagas`) : none,
    ),
  ];
};

/** @type {Page} */
export const sagaPage = (id) => () => {
  const answer = live("sagas/{id}", { id }, 1000);
  return answer.error?.status === 404 ? reportedSaga(id) : loaded(answer, (saga) => ownSaga(saga, answer.text));
};

/** @param {Api.SagaDetail} saga @param {string} json the same, as it came */
function ownSaga(saga, json) {
  const { id, type, key, status, aggregate } = saga;
  const raw = members(json);
  const state = raw.get("state") ?? "null";
  const records = status === "Open" ? live("sagas/{id}/timeouts", { id }, 1000).data : [];
  return [
    heading(cut(type, 200), {
      above: link(to("sagas"), "Sagas"),
      beside: badge(status),
      below: cut(key, 200),
      actions: button("Its commands", to("commands", { aggregate })),
    }),
    holdNotice(saga),
    h(
      "div.split",
      card("Timeline", sagaTimeline(saga, raw.get("history") ?? "[]", records ?? [])),
      h(
        "div.stack",
        card("State", code(state), copyButton("State", state)),
        card(
          "Details",
          facts([
            ["Started", when(saga.started_at)],
            ["Changed", when(saga.changed_at)],
            ["Completed", when(saga.completed_at)],
            ["Type", link(to("sagas", { type }), type)],
            ["State version", saga.version],
            ["Key", identifier(key)],
            ["Id", identifier(id)],
          ]),
        ),
      ),
    ),
  ];
}

/** @param {Api.SagaDetail} saga */
function holdNotice({ unfinished }) {
  const failed = unfinished.find(({ status }) => status === "Failed");
  if (!failed) return undefined;
  const text = `Its message ${cut(failed.type, 200)} has failed. The saga continues once that is replayed or archived.`;
  return notice("bad", text, failureButton(live("commands/{id}", { id: failed.id }).data?.failure_id));
}

/** Another endpoint's saga, of which only the timeouts are known. @param {string} id */
function reportedSaga(id) {
  return loaded(live("sagas/{id}/timeline", { id }), (saga) => {
    const [first] = saga.timeouts;
    if (!first)
      return [
        heading("Saga", { above: link(to("sagas"), "Sagas"), below: id }),
        empty(
          "Nothing is known of this saga",
          "The saga may have completed. Sagas of other endpoints are listed only through their timeouts.",
        ),
      ];
    return [
      heading(cut(first.saga_type, 200), {
        above: link(to("timeouts"), "Timeouts"),
        below: cut([first.correlation_value, first.endpoint_name, id].filter(Boolean).join(" · "), 400),
        actions: button("Its failures", to("failures/list", { header: `NServiceBus.SagaId=${id}` })),
      }),
      card("Timeline", timeline(saga)),
      card("Timeouts", table(saga.timeouts, timeoutLayout)),
    ];
  });
}
