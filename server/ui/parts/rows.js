// Tables and lists whose rows all come at once, and of which only some are drawn.

import { h } from "../dom.js";
import { number } from "../format.js";
import { quiet, table } from "./basics.js";
import { pager } from "./listing.js";

const PER_PAGE = 50;

/**
 * A table that shows one page at a time.
 * @template Row
 * @param {Page} screen @param {Column<Row>[]} columns @param {(row: Row) => string} [keyOf]
 * @returns {(rows: Row[]) => Child}
 */
export function pagedTable(screen, columns, keyOf) {
  let wanted = 0;
  const turn = (/** @type {number} */ page) => {
    wanted = page;
    screen.redraw();
  };
  return (rows) => {
    const page = Math.min(wanted, Math.floor(Math.max(rows.length - 1, 0) / PER_PAGE));
    const shown = rows.slice(page * PER_PAGE, (page + 1) * PER_PAGE);
    const position = { Page: page, PerPage: PER_PAGE, Matching: rows.length };
    return [table(columns, shown, keyOf), pager(position, turn)];
  };
}

/** The first few, with commas, and how many more there are. @param {Child[]} all */
export function several(all, most = 5) {
  const first = all.slice(0, most).map((item, at) => [at > 0 && ", ", item]);
  const more = all.length > most && quiet(` and ${number(all.length - most)} more`);
  return all.length > 0 && h("span", first, more);
}

/** A second, smaller line in a cell. @param {Child} text */
export const subline = (text) => text && h("div.subline", text);
