// Views describe what they show with `h`, and `render` makes the document match. Text only ever
// becomes a text node or an attribute's value, and an element that stays is the same element, so
// focus, selection and scrolling outlive an update.

/**
 * `h("a.button", { href }, "Text")`. The attributes may be left out. Among them, `key` tells an
 * element from its siblings, `style` is an object, and `rendered` is called after each update.
 * A child that is `null`, `undefined`, `false` or empty is skipped.
 */
export function h(selector, ...children) {
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  return new Description(selector, attributes, children);
}

class Description {
  constructor(selector, attributes, children) {
    Object.assign(this, { selector, attributes, children });
  }
}

/** For each node, its name among its siblings and the attributes that it was last given. */
const known = new WeakMap();

export function render(parent, ...children) {
  const wanted = byName(children);
  const kept = new Map();
  for (const node of [...parent.childNodes]) {
    const name = known.get(node)?.name;
    if (wanted.has(name)) kept.set(name, node);
    else node.remove();
  }
  let next = parent.firstChild;
  for (const [name, child] of wanted) {
    const node = kept.get(name) ?? create(name, child);
    // Moving an element takes its focus, so the others move around it.
    if (node === next || node.contains(document.activeElement)) next = node.nextSibling;
    else parent.insertBefore(node, next);
    if (child instanceof Description) update(node, child);
    else if (node.data !== String(child)) node.data = child;
  }
}

function byName(children) {
  const [named, seen] = [new Map(), new Map()];
  for (const child of children.flat(Infinity)) {
    if (child == null || child === false || child === "") continue;
    const kind = child instanceof Description ? `${child.selector} ${child.attributes.key}` : "";
    seen.set(kind, (seen.get(kind) ?? 0) + 1);
    named.set(`${seen.get(kind)} ${kind}`, child);
  }
  return named;
}

function create(name, child) {
  const node =
    child instanceof Description
      ? document.createElement(child.selector.split(".")[0])
      : document.createTextNode("");
  known.set(node, { name, given: {} });
  return node;
}

function update(element, { selector, attributes, children }) {
  const { key, style = {}, rendered, ...given } = attributes;
  given.class = [...selector.split(".").slice(1), given.class].filter(Boolean).join(" ") || null;
  const record = known.get(element);
  for (const name of Object.keys({ ...record.given, ...given })) {
    if (given[name] === record.given[name]) continue;
    if (name.startsWith("on")) element[name] = given[name];
    else if (given[name] == null || given[name] === false) element.removeAttribute(name);
    else element.setAttribute(name, given[name]);
  }
  record.given = given;
  for (const property in style) element.style.setProperty(property, style[property]);
  render(element, children);
  // After the children, since a select can only take the value of an option that it has.
  if ("value" in given && element.value !== given.value) element.value = given.value;
  rendered?.(element);
}
