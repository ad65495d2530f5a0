// Requests to the worker. Addresses are relative, so a proxy may serve the console under a path.

import { preference } from "./storage.js";
import { learnClock } from "./time.js";

const READ_TIMEOUT = 30_000;
/** Longer than the worker's own limit, so that an action's answer is not missed. */
const ACT_TIMEOUT = 80_000;
/** A body is shown and edited from this much of it. */
const MAX_CONTENT_BYTES = 512 * 1024;
/** Routes that stand where a command's or a timeout's id does. */
const ROUTE_NAMES = ["actions", "counts", "due", "groups", "history"];

export class ApiError extends Error {
  /** @param {number} status 0 if no answer came @param {string} detail */
  constructor(status, detail) {
    super(detail);
    this.status = status;
  }
}

/** Fills in a route's `{names}`. The other parameters are its query. @param {string} route @param {Params} params */
export function address(route, params) {
  const rest = { ...params };
  const path = route.replace(/{(\w+)}/g, (_, name) => {
    delete rest[name];
    const id = encodeURIComponent(params[name] ?? "");
    // The worker matches routes before it reads escapes.
    return ROUTE_NAMES.includes(id) ? `%${id.charCodeAt(0).toString(16)}${id.slice(1)}` : id;
  });
  const given = Object.entries(rest).filter(([, value]) => (value ?? "") !== "");
  const query = new URLSearchParams(given.map(([name, value]) => [name, String(value)])).toString();
  return query ? `${path}?${query}` : path;
}

/**
 * @param {string} method @param {string} target @param {unknown} [body] a value, or a string that is JSON already
 * @param {AbortSignal} [unwanted]
 */
export async function request(method, target, body, unwanted) {
  // A browser resolves these segments, however they are escaped, and would call another route.
  if (/\/\.\.?(\/|$)/.test(target.split("?")[0])) throw new ApiError(400, "a browser cannot ask for the id . or ..");
  const timeout = AbortSignal.timeout(method === "GET" ? READ_TIMEOUT : ACT_TIMEOUT);
  const token = preference("token");
  const response = await fetch(`api/${target}`, {
    method,
    headers: { "content-type": "application/json", ...(token && { authorization: `Bearer ${token}` }) },
    body: typeof body === "string" ? body : JSON.stringify(body),
    signal: unwanted ? AbortSignal.any([timeout, unwanted]) : timeout,
  }).catch(() => {
    const doubt = method === "GET" ? "" : ", so this may or may not have been done";
    throw new ApiError(0, `the worker does not answer${doubt}`);
  });
  learnClock(response.headers.get("date"));
  if (response.ok) return response;
  const { detail = `the worker answered ${response.status}` } = await response.json().catch(() => ({}));
  if (response.status === 401) dispatchEvent(new CustomEvent("unauthorized", { detail }));
  throw new ApiError(response.status, detail);
}

/**
 * @template {keyof Api.Routes} R
 * @param {R} route @param {Params} [params]
 * @returns {Promise<Api.Routes[R]>}
 */
export async function get(route, params = {}) {
  return (await request("GET", address(route, params))).json();
}

/**
 * @template T
 * @param {string} route @param {Params} [params] @param {unknown} [body]
 * @returns {Promise<T>}
 */
export async function post(route, params = {}, body = undefined) {
  return JSON.parse((await (await request("POST", address(route, params), body)).text()) || "null");
}

/** Reads the start of a stored body. @param {Response} response @returns {Promise<Content>} */
export async function readContent(response) {
  const [buffer, reader] = [new Uint8Array(MAX_CONTENT_BYTES), response.body?.getReader()];
  let length = 0;
  while (reader && length <= buffer.length) {
    const { value } = await reader.read();
    if (!value) break;
    buffer.set(value.subarray(0, buffer.length - length), length);
    length += value.length;
  }
  await reader?.cancel();
  const [bytes, whole] = [buffer.slice(0, length), length <= buffer.length];
  const size = whole ? length : Number(response.headers.get("content-length")) || undefined;
  try {
    const text = new TextDecoder("utf-8", { fatal: true, ignoreBOM: true }).decode(bytes, { stream: !whole });
    return { bytes, whole, size, text };
  } catch {
    return { bytes, whole, size };
  }
}

/** Saves bytes as a file. A plain link could not carry the token. @param {string} target @param {string} name */
export async function download(target, name) {
  const bytes = await (await request("GET", target)).blob();
  const link = document.createElement("a");
  // Under this type, no browser opens it as a page.
  link.href = URL.createObjectURL(new Blob([bytes], { type: "application/octet-stream" }));
  link.download = name;
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}
