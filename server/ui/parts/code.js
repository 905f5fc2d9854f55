// A box to write HCL or JSON in. It is a plain text area, over a copy with colours and line numbers.

import { entered, h } from "../dom.js";

/** A longer text gets no copy, which would slow the typing. */
const MAX_COLOURED_LINES = 2000;
const TOKEN = /("(?:[^"\\]|\\.)*"?|(?:#|(?<!:)\/\/).*|\b(?:\d[\d.]*|true|false|null)\b)/;

/**
 * @param {string} label @param {string} text @param {(text: string) => void} change
 * @param {number} [faultyLine]
 */
export function codeBox(label, text, change, faultyLine) {
  const lines = text.split("\n");
  const isPlain = lines.length > MAX_COLOURED_LINES;
  const copy = (isPlain ? [] : lines).map((line, index) =>
    h("div", { class: index + 1 === faultyLine && "faulty" }, line.split(TOKEN).map(coloured)),
  );
  return h(
    "div.code",
    { class: isPlain && "plain" },
    h("pre", { "aria-hidden": "true" }, copy),
    h("textarea", {
      "aria-label": label,
      spellcheck: "false",
      autocapitalize: "off",
      autocorrect: "off",
      // The text is kept out of the `value` attribute, which would be a second copy.
      rendered: (/** @type {HTMLTextAreaElement} */ box) => {
        if (box.value !== text) box.value = text;
      },
      oninput: (/** @type {Event} */ event) => change(entered(event)),
      onkeydown: keepIndentation,
    }),
  );
}

/** Splitting leaves the tokens at the odd places. @param {string} part @param {number} place */
function coloured(part, place) {
  if (place % 2 === 0) return part;
  const kind = part.startsWith('"') ? "text" : /^[#/]/.test(part) ? "comment" : "literal";
  return h("span", { class: kind }, part);
}

/** @param {KeyboardEvent} event */
function keepIndentation(event) {
  if (event.key !== "Enter" || event.isComposing) return;
  const { value, selectionStart: end } = /** @type {HTMLTextAreaElement} */ (event.target);
  const before = value.slice(0, end);
  const [indentation] = before.slice(before.lastIndexOf("\n") + 1).match(/^[ \t]*/) ?? [];
  // Unlike a change of `value`, this can be undone.
  if (document.execCommand("insertText", false, `\n${indentation}`)) event.preventDefault();
}
