// An aggregate's events.

import { h } from "../core/dom.js";
import { members } from "../core/json.js";
import { live } from "../core/live.js";
import { changed, to } from "../core/router.js";
import { cut } from "../core/text.js";
import { code } from "../ui/code.js";
import { button, card, empty, heading, link, loaded, notice, when } from "../ui/parts.js";
import { PER_PAGE, table } from "../ui/table.js";

/** @type {Page} */
export const streamPage = (id) => (query) => {
  const from = Number(query.from) || 0;
  const answer = live("streams/{id}", { id, from, per_page: PER_PAGE });
  const { revision = -1, read_model: model, projection_error: problem } = answer.data ?? {};
  const parts = members(answer.text);
  const state = members(parts.get("read_model") ?? "{}").get("state");
  const events = (/** @type {Api.StreamView} */ { events }) => {
    if (events.length === 0)
      return empty("There are no events", "A stream begins when a handler appends to its aggregate.");
    const raw = members(parts.get("events") ?? "[]");
    const rows = events.map((event, index) => ({ ...event, parts: members(raw.get(index) ?? "{}") }));
    const content = (/** @type {typeof rows[0]} */ { type, parts }) => {
      const [data = "null", metadata = "{}"] = [parts.get("data"), parts.get("metadata")];
      const summary = h("summary", h("strong", cut(type, 200)), h("code.aside", cut(data, 100)));
      return h(
        "details",
        summary,
        code(data),
        !["{}", "null"].includes(metadata) && [h("small", "Metadata"), code(metadata)],
      );
    };
    const next = events[events.length - 1].revision + 1;
    return [
      table(rows, {
        key: (event) => String(event.revision),
        columns: [
          { title: "Revision", kind: "number", cell: (event) => event.revision },
          { title: "Event", kind: "main", cell: content },
          { title: "Command", cell: ({ command_id: id }) => id && link(to("command/{id}", { id }), cut(id, 24)) },
          { title: "Recorded", cell: (event) => when(event.recorded_at) },
        ],
      }),
      (from > 0 || next <= revision) &&
        h(
          "nav.pager",
          { "aria-label": "Pages" },
          from > 0 && button("Earlier", changed({ from: Math.max(0, from - PER_PAGE) })),
          next <= revision && [
            button("Later", changed({ from: next })),
            button("Latest", changed({ from: Math.max(next, revision + 1 - PER_PAGE) })),
          ],
        ),
    ];
  };
  return [
    heading(cut(id, 200), {
      above: link(to("commands"), "Commands"),
      below: revision >= 0 && `This aggregate's stream is at revision ${revision}.`,
      actions: button("Its commands", to("commands", { aggregate: id })),
    }),
    problem && notice("bad", `Its read model has stopped: ${cut(problem, 2000)}`),
    model && card("Read model", code(state ?? ""), h("span.muted", `At revision ${model.revision}`)),
    card("Events", loaded(answer, events)),
  ];
};
