// All jobs, or the children of one.

import { h } from "../dom.js";
import { number, relative } from "../format.js";
import { to } from "../links.js";
import { badge, bar, heading, link, quiet } from "../parts/basics.js";
import { listing } from "../parts/listing.js";

/** @typedef {[Tone, number, string]} Part */

/** @param {Page} screen */
export function jobs(screen) {
  const list = jobList(screen);
  return () => [heading({ title: "Jobs" }), list()];
}

/** `query` may name a parent and its namespace. @param {Page} screen @param {Query} [query] */
export function jobList(screen, query) {
  return listing(screen, {
    kind: "jobs",
    query,
    states: ["running", "unplaced", "pending", "dead"],
    keyOf: (job) => `${job.ID}@${job.Namespace}`,
    /** @type {Column<Api.JobRow>[]} */
    columns: [
      ["Job", (job) => link(to.job(job.ID, job.Namespace), job.ID), "name"],
      ["State", (job) => jobBadge(job, job.JobSummary.Summary)],
      [
        "Allocations",
        (job) =>
          isParent(job) ? children(job.JobSummary) : tally(Object.values(job.JobSummary.Summary)),
      ],
      ["Type", typeOf, "minor"],
      !query && ["Namespace", (job) => job.Namespace, "minor"],
      ["Submitted", (job) => relative(job.SubmitTime), "minor"],
    ],
    empty: query
      ? ["No child jobs", "They appear here as they are launched or dispatched."]
      : ["No jobs", "Start one with ", h("code", "drover job run FILE"), ", and it appears here."],
  });
}

/** @param {Api.Job | Api.JobRow} job */
export function isParent(job) {
  return Boolean(job.Periodic || (job.ParameterizedJob && !job.ParentID));
}

/** @param {Api.Job | Api.JobRow} job */
export function typeOf(job) {
  if (!isParent(job)) return job.Type;
  return `${job.Periodic ? "periodic" : "parameterized"} ${job.Type}`;
}

/** @param {Api.Job | Api.JobRow} job @param {Api.JobSummary["Summary"]} summary */
export function jobBadge(job, summary) {
  const waits = job.Status !== "dead" && Object.values(summary).some((group) => group.Queued > 0);
  return badge(waits ? "unplaced" : job.Status);
}

/** What some groups have running, and what they lack. @param {Api.GroupSummary[]} groups */
export function tally(groups) {
  /** @param {keyof Api.GroupSummary} field */
  const sum = (field) => groups.reduce((total, group) => total + group[field], 0);
  /** @type {Part[]} */
  const parts = [
    ["good", sum("Running"), "running"],
    ["busy", sum("Starting"), "starting"],
    ["warn", sum("Queued"), "waiting"],
    ["warn", sum("Unknown"), "unknown"],
  ];
  /** @type {Part[]} */
  const ended = [
    ["idle", sum("Complete"), "complete"],
    ["bad", sum("Failed"), "failed"],
    ["bad", sum("Lost"), "lost"],
  ];
  const total = parts.reduce((total, [, many]) => total + many, 0);
  return h(
    "span.gauge",
    bar(parts, total),
    total > 0 ? inWords(parts) : quiet(inWords(ended) || "none"),
  );
}

/** @param {Api.JobSummary} summary */
function children({ Children: { Running, Pending, Dead } }) {
  /** @type {Part[]} */
  const parts = [
    ["good", Running, "running"],
    ["busy", Pending, "pending"],
    ["idle", Dead, "finished"],
  ];
  return h(
    "span.gauge",
    bar(parts.slice(0, 2), Running + Pending),
    quiet(`children: ${inWords(parts) || "none"}`),
  );
}

/** @param {Part[]} parts */
function inWords(parts) {
  const present = parts.filter(([, many]) => many > 0);
  return present.map(([, many, word]) => `${number(many)} ${word}`).join(", ");
}
