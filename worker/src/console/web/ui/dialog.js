// One question at a time, in the browser's own modal dialog.

import { h, redraw } from "../core/dom.js";
import { refresh } from "../core/live.js";
import { cut, number, reason } from "../core/text.js";
import { button, notice } from "./parts.js";

/**
 * @typedef {object} Question
 * @property {string} title
 * @property {() => View} body
 * @property {() => string} [confirm] the label of the button that does it
 * @property {() => boolean} [ready]
 * @property {() => unknown} [run] if it throws, the dialog stays, and says why
 * @property {boolean} [danger]
 */

/** @type {(Question & {key: number, busy: boolean, problem: string}) | undefined} */
let open;
let asked = 0;

/** @param {Question} question */
export function ask(question) {
  open = { ...question, key: ++asked, busy: false, problem: "" };
  redraw();
}

export function closeDialog() {
  // Closing it before it is removed gives the focus back to what opened it.
  document.querySelector("dialog")?.close();
  open = undefined;
}

export function dialog() {
  const question = open;
  if (!question) return undefined;
  const { key, title, body, confirm, ready, run, danger, busy, problem } = question;
  const disabled = busy || ready?.() === false;
  const onsubmit = async (/** @type {Event} */ event) => {
    event.preventDefault();
    if (disabled) return;
    Object.assign(question, { busy: true, problem: "" });
    try {
      await run?.();
      if (open === question) closeDialog();
    } catch (error) {
      Object.assign(question, { busy: false, problem: reason(error) });
    }
    refresh();
  };
  const mounted = (/** @type {HTMLDialogElement} */ element) => element.showModal();
  return h(
    "dialog",
    { key, mounted, "aria-label": title, onclose: () => open === question && closeDialog() },
    h(
      "form",
      { onsubmit },
      h("h2", title),
      h("div.stack", body(), problem && notice("bad", problem)),
      h(
        "footer.actions",
        button(confirm ? "Back" : "Close", closeDialog),
        confirm && h("button.button", { class: danger ? "danger" : "primary", disabled }, confirm()),
      ),
    ),
  );
}

/** What a question is about. @param {string[]} names */
export function subjects(names, count = names.length) {
  const shown = names.slice(0, 4).map((name) => h("div", cut(name, 400)));
  return h("blockquote", shown, count > shown.length && h("div.muted", `and ${number(count - shown.length)} more`));
}

/** @param {string} label @param {View} control @param {View} [hint] */
export function field(label, control, hint) {
  return h("div.field", { key: label }, h("label", h("span", label), control), hint && h("small", hint));
}

/** Starts a request that a dialog shows the answer of. @template T @param {Promise<T>} request */
export function awaited(request) {
  /** @type {Live<T>} */
  const answer = { text: "", total: 0, outdated: false };
  request
    .then(
      (data) => Object.assign(answer, { data }),
      (error) => Object.assign(answer, { error }),
    )
    .then(redraw);
  return answer;
}
