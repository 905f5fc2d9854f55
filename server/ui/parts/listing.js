// A table of any length. The server searches and counts its rows, and sends one page of them.

import { h } from "../dom.js";
import { number } from "../format.js";
import { parameter, scope, setParameters } from "../links.js";
import { table, toneOf } from "./basics.js";
import { blank, loaded } from "./states.js";

const TYPING_MS = 150;

/**
 * `kind` names the rows in the server's route. `states` are in the order to offer them in, `empty`
 * is a title and a hint, and `summary` describes what stands above the table. `tone` colours a state.
 */
export function listing(screen, { kind, query, states, columns, keyOf, empty, summary, wait, tone }) {
  const sieve = {
    search: parameter("search"),
    state: parameter("state"),
    page: Math.max(parseInt(parameter("page")) || 0, 0),
  };
  const feed = screen.feed(({ watch }) =>
    watch(`/ui/data/${kind}`, { namespace: scope.namespace, ...query, ...sieve }, wait),
  );
  const change = (changes) => {
    setParameters(Object.assign(sieve, { page: 0 }, changes));
    feed.start();
    screen.redraw();
  };
  const search = searchBox(`Search ${kind}`, sieve.search, (search) => change({ search }));
  const rows = (found) => {
    if (found.Rows.length > 0) return [table(columns, found.Rows, keyOf), pager(found, change)];
    return sieve.search || sieve.state
      ? blank(`No ${kind} match`, "Try other words, or another state.")
      : blank(...empty);
  };
  return () => [
    feed.value && summary?.(feed.value),
    feed.error?.status !== 403 &&
      h(
        "div.toolbar",
        feed.value && chips(states, feed.value.Counts, sieve.state, change, tone),
        search(),
      ),
    loaded(feed, `the ${kind}`, rows),
  ];
}

/** Calls `find` once the typing pauses. */
export function searchBox(label, text, find) {
  let timer;
  const oninput = ({ target }) => {
    text = target.value;
    clearTimeout(timer);
    timer = setTimeout(() => target.isConnected && find(text), TYPING_MS);
  };
  const names = { placeholder: label, "aria-label": label };
  return () => h("input", { type: "search", spellcheck: "false", ...names, value: text, oninput });
}

function chips(states, counts, chosen, change, tone = toneOf) {
  const chip = (state, label, many) =>
    h(
      "button.chip",
      {
        key: state,
        class: state && tone(state),
        "aria-pressed": String(state === chosen),
        onclick: () => change({ state }),
      },
      label,
      h("span", number(many)),
    );
  const total = Object.values(counts).reduce((sum, many) => sum + many, 0);
  const present = states.filter((state) => counts[state] || state === chosen);
  return h(
    "div.chips",
    { role: "group", "aria-label": "State" },
    chip("", "all", total),
    present.map((state) => chip(state, state, counts[state] ?? 0)),
  );
}

function pager({ Page: page, PerPage: perPage, Matching: matching }, change) {
  if (matching <= perPage) return null;
  const last = Math.min((page + 1) * perPage, matching);
  // A button that is `disabled` would lose the focus.
  const turn = (label, page, isPossible) =>
    h(
      "button",
      { "aria-disabled": !isPossible, onclick: () => isPossible && change({ page }) },
      label,
    );
  return h(
    "div.pager",
    h("span.quiet", `${number(page * perPage + 1)}–${number(last)} of ${number(matching)}`),
    turn("Previous", page - 1, page > 0),
    turn("Next", page + 1, last < matching),
  );
}
