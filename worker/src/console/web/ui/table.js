// Lists: sorting, paging and selection. On a phone each row is a card.

import { h } from "../core/dom.js";
import { changed, go, here } from "../core/router.js";
import { number } from "../core/text.js";
import { button, empty, loaded } from "./parts.js";

export const PER_PAGE = 50;

/**
 * The rows that are ticked. They stay so when an update moves them off the page, but not under another filter.
 * @template T
 */
export class Selection {
  /** @type {Map<string, T>} */
  rows = new Map();
  #filter = "";

  /** @param {Query} filter */
  under(filter) {
    if (JSON.stringify(filter) !== this.#filter) this.rows.clear();
    this.#filter = JSON.stringify(filter);
    return this;
  }

  /** @param {(rows: T[], done: () => void) => View} actions */
  bar(actions) {
    if (this.rows.size === 0) return undefined;
    const clear = () => this.rows.clear();
    return h(
      "div.selection",
      { role: "toolbar", "aria-label": "Selection" },
      h("strong", `${number(this.rows.size)} selected`),
      actions([...this.rows.values()], clear),
      button("Clear", clear, { kind: "quiet" }),
    );
  }
}

/**
 * @template T
 * @typedef {object} Layout
 * @property {Column<T>[]} columns
 * @property {(row: T, index: number) => string} key
 * @property {(row: T) => string | undefined} [href] where a click on the row leads
 * @property {Selection<T> | false} [selection]
 * @property {{sort: string, direction: string}} [order]
 */

/** @template T @param {T[]} rows @param {Layout<T>} layout */
export function table(rows, { columns, key, href, selection, order }) {
  const keyed = rows.map((row, index) => /** @type {const} */ ([key(row, index), row]));
  const tick = (/** @type {string} */ label, /** @type {typeof keyed} */ some) => {
    if (!selection) return undefined;
    const checked = some.every(([id]) => selection.rows.has(id));
    const onchange = () => {
      for (const [id, row] of some) checked ? selection.rows.delete(id) : selection.rows.set(id, row);
    };
    return h("label", h("input", { type: "checkbox", "aria-label": label, checked, onchange }));
  };
  const body = keyed.map(([id, row]) => {
    const isTicked = selection ? selection.rows.has(id) : false;
    if (selection && isTicked) selection.rows.set(id, row);
    const target = href?.(row);
    return h(
      "tr",
      { key: id, class: [target && "leads", isTicked && "ticked"].filter(Boolean).join(" "), onclick: follow(target) },
      selection && h("td.tick", tick("Select", [[id, row]])),
      columns.map(({ title, kind, cell }) =>
        h("td", { key: title, class: kind && `is-${kind}`, "data-title": title }, cell(row)),
      ),
    );
  });
  const head = h(
    "tr",
    selection && h("th.tick", tick("Select all on this page", keyed)),
    columns.map((it) => header(it, order)),
  );
  return h("div.table", h("table", h("thead", head), h("tbody", body)));
}

/** @param {string | undefined} href */
function follow(href) {
  return (/** @type {MouseEvent} */ event) => {
    const isOwn = /** @type {Element} */ (event.target).closest("a, button, label, summary");
    if (href && !isOwn && getSelection()?.isCollapsed) go(href);
  };
}

/** @template T @param {Column<T>} column @param {Layout<T>["order"]} order */
function header({ title, kind, sort }, order) {
  const attributes = { key: title, scope: "col", class: kind && `is-${kind}` };
  if (!sort || !order) return h("th", attributes, h("span", { class: kind === "actions" && "unseen" }, title));
  const ascends = order.sort === sort && order.direction === "asc";
  const state = order.sort === sort && (ascends ? "ascending" : "descending");
  const href = changed({ sort, direction: ascends ? "desc" : "asc" });
  return h("th", { ...attributes, "aria-sort": state }, h("a", { href }, title));
}

/** @param {Query} query */
export const paging = (query) => ({ page: query.page, per_page: PER_PAGE });

/**
 * A page of a list, in a card.
 * @template T
 * @param {Live<T[]>} answer @param {Layout<T>} layout @param {View} ifEmpty
 */
export function list(answer, layout, ifEmpty) {
  const page = Number(here().query.page ?? 1);
  const show = (/** @type {T[]} */ rows) => {
    if (rows.length > 0) return [table(rows, layout), pager(page, rows.length, answer)];
    return page > 1 ? empty("The list ends before this page", button("First page", changed({}))) : ifEmpty;
  };
  const isOutdated = answer.outdated && answer.data !== undefined;
  return h("section.card", { key: "list", class: isOutdated && "outdated", inert: isOutdated }, loaded(answer, show));
}

/** @param {number} page @param {number} shown @param {Live<unknown>} answer */
function pager(page, shown, { total, isMinimum }) {
  if (total <= PER_PAGE) return undefined;
  const before = (page - 1) * PER_PAGE;
  return h(
    "nav.pager",
    { "aria-label": "Pages" },
    h(
      "span.muted",
      `${number(before + 1)}–${number(before + shown)} of ${isMinimum ? "at least " : ""}${number(total)}`,
    ),
    page > 1 && button("Previous", changed({ page: page - 1 })),
    before + shown < total && button("Next", changed({ page: page + 1 })),
  );
}

/** @param {string} what */
export function noMatch(what) {
  return empty(`No ${what} match`, h("a", { href: `#/${here().path}` }, "Clear the filters"), "search");
}
