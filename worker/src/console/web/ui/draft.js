// A body that is being edited. It is text throughout, so what is not touched goes out as it came.

import { h, withValue } from "../core/dom.js";
import { flaw, pretty } from "../core/json.js";
import { diff } from "./diff.js";
import { button, notice } from "./parts.js";

export class Draft {
  /** The comparison is kept, as the page is drawn far more often than the text changes. @type {[string, View] | undefined} */
  #compared;

  /** @param {Content} stored */
  constructor({ text, whole }) {
    this.obstacle = text === undefined ? "is not UTF-8 text" : whole ? undefined : "is too large";
    const source = (!this.obstacle && text) || "";
    // A text field drops carriage returns, and would hide a byte-order mark. Both are put back.
    this.mark = source.startsWith("\ufeff") ? "\ufeff" : "";
    const endings = new Set(source.match(/\r\n?|\n/g));
    this.lineEnd = [...endings][0] ?? "\n";
    this.isMixed = endings.size > 1;
    this.original = source.slice(this.mark.length).replace(/\r\n?/g, "\n");
    this.text = this.original;
    this.wasJson = !flaw(this.original);
  }

  /** The new body, if it has changed. */
  edited() {
    return this.text === this.original ? undefined : this.mark + this.text.replaceAll("\n", this.lineEnd);
  }

  /** @param {string} label @param {number} rows */
  editor(label, rows) {
    if (this.obstacle)
      return notice("plain", `The ${label.toLowerCase()} ${this.obstacle}, so it cannot be edited here.`);
    const oninput = withValue((text) => Object.assign(this, { text }));
    return h("textarea.editor", { "aria-label": label, rows, spellcheck: "false", value: this.text, oninput });
  }

  tools() {
    const set = (/** @type {() => string} */ text) => () => Object.assign(this, { text: text() });
    return [
      this.wasJson &&
        button(
          "Indent",
          set(() => pretty(this.text)),
          { kind: "small quiet" },
        ),
      button(
        "Reset",
        set(() => this.original),
        { kind: "small quiet", disabled: this.text === this.original },
      ),
    ];
  }

  changes() {
    if (this.text === this.original) return undefined;
    if (this.#compared?.[0] !== this.text) this.#compared = [this.text, this.#compare()];
    return this.#compared[1];
  }

  #compare() {
    const problem = this.wasJson && flaw(this.text);
    const texts = [this.original, this.text];
    const [before, after] = this.wasJson && !problem ? texts.map(pretty) : texts;
    return [
      problem && notice("warn", `This is no longer JSON: ${problem}`),
      this.isMixed && notice("warn", "The body has mixed line endings. All will be changed to match the first."),
      before === after ? h("p.muted", "Only spacing changes.") : diff(before, after),
    ];
  }
}
