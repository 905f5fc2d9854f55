// All jobs, or the children of one.

import { h } from "../dom.js";
import { relative } from "../format.js";
import { to } from "../links.js";
import { heading, link, quiet } from "../parts/basics.js";
import { CONDITIONS, healthBadge, healthGauge, isParent } from "../parts/health.js";
import { listing } from "../parts/listing.js";
import { runLink } from "./editor.js";
import { findRunsButton } from "./runs.js";

/** @param {Page} screen */
export function jobs(screen) {
  const list = jobList(screen);
  return () => [heading({ title: "Jobs", actions: [findRunsButton(), runLink()] }), list()];
}

/** @param {Page} screen @param {Query} [query] It may name a parent and its namespace. */
export function jobList(screen, query) {
  return listing(screen, {
    kind: "jobs",
    query,
    states: CONDITIONS,
    keyOf: jobKey,
    columns: jobColumns({ withNamespace: !query }),
    empty: query
      ? ["No child jobs", "They appear here as they are launched or dispatched."]
      : ["No jobs", "Start one with ", h("code", "drover job run FILE"), ", and it appears here."],
  });
}

/** @param {Api.JobRow} row */
export const jobKey = ({ Job: job }) => `${job.ID}@${job.Namespace}`;

/** @param {{ withNamespace: boolean }} options @returns {Column<Api.JobRow>[]} */
export function jobColumns({ withNamespace }) {
  /** @param {Api.JobRow} row */
  const name = ({ Job: job }) => [
    link(to.job(job.ID, job.Namespace), job.ID),
    job.Name !== job.ID && quiet(` ${job.Name}`),
  ];
  return [
    ["Job", name, "name"],
    ["State", (row) => healthBadge(row.Health)],
    ["Allocations", healthGauge],
    ["Type", (row) => typeOf(row.Job), "minor"],
    withNamespace && ["Namespace", (row) => row.Job.Namespace, "minor"],
    ["Submitted", (row) => relative(row.Job.SubmitTime), "minor"],
  ];
}

/** @param {Api.Job | Api.JobStub} job */
export function typeOf(job) {
  if (!isParent(job)) return job.Type;
  return `${job.Periodic ? "periodic" : "parameterized"} ${job.Type}`;
}
