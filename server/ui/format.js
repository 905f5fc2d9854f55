// Numbers and times as people read them.

import { h } from "./dom.js";

const NUMBERS = new Intl.NumberFormat("en", { maximumFractionDigits: 1 });
const SPANS = Object.entries({ d: 86_400, h: 3600, min: 60, s: 1 });

export const number = NUMBERS.format;

export const count = (many, noun) => `${number(many)} ${noun}${many === 1 ? "" : "s"}`;

export const shortId = (id) => id.slice(0, 8);

export const megahertz = (amount) => scaled(amount, 1000, ["MHz", "GHz", "THz"]);

export const mebibytes = (amount) => scaled(amount, 1024, ["MiB", "GiB", "TiB", "PiB"]);

function scaled(amount, step, [unit, ...larger]) {
  const fits = amount < step || larger.length === 0;
  return fits ? `${number(amount)} ${unit}` : scaled(amount / step, step, larger);
}

/** The API gives a time as nanoseconds or as text, and an unset one as zero or the year 1. */
function toDate(time) {
  const date = new Date(typeof time === "number" ? time / 1e6 : time);
  return date > 0 ? date : null;
}

function timeElement(time, words) {
  const date = toDate(time);
  return date && h("time", { datetime: date.toISOString(), title: date.toString() }, words(date));
}

/** "3 min ago", or "in 2 h". Nothing for an unset time. */
export function relative(time) {
  return timeElement(time, (date) => {
    const seconds = (Date.now() - date) / 1000;
    if (Math.abs(seconds) < 10) return "just now";
    const [unit, size] = SPANS.find(([, size]) => Math.abs(seconds) >= size);
    const span = `${Math.floor(Math.abs(seconds) / size)} ${unit}`;
    return seconds > 0 ? `${span} ago` : `in ${span}`;
  });
}

/** The time of day, with the day unless that is today. */
export function clock(time) {
  return timeElement(time, (date) => {
    const isToday = date.toDateString() === new Date().toDateString();
    const day = isToday ? {} : { month: "short", day: "numeric" };
    const hour = { hour: "2-digit", minute: "2-digit", second: "2-digit", hourCycle: "h23" };
    return date.toLocaleString("en", { ...day, ...hour });
  });
}
