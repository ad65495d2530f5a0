// Keyboard shortcuts. Everything can also be reached with Tab.

import { h } from "../core/dom.js";
import { go, to } from "../core/router.js";
import { ask } from "./dialog.js";
import { facts } from "./parts.js";
import { sections } from "./sections.js";

export function showKeys() {
  const keys = (/** @type {string[]} */ ...names) => names.map((name) => h("kbd", name));
  /** @type {[string, View][]} */
  const places = sections().map(({ label, key }) => [label, keys("g", key)]);
  const body = () =>
    facts([
      ["Search", keys("/")],
      ["Next, previous row", keys("j", "k")],
      ["Open the row", keys("Enter")],
      ["Select the row", keys("x")],
      ...places,
    ]);
  ask({ title: "Keyboard shortcuts", body });
}

/** @param {number} step */
function moveRow(step) {
  const rows = [...document.querySelectorAll("main tbody tr")].filter((row) => row.querySelector("a"));
  const at = rows.findIndex((row) => row.contains(document.activeElement));
  const row = rows[Math.max(0, Math.min(rows.length - 1, at + step))];
  /** @type {HTMLElement | undefined} */ (row?.querySelector(".is-main a") ?? row?.querySelector("a"))?.focus();
}

/** @type {Record<string, () => void>} */
const KEYS = {
  "?": showKeys,
  "/": () => document.getElementById("find")?.focus(),
  j: () => moveRow(1),
  k: () => moveRow(-1),
  x: () => document.activeElement?.closest("tr")?.querySelector("input")?.click(),
};

export function listenToKeys() {
  let previous = "";
  addEventListener("keydown", (event) => {
    const isTyping = /** @type {Element} */ (event.target).matches("input:not([type=checkbox]), textarea, select");
    if (isTyping || event.ctrlKey || event.metaKey || event.altKey || document.querySelector("dialog")) return;
    const section = previous === "g" && sections().find(({ key }) => key === event.key);
    const action = section ? () => go(to(section.path)) : KEYS[event.key];
    previous = event.key;
    if (!action) return;
    event.preventDefault();
    action();
  });
}
