// Shortcuts. Everything also works with Tab and Enter alone.

import { h } from "./dom.js";
import { go, to } from "./links.js";
import { facts } from "./parts/basics.js";
import { inform } from "./parts/dialog.js";

/** What `g` leads to, by the key that follows it. */
const PLACES = {
  j: ["jobs", "Jobs"],
  d: ["deployments", "Deployments"],
  a: ["allocations", "Allocations"],
  e: ["evaluations", "Evaluations"],
  v: ["variables", "Variables"],
  n: ["clients", "Nodes"],
  s: ["servers", "Servers"],
};

const ACTIONS = {
  "/": ["Search", () => document.querySelector("input[type=search]")?.focus()],
  j: ["Next row", () => step(1)],
  k: ["Previous row", () => step(-1)],
  "?": ["This list", showKeys],
};

export function listenForKeys() {
  let previous;
  addEventListener("keydown", (event) => {
    const { key, target } = event;
    if (event.ctrlKey || event.metaKey || event.altKey || target.closest("dialog, select")) return;
    if (target.matches("input")) {
      if (key !== "ArrowDown" && key !== "Enter") return;
      step(1);
    } else if (previous === "g" && PLACES[key]) {
      go(to.list(PLACES[key][0]));
    } else if (ACTIONS[key]) {
      ACTIONS[key][1]();
    } else {
      previous = key;
      return;
    }
    previous = undefined;
    event.preventDefault();
  });
}

/** Moves the focus among the rows, each of which has its first link stand for it. */
function step(by) {
  const rows = [...document.querySelectorAll("main tbody tr:has(a)")];
  const at = rows.indexOf(document.activeElement.closest("tr"));
  rows[at < 0 ? 0 : at + by]?.querySelector("a").focus();
}

export function showKeys() {
  const row = (keys, meaning) => [keys.map((key) => h("kbd", key)), meaning];
  const rows = [
    ...Object.entries(ACTIONS).map(([key, [meaning]]) => row([key], meaning)),
    ...Object.entries(PLACES).map(([key, [, name]]) => row(["g", key], name)),
  ];
  inform("Keyboard", facts(rows));
}
