// The address after `#` says all that a view shows: `#/failures/list?status=archived`.

import { address } from "./api.js";
import { redraw } from "./dom.js";

/** @returns {{path: string, query: Query}} */
export function here() {
  const [path, ...query] = location.hash.replace(/^#\/?/, "").split("?");
  return { path, query: Object.fromEntries(new URLSearchParams(query.join("?"))) };
}

/** @param {string} route @param {Params} [params] */
export const to = (route, params = {}) => `#/${address(route, params)}`;

/** This view with other parameters, from its first page. @param {Params} changes */
export function changed(changes) {
  const { path, query } = here();
  return to(path, { ...query, page: undefined, ...changes });
}

/** @param {string} href */
export function go(href) {
  location.hash = href;
}

/** Changes parameters without a step in the history, as while typing. @param {Params} changes */
export function amend(changes) {
  history.replaceState(history.state, "", changed(changes));
  redraw();
}

/** The parameters among `names` that have a value. @param {Query} query @param {string[]} names */
export function pick(query, names) {
  return Object.fromEntries(names.flatMap((name) => (query[name]?.trim() ? [[name, query[name]]] : [])));
}

/** @param {string} text */
export function decode(text) {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}

addEventListener("hashchange", redraw);
