// Creating, editing and deleting a variable. Each write names the version that it has seen.

import { ApiError, failedWith, write } from "../api.js";
import { entered, h } from "../dom.js";
import { count } from "../format.js";
import { encode, go, scope, to } from "../links.js";
import { button, quiet } from "./basics.js";
import { confirm } from "./dialog.js";
import { namespaceField, onceChanged, openWhenThere, textField } from "./forms.js";

/**
 * @typedef {object} Item
 * @property {number} id
 * @property {string} key
 * @property {string} stored Its value before the edit.
 * @property {string} [typed]
 * @property {boolean} isShown
 */

const CHANGED = "It has been changed, locked or deleted in the meantime.";

/** @param {Page} screen @param {string} prefix */
export function createVariable(screen, prefix) {
  const items = itemEditor(screen, { "": "" }, { isShown: true });
  confirm({
    title: "New variable",
    body: () => [
      h(
        "div.fields",
        textField("Path", "path", prefix, { required: true, autofocus: true }),
        namespaceField(scope.namespace),
      ),
      items.view(),
    ],
    verb: "Create",
    kind: "primary",
    isWide: true,
    async act({ path: typed, namespace }) {
      const path = typed.trim();
      const absent = { Path: path, Namespace: namespace, ModifyIndex: 0 };
      await change("PUT", absent, "That path has a variable already.", items.read());
      await openWhenThere(to.variable(path, namespace), "/ui/data/variables", {
        namespace,
        prefix: path,
      });
      return `Created ${path}.`;
    },
  });
}

/** @param {Page} screen @param {Api.Variable} seen @param {() => Api.Variable | undefined} latest */
export function editVariable(screen, seen, latest) {
  const items = itemEditor(screen, seen.Items ?? { "": "" }, { isShown: !seen.Items });
  confirm({
    title: `Edit ${seen.Path}`,
    body: items.view,
    verb: "Save",
    kind: "primary",
    isWide: true,
    outdated: onceChanged(latest, (it) => it.ModifyIndex),
    async act() {
      await change("PUT", seen, CHANGED, items.read());
      return `Saved ${seen.Path}.`;
    },
  });
}

/** @param {Api.Variable} seen @param {() => Api.Variable | undefined} latest */
export function deleteVariable(seen, latest) {
  const size = count(Object.keys(seen.Items ?? {}).length, "item");
  confirm({
    title: `Delete ${seen.Path}?`,
    body: h(
      "p",
      "It is in the namespace ",
      h("strong", seen.Namespace),
      `, and has ${size}. This cannot be undone.`,
    ),
    verb: "Delete",
    outdated: onceChanged(latest, (it) => it.ModifyIndex),
    async act() {
      await change("DELETE", seen, CHANGED);
      go(to.list("variables"));
      return `Deleted ${seen.Path}.`;
    },
  });
}

/**
 * @param {"PUT" | "DELETE"} method
 * @param {Pick<Api.Variable, "Path" | "Namespace" | "ModifyIndex">} seen
 * @param {string} conflict What to say of one. The server's answer has the variable's secrets.
 * @param {Record<string, string>} [items]
 */
async function change(method, { Path, Namespace, ModifyIndex }, conflict, items) {
  const query = { namespace: Namespace, cas: String(ModifyIndex) };
  await write(method, `/v1/var/${encode(Path)}`, query, items && { Items: items }).catch(
    (error) => {
      throw failedWith(error, 409) ? new ApiError(409, conflict) : error;
    },
  );
}

/** @param {Page} screen @param {Record<string, string>} first @param {{ isShown: boolean }} options */
function itemEditor(screen, first, { isShown }) {
  /** @type {Item[]} */
  let items = Object.entries(first).map(([key, stored], id) => ({ id, key, stored, isShown }));
  let nextId = items.length;
  const update = (/** @type {() => unknown} */ change) => () => {
    change();
    screen.redraw();
  };
  /** @param {Item} item */
  const row = (item) => {
    const fixed = { autocomplete: "off", autocapitalize: "off", spellcheck: "false" };
    const setKey = (/** @type {Event} */ event) => Object.assign(item, { key: entered(event) });
    const setValue = (/** @type {Event} */ event) => Object.assign(item, { typed: entered(event) });
    const show = update(() => Object.assign(item, { isShown: true }));
    const remove = update(() => {
      items = items.filter((other) => other !== item);
    });
    return h(
      "div.item",
      { key: item.id },
      h("input", { ...fixed, "aria-label": "Key", value: item.key, oninput: setKey }),
      item.isShown
        ? h("textarea", { ...fixed, "aria-label": "Value", oninput: setValue }, item.stored)
        : h("div.concealed", quiet("hidden"), button("Show", show)),
      button("Remove", remove, "plain"),
    );
  };
  const add = update(() => items.push({ id: nextId++, key: "", stored: "", isShown: true }));
  return {
    view: () =>
      h(
        "div.items",
        h("div.item.quiet", { "aria-hidden": "true" }, h("span", "Key"), h("span", "Value")),
        items.map(row),
        button("Add an item", add),
      ),
    read: () => collect(items),
  };
}

/** @param {Item[]} items */
function collect(items) {
  const pairs = items.map((item) => [item.key, currentValue(item)]).filter(([k, v]) => k || v);
  const keys = new Set();
  for (const [key] of pairs) {
    if (keys.has(key)) throw new Error(`Two items have the key "${key}".`);
    keys.add(key);
  }
  if (items.some((item) => !item.key && item.typed && !item.stored)) {
    throw new Error("Each value needs a key.");
  }
  if (keys.size === 0) throw new Error("A variable needs at least one item.");
  return Object.fromEntries(pairs);
}

/** A text area turns every line ending into LF, so a value that had only CRLF gets that back. @param {Item} item */
function currentValue({ stored, typed }) {
  if (typed === undefined) return stored;
  const hadCrlf = stored.includes("\r\n") && !/(?<!\r)\n/.test(stored);
  return hadCrlf ? typed.replaceAll("\n", "\r\n") : typed;
}
