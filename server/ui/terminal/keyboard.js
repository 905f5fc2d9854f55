// What a terminal sends for a key, or for a paste.

/** @import { Emulator } from "./emulator.js" */

const ESC = "\x1b";
/** @type {Record<string, string>} */
const CONTROLS = { Enter: "\r", Backspace: "\x7f", Tab: "\t", Escape: ESC };
/** @type {Record<string, string>} */
const MOVES = {
  ArrowUp: "A",
  ArrowDown: "B",
  ArrowRight: "C",
  ArrowLeft: "D",
  Home: "H",
  End: "F",
};
/** @type {Record<string, string>} */
const FIRST_FUNCTIONS = { F1: "P", F2: "Q", F3: "R", F4: "S" };
/** @type {Record<string, number>} */
const NUMBERED = {
  ...{ Insert: 2, Delete: 3, PageUp: 5, PageDown: 6 },
  ...{ F5: 15, F6: 17, F7: 18, F8: 19, F9: 20, F10: 21 },
};

/**
 * Nothing for a key that the browser handles: one that types a character or pastes, and Shift+Tab,
 * which leads out of the terminal.
 * @param {KeyboardEvent} event @param {Emulator["modes"]} modes
 */
export function keyCode(event, { hasApplicationKeys }) {
  const { key, ctrlKey, altKey, shiftKey } = event;
  if (event.metaKey || event.isComposing || (ctrlKey && altKey)) return "";
  if (shiftKey && (key === "Tab" || key === "Insert")) return "";
  const modifiers = 1 + Number(shiftKey) + 2 * Number(altKey) + 4 * Number(ctrlKey);
  if (MOVES[key]) {
    const plain = hasApplicationKeys ? "O" : "[";
    return ESC + (modifiers > 1 ? `[1;${modifiers}` : plain) + MOVES[key];
  }
  if (FIRST_FUNCTIONS[key]) return `${ESC}O${FIRST_FUNCTIONS[key]}`;
  if (NUMBERED[key]) return `${ESC}[${NUMBERED[key]}~`;
  if (CONTROLS[key]) return (altKey ? ESC : "") + CONTROLS[key];
  if (altKey && /^[a-z.]$/.test(key)) return ESC + key;
  const isControl = ctrlKey && !shiftKey && /^[a-uw-z[\\\] ]$/i.test(key);
  return isControl ? String.fromCharCode(key.charCodeAt(0) % 32) : "";
}

/** Pasted text cannot end its own brackets. @param {string} text @param {Emulator["modes"]} modes */
export function pasteCode(text, { bracketsPastes }) {
  const typed = text.replaceAll(ESC, "").replace(/\r?\n/g, "\r");
  return bracketsPastes ? `${ESC}[200~${typed}${ESC}[201~` : typed;
}
