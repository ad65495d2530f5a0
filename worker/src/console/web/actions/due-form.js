// Asks when timeouts or commands should fall due.

import { h, withValue } from "../core/dom.js";
import { absolute, duration, fromField, now, parseDuration, relative, toField, UNITS, zone } from "../core/time.js";
import { field } from "../ui/dialog.js";
import { button } from "../ui/parts.js";

const MODES = { in: "From now", at: "At a time", by: "Move by" };
/** An endpoint cannot dispatch a longer delay. */
const FURTHEST = (2 ** 28 - 1) * UNITS.s;

export class DueForm {
  mode = "in";
  length = "1h";

  /** @param {string | null} [current] the due time, if there is just one */
  constructor(current, { canShift = true } = {}) {
    this.current = current;
    this.modes = Object.entries(MODES).filter(([mode]) => canShift || mode !== "by");
    this.time = toField(Math.min(Math.max(Date.parse(current ?? "") || 0, now()), now() + FURTHEST));
  }

  /** How far each timeout moves, if that is what is asked. */
  shift() {
    return this.mode === "by" ? parseDuration(this.length) : undefined;
  }

  /** @param {string | null} [current] */
  dueTime(current) {
    if (this.mode === "at") return fromField(this.time);
    return ((this.mode === "by" && Date.parse(current ?? "")) || now()) + parseDuration(this.length);
  }

  problem() {
    const due = this.dueTime(this.current);
    if (Number.isNaN(due))
      return this.mode === "at" ? "Give a date and a time." : "Write a length such as 90s, 15m, 2h or 1d 12h.";
    return Math.abs(due - now()) > FURTHEST ? "That is more than 8.5 years away." : undefined;
  }

  #result() {
    const [shift, due] = [this.shift(), this.dueTime(this.current)];
    if (shift !== undefined && !this.current)
      return `Each fires ${duration(Math.abs(shift))} ${shift < 0 ? "earlier" : "later"}.`;
    return `Due ${absolute(due)}, ${due <= now() ? "which is immediately" : relative(due)}.`;
  }

  view() {
    const modes = this.modes.map(([mode, label]) => {
      const onclick = () => Object.assign(this, { mode });
      return h("button", { type: "button", "aria-pressed": String(mode === this.mode), onclick }, label);
    });
    const into = (/** @type {string} */ name) => withValue((value) => Object.assign(this, { [name]: value }));
    const presets = (this.mode === "by" ? ["-1h", "15m", "1h", "1d", "1w"] : ["1m", "15m", "1h", "1d", "1w"]).map(
      (length) => button(length, () => Object.assign(this, { length }), { kind: "small" }),
    );
    const problem = this.problem();
    return [
      h("div.segments", modes),
      this.mode === "at"
        ? field(
            `Time in ${zone}`,
            h("input", { type: "datetime-local", step: 1, value: this.time, oninput: into("time") }),
          )
        : [
            field("Length of time", h("input", { autofocus: true, value: this.length, oninput: into("length") })),
            h("div.actions", presets),
          ],
      h("p.result", { class: problem && "bad" }, problem ?? this.#result()),
    ];
  }
}
