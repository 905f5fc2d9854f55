// Why a job's allocations are not placed, as the scheduler explains it.

import { h } from "../dom.js";
import { count, number } from "../format.js";
import { to } from "../links.js";
import { link, table } from "./basics.js";

/** An explanation asks every node, so it is fetched only for a job that lacks something. */
export function needsExplaining(job, summary) {
  const isShort = (group) => {
    const { Queued, Starting, Running, Complete } = summary[group.Name] ?? {};
    const done = job.Type.endsWith("batch") ? Complete : 0;
    return Queued > 0 || Starting + Running + done < group.Count;
  };
  return !job.Stop && job.TaskGroups.some(isShort);
}

export function placement({ Notes: notes, Groups: groups }) {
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

function ofGroup(group) {
  const fitting = `${number(group.Fitting)} of ${count(group.Nodes, "node")} can take another.`;
  const reasons = [
    ["Reason", (row) => row.Reason],
    ["Nodes", (row) => number(row.Nodes), "number"],
  ];
  const closest = [
    ["Closest node", (row) => link(to.node(row.NodeID), row.NodeName), "name"],
    ["Obstacles", (row) => row.Lacks.join("; ")],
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

function remarks(notes) {
  return (
    notes.length > 0 &&
    h(
      "ul",
      notes.map((note) => h("li", note)),
    )
  );
}
