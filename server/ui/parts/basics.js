// The small pieces that every view is made of.

import { entered, h } from "../dom.js";
import { clock, number, shortId } from "../format.js";
import { connection, may } from "../visitor.js";

/** A state that is not here is drawn in grey. @type {[Tone, string][]} */
const TONES = [
  ["good", "alive healthy passing ready running successful"],
  ["busy", "canary deploying initializing leader pending starting"],
  ["warn", "blocked degraded disconnected draining ineligible leaving paused stale unknown"],
  ["warn", "restarting unplaced waiting"],
  ["bad", "down failed failing lost unhealthy"],
];

/** @param {string} state */
export function toneOf(state) {
  return TONES.find(([, states]) => states.split(" ").includes(state))?.[0] ?? "idle";
}

/** @param {string} state */
export function badge(state, tone = toneOf(state)) {
  return h("span.badge", { class: tone }, state);
}

/** @param {string} href @param {Child[]} text */
export const link = (href, ...text) => h("a", { href }, text);

/** @param {(id: string) => string} toAddress @param {string} id */
export const idLink = (toAddress, id) => id && h("a.id", { href: toAddress(id) }, shortId(id));

/** @param {Child[]} text */
export const quiet = (...text) => h("span.quiet", text);

/** @typedef {"primary" | "danger" | "plain" | false} ButtonKind */

/** @param {string} label @param {() => unknown} onclick @param {ButtonKind} [kind] */
export function button(label, onclick, kind) {
  return h("button", { key: label, type: "button", class: kind, onclick }, label);
}

/**
 * A button that changes the cluster. It is left out if the token lacks the right, and is greyed
 * while the server cannot take a change.
 * @param {string} label
 * @param {() => unknown} act
 * @param {{ right: Right, namespace?: string, kind?: ButtonKind }} needs
 */
export function action(label, act, { right, namespace, kind }) {
  const isPossible = connection().state === "live";
  // A button that is `disabled` would lose the focus.
  const state = isPossible
    ? { onclick: act }
    : { "aria-disabled": "true", title: "Nothing can be changed until a leader answers." };
  return (
    may(right, namespace) &&
    h("button", { key: label, type: "button", class: kind, ...state }, label)
  );
}

/** A control with its label. @param {string} label @param {Child} control */
export const field = (label, control) =>
  h("label.field", { key: label }, h("span", label), control);

/**
 * @param {string} label
 * @param {(string | [value: string, label: string])[]} options
 * @param {string} value
 * @param {(value: string) => void} choose
 */
export function select(label, options, value, choose) {
  const onchange = (/** @type {Event} */ event) => choose(entered(event));
  const pairs = options.map((option) => (Array.isArray(option) ? option : [option, option]));
  const all = pairs.map(([value, text]) => h("option", { key: value, value }, text));
  return field(label, h("select", { value, onchange }, all));
}

/** @param {{ above?: Child, title: Child, state?: Child, actions?: Child }} parts */
export function heading({ above, title, state, actions }) {
  return h(
    "header.heading",
    above && h("p.above", above),
    h("div.title", h("h1", title), state, h("div.actions", actions)),
  );
}

/** @param {string} title @param {Child[]} content */
export function section(title, ...content) {
  return h("section", { key: title }, h("h2", title), content);
}

/** @param {Tone} tone @param {string} title @param {Child[]} text */
export function notice(tone, title, ...text) {
  return h("div.notice", { class: tone, role: "alert" }, h("strong", title), " ", text);
}

/** Those with no value are left out. @param {[name: Child, value: Child][]} pairs */
export function facts(pairs) {
  const known = pairs.filter(([, value]) => value || value === 0);
  return h(
    "dl.facts",
    known.map(([name, value]) => h("div", h("dt", name), h("dd", value))),
  );
}

/**
 * A column's class `minor` hides it in a narrow window, `number` aligns it, and `name` lets it wrap
 * anywhere. On a phone, a table with many columns or one of `prose` shows each row as a block.
 * A row is known by its `ID`, unless `keyOf` says otherwise.
 * @template Row
 * @param {Column<Row>[]} columns
 * @param {Row[]} rows
 * @param {(row: Row) => string} [keyOf]
 */
export function table(columns, rows, keyOf = (row) => Object(row).ID) {
  const shown = columns.filter((column) => column !== false);
  const head = shown.map(([title, , kind]) => h("th", { scope: "col", class: kind }, title));
  const body = rows.map((row) => {
    const cells = shown.map(([title, cell, kind]) =>
      h("td", { class: kind, "data-title": title }, cell(row)),
    );
    return h("tr", { key: keyOf(row) }, cells);
  });
  const kinds = shown.map(([, , kind = ""]) => kind).filter((kind) => !kind.includes("minor"));
  const isWide = kinds.length > 3 || kinds.includes("prose");
  return h(
    "div.table",
    { class: isWide && "stacks" },
    h("table", h("thead", h("tr", head)), h("tbody", body)),
  );
}

/**
 * A bar in a track that stands for `total`.
 * @param {[tone: Tone, amount: number, ...unknown[]][]} parts @param {number} total
 */
export function bar(parts, total) {
  const pieces = parts.map(
    ([tone, amount]) =>
      amount > 0 && h("span", { class: tone, style: { width: `${(100 * amount) / total}%` } }),
  );
  return h("span.bar", { "aria-hidden": "true" }, pieces);
}

/** @param {number} used @param {number} total */
export function percent(used, total) {
  const share = total > 0 ? (100 * used) / total : 0;
  return share > 0 && share < 1 ? "<1%" : `${number(Math.round(share))}%`;
}

/**
 * A figure with its name above it, and under it a bar or a remark.
 * @param {string} name @param {Child} figure @param {Child[]} below
 */
export function tile(name, figure, ...below) {
  return h("div.tile", { key: name }, h("span.quiet", name), h("strong", figure), below);
}

/** @typedef {{ key?: string, time: Api.Time, tone?: Tone, text: Child }} Happening */

/** In the order given. @param {Happening[]} events */
export function timeline(events) {
  const items = events.map(({ key, time, tone = "idle", text }) =>
    h("li", { key, class: tone }, clock(time), h("span", text)),
  );
  return h("ol.timeline", items);
}
