// Turns a command's output into a grid. It knows the part of xterm's codes that shells, editors and
// pagers use, and skips the rest. xterm.js itself needs inline styles, which the page's policy forbids.

import { Grid, MAX_HISTORY_LINES } from "./grid.js";
import { PLAIN, restyled } from "./pen.js";

const ESC = "\x1b";
const BELL = "\x07";
/** A control sequence, a string such as a title, a short escape, or one character. */
const TOKEN = new RegExp(
  `${ESC}\\[(?<numbers>[0-?]*)(?<control>[ -/]*[@-~])` +
    `|${ESC}[\\]PX^_][^${ESC}${BELL}]*(?:${BELL}|${ESC}\\\\)` +
    `|${ESC}(?![[\\]PX^_])(?<escape>[ -/]*[0-~])` +
    "|(?<character>.)",
  "gsu",
);
/** The start of a code whose rest is still to come. A longer one is given up on. */
const UNFINISHED = new RegExp(
  `${ESC}(?:\\[[ -?]{0,256}|[\\]PX^_][^${ESC}${BELL}]{0,4096}${ESC}?|[ -/]{0,4})$`,
);
/** What the letters from `j` to `x` stand for while lines are drawn. */
const LINE_DRAWING = "┘┐┌└┼⎺⎻─⎼⎽├┤┴┬│";
const TAB_WIDTH = 8;
const MODE = new RegExp(`${ESC}\\[\\?[\\d;]+[hl]`, "g");

export class Emulator {
  modes = defaultModes();
  #reply;
  #main;
  /** The screen of a program such as an editor, which leaves the main one as it was. @type {Grid | null} */
  #alternate = null;
  #saved = { row: 0, column: 0, pen: PLAIN };
  #unfinished = "";
  #lastPrinted = " ";

  /** @param {number} width @param {number} height @param {(answer: string) => void} reply */
  constructor(width, height, reply) {
    this.#main = new Grid(width, height);
    this.#reply = reply;
  }

  get grid() {
    return this.#alternate ?? this.#main;
  }

  /** @param {number} width @param {number} height */
  resize(width, height) {
    this.#main.resize(width, height);
    this.#alternate?.resize(width, height);
  }

  /** @param {string} output */
  write(output) {
    const text = this.#unfinished + output;
    const end = text.match(UNFINISHED)?.index ?? text.length;
    this.#unfinished = text.slice(end);
    for (const { groups = {} } of this.#withoutExcess(text.slice(0, end)).matchAll(TOKEN)) {
      const { numbers = "", control, escape: short, character } = groups;
      if (character) this.#character(character);
      else if (short) this.#escape(short);
      else if (control === "h" || control === "l") this.#setModes(numbers, control === "h");
      else if (control && /^[\d;:]*$/.test(numbers)) this.#control(control, numbers);
    }
  }

