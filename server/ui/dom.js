// Views describe what they show with `h`, and `render` makes the document match. Text only ever
// becomes a text node or an attribute's value, and an element that stays is the same element, so
// focus, selection and scrolling outlive an update.

/**
 * `key` tells an element from its siblings, and `rendered` is called after each update. With
 * `foreign`, the element's children are left to other code, such as a library.
 * @typedef {{
 *   key?: string | number,
 *   style?: Record<string, string>,
 *   rendered?: (element: any) => unknown,
 *   foreign?: boolean,
 *   [name: string]: unknown,
 * }} Attributes
 */

const SVG = "http://www.w3.org/2000/svg";

/**
 * `h("a.button", { href }, "Text")`. The attributes may be left out. A child that is `null`,
 * `undefined`, `false` or empty is skipped. An `svg` and all within it are made as SVG.
 * @param {string} selector
 * @param {Attributes | Child} [first]
 * @param {Child[]} children
 */
export function h(selector, first, ...children) {
  return first?.constructor === Object
    ? new Description(selector, /** @type {Attributes} */ (first), children)
    : new Description(selector, {}, [/** @type {Child} */ (first), children]);
}

export class Description {
  /** @param {string} selector @param {Attributes} attributes @param {Child[]} children */
  constructor(selector, attributes, children) {
    this.selector = selector;
    this.attributes = attributes;
    this.children = children;
  }
}

/** Each node's name among its siblings. @type {WeakMap<Node, string>} */
const names = new WeakMap();
/** The attributes that each element was last given. @type {WeakMap<Node, Attributes>} */
const lastGiven = new WeakMap();

/** @param {Element} parent @param {Child[]} children */
export function render(parent, ...children) {
  const wanted = byName(children);
  /** @type {Map<string, ChildNode>} */
  const kept = new Map();
  for (const node of [...parent.childNodes]) {
    const name = names.get(node) ?? "";
    if (wanted.has(name)) kept.set(name, node);
    else node.remove();
  }
  let next = parent.firstChild;
  for (const [name, child] of wanted) {
    const node = kept.get(name) ?? create(parent, name, child);
    // Moving an element takes its focus, so the others move around it.
    if (node === next || node.contains(document.activeElement)) next = node.nextSibling;
    else parent.insertBefore(node, next);
    if (child instanceof Description) update(/** @type {HTMLElement} */ (node), child);
    else if (node.nodeValue !== child) node.nodeValue = child;
  }
}

/** @param {Child[]} children */
function byName(children) {
  /** @type {Map<string, Description | string>} */
  const named = new Map();
  /** @type {Map<string, number>} */
  const seen = new Map();
  for (const child of /** @type {unknown[]} */ (children).flat(Infinity)) {
    if (child == null || child === false || child === "") continue;
    const kind = child instanceof Description ? `${child.selector} ${child.attributes.key}` : "";
    seen.set(kind, (seen.get(kind) ?? 0) + 1);
    named.set(`${seen.get(kind)} ${kind}`, child instanceof Description ? child : String(child));
  }
  return named;
}

/** @param {Element} parent @param {string} name @param {Description | string} child */
function create(parent, name, child) {
  const tag = child instanceof Description && child.selector.split(".")[0];
  const space = tag === "svg" ? SVG : parent.namespaceURI;
  const node = tag ? document.createElementNS(space, tag) : document.createTextNode("");
  names.set(node, name);
  return node;
}

/** @param {HTMLElement} element @param {Description} description */
function update(element, { selector, attributes, children }) {
  const { key: _, style = {}, rendered, foreign, ...given } = attributes;
  given.class = [...selector.split(".").slice(1), given.class].filter(Boolean).join(" ") || null;
  const before = lastGiven.get(element) ?? {};
  for (const name of Object.keys({ ...before, ...given })) {
    if (given[name] === before[name]) continue;
    if (name.startsWith("on")) Reflect.set(element, name, given[name]);
    else if (given[name] == null || given[name] === false) element.removeAttribute(name);
    else element.setAttribute(name, String(given[name]));
  }
  lastGiven.set(element, given);
  for (const property in style) element.style.setProperty(property, style[property]);
  if (!foreign) render(element, children);
  // After the children, since a select can only take the value of an option that it has.
  if ("value" in given && Reflect.get(element, "value") !== given.value) {
    Reflect.set(element, "value", given.value);
  }
  rendered?.(element);
}

/** The first element that a selector finds. @param {string} selector */
export function find(selector) {
  return /** @type {HTMLElement | null} */ (document.querySelector(selector));
}

/** What is in the field that an event is about. @param {Event} event */
export function entered(event) {
  return /** @type {HTMLInputElement} */ (event.target).value;
}
