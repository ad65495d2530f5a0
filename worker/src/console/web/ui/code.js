// Bodies, headers, results and stack traces. They are only ever text or a hex dump.

import { download } from "../core/api.js";
import { h } from "../core/dom.js";
import { flaw, pretty } from "../core/json.js";
import { content } from "../core/live.js";
import { cut, size } from "../core/text.js";
import { perform } from "./outcomes.js";
import { button, card, empty, loaded } from "./parts.js";

const MAX_CHARACTERS = 50_000;
const MAX_COLOURED = 20_000;
const MAX_DUMPED_BYTES = 1024;
const MAX_HEADERS = 500;
const MAX_FRAMES = 1000;

/** Text, indented and coloured if it is JSON. @param {string} text */
export function code(text) {
  const isJson = text.length <= MAX_CHARACTERS && !flaw(text);
  const whole = isJson ? pretty(text) : text;
  const shown = whole.slice(0, MAX_CHARACTERS);
  return [
    h("pre.code", { tabindex: 0 }, isJson && shown.length <= MAX_COLOURED ? coloured(shown) : shown),
    shown.length < whole.length && h("p.cut", "Only the start is shown."),
  ];
}

/** @param {string} json */
function coloured(json) {
  return json.split(/("[^"\\]*(?:\\.[^"\\]*)*"|[\w.+-]+)/).map((piece, index, all) => {
    if (index % 2 === 0) return piece;
    return h(
      "span",
      { class: all[index + 1].startsWith(":") ? "key" : piece.startsWith('"') ? "string" : "literal" },
      piece,
    );
  });
}

/** @param {Uint8Array} bytes */
function hexDump(bytes) {
  const lines = [];
  for (let at = 0; at < Math.min(bytes.length, MAX_DUMPED_BYTES); at += 16) {
    const row = [...bytes.subarray(at, at + 16)];
    const hex = row.map((byte) => byte.toString(16).padStart(2, "0")).join(" ");
    const letters = row.map((byte) => (byte >= 32 && byte < 127 ? String.fromCharCode(byte) : ".")).join("");
    lines.push(`${at.toString(16).padStart(4, "0")}  ${hex.padEnd(47)}  ${letters}`);
  }
  const note = `This is not UTF-8 text.${bytes.length > MAX_DUMPED_BYTES ? " Only the start is shown." : ""}`;
  return [h("pre.code.dump", { tabindex: 0 }, lines.join("\n")), h("p.cut", note)];
}

/** @param {string} target @param {string} name */
export function downloadButton(target, name, label = "Download") {
  const save = () => perform("Download", name, () => download(target, name), "Saved");
  return button(label, save, { icon: "download", kind: "small quiet" });
}

/** Browsers offer the clipboard only over HTTPS and on localhost. @param {string} what @param {string} text */
export function copyButton(what, text) {
  const copy = () => perform("Copy", what, () => navigator.clipboard.writeText(text), "Copied");
  return isSecureContext && button("Copy", copy, { icon: "copy", kind: "small quiet" });
}

/** @param {string} title @param {string} target where the bytes are @param {string} name for the file */
export function contentCard(title, target, name) {
  const answer = content(target);
  const stored = answer.data;
  const body = loaded(answer, ({ bytes, text }) => {
    if (bytes.length === 0) return empty("It is empty");
    return text === undefined ? hexDump(bytes) : code(text);
  });
  const tools = !!stored?.bytes.length && [
    stored.size !== undefined && h("span.muted", size(stored.size)),
    stored.whole && stored.text !== undefined && copyButton(title, stored.text),
    downloadButton(target, `${name}.${stored.text === undefined ? "bin" : "txt"}`),
  ];
  return card(title, body, tools);
}

/** @param {Record<string, string>} values */
export function pairs(values) {
  const all = Object.entries(values);
  if (all.length === 0) return h("p.cut", "It has none.");
  const rows = all.slice(0, MAX_HEADERS).map(([name, value]) => {
    const shown = value.length > 300 ? h("details", h("summary", cut(value, 120)), cut(value, 50_000)) : value;
    return h("div", { key: name }, h("dt", name), h("dd", shown));
  });
  return [h("dl.pairs", rows), all.length > MAX_HEADERS && h("p.cut", `Only the first ${MAX_HEADERS} are shown.`)];
}

/** @param {string} text */
export function stackTrace(text) {
  const lines = cut(text, 50_000).split(/\r?\n/, MAX_FRAMES);
  return h(
    "pre.code.trace",
    { tabindex: 0, "aria-label": "Stack trace" },
    lines.map((line) => h("div", line)),
  );
}