  /**
   * A WebSocket cannot slow its sender, so a flood would leave the terminal minutes behind. Of
   * what would scroll out of the history at once, only the changes of mode are kept.
   * @param {string} text
   */
  #withoutExcess(text) {
    const rows = MAX_HISTORY_LINES + 2 * this.grid.lines.length;
    let start = text.length;
    for (let row = 0; row < rows && start > 0; row++) start = text.lastIndexOf("\n", start - 1);
    start = Math.max(start, text.length - 2 * rows * this.grid.width, 0);
    return (text.slice(0, start).match(MODE) ?? []).join("") + text.slice(start);
  }

  /** @param {string} text */
  #character(text) {
    const { grid } = this;
    const { row, column } = grid;
    if (text === "\r") grid.moveTo(row, 0);
    else if (text === "\b") grid.moveTo(row, Math.min(column, grid.width - 1) - 1);
    else if (text === "\t") grid.moveTo(row, column + TAB_WIDTH - (column % TAB_WIDTH));
    else if ("\n\v\f".includes(text)) grid.lineFeed();
    else if (!/\p{Cc}/u.test(text)) {
      const line = this.modes.drawsLines && LINE_DRAWING[text.charCodeAt(0) - "j".charCodeAt(0)];
      this.#lastPrinted = line || text;
      grid.print(this.#lastPrinted, this.modes);
    }
  }

  /** @param {string} code */
  #escape(code) {
    const { grid } = this;
    if (code === "7") this.#saved = { row: grid.row, column: grid.column, pen: grid.pen };
    else if (code === "8") this.#restore();
    else if (code === "D") grid.lineFeed();
    else if (code === "E") for (const text of "\r\n") this.#character(text);
    else if (code === "M") grid.reverseLineFeed();
    else if (code.startsWith("(")) this.modes.drawsLines = code === "(0";
    else if (code === "c") {
      this.#main = new Grid(grid.width, grid.lines.length);
      this.#alternate = null;
      this.modes = defaultModes();
    }
  }

  #restore() {
    this.grid.moveTo(this.#saved.row, this.#saved.column);
    this.grid.pen = this.#saved.pen;
  }

  /** @param {string} code @param {string} given */
  #control(code, given) {
    const { grid } = this;
    const { row, column, width } = grid;
    const height = grid.lines.length;
    const numbers = given.replace("::", ":").split(/[;:]/).map(Number);
    const [first = 0, second = 0] = numbers;
    const many = first || 1;
    const eraseInLine = () =>
      grid.eraseColumns(first === 0 ? column : 0, first === 1 ? column + 1 : width);
    const place = () => grid.moveTo(many - 1, (second || 1) - 1);
    /** @type {Record<string, () => unknown>} */
    const effects = {
      A: () => grid.moveTo(row - many, column),
      B: () => grid.moveTo(row + many, column),
      C: () => grid.moveTo(row, column + many),
      D: () => grid.moveTo(row, Math.min(column, width - 1) - many),
      E: () => grid.moveTo(row + many, 0),
      F: () => grid.moveTo(row - many, 0),
      G: () => grid.moveTo(row, many - 1),
      d: () => grid.moveTo(many - 1, column),
      H: place,
      f: place,
      K: eraseInLine,
      J: () => {
        if (first === 3) return grid.history.splice(0);
        eraseInLine();
        return grid.eraseRows(first === 0 ? row + 1 : 0, first === 1 ? row : height);
      },
      X: () => grid.eraseColumns(column, column + many),
      "@": () => grid.shift(many),
      P: () => grid.shift(-many),
      L: () => grid.scroll(row, -many),
      M: () => grid.scroll(row, many),
      S: () => grid.scroll(grid.top, many),
      T: () => grid.scroll(grid.top, -many),
      b: () => {
        for (const text of this.#lastPrinted.repeat(Math.min(many, width))) this.#character(text);
      },
      m: () => {
        grid.pen = restyled(grid.pen, numbers);
      },
      r: () => {
        const bottom = Math.min(second || height, height);
        if (many < bottom) [grid.top, grid.bottom] = [many - 1, bottom - 1];
        grid.moveTo(0, 0);
      },
      s: () => this.#escape("7"),
      u: () => this.#restore(),
      c: () => this.#reply(`${ESC}[?1;2c`),
      n: () => first === 6 && this.#reply(`${ESC}[${row + 1};${Math.min(column + 1, width)}R`),
    };
    effects[code]?.();
  }

  /** @param {string} numbers @param {boolean} isOn */
  #setModes(numbers, isOn) {
    const { modes, grid } = this;
    if (numbers === "4") modes.inserts = isOn;
    for (const mode of numbers.startsWith("?") ? numbers.slice(1).split(";") : []) {
      if (mode === "1") modes.hasApplicationKeys = isOn;
      else if (mode === "7") modes.wraps = isOn;
      else if (mode === "25") modes.showsCursor = isOn;
      else if (mode === "2004") modes.bracketsPastes = isOn;
      else if (["47", "1047", "1049"].includes(mode)) {
        this.#alternate = isOn ? new Grid(grid.width, grid.lines.length) : null;
      }
    }
  }
}

function defaultModes() {
  return {
    wraps: true,
    inserts: false,
    drawsLines: false,
    showsCursor: true,
    hasApplicationKeys: false,
    bracketsPastes: false,
  };
}
