// Shows what becomes of an operator's requests as the answers arrive, on whatever page is open by then.

import { h, redraw } from "../core/dom.js";
import { refresh } from "../core/live.js";
import { cut, number, reason } from "../core/text.js";
import { icon } from "./icons.js";
import { link } from "./parts.js";

const MAX_SHOWN = 4;
const LINGER = 8000;
const ANSWER_TIMEOUT = 11 * 60_000;

/** @typedef {{label: string, href?: string, start: () => Promise<Outcome>}} Request */
/** @typedef {{key: number, title: string, rows: (Request & {outcome: Outcome})[]}} Report */

/** @type {Report[]} */
let reports = [];
let made = 0;

/** @param {Report} report */
function dismiss(report) {
  reports = reports.filter((other) => other !== report);
  redraw();
}

/** @param {string} text @returns {Outcome} */
export const done = (text) => ({ tone: "good", text });

/** Sends the requests in turn, then follows each to its end. @param {string} title @param {Request[]} requests */
export async function track(title, requests) {
  /** @type {Report} */
  const report = {
    key: ++made,
    title,
    rows: requests.map((it) => ({ ...it, outcome: { tone: "busy", text: "Sending" } })),
  };
  reports = [...reports, report].slice(-MAX_SHOWN);
  redraw();
  for (const row of report.rows) {
    row.outcome = await row.start().catch((error) => ({ tone: "bad", text: reason(error) }));
    redraw();
  }
  refresh();
  const began = Date.now();
  while (reports.includes(report) && report.rows.some((row) => row.outcome.next)) {
    await new Promise((resolve) => setTimeout(resolve, Math.min(300 + (Date.now() - began) / 4, 10_000)));
    const open = report.rows.filter((row) => row.outcome.next);
    for (const row of open) {
      if (Date.now() - began > ANSWER_TIMEOUT) row.outcome = { tone: "warn", text: "No answer has come" };
      // The request stands though a look at it fails, so it is looked at again.
      row.outcome = (await row.outcome.next?.().catch(() => undefined)) ?? row.outcome;
      redraw();
    }
    if (open.some((row) => !row.outcome.next)) refresh();
  }
  if (report.rows.every((row) => row.outcome.tone === "good")) setTimeout(() => dismiss(report), LINGER);
}

/** One request whose answer is all there is to know. @param {string} title @param {string} label @param {() => Promise<unknown>} send @param {string} text */
export function perform(title, label, send, text) {
  return track(title, [{ label, start: () => send().then(() => done(text)) }]);
}

export function outcomes() {
  return h("div.outcomes", { role: "status", "aria-label": "Outcomes" }, reports.map(reportView));
}

/** @param {Report} report */
function reportView(report) {
  /** @type {Tone[]} */
  const worstFirst = ["bad", "warn", "busy", "plain", "good"];
  const rows = worstFirst.flatMap((tone) => report.rows.filter((row) => row.outcome.tone === tone));
  const ended = rows.filter((row) => row.outcome.tone !== "busy").length;
  const tone = ended < rows.length ? "busy" : (rows[0]?.outcome.tone ?? "good");
  const line = (/** @type {Report["rows"][0]} */ { label, href, outcome }) =>
    h(
      "li",
      href ? link(href, label) : h("span", cut(label, 300)),
      h("span.result", { class: outcome.tone }, cut(outcome.text, 300)),
    );
  return h(
    "section.report",
    { key: report.key, class: tone },
    h(
      "header",
      icon(tone),
      h("strong", report.title),
      rows.length > 1 && h("span.muted", `${number(ended)} of ${number(rows.length)}`),
      h("button.button.quiet.small", { "aria-label": "Dismiss", onclick: () => dismiss(report) }, icon("close")),
    ),
    h("ul", rows.map(line)),
  );
}
