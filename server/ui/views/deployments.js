// All deployments, or those of a job.

import { h } from "../dom.js";
import { relative, shortId } from "../format.js";
import { to } from "../links.js";
import { heading, link, quiet } from "../parts/basics.js";
import { deploymentBadge, deploymentTone, progress } from "../parts/deployment.js";
import { listing } from "../parts/listing.js";

/** @param {Page} screen */
export function deployments(screen) {
  const list = deploymentList(screen);
  return () => [heading({ title: "Deployments" }), list()];
}

/** `query` may name a job and its namespace. @param {Page} screen @param {Query} [query] */
export function deploymentList(screen, query) {
  return listing(screen, {
    kind: "deployments",
    query,
    states: ["running", "paused", "failed", "successful", "cancelled"],
    tone: deploymentTone,
    /** @type {Column<Api.Deployment>[]} */
    columns: [
      ["ID", (it) => h("span.id", shortId(it.ID)), "minor"],
      !query && [
        "Job",
        (it) => link(to.job(it.JobID, it.Namespace, "deployments"), it.JobID),
        "name",
      ],
      ["Version", (it) => it.JobVersion, "number"],
      ["State", deploymentBadge],
      ["Progress", (it) => [progress(Object.values(it.TaskGroups)), remark(it)]],
      !query && ["Namespace", (it) => it.Namespace, "minor"],
      ["Started", (it) => relative(it.CreateTime), "minor"],
    ],
    empty: ["No deployments", "One starts when a service job is run or changed."],
  });
}

/** What the description adds to the state. @param {Api.Deployment} deployment */
function remark({ Status: status, StatusDescription: description }) {
  const said = /^(Deployment is \w+|Failed|Cancelled)( but)? ?/;
  return status !== "successful" && quiet(description.replace(said, ""));
}
