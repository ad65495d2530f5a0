// A flow as the rows of a tree. Of a large one, what matters most is shown, and the rest is folded.

/** How many of the commands that need attention are shown at first, each with so many of the steps that led to it. */
const MAX_ATTENTION = 20;
const MAX_ANCESTORS = 6;
/** Beside those, so many steps are shown at first, and no more siblings of one type or levels than this. */
const MAX_OTHERS = 100;
const MAX_ALIKE = 8;
const MAX_LEVELS = 10;
/** A fold that would hide fewer steps is not worth its row. */
const MIN_FOLD = 4;

/**
 * A command, a batch or a saga.
 * @typedef {object} Step
 * @property {string} key
 * @property {Api.Command} [command]
 * @property {Api.FlowBatch} [batch]
 * @property {Api.FlowSaga} [saga]
 * @property {Step} [parent]
 * @property {Step[]} children
 * @property {number} depth
 * @property {boolean} [isTroubled] whether it or a step below it needs attention
 */

/** @param {string} id */
const commandKey = (id) => `command ${id}`;

export class FlowTree {
  /** @type {Map<string, Step>} */
  #byKey = new Map();
  /** @type {Step[]} */
  #roots = [];
  /** Each step is followed by those below it. @type {Step[]} */
  #ordered = [];
  /** @type {Set<Step>} */
  #shown = new Set();

  /** @param {Api.Flow} flow @param {string} own the id of a command that is always shown */
  constructor({ commands, batches, sagas, attention }, own) {
    const [batchesOf, sagasOf] = [Map.groupBy(batches, (it) => it.parent_id), Map.groupBy(sagas, (it) => it.parent_id)];
    // Only a step that came earlier counts as a parent, so that no circle of them can hide its members.
    for (const command of commands) {
      const { id, parent_id, batch_id } = command;
      const parent = this.#byKey.get(`batch ${batch_id}`) ?? (parent_id ? this.#command(parent_id) : undefined);
      const step = this.#add({ key: commandKey(id), command }, parent);
      for (const saga of sagasOf.get(id) ?? []) this.#add({ key: `saga ${saga.id}`, saga }, step);
      for (const batch of batchesOf.get(id) ?? []) this.#add({ key: `batch ${batch.id}`, batch }, step);
    }
    for (const id of attention) {
      for (let step = this.#command(id); step && !step.isTroubled; step = step.parent) step.isTroubled = true;
    }
    this.#order();
    this.#choose([...attention.slice(0, MAX_ATTENTION), own, commands[commands.length - 1].id]);
  }

  /** @param {string} id */
  #command(id) {
    return this.#byKey.get(commandKey(id));
  }

  /** @param {Omit<Step, "children" | "depth">} fields @param {Step | undefined} parent */
  #add(fields, parent) {
    /** @type {Step} */
    const step = { ...fields, parent, children: [], depth: parent ? parent.depth + 1 : 0 };
    (parent?.children ?? this.#roots).push(step);
    this.#byKey.set(step.key, step);
    return step;
  }

  /** A chain can be longer than the call stack is deep, so this does not recurse. */
  #order() {
    const troubledFirst = (/** @type {Step[]} */ steps) =>
      steps.sort((a, b) => Number(!!b.isTroubled) - Number(!!a.isTroubled));
    const stack = troubledFirst(this.#roots).toReversed();
    for (let step = stack.pop(); step; step = stack.pop()) {
      this.#ordered.push(step);
      for (const child of troubledFirst(step.children).toReversed()) stack.push(child);
    }
  }

  /** @param {string[]} ids the commands that must be shown */
  #choose(ids) {
    const queue = [this.#roots];
    for (const siblings of queue) {
      for (const alike of Map.groupBy(siblings, (step) => step.command?.type).values()) {
        for (const step of alike.slice(0, Math.min(MAX_ALIKE, MAX_OTHERS - this.#shown.size))) {
          this.#shown.add(step);
          if (step.depth + 1 < MAX_LEVELS) queue.push(step.children);
        }
      }
    }
    for (const id of ids) {
      let step = this.#command(id);
      for (let count = 0; step && count <= MAX_ANCESTORS; [step, count] = [step.parent, count + 1])
        this.#shown.add(step);
    }
  }

  /**
   * The rows: a step, or a list of folded ones.
   * @param {Set<string>} unfolded the keys of the steps that the user has asked to see
   * @returns {(Step | Step[])[]}
   */
  rows(unfolded) {
    /** @type {(Step | Step[])[]} */
    const rows = [];
    for (const step of this.#ordered) {
      const last = rows.at(-1);
      if (this.#shown.has(step) || unfolded.has(step.key)) rows.push(step);
      else if (Array.isArray(last)) last.push(step);
      else rows.push([step]);
    }
    return rows.flatMap((row) => (Array.isArray(row) && row.length < MIN_FOLD ? row : [row]));
  }
}
