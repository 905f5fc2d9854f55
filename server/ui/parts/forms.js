// What the dialogs that create, edit and delete things have in common.

import { messageOf, read } from "../api.js";
import { h } from "../dom.js";
import { byName, number } from "../format.js";
import { go } from "../links.js";
import { visitor } from "../visitor.js";
import { field, quiet } from "./basics.js";
import { searchBox } from "./listing.js";

const ARRIVAL_TRIES = 10;
const ARRIVAL_PAUSE_MS = 100;

/**
 * A field that starts with `text`, and keeps what is typed through every redraw.
 * @param {string} label @param {string} name @param {string} [text]
 * @param {Record<string, unknown>} [more] Further attributes.
 */
export function textField(label, name, text = "", more = {}) {
  const fixed = { name, autocomplete: "off", autocapitalize: "off", spellcheck: "false" };
  const rendered = (/** @type {HTMLInputElement} */ input) => {
    if (input.defaultValue !== text) input.defaultValue = text;
  };
  return field(label, h("input", { ...fixed, ...more, rendered }));
}

/** It starts on `chosen`, if that is a single one. @param {string} chosen */
export function namespaceField(chosen) {
  const names = Object.keys(visitor()?.Namespaces ?? {}).sort(byName);
  const first = chosen === "*" ? "default" : chosen;
  const options = names.map((name) => h("option", { key: name, selected: name === first }, name));
  return field("Namespace", h("select", { name: "namespace" }, options));
}

/**
 * For a question's `outdated`.
 * @template Thing
 * @param {() => Thing | undefined} latest @param {(thing: Thing) => number} indexOf
 */
export function onceChanged(latest, indexOf) {
  const first = latest();
  return () => {
    const now = latest();
    if (!now || !first) return "It has been deleted, or you may no longer read it.";
    return indexOf(now) !== indexOf(first) && "It has been changed in the meantime.";
  };
}

/**
 * Opens something new once the page's server lists it, which may be a moment after the leader does.
 * @param {string} target @param {string} list @param {Query} query
 */
export async function openWhenThere(target, list, query) {
  const from = location.href;
  for (let tries = 0; tries < ARRIVAL_TRIES && location.href === from; tries++) {
    const found = await read(list, query).catch(() => null);
    if (!found) return;
    if (found.value.Rows.length > 0) return go(target);
    await new Promise((resume) => setTimeout(resume, ARRIVAL_PAUSE_MS));
  }
}

/**
 * Boxes to tick, for the chosen ones and for those that a search on the server finds.
 * @param {Page} screen
 * @param {"Policies" | "Roles"} label
 * @param {Map<string, string>} chosen Names, by what the server knows each by. It is kept up to date.
 * @returns {View}
 */
export function picker(screen, label, chosen) {
  const kind = label.toLowerCase();
  let offered = new Map(chosen);
  /** @type {Child} */
  let note = "Loading…";
  let latestSearch = "";
  const find = async (/** @type {string} */ search) => {
    latestSearch = search;
    try {
      /** @type {{ value: Api.Listing<{ ID?: string, Name: string }> }} */
      const { value: found } = await read(`/ui/data/${kind}`, { search });
      if (search !== latestSearch) return;
      offered = new Map(chosen);
      for (const { ID, Name } of found.Rows) offered.set(ID ?? Name, Name);
      const more = found.Matching - found.Rows.length;
      note = more > 0 ? `Search to see ${number(more)} more.` : !found.Matching && "None found.";
    } catch (error) {
      note = messageOf(error);
    }
    screen.redraw();
  };
  const search = searchBox(`Search ${kind}`, "", find);
  /** @param {[key: string, name: string]} entry */
  const box = ([key, name]) => {
    const onchange = () => chosen.delete(key) || chosen.set(key, name);
    const input = h("input", { type: "checkbox", checked: chosen.has(key), onchange });
    return h("label.check", { key }, input, name);
  };
  find("");
  return () =>
    h(
      "fieldset.picker",
      { key: label },
      h("legend", label),
      search(),
      h("div", [...offered].map(box), note && quiet(note)),
    );
}
