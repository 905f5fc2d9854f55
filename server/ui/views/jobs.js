// All jobs, or the children of one.

import { h } from "../dom.js";
import { number, relative } from "../format.js";
import { to } from "../links.js";
import { badge, bar, heading, link, quiet } from "../parts/basics.js";
import { listing } from "../parts/listing.js";

export function jobs(screen) {
  const list = jobList(screen);
  return () => [heading({ title: "Jobs" }), list()];
}

/** `query` may name a parent and its namespace. */
export function jobList(screen, query) {
  return listing(screen, {
    kind: "jobs",
    query,
    states: ["running", "unplaced", "pending", "dead"],
    keyOf: (job) => `${job.ID}@${job.Namespace}`,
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

export function isParent(job) {
  return Boolean(job.Periodic || (job.ParameterizedJob && !job.ParentID));
}

export function typeOf(job) {
  if (!isParent(job)) return job.Type;
  return `${job.Periodic ? "periodic" : "parameterized"} ${job.Type}`;
}

export function jobBadge(job, summary) {
  const waits = job.Status !== "dead" && Object.values(summary).some((group) => group.Queued > 0);
  return badge(waits ? "unplaced" : job.Status);
}

/** What some groups have running, and what they lack. */
export function tally(groups) {
  const sum = (field) => groups.reduce((total, group) => total + group[field], 0);
  const parts = [
    ["good", sum("Running"), "running"],
    ["busy", sum("Starting"), "starting"],
    ["warn", sum("Queued"), "waiting"],
    ["warn", sum("Unknown"), "unknown"],
  ];
  const ended = ["Complete", "Failed", "Lost"].map((field) => [
    null,
    sum(field),
    field.toLowerCase(),
  ]);
  const total = parts.reduce((total, [, many]) => total + many, 0);
  return h(
    "span.gauge",
    bar(parts, total),
    total > 0 ? inWords(parts) : quiet(inWords(ended) || "none"),
  );
}

function children({ Children: { Running, Pending, Dead } }) {
  const parts = [
    ["good", Running, "running"],
    ["busy", Pending, "pending"],
    [null, Dead, "finished"],
  ];
  return h(
    "span.gauge",
    bar(parts.slice(0, 2), Running + Pending),
    quiet(`children: ${inWords(parts) || "none"}`),
  );
}

function inWords(parts) {
  const present = parts.filter(([, many]) => many > 0);
  return present.map(([, many, word]) => `${number(many)} ${word}`).join(", ");
}
