// Draws a session's grid, and gives it what is typed.

import { h, render } from "../dom.js";
import { keyCode, pasteCode } from "./keyboard.js";
import { css } from "./pen.js";

/** @import { Cell } from "./grid.js" */
/** @import { Session } from "./session.js" */

const RULER = "0".repeat(10);
const MIN_SIZE = 2;

/** @param {Session} session @param {Page} screen @returns {View} */
export function display(session, screen) {
  const { emulator } = session;
  /** Until the visitor scrolls up, the end stays in view. */
  let follows = true;
  let size = "";
  /** @type {HTMLElement} */
  let box;
  const input = () => /** @type {HTMLTextAreaElement} */ (box.querySelector("textarea"));
  const focus = () => input().focus({ preventScroll: true });

  const fit = () => {
    const ruler = box.querySelector(".ruler")?.getBoundingClientRect();
    if (!ruler?.width) return;
    const width = Math.max(Math.floor((box.clientWidth * RULER.length) / ruler.width), MIN_SIZE);
    const height = Math.max(Math.floor(box.clientHeight / ruler.height), MIN_SIZE);
    if (size === `${width} ${height}`) return;
    size = `${width} ${height}`;
    session.resize(width, height);
    screen.redraw();
  };
  const observer = new ResizeObserver(fit);
  screen.signal.addEventListener("abort", () => observer.disconnect());
  /** @param {HTMLElement} element */
  const rendered = (element) => {
    if (element !== box) {
      box = element;
      observer.observe(box);
      box.scrollIntoView({ block: "nearest" });
      // After the drawing, which gives the view the focus of the button that has just gone.
      queueMicrotask(focus);
    }
    if (follows) box.scrollTo(0, box.scrollHeight);
  };

  /** @param {string} text */
  const type = (text) => {
    follows = true;
    session.type(text);
  };
  const takeInput = () => {
    type(input().value);
    input().value = "";
  };
  const hasSelection = () => getSelection()?.isCollapsed === false;
  const handlers = {
    onscroll() {
      follows = box.scrollHeight - box.scrollTop - box.clientHeight < 8;
    },
    onclick: () => hasSelection() || focus(),
    onkeydown(/** @type {KeyboardEvent} */ event) {
      const { key, ctrlKey, metaKey } = event;
      const copies = (ctrlKey || metaKey) && key.toLowerCase() === "c" && hasSelection();
      if (session.ending || copies || ["Control", "Meta", "Shift"].includes(key)) return;
      focus();
      const code = keyCode(event, emulator.modes);
      if (!code) return;
      event.preventDefault();
      type(code);
    },
    oninput: (/** @type {InputEvent} */ event) => event.isComposing || takeInput(),
    onpaste(/** @type {ClipboardEvent} */ event) {
      event.preventDefault();
      type(pasteCode(event.clipboardData?.getData("text") ?? "", emulator.modes));
    },
  };
  const keyboard = {
    "aria-label": "Terminal input. Shift+Tab leaves it.",
    autocapitalize: "off",
    autocorrect: "off",
    spellcheck: "false",
    // This event has no `on` property.
    rendered: (/** @type {Element} */ it) => it.addEventListener("compositionend", takeInput),
  };

  return () => {
    const { grid, modes } = emulator;
    const cursorLine = modes.showsCursor && !session.ending && grid.lines[grid.row];
    const cursor = Math.min(grid.column, grid.width - 1);
    const history = grid.history.map(({ key, cells }) => {
      // These no longer change, so each is drawn once.
      const draw = (/** @type {Element} */ it) => it.firstChild || render(it, spans(cells, -1));
      return h("div.past", { key, foreign: true, rendered: draw });
    });
    const lines = grid.lines.map((line) =>
      h(
        "div",
        { key: line.key },
        spans(line.cells.slice(0, grid.width), line === cursorLine ? cursor : -1),
      ),
    );
    return h(
      "div.terminal",
      { key: screen.id, role: "application", tabindex: -1, rendered, ...handlers },
      h("span.ruler", { "aria-hidden": "true" }, RULER),
      history,
      lines,
      h("textarea", keyboard),
    );
  };
}

/** One element for each run of cells that look alike. @param {Cell[]} cells @param {number} cursor */
function spans(cells, cursor) {
  const end = cells.findLastIndex((it) => it.text !== " " || it.pen.background || it.pen.inverse);
  /** @type {(Cell & { kind: string })[]} */
  const runs = [];
  for (const [column, { text, pen }] of cells.slice(0, Math.max(end, cursor) + 1).entries()) {
    const isWide = cells[column + 1]?.text === "";
    const kind = `${column === cursor ? "cursor" : ""} ${isWide ? "wide" : ""}`.trim();
    const last = runs.at(-1);
    if (last?.pen === pen && !last.kind && !kind) last.text += text;
    else runs.push({ text, pen, kind });
  }
  return runs.map(({ text, pen, kind }) => h("span", { class: kind, style: css(pen) }, text));
}
