// A table of any length. The server searches and counts its rows, and sends one page of them.

import { failedWith } from "../api.js";
import { entered, h } from "../dom.js";
import { number } from "../format.js";
import { parameter, scope, setParameters } from "../links.js";
import { table, toneOf } from "./basics.js";
import { blank, loaded } from "./states.js";

const TYPING_MS = 150;

/** @typedef {{ search: string, state: string, page: number }} Selection */

/**
 * @template Row
 * @template {Api.Listing<Row>} [Found=Api.Listing<Row>]
 * @typedef {object} List
 * @property {string} kind Names the rows, in words and in the server's route.
 * @property {string} [route] The server's route, if it is another.
 * @property {Query} [query]
 * @property {string[]} states In the order to offer them in.
 * @property {(state: string) => Tone} [tone]
 * @property {(search: string) => string} [shorten] Takes out what must not go into an address.
 * @property {Column<Row>[]} columns
 * @property {(row: Row) => string} [keyOf]
 * @property {[title: string, ...hint: Child[]]} empty
 * @property {(found: Found, turn: (page: number) => void) => Child} [summary] What stands above the table.
 * @property {number} [wait] The seconds after which it is read again without news.
 * @property {number} [pause] The milliseconds between reads.
 */

/**
 * @template Row
 * @template {Api.Listing<Row>} [Found=Api.Listing<Row>]
 * @param {Page} screen
 * @param {List<Row, Found>} list
 * @returns {View}
 */
export function listing(screen, { kind, query, states, columns, keyOf, empty, ...list }) {
  /** @type {Selection} */
  let selection = {
    search: parameter("search"),
    state: parameter("state"),
    page: Math.max(parseInt(parameter("page"), 10) || 0, 0),
  };
  /** The selection that the rows are for, and what to do once they are for the latest. */
  let [shown, onShown] = [selection, () => {}];
  const feed = screen.feed(async ({ watch }) => {
    const asked = selection;
    const all = { namespace: scope.namespace, ...query, ...asked };
    /** @type {Found} */
    const found = await watch(`/ui/data/${list.route ?? kind}`, all, list.wait);
    shown = asked;
    return found;
  }, list);
  /** @param {Partial<Selection>} changes */
  const change = (changes, then = () => {}) => {
    selection = { ...selection, page: 0, ...changes };
    onShown = then;
    setParameters(selection);
    feed.start();
    screen.redraw();
  };
  /** @type {HTMLElement | undefined} */
  let box;
  /** @param {HTMLElement} element */
  const rendered = (element) => {
    box = element;
    if (shown !== selection) return;
    onShown();
    onShown = () => {};
  };
  /** @param {number} page */
  const turn = (page) =>
    change({ page }, () => box && box.getBoundingClientRect().top < 0 && box.scrollIntoView());
  const search = searchBox(`Search ${kind}`, selection.search, (search, isDone) =>
    change(
      { search: list.shorten?.(search) ?? search },
      isDone ? () => stepThroughRows(0, box) : undefined,
    ),
  );
  /** @param {Found} found */
  const rows = (found) => {
    if (found.Rows.length > 0) return [table(columns, found.Rows, keyOf), pager(found, turn)];
    return shown.search || shown.state
      ? blank(`No ${kind} match`, "Try other words, or another state.")
      : blank(...empty);
  };
  return () => [
    feed.value && list.summary?.(feed.value, turn),
    h(
      "div.stack.listing",
      { rendered, "aria-busy": shown !== selection },
      !failedWith(feed.error, 403) &&
        h(
          "div.toolbar",
          feed.value && chips(states, feed.value.Counts, selection.state, change, list.tone),
          search(),
        ),
      loaded(feed, `the ${kind}`, rows),
    ),
  ];
}

/**
 * Calls `find` once the typing pauses, or at once when Enter or ↓ says that it is done.
 * @param {string} label @param {string} text @param {(text: string, isDone: boolean) => void} find
 */
export function searchBox(label, text, find) {
  let timer = 0;
  const oninput = (/** @type {Event} */ event) => {
    const box = /** @type {Element} */ (event.target);
    text = entered(event);
    clearTimeout(timer);
    timer = setTimeout(() => box.isConnected && find(text, false), TYPING_MS);
  };
  const onkeydown = (/** @type {KeyboardEvent} */ event) => {
    if (event.isComposing || !["Enter", "ArrowDown"].includes(event.key)) return;
    event.preventDefault();
    clearTimeout(timer);
    find(text, true);
  };
  const fixed = { type: "search", spellcheck: "false", placeholder: label, "aria-label": label };
  return () => h("input", { ...fixed, value: text, oninput, onkeydown });
}

/**
 * Moves the focus among the rows, each of which has its first link stand for it.
 * @param {number} by @param {ParentNode} [within]
 */
export function stepThroughRows(by, within = document) {
  const rows = [...within.querySelectorAll("main tbody tr:has(a)")];
  const at = rows.findIndex((row) => row.contains(document.activeElement));
  rows[at < 0 ? 0 : at + by]?.querySelector("a")?.focus();
}

/**
 * @param {string[]} states @param {Record<string, number>} counts @param {string} chosen
 * @param {(changes: { state: string }) => void} change @param {(state: string) => Tone} tone
 */
function chips(states, counts, chosen, change, tone = toneOf) {
  /** @param {string} state @param {number} many */
  const chip = (state, many) =>
    h(
      "button.chip",
      {
        key: state,
        class: state && tone(state),
        "aria-pressed": String(state === chosen),
        onclick: () => change({ state }),
      },
      state || "all",
      h("span", number(many)),
    );
  const total = Object.values(counts).reduce((sum, many) => sum + many, 0);
  const present = states.filter((state) => counts[state] || state === chosen);
  return h(
    "div.chips",
    { role: "group", "aria-label": "State" },
    chip("", total),
    present.map((state) => chip(state, counts[state] ?? 0)),
  );
}

/** @param {Omit<Api.Listing<unknown>, "Counts" | "Rows">} found @param {(page: number) => void} turn */
export function pager({ Page: page, PerPage: perPage, Matching: matching }, turn) {
  if (matching <= perPage) return null;
  const last = Math.min((page + 1) * perPage, matching);
  // A button that is `disabled` would lose the focus.
  /** @param {string} label @param {number} page @param {boolean} isPossible */
  const step = (label, page, isPossible) =>
    h("button", { "aria-disabled": !isPossible, onclick: () => isPossible && turn(page) }, label);
  return h(
    "div.pager",
    h("span.quiet", `${number(page * perPage + 1)}–${number(last)} of ${number(matching)}`),
    step("Previous", page - 1, page > 0),
    step("Next", page + 1, last < matching),
  );
}
