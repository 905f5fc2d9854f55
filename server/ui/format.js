// Numbers and times as people read them.

import { h } from "./dom.js";

const NUMBERS = new Intl.NumberFormat("en", { maximumFractionDigits: 1 });
/** Each unit of time in seconds, with the next smaller one that is worth a mention beside it. */
const UNITS = /** @type {const} */ ([
  ["d", 86_400, "h", 3600],
  ["h", 3600, "min", 60],
  ["min", 60, "min", 60],
  ["s", 1, "s", 1],
]);

/** @param {number} amount */
export const number = (amount) => NUMBERS.format(amount);

/** @param {number} many @param {string} noun */
export const count = (many, noun, plural = `${noun}s`) =>
  `${number(many)} ${many === 1 ? noun : plural}`;

/** @param {string} id */
export const shortId = (id) => id.slice(0, 8);

/** @param {number} amount */
export const megahertz = (amount) => scaled(amount, 1000, ["MHz", "GHz", "THz"]);

/** @param {number} amount */
export const mebibytes = (amount) => scaled(amount, 1024, ["MiB", "GiB", "TiB", "PiB"]);

/** @param {number} amount */
export const bytes = (amount) => scaled(amount, 1024, ["B", "KiB", "MiB", "GiB", "TiB"]);

/** @param {number} amount @param {number} step @param {string[]} units @returns {string} */
function scaled(amount, step, [unit, ...larger]) {
  const fits = amount < step || larger.length === 0;
  return fits ? `${number(amount)} ${unit}` : scaled(amount / step, step, larger);
}

/** Orders names as people do: 2 comes before 10. */
export const byName = new Intl.Collator("en", { numeric: true }).compare;

/** How far the server's clock is ahead of the browser's, in milliseconds. */
let skew = 0;

/** @param {number} nanoseconds */
export function setServerTime(nanoseconds) {
  skew = nanoseconds / 1e6 - Date.now();
}

/** Null for an unset time. @param {Api.Time | Date | undefined} time */
export function toDate(time) {
  const date = new Date(typeof time === "number" ? time / 1e6 : (time ?? 0));
  return date.getTime() > 0 ? date : null;
}

/** "45 s", "2 h" or "1 d 12 h", rounded to the last unit shown. @param {number} seconds */
export function duration(seconds) {
  for (const [unit, size, minorUnit, minorSize] of UNITS) {
    const rounded = Math.round(seconds / minorSize) * minorSize;
    if (rounded < size || (size === minorSize && Math.round(seconds) < size)) continue;
    const minor = (rounded % size) / minorSize;
    return `${Math.floor(rounded / size)} ${unit}${minor > 0 ? ` ${minor} ${minorUnit}` : ""}`;
  }
  return "0 s";
}

/** In the browser's zone, which it names. @param {Date} date */
function inFull(date, { withDay = true } = {}) {
  const isThisYear = date.getFullYear() === new Date().getFullYear();
  return date.toLocaleString("en", {
    ...(withDay && { month: "short", day: "numeric", year: isThisYear ? undefined : "numeric" }),
    timeZoneName: "short",
    hourCycle: "h23",
    hour: "2-digit",
    minute: "2-digit",
    second: "2-digit",
  });
}

/** @param {Date} date */
function fromNow(date) {
  const seconds = (Date.now() + skew - date.getTime()) / 1000;
  if (Math.abs(seconds) < 5) return "just now";
  return seconds > 0 ? `${duration(seconds)} ago` : `in ${duration(-seconds)}`;
}

/** @param {(date: Date) => Child} words @returns {(time: Api.Time | Date | undefined) => Child} */
function timeAs(words) {
  return (time) => {
    const date = toDate(time);
    return date && h("time", { datetime: date.toISOString(), title: inFull(date) }, words(date));
  };
}

/** "3 min ago", or "in 2 h". Like the two below, it is nothing for an unset time. */
export const relative = timeAs(fromNow);

/** "14:05:09 UTC", with the day unless that is today. */
export const clock = timeAs((date) =>
  inFull(date, { withDay: date.toDateString() !== new Date().toDateString() }),
);

/** "in 2 h (Jan 2, 14:05:09 UTC)", for where there is room. */
export const moment = timeAs((date) => [
  h("span", fromNow(date)),
  " ",
  h("span.quiet", `(${inFull(date)})`),
]);
