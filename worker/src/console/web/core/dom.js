// Pages describe what they show, and this changes the document as little as it takes to match. Nodes that stay keep
// their focus, scroll position, selection and typed text. No string is ever read as markup.

import { visible } from "./text.js";

const SVG_TAGS = new Set(["svg", "path", "line"]);
const NOT_ATTRIBUTES = new Set(["key", "mounted", "vars", "value", "checked"]);

/** @type {WeakMap<Node, Tag>} */
const drawn = new WeakMap();
let draw = () => {};
let isScheduled = false;

/**
 * Describes an element. Beside HTML's attributes there are `key` (its identity among its siblings), `on…` (a handler,
 * after which all is redrawn), `vars` (CSS variables) and `mounted` (called once it is in the document).
 * @param {string} selector a tag and its classes, such as `a.button`
 * @param {Record<string, unknown> | View} [first] attributes, or the first child
 * @param {View[]} rest
 * @returns {Tag}
 */
export function h(selector, first, ...rest) {
  const [name, ...classes] = selector.split(".");
  const hasAttributes = !!first && typeof first === "object" && !Array.isArray(first) && !("children" in first);
  /** @type {Record<string, unknown>} */
  const attributes = hasAttributes ? { ...first } : {};
  attributes.class = [...classes, attributes.class].filter(Boolean).join(" ") || undefined;
  return { name, attributes, children: flatten(hasAttributes ? rest : [/** @type {View} */ (first), rest]) };
}

/**
 * @param {View} view
 * @returns {(Tag | string)[]}
 */
function flatten(view) {
  if (Array.isArray(view)) return view.flatMap(flatten);
  if (typeof view === "number") return [String(view)];
  return [typeof view === "string" ? visible(view) : view || ""];
}

/** @param {Element} root @param {View} view */
export function render(root, view) {
  patchChildren(root, flatten(view));
}

/** Says how everything is drawn. @param {() => void} how */
export function drawWith(how) {
  draw = how;
  draw();
}

export function redraw() {
  if (isScheduled) return;
  isScheduled = true;
  queueMicrotask(() => {
    isScheduled = false;
    draw();
  });
}

/** Siblings are told apart by key, or else by their number among those of the same tag and first class. */
function identifier() {
  /** @type {Map<string, number>} */
  const seen = new Map();
  return (/** @type {Tag | string | undefined} */ child) => {
    const { name = "", attributes = {} } = typeof child === "object" ? child : {};
    const kind = `${name} ${attributes.key ?? String(attributes.class).split(" ")[0]}`;
    seen.set(kind, (seen.get(kind) ?? 0) + 1);
    return `${seen.get(kind)} ${kind}`;
  };
}

/** @param {Element} parent @param {(Tag | string)[]} children */
function patchChildren(parent, children) {
  const identify = identifier();
  const old = new Map([...parent.childNodes].map((node) => [identify(drawn.get(node)), node]));
  const shown = children.filter((child) => child !== "");
  const ids = shown.map(identifier());
  const wanted = new Set(ids);
  // Removing first means that only a change of order moves a node, which would cost it its focus.
  for (const [id, node] of old) if (!wanted.has(id)) node.remove();
  let next = parent.firstChild;
  shown.forEach((child, index) => {
    const node = old.get(ids[index]) ?? create(child);
    if (node === next) next = node.nextSibling;
    else parent.insertBefore(node, next);
    if (typeof child !== "string") patch(/** @type {HTMLElement} */ (node), child);
    else if (node.nodeValue !== child) node.nodeValue = child;
  });
}

/** @param {Tag | string} child */
function create(child) {
  if (typeof child === "string") return document.createTextNode(child);
  if (SVG_TAGS.has(child.name)) return document.createElementNS("http://www.w3.org/2000/svg", child.name);
  return document.createElement(child.name);
}

/** @param {HTMLElement} element @param {Tag} tag */
function patch(element, tag) {
  const before = drawn.get(element)?.attributes;
  const { mounted, vars, value, checked } = tag.attributes;
  drawn.set(element, tag);
  for (const name of Object.keys({ ...before, ...tag.attributes })) {
    if (NOT_ATTRIBUTES.has(name)) continue;
    if (name.startsWith("on")) element.addEventListener(name.slice(2), dispatch);
    else if (tag.attributes[name] !== before?.[name]) setAttribute(element, name, tag.attributes[name]);
  }
  for (const [name, size] of Object.entries(vars ?? {})) element.style.setProperty(`--${name}`, String(size));
  patchChildren(element, tag.children);
  const field = /** @type {HTMLInputElement} */ (element);
  if (checked !== undefined) field.checked = !!checked;
  const isTyping = element === document.activeElement && tag.name !== "select";
  if (value !== undefined && (value !== before?.value || tag.name === "select") && !isTyping) field.value = `${value}`;
  if (!before && typeof mounted === "function") mounted(element);
}

/** @param {Element} element @param {string} name @param {unknown} value */
function setAttribute(element, name, value) {
  if (value === undefined || value === null || value === false) element.removeAttribute(name);
  else element.setAttribute(name, value === true ? "" : visible(String(value)));
}

/** @param {Event} event */
function dispatch(event) {
  const handler = drawn.get(/** @type {Node} */ (event.currentTarget))?.attributes[`on${event.type}`];
  if (typeof handler === "function") handler(event);
  redraw();
}

/** A handler that is given what a field holds. @param {(value: string) => void} take */
export function withValue(take) {
  return (/** @type {Event} */ event) => take(/** @type {HTMLInputElement} */ (event.target).value);
}
