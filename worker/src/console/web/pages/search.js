// Everything that is known about an id or some words.

import { live } from "../core/live.js";
import { to } from "../core/router.js";
import { may } from "../core/session.js";
import { cut, number, reason } from "../core/text.js";
import { card, empty, heading, link, loaded, notice } from "../ui/parts.js";
import { table } from "../ui/table.js";
import { batchLayout } from "./batches.js";
import { commandLayout } from "./commands.js";
import { failureLayout } from "./failures.js";
import { sagaLayout } from "./sagas.js";
import { timeoutLayout } from "./timeouts.js";

const GUID = /^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$/i;
/** A search of failures reads them all, so it is repeated rarely. */
const EVERY = 30_000;

/** @type {Page} */
export const searchPage = () => (query) => {
  const q = query.q?.trim();
  if (!q) return [heading("Search"), empty("Type an id or some words above", undefined, "search")];
  /** @type {Live<unknown>[]} */
  const answers = [];
  /** @template {keyof Api.Routes} R @param {R} route @param {Params} params */
  const find = (route, params) => {
    const answer = live(route, params, EVERY);
    answers.push(answer);
    return answer.outdated ? { ...answer, data: undefined } : answer;
  };
  /** @template T @param {string} title @param {Live<T[]>} answer @param {import("../ui/table.js").Layout<T>} layout @param {string} href */
  const some = (title, { data, total, isMinimum }, layout, href) =>
    !!data?.length &&
    card(title, table(data, layout), total > data.length && link(href, isMinimum ? "All" : `All ${number(total)}`));

  const [per_page, id] = [8, q];
  const [command, timeout] = [find("commands/{id}", { id }).data, find("timeouts/{id}", { id }).data];
  const job = GUID.test(q) && find("jobs/{id}", { id }).data;
  const ownSaga = GUID.test(q) && find("sagas/{id}", { id }).data;
  const batch = find("batches/{id}", { id, per_page: 1 }).data;
  const byKey = { status: "All", key: q };
  const stream = find("streams/{id}", { id, per_page: 1 }).data;
  const saga = { status: "all", ...(GUID.test(q) ? { saga_id: q } : { q }) };
  const byAggregate = find("commands", { aggregate: q, per_page });
  const found = [
    job && notice("plain", ["A bulk job: ", link(to("job/{id}", { id }), job.description)]),
    stream &&
      stream.revision >= 0 &&
      notice("plain", ["An aggregate, with ", link(to("stream/{id}", { id }), "its event stream")]),
    command && card("Command", table([command], commandLayout)),
    timeout && card("Timeout", table([timeout], timeoutLayout)),
    batch && card("Batch", table([batch], batchLayout)),
    ownSaga && card("Saga", table([{ ...ownSaga, next_timeout: ownSaga.timeouts[0]?.due_time }], sagaLayout)),
    some("Sagas with this key", find("sagas", { ...byKey, per_page }), sagaLayout, to("sagas", byKey)),
    some("Failures", find("errors", { q, per_page }), failureLayout, to("failures/list", { q })),
    some("Commands of this aggregate", byAggregate, commandLayout, to("commands", { aggregate: q })),
    some("Commands with this key", find("commands", { key: q, per_page }), commandLayout, to("commands", { key: q })),
    some(
      "Commands of this tenant",
      find("commands", { tenant: q, per_page }),
      commandLayout,
      to("commands", { tenant: q }),
    ),
    !byAggregate.total &&
      some(
        "Commands with this correlation id",
        find("commands", { correlation_id: q, per_page }),
        commandLayout,
        to("commands", { correlation_id: q }),
      ),
    some("Timeouts", find("timeouts", { ...saga, per_page }), timeoutLayout, to("timeouts", saga)),
  ].filter(Boolean);
  const unanswered = answers.find(({ outdated }) => outdated);
  const problem = answers.find(({ error }) => error && error.status !== 404)?.error;
  return [
    heading(`Search for “${cut(q, 100)}”`),
    problem && notice("warn", `Not everything was searched. ${reason(problem)}`),
    found,
    unanswered && loaded({ ...unanswered, data: undefined }, () => undefined),
    !unanswered &&
      found.length === 0 &&
      empty(
        "Nothing was found",
        [
          "Commands, batches and sagas are found by a whole id, aggregate or key; failures and timeouts also by words. ",
          may("commands:view-content") && link(to("commands", { q }), "Search the bodies of commands"),
        ],
        "search",
      ),
  ];
};
