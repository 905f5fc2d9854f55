// The colours and styles of a terminal's characters.

/**
 * It never changes, so cells share it.
 * @typedef {object} Pen
 * @property {string} [color]
 * @property {string} [background]
 * @property {boolean} [bold]
 * @property {boolean} [faint]
 * @property {boolean} [italic]
 * @property {boolean} [underline]
 * @property {boolean} [inverse]
 */

/** @type {Pen} */
export const PLAIN = {};

/** @type {Record<number, Pen>} */
const STYLES = {
  1: { bold: true },
  2: { faint: true },
  3: { italic: true },
  4: { underline: true },
  7: { inverse: true },
  22: { bold: false, faint: false },
  23: { italic: false },
  24: { underline: false },
  27: { inverse: false },
  39: { color: "" },
  49: { background: "" },
};

/** The pen after the codes of a "select graphic rendition". @param {Pen} pen @param {number[]} codes */
export function restyled(pen, [...codes]) {
  let next = pen;
  while (codes.length > 0) {
    const code = codes.shift() ?? 0;
    const [tens, digit] = [Math.floor(code / 10), code % 10];
    const part = tens % 2 === 1 ? "color" : "background";
    if (code === 0) next = PLAIN;
    else if (STYLES[code]) next = { ...next, ...STYLES[code] };
    else if (code === 38 || code === 48) next = { ...next, [part]: takeColor(codes) };
    else if (tens === 3 || tens === 4) next = { ...next, [part]: numbered(digit) };
    else if (tens === 9 || tens === 10) next = { ...next, [part]: numbered(digit + 8) };
  }
  return next;
}

/** @param {number[]} codes */
function takeColor(codes) {
  return codes.shift() === 5 ? numbered(codes.shift() ?? 0) : rgb(codes.splice(0, 3));
}

/** Sixteen named colours, a cube of 216, and 24 greys. @param {number} number */
function numbered(number) {
  if (number < 16) return `var(--ansi-${number})`;
  if (number >= 232) return rgb(Array(3).fill(8 + 10 * (number - 232)));
  const steps = [36, 6, 1].map((size) => Math.floor((number - 16) / size) % 6);
  return rgb(steps.map((step) => step && 55 + 40 * step));
}

/** @param {number[]} parts */
function rgb(parts) {
  return `rgb(${parts.join(" ")})`;
}

/** Every property is given, so that it replaces what an element had. @param {Pen} pen */
export function css({ color, background, bold, faint, italic, underline, inverse }) {
  return {
    color: (inverse ? background || "var(--paper)" : color) ?? "",
    background: (inverse ? color || "var(--ink)" : background) ?? "",
    opacity: faint ? "0.65" : "",
    "font-weight": bold ? "700" : "",
    "font-style": italic ? "italic" : "",
    "text-decoration": underline ? "underline" : "",
  };
}
