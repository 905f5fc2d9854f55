// Shortcuts. Everything also works with Tab and Enter alone.

import { find, h } from "./dom.js";
import { go, to } from "./links.js";
import { facts } from "./parts/basics.js";
import { inform } from "./parts/dialog.js";
import { stepThroughRows } from "./parts/listing.js";
import { SECTIONS } from "./sections.js";

/** Where keys are text, or mean something else. */
const OWN_KEYS = "dialog, select, input, textarea, [contenteditable], [role=application]";

/** @type {Record<string, [meaning: string, act: () => void]>} */
const ACTIONS = {
  "/": ["Search", () => find("input[type=search]")?.focus()],
  j: ["Next row", () => stepThroughRows(1)],
  k: ["Previous row", () => stepThroughRows(-1)],
  "?": ["This list", showKeys],
};

export function listenForKeys() {
  let previous = "";
  addEventListener("keydown", (event) => {
    const { key, target } = event;
    const isTaken =
      event.defaultPrevented || (target instanceof Element && target.closest(OWN_KEYS));
    if (isTaken || event.ctrlKey || event.metaKey || event.altKey) return;
    const section = previous === "g" && SECTIONS.find((it) => it.key === key);
    previous = section ? "" : key;
    if (section) go(to.list(section.path));
    else if (ACTIONS[key]) ACTIONS[key][1]();
    else return;
    event.preventDefault();
  });
}

export function showKeys() {
  /** @param {string[]} keys @param {Child} meaning @returns {[Child, Child]} */
  const row = (keys, meaning) => [keys.map((key) => h("kbd", key)), meaning];
  const rows = [
    ...Object.entries(ACTIONS).map(([key, [meaning]]) => row([key], meaning)),
    ...SECTIONS.flatMap(({ key, label }) => (key ? [row(["g", key], label)] : [])),
  ];
  inform("Keyboard", h("div.keys", facts(rows)));
}
