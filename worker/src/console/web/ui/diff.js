// What an edit changes, line by line.

import { h } from "../core/dom.js";
import { counted, cut } from "../core/text.js";

const CONTEXT = 3;
/** Beyond this many pairs of lines, all between the first and the last change is shown as replaced. */
const MAX_PAIRS = 250_000;
const MAX_LINES = 400;

/** @typedef {{sign: " " | "-" | "+", text: string}} Line */

/** How many items two sequences share at their start, and then at their end. @param {ArrayLike<string>} a @param {ArrayLike<string>} b */
function sharedEnds(a, b) {
  const most = Math.min(a.length, b.length);
  let [start, end] = [0, 0];
  while (start < most && a[start] === b[start]) start++;
  while (end < most - start && a[a.length - 1 - end] === b[b.length - 1 - end]) end++;
  return [start, end];
}

/** @param {Line["sign"]} sign @param {string[]} texts */
const signed = (sign, texts) => texts.map((text) => ({ sign, text }));

/** Keeps a longest common subsequence. @param {string[]} a @param {string[]} b @returns {Line[]} */
function align(a, b) {
  if (a.length * b.length > MAX_PAIRS) return [...signed("-", a), ...signed("+", b)];
  const common = Array.from({ length: a.length + 1 }, () => new Uint32Array(b.length + 1));
  for (let i = a.length - 1; i >= 0; i--) {
    for (let j = b.length - 1; j >= 0; j--) {
      common[i][j] = a[i] === b[j] ? common[i + 1][j + 1] + 1 : Math.max(common[i + 1][j], common[i][j + 1]);
    }
  }
  /** @type {Line[]} */
  const lines = [];
  let [i, j] = [0, 0];
  while (i < a.length && j < b.length) {
    const sign = a[i] === b[j] ? " " : common[i + 1][j] >= common[i][j + 1] ? "-" : "+";
    lines.push({ sign, text: sign === "+" ? b[j] : a[i] });
    if (sign !== "+") i++;
    if (sign !== "-") j++;
  }
  return [...lines, ...signed("-", a.slice(i)), ...signed("+", b.slice(j))];
}

/** Marks the part of a line that differs from its counterpart. @param {string} text @param {string} other */
function marked(text, other) {
  const letters = [...text];
  const [start, end] = sharedEnds(letters, [...other]);
  const part = (/** @type {number} */ from, /** @type {number} */ until) => letters.slice(from, until).join("");
  const [from, until] = [Math.max(0, start - 200), letters.length - end];
  return [
    from > 0 && "…",
    part(from, start),
    h("mark", cut(part(start, until), 2000)),
    cut(part(until, letters.length), 200),
  ];
}

/** @param {string} before @param {string} after */
export function diff(before, after) {
  const [a, b] = [before, after].map((text) => (text ? text.split(/\r?\n/) : []));
  const [start, end] = sharedEnds(a, b);
  const lines = [
    ...signed(" ", a.slice(0, start)),
    ...align(a.slice(start, a.length - end), b.slice(start, b.length - end)),
    ...signed(" ", a.slice(a.length - end)),
  ];
  const isNear = (/** @type {number} */ at) =>
    lines.slice(Math.max(0, at - CONTEXT), at + CONTEXT + 1).some(({ sign }) => sign !== " ");
  const near = [...lines.keys()].filter(isNear);
  const rows = near.slice(0, MAX_LINES).map((at, index) => {
    const { sign, text } = lines[at];
    const other = lines[sign === "-" ? at + 1 : at - 1];
    const isPair = sign !== " " && other && other.sign === (sign === "-" ? "+" : "-");
    const skipped = at - (near[index - 1] ?? -1) - 1;
    return [
      skipped > 0 && h("div.gap", counted(skipped, "unchanged line")),
      h({ " ": "div", "-": "del", "+": "ins" }[sign], isPair ? marked(text, other.text) : cut(text, 2000)),
    ];
  });
  const rest = near.length - MAX_LINES;
  return h("div.diff", rows, rest > 0 && h("div.gap", `${counted(rest, "more line")} not shown`));
}
