// Edit a failure's body and headers, see the difference, and replay it.

import { failureName, mayManageFailures, queueField, replayUnderWay } from "../actions/failures.js";
import { address, post } from "../core/api.js";
import { h, withValue } from "../core/dom.js";
import { content, live, ONCE } from "../core/live.js";
import { go, to } from "../core/router.js";
import { cut } from "../core/text.js";
import { ask } from "../ui/dialog.js";
import { diff } from "../ui/diff.js";
import { Draft } from "../ui/draft.js";
import { track } from "../ui/outcomes.js";
import { button, card, empty, heading, link, loaded, notice } from "../ui/parts.js";
import { exceptionCard } from "./failure.js";

/** @typedef {{key: number, name: string, value: string}} Header */
/** @typedef {{body: Draft, original: Header[], headers: Header[], sensitive: string[]}} Edit */

/** A replay drops these, so there is no use in editing them. */
const DROPPED = /^NServiceBus\.(ExceptionInfo\.|Retries)/;

/** @type {Page} */
export const editPage = (id) => {
  /** It is made once, so that no update overwrites what was typed. @type {Edit | undefined} */
  let edit;
  return () => {
    if (!mayManageFailures())
      return empty("Your role cannot edit failures", link(to("failure/{id}", { id }), "See the failure"));
    const rules = live("edit/config", {}, ONCE);
    return loaded(live("errors/{id}", { id }), (failure) => {
      if (edit) return form(failure, edit);
      const attempt = failure.processing_attempts.length;
      const body = content(address("messages/{id}/body", { id: failure.id, attempt }));
      return loaded(rules, ({ locked_headers, sensitive_headers: sensitive }) =>
        loaded(body, (stored) => {
          const original = Object.entries(failure.processing_attempts[attempt - 1].headers)
            .filter(([name]) => !locked_headers.includes(name) && !DROPPED.test(name))
            .map(([name, value], key) => ({ key, name, value }));
          edit = { body: new Draft(stored), original, headers: structuredClone(original), sensitive };
          return form(failure, edit);
        }),
      );
    });
  };
};

/** @param {Header[]} headers */
const named = (headers) => headers.filter(({ name }) => name !== "");

/** @param {Header[]} headers */
const asText = (headers) =>
  named(headers)
    .map(({ name, value }) => `${name}: ${value}`)
    .join("\n");

/** @param {Api.FailureDetail} failure @param {Edit} edit */
function form(failure, edit) {
  const { body, original, headers, sensitive } = edit;
  const back = to("failure/{id}", { id: failure.id });
  const [before, after] = [asText(original), asText(headers)];
  const value = (/** @type {Header[]} */ all, /** @type {string} */ name) => all.find((it) => it.name === name)?.value;
  const risky = sensitive.find((name) => value(original, name) !== value(headers, name));
  const twice = named(headers).find(({ name }, at, all) => all.findIndex((it) => it.name === name) < at);
  const [isChanged, isOpen] = [body.edited() !== undefined || before !== after, failure.status === "unresolved"];
  const changes = [
    body.changes(),
    before !== after && diff(before, after),
    risky && notice("warn", `Changing ${risky} sends the message or its reply elsewhere.`),
    twice && notice("bad", `There are two headers named ${twice.name}.`),
  ];
  const add = () => headers.push({ key: Math.max(-1, ...headers.map(({ key }) => key)) + 1, name: "", value: "" });
  const disabled = !isChanged || !isOpen || !!twice;
  return [
    heading("Edit and replay", {
      above: [link(to("failures"), "Failures"), link(back, cut(failureName(failure), 80))],
      below: "The edit is sent as a new message. The original is kept as it was.",
      actions: [
        button("Discard", back),
        button("Replay the edit", () => confirm(failure, edit), { icon: "replay", kind: "primary", disabled }),
      ],
    }),
    !isOpen && notice("warn", "This failure is no longer unresolved, so it cannot be edited."),
    h(
      "div.halves.lopsided",
      h(
        "div.stack",
        card("Body", h("div.padded", body.editor("Body", 14)), !body.obstacle && body.tools()),
        card(
          "Headers",
          h(
            "div.padded.stack",
            headers.map((header) => headerRow(header, headers)),
            h("small", "Ids and the headers about the failure cannot be changed."),
          ),
          button("Add", add, { kind: "small quiet" }),
        ),
      ),
      h(
        "div.stack",
        card(
          "Changes",
          isChanged
            ? h("div.padded.stack", changes)
            : empty("Nothing has changed yet", "The difference shows here as you type."),
        ),
        exceptionCard(failure.exception),
      ),
    ),
  ];
}

/** @param {Header} header @param {Header[]} all */
function headerRow(header, all) {
  const into = (/** @type {string} */ part) => withValue((text) => Object.assign(header, { [part]: text }));
  return h(
    "div.header",
    { key: header.key },
    h("input", { "aria-label": "Header name", placeholder: "Name", value: header.name, oninput: into("name") }),
    h("textarea", { "aria-label": `Value of ${header.name}`, rows: 1, value: header.value, oninput: into("value") }),
    button("Remove", () => all.splice(all.indexOf(header), 1), { kind: "small quiet" }),
  );
}

/** @param {Api.FailureDetail} failure @param {Edit} edit */
function confirm({ id, message_id, queue_address, replay_problem }, { body, original, headers }) {
  const wish = {
    message_body: body.edited(),
    message_headers:
      asText(original) === asText(headers)
        ? undefined
        : Object.fromEntries(named(headers).map((it) => [it.name, it.value])),
  };
  const href = to("failure/{id}", { id });
  ask({
    title: "Replay the edit",
    body: () => [
      h("p", `It goes to ${queue_address ?? "the queue that you name"}. A failure can be edited only once.`),
      (!queue_address || replay_problem) && queueField((queue) => Object.assign(wish, { queue: queue || undefined })),
    ],
    confirm: () => "Replay",
    run: async () => {
      /** @type {{edit_ignored: boolean}} */
      const { edit_ignored } = await post("edit/{id}", { id }, wish);
      if (edit_ignored) throw new Error("this failure was edited before, so your edit was not sent");
      track("Replay the edit", [{ label: message_id, href, start: async () => replayUnderWay(id) }]);
      go(href);
    },
  });
}
