// The small pieces that every view is made of.

import { h } from "../dom.js";
import { clock, number, shortId } from "../format.js";

/** A state that is not here is drawn in grey. */
const TONES = {
  good: "alive healthy live ready running successful",
  busy: "canary deploying initializing leader pending starting",
  warn: "blocked disconnected draining ineligible leaving paused unknown unplaced",
  bad: "down failed lost offline unhealthy",
};

export function toneOf(state) {
  return Object.keys(TONES).find((tone) => TONES[tone].split(" ").includes(state)) ?? "idle";
}

export function badge(state, tone = toneOf(state)) {
  return h("span.badge", { class: tone }, state);
}

export const link = (href, ...text) => h("a", { href }, text);

export const idLink = (toAddress, id) => id && h("a.id", { href: toAddress(id) }, shortId(id));

export const quiet = (...text) => h("span.quiet", text);

export function button(label, onclick, kind) {
  return h("button", { key: label, type: "button", class: kind, onclick }, label);
}

/** `options` are pairs of a value and its label. */
export function select(label, options, value, choose) {
  const onchange = (event) => choose(event.target.value);
  const option = ([value, text]) => h("option", { key: value, value }, text);
  return h(
    "label.field",
    { key: label },
    h("span", label),
    h("select", { value, onchange }, options.map(option)),
  );
}

export function heading({ above, title, state, actions }) {
  return h(
    "header.heading",
    above && h("p.above", above),
    h("div.title", h("h1", title), state, h("div.actions", actions)),
  );
}

export function section(title, ...content) {
  return h("section", { key: title }, h("h2", title), content);
}

export function notice(tone, title, ...text) {
  return h("div.notice", { class: tone, role: "alert" }, h("strong", title), " ", text);
}

/** Pairs of a name and a value. Those with no value are left out. */
export function facts(pairs) {
  const known = pairs.filter(([, value]) => value || value === 0);
  return h(
    "dl.facts",
    known.map(([name, value]) => h("div", h("dt", name), h("dd", value))),
  );
}

/**
 * A column is `[title, cell, class]`. The class `minor` hides it in a narrow window, and `number`
 * aligns it. A column that is `false` is left out.
 */
export function table(columns, rows, keyOf = (row) => row.ID) {
  const shown = columns.filter(Boolean);
  const head = shown.map(([title, , kind]) => h("th", { scope: "col", class: kind }, title));
  const cells = (row) => shown.map(([, cell, kind]) => h("td", { class: kind }, cell(row)));
  const body = rows.map((row) => h("tr", { key: keyOf(row) }, cells(row)));
  return h("div.table", h("table", h("thead", h("tr", head)), h("tbody", body)));
}

/** A bar of `parts`, each `[tone, amount]`, in a track that stands for `total`. */
export function bar(parts, total) {
  const piece = ([tone, amount]) =>
    amount > 0 && h("span", { class: tone, style: { width: `${(100 * amount) / total}%` } });
  return h("span.bar", { "aria-hidden": "true" }, parts.map(piece));
}

export function percent(used, total) {
  return `${number(total > 0 ? Math.round((100 * used) / total) : 0)}%`;
}

/** A figure with its name above it, and under it a bar or a remark. */
export function tile(name, figure, ...below) {
  return h("div.tile", { key: name }, h("span.quiet", name), h("strong", figure), below);
}

/** Events, each `{ time, tone, text }`, in the order given. */
export function timeline(events) {
  const item = ({ key, time, tone = "idle", text }) =>
    h("li", { key, class: tone }, clock(time), h("span", text));
  return h("ol.timeline", events.map(item));
}
