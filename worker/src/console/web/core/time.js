// Times, in the zone that the operator chose.

import { prefer, preference } from "./storage.js";

/** @type {Record<string, number>} */
export const UNITS = { w: 604_800_000, d: 86_400_000, h: 3_600_000, m: 60_000, s: 1000 };

export const localZone = Intl.DateTimeFormat().resolvedOptions().timeZone;
export let zone = preference("zone") === "UTC" ? "UTC" : localZone;
let formats = makeFormats();
let skew = 0;

function makeFormats() {
  const format = (/** @type {Intl.DateTimeFormatOptions} */ options) =>
    new Intl.DateTimeFormat("en-GB", { timeZone: zone, hour: "2-digit", minute: "2-digit", ...options });
  return {
    whole: format({ day: "numeric", month: "short", year: "numeric", second: "2-digit", timeZoneName: "short" }),
    day: format({ day: "numeric", month: "short", timeZoneName: "short" }),
    clock: format({ timeZoneName: "short" }),
  };
}

/** @param {string} chosen */
export function setZone(chosen) {
  zone = chosen;
  formats = makeFormats();
  prefer("zone", chosen);
}

/** A wrong clock in the browser must not move "in 2 hours". @param {string | null} date a `Date` header */
export function learnClock(date) {
  const difference = Date.parse(date ?? "") - Date.now();
  if (Math.abs(difference - skew) > 5000) skew = difference;
}

export const now = () => Date.now() + skew;

/** @param {string | number} time @param {keyof typeof formats} [detail] */
export function absolute(time, detail = "whole") {
  const date = new Date(time);
  return Number.isNaN(date.getTime()) ? String(time) : formats[detail].format(date);
}

/** @param {number} ms */
export function duration(ms) {
  if (ms < 1000) return `${Math.round(ms)} ms`;
  const [seconds, minutes, hours] = [UNITS.s, UNITS.m, UNITS.h].map((unit) => Math.round(ms / unit));
  if (seconds < 60) return `${seconds} s`;
  if (minutes < 60) return `${minutes} min`;
  if (minutes < 600 && minutes % 60) return `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
  return hours < 48 ? `${hours} h` : `${Math.round(hours / 24)} days`;
}

/** A measured time, which has two digits even if it is short. @param {number} ms */
export function measured(ms) {
  const digits = (/** @type {number} */ value) => Number(value.toPrecision(2));
  if (ms < 10) return `${digits(ms)} ms`;
  return ms >= 1000 && ms < 10_000 ? `${digits(ms / 1000)} s` : duration(ms);
}

/** @param {string | number} time */
export function relative(time) {
  const ahead = new Date(time).getTime() - now();
  if (Math.abs(ahead) < 1500) return "now";
  return ahead > 0 ? `in ${duration(ahead)}` : `${duration(-ahead)} ago`;
}

/** Milliseconds from `90s`, `+1d 2h` or `-15m`, else NaN. @param {string} text */
export function parseDuration(text) {
  const [, sign, rest] = /^([+-]?)((?:\d{1,9}[wdhms])+)$/.exec(text.replaceAll(" ", "").toLowerCase()) ?? [];
  if (!rest) return Number.NaN;
  const length = [...rest.matchAll(/(\d+)(\D)/g)].reduce((sum, [, count, unit]) => sum + +count * UNITS[unit], 0);
  return sign === "-" ? -length : length;
}

/** What a `datetime-local` field shows for a time. @param {number} time */
export function toField(time) {
  const offset = zone === "UTC" ? 0 : new Date(time).getTimezoneOffset() * UNITS.m;
  return new Date(time - offset).toISOString().slice(0, 19);
}

/** @param {string} value */
export const fromField = (value) => (value ? Date.parse(zone === "UTC" ? `${value}Z` : value) : Number.NaN);
