// How two versions of a job differ, as an outline.

import { h } from "../dom.js";
import { quiet } from "./basics.js";

/** @type {Record<Api.DiffType, [sign: string, tone: Tone]>} */
const MARKS = {
  None: [" ", "idle"],
  Added: ["+", "good"],
  Deleted: ["−", "bad"],
  Edited: ["~", "warn"],
};
/** The search for the lines that two texts share takes this many steps at most. */
const MAX_COMPARISONS = 1_000_000;

/** @param {Api.Diff} job */
export function diff(job) {
  return job.Type === "None" ? h("p.quiet", "Nothing differs.") : h("div.diff", contents(job));
}

/** @param {Api.Diff} level @returns {Child} */
function contents({ Fields, Objects, TaskGroups = [], Tasks = [] }) {
  return [
    Fields.filter((it) => it.Type !== "None").map(field),
    Objects.map((it) => block(it.Name, it)),
    TaskGroups.map((it) => block(`Group ${it.Name}`, it)),
    Tasks.map((it) => block(`Task ${it.Name}`, it)),
  ];
}

/** @param {string} title @param {Api.Diff} level */
function block(title, level) {
  return (
    level.Type !== "None" && [
      line(level.Type, h("strong", title), remarks(level.Annotations)),
      h("div.inner", contents(level)),
    ]
  );
}

/** @param {Api.FieldDiff} it */
function field({ Type: type, Name: name, Old: old, New: fresh, Annotations: annotations }) {
  if (`${old}${fresh}`.includes("\n")) {
    const lines = compare(old ? old.split("\n") : [], fresh ? fresh.split("\n") : []);
    const rows = lines.map(([type, text]) => line(type, text));
    return [line(type, name, remarks(annotations)), h("div.inner.text", rows)];
  }
  const before = type !== "Added" && h("del", old || '""');
  const after = type !== "Deleted" && h("ins", fresh || '""');
  return line(type, `${name}: `, before, type === "Edited" && " → ", after, remarks(annotations));
}

/** @param {Api.DiffType} type @param {Child[]} text */
function line(type, ...text) {
  const [sign, tone] = MARKS[type];
  return h("p", { class: tone }, h("b", sign), h("span", text));
}

/** @param {string[]} [annotations] */
function remarks(annotations = []) {
  return annotations.length > 0 && quiet(` (${annotations.join(", ")})`);
}

/**
 * The lines of both, with those of their longest common subsequence as unchanged.
 * @param {string[]} old @param {string[]} fresh
 */
function compare(old, fresh) {
  const width = fresh.length + 1;
  const isSmall = old.length * width <= MAX_COMPARISONS;
  /** How many lines they share from each pair of places on. */
  const table = new Uint16Array(isSmall ? (old.length + 1) * width : 0);
  const shared = (/** @type {number} */ i, /** @type {number} */ j) => table[i * width + j] ?? 0;
  for (let i = old.length - 1; isSmall && i >= 0; i--) {
    for (let j = fresh.length - 1; j >= 0; j--) {
      const skipping = Math.max(shared(i + 1, j), shared(i, j + 1));
      table[i * width + j] = old[i] === fresh[j] ? shared(i + 1, j + 1) + 1 : skipping;
    }
  }
  /** @type {[Api.DiffType, string][]} */
  const lines = [];
  for (let i = 0, j = 0; i < old.length || j < fresh.length; ) {
    if (old[i] === fresh[j]) {
      lines.push(["None", old[i++]]);
      j++;
    } else if (i < old.length && shared(i + 1, j) >= shared(i, j + 1)) {
      lines.push(["Deleted", old[i++]]);
    } else {
      lines.push(["Added", fresh[j++]]);
    }
  }
  return lines;
}
