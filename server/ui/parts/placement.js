// Why a job's allocations are not placed, as the scheduler explains it.

import { h } from "../dom.js";
import { count, number } from "../format.js";
import { to } from "../links.js";
import { link, table } from "./basics.js";
import { isParent } from "./health.js";

/**
 * An explanation asks every node, so it is fetched only for a job that lacks a place. What was
 * placed and has failed lacks none.
 * @param {Api.JobRow} row
 */
export function needsExplaining({ Job: job, Health: health }) {
  const isUnplaced = health.Queued > 0 || health.Rollout === "held" || job.Status === "pending";
  const fitsNoNode = job.Type.startsWith("sys") && health.Condition === "idle";
  const hasOnlyFailed = health.Failed > 0 && health.Queued === 0;
  return !job.Stop && !isParent(job) && !hasOnlyFailed && (isUnplaced || fitsNoNode);
}

/** @param {Api.Explanation} explanation */
export function placement({ Notes: notes, Groups: groups }) {
  /** @param {Api.GroupExplanation} group */
  const isStuck = (group) =>
    group.Queued > 0 || group.Notes.length > 0 || (group.Nodes > 0 && group.Placed === 0);
  const stuck = groups.filter(isStuck);
  if (notes.length + stuck.length === 0) return null;
  return h(
    "section.card.warn",
    h("h2", "Why it is not placed"),
    remarks(notes),
    stuck.map(ofGroup),
  );
}

/** @param {Api.GroupExplanation} group */
function ofGroup(group) {
  const fitting = `${number(group.Fitting)} of ${count(group.Nodes, "node")} can take another.`;
  /** @type {Column<(typeof group.Reasons)[number]>[]} */
  const reasons = [
    ["Reason", (row) => row.Reason],
    ["Nodes", (row) => number(row.Nodes), "number"],
  ];
  /** @type {Column<(typeof group.Closest)[number]>[]} */
  const closest = [
    ["Closest node", (row) => link(to.node(row.NodeID), row.NodeName), "name"],
    ["Obstacles", (row) => row.Lacks.join("; "), "prose"],
  ];
  return h(
    "div.stack",
    { key: group.Name },
    h(
      "p",
      h("strong", group.Name),
      ` has ${number(group.Placed)} placed and ${number(group.Queued)} waiting for a node. `,
      group.Nodes > 0 && fitting,
    ),
    remarks(group.Notes),
    group.Reasons.length > 0 &&
      h(
        "div.pair",
        table(reasons, group.Reasons, (row) => row.Reason),
        table(closest, group.Closest, (row) => row.NodeID),
      ),
  );
}

/** @param {string[]} notes */
function remarks(notes) {
  return (
    notes.length > 0 &&
    h(
      "ul",
      notes.map((note) => h("li", note)),
    )
  );
}
