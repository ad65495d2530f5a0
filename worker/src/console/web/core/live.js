// Keeps up to date whatever the last drawing asked for, and nothing else.

import { ApiError, address, readContent, request } from "./api.js";
import { redraw } from "./dom.js";
import { here } from "./router.js";

const EVERY = 3000;
export const ONCE = Number.POSITIVE_INFINITY;
/** Answers that are not shown are kept, so that going back shows a page at once. */
const MAX_KEPT = 60;
const ABANDON_AFTER = 500;

/**
 * @typedef {object} Source
 * @property {Live<unknown>} state
 * @property {(response: Response) => Promise<{data: unknown, text: string}>} read
 * @property {number} every
 * @property {number} due
 * @property {AbortController} [loading]
 */

/** @type {Map<string, Source>} */
const sources = new Map();
/** @type {Map<string, Source>} */
let shown = new Map();
/** @type {Map<string, Source>} */
let asked = new Map();
let shownPath = "";
export let isPaused = false;

/**
 * The latest answer of a route. Call it while drawing.
 * @template {keyof Api.Routes} R
 * @param {R} route @param {Params} [params] @param {number} [every] milliseconds between requests
 */
export function live(route, params = {}, every = EVERY) {
  const read = async (/** @type {Response} */ response) => {
    const text = await response.text();
    return { text, data: JSON.parse(text) };
  };
  return /** @type {Live<Api.Routes[R]>} */ (watch(address(route, params), every, read));
}

/** A stored body, which is read once. @param {string} target */
export function content(target) {
  const read = async (/** @type {Response} */ response) => ({ text: "", data: await readContent(response) });
  return /** @type {Live<Content>} */ (watch(target, ONCE, read));
}

/** @param {string} target @param {number} every @param {Source["read"]} read */
function watch(target, every, read) {
  const source = sources.get(target) ?? { state: standIn(target, every), read, every, due: 0 };
  source.every = every;
  if (!shown.has(target) && every !== ONCE) source.due = 0;
  sources.delete(target);
  sources.set(target, source);
  asked.set(target, source);
  return source.state;
}

/**
 * While a search is typed, the last rows stay, so that the page does not jump.
 * @param {string} target @param {number} every
 */
function standIn(target, every) {
  const previous = [...shown].filter(([other]) => other.split("?")[0] === target.split("?")[0]);
  const fits = every !== ONCE && here().path === shownPath && previous.length === 1 && !asked.has(previous[0][0]);
  return { ...(fits ? previous[0][1].state : { text: "", total: 0 }), error: undefined, outdated: true };
}

/** Call it after each drawing. */
export function settle() {
  [shown, asked, shownPath] = [asked, new Map(), here().path];
  for (const target of [...sources.keys()].slice(0, -MAX_KEPT)) if (!shown.has(target)) sources.delete(target);
  // A slow search that is no longer wanted would hold up the next one.
  for (const [target, { loading, due }] of sources) {
    if (!loading || shown.has(target) || Date.now() - due < ABANDON_AFTER) continue;
    loading.abort();
    sources.delete(target);
  }
  const isWatched = !isPaused && !document.hidden;
  for (const [target, source] of shown) {
    if (!source.loading && (source.due === 0 || (isWatched && source.due <= Date.now()))) load(target, source);
  }
}

/** @param {string} target @param {Source} source */
async function load(target, source) {
  const [began, loading] = [Date.now(), new AbortController()];
  Object.assign(source, { loading, due: began });
  try {
    const response = await request("GET", target, undefined, loading.signal);
    const total = Number(response.headers.get("total-count"));
    const isMinimum = response.headers.has("total-count-is-minimum");
    source.state = { ...(await source.read(response)), total, isMinimum, outdated: false };
  } catch (thrown) {
    const error = thrown instanceof ApiError ? thrown : new ApiError(0, "the worker's answer cannot be read");
    const keeps = isOutage(error) && !source.state.outdated;
    source.state = { ...(keeps ? source.state : { text: "", total: 0 }), error, outdated: false };
  }
  // What is slow to answer is asked for more rarely, as the database may be what is in trouble.
  const { error } = source.state;
  const slowness = error && isOutage(error) ? 0 : Math.min(5 * (Date.now() - began), 30_000);
  const rest = Math.max(error ? EVERY : source.every, slowness);
  // A refresh while it loaded asks for a newer answer still.
  if (source.due !== 0) source.due = Date.now() + rest;
  source.loading = undefined;
  redraw();
}

/** @param {{status: number}} error */
const isOutage = (error) => error.status === 0 || error.status >= 500;

/** Why what is shown may be old. */
export function outage() {
  return [...asked.values()].map(({ state }) => state.error).find((error) => error && isOutage(error));
}

/** Asks again now, as after an action. */
export function refresh() {
  for (const source of shown.values()) {
    if (source.every !== ONCE || source.state.error) source.due = 0;
  }
  redraw();
}

export function togglePause() {
  isPaused = !isPaused;
}

export function forgetAll() {
  sources.clear();
  shown.clear();
}
