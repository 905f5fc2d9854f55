// The characters that a terminal shows, and its cursor.

import { PLAIN } from "./pen.js";

/** @import { Pen } from "./pen.js" */
/**
 * It never changes, so blanks share one. The second half of a wide character has no text.
 * @typedef {{ text: string, pen: Pen }} Cell
 * @typedef {{ key: number, cells: Cell[] }} Line
 */

export const MAX_HISTORY_LINES = 1000;
const MAX_CELL_LENGTH = 16;
const COMBINING = /[\p{Mn}\p{Me}\p{Cf}]/u;
const WIDE =
  /[\p{Emoji_Presentation}\u1100-\u115f\u2e80-\ua4cf\uac00-\ud7a3\uf900-\ufaff\uff01-\uff60\u{20000}-\u{3fffd}]/u;

let lineCount = 0;

export class Grid {
  /** The lines that have scrolled off the top. @type {Line[]} */
  history = [];
  /** @type {Line[]} */
  lines = [];
  /** @type {Pen} */
  pen = PLAIN;
  /** It equals `width` after the last column is written, until the next character wraps. */
  column = 0;
  row = 0;
  width = 0;
  /** The first and the last row that scroll. */
  top = 0;
  bottom = 0;

  /** @param {number} width @param {number} height */
  constructor(width, height) {
    this.resize(width, height);
  }

  /** @param {number} width @param {number} height */
  resize(width, height) {
    this.width = width;
    const above = Math.max(this.row + 1 - height, 0);
    this.#remember(this.lines.splice(0, above));
    this.lines = Array.from({ length: height }, (_, row) => this.lines[row] ?? this.#blankLine());
    for (const { cells } of this.lines) cells.push(...this.#blanks(width - cells.length));
    [this.top, this.bottom] = [0, height - 1];
    this.moveTo(this.row - above, this.column);
  }

  /** @param {number} row @param {number} column */
  moveTo(row, column) {
    this.row = Math.min(Math.max(row, 0), this.lines.length - 1);
    this.column = Math.min(Math.max(column, 0), this.width - 1);
  }

  /** @param {string} text One character. @param {{ wraps: boolean, inserts: boolean }} modes */
  print(text, { wraps, inserts }) {
    if (COMBINING.test(text)) {
      const place = this.#cells.slice(0, this.column).findLastIndex((cell) => cell.text);
      const base = this.#cells[place];
      if (base?.text.length < MAX_CELL_LENGTH)
        this.#cells[place] = { ...base, text: base.text + text };
      return;
    }
    const parts = WIDE.test(text) ? [text, ""] : [text];
    if (this.column + parts.length > this.width) {
      this.column = wraps ? 0 : this.width - parts.length;
      if (wraps) this.lineFeed();
    }
    if (inserts) this.shift(parts.length);
    for (const part of parts) this.#cells[this.column++] = { text: part, pen: this.pen };
  }

  lineFeed() {
    if (this.row !== this.bottom) {
      this.moveTo(this.row + 1, this.column);
      return;
    }
    const gone = this.scroll(this.top, 1);
    if (this.top === 0) this.#remember(gone);
  }

  reverseLineFeed() {
    if (this.row === this.top) this.scroll(this.top, -1);
    else this.moveTo(this.row - 1, this.column);
  }

  /**
   * Moves the lines from `first` on up, or down if `by` is negative, and gives those that fall out.
   * @param {number} first @param {number} by
   */
  scroll(first, by) {
    if (first < this.top || first > this.bottom) return [];
    const length = Math.min(Math.abs(by), this.bottom + 1 - first);
    const last = this.bottom + 1 - length;
    const gone = this.lines.splice(by > 0 ? first : last, length);
    this.lines.splice(by > 0 ? last : first, 0, ...gone.map(() => this.#blankLine()));
    return gone;
  }

  /** Moves the rest of the cursor's line right, or left if `by` is negative. @param {number} by */
  shift(by) {
    const length = Math.min(Math.abs(by), this.width - this.column);
    const last = this.width - length;
    this.#cells.splice(by > 0 ? last : this.column, length);
    this.#cells.splice(by > 0 ? this.column : last, 0, ...this.#blanks(length));
  }

  /** @param {number} from @param {number} to The column after the last. */
  eraseColumns(from, to) {
    const blanks = this.#blanks(Math.min(to, this.width) - from);
    this.#cells.splice(from, blanks.length, ...blanks);
  }

  /** @param {number} from @param {number} to The row after the last. */
  eraseRows(from, to) {
    for (const line of this.lines.slice(from, to)) line.cells = this.#blanks(this.width);
  }

  get #cells() {
    return this.lines[this.row]?.cells ?? [];
  }

  /** @param {Line[]} lines */
  #remember(lines) {
    this.history.push(...lines);
    this.history.splice(0, this.history.length - MAX_HISTORY_LINES);
  }

  #blankLine() {
    return { key: lineCount++, cells: this.#blanks(this.width) };
  }

  /** @param {number} length @returns {Cell[]} */
  #blanks(length) {
    const pen = this.pen.background ? { background: this.pen.background } : PLAIN;
    return Array(Math.max(length, 0)).fill({ text: " ", pen });
  }
}
