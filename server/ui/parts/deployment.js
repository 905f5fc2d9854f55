// A deployment's progress, and its promotion.

import { write } from "../api.js";
import { h } from "../dom.js";
import { count, number, relative, shortId } from "../format.js";
import { badge, bar, button, quiet, table, toneOf } from "./basics.js";
import { confirm } from "./dialog.js";

export const isActive = (deployment) => ["running", "paused"].includes(deployment?.Status);

export const deploymentTone = (status) => (status === "running" ? "busy" : toneOf(status));

export const deploymentBadge = ({ Status: status }) => badge(status, deploymentTone(status));

/** Over some of its groups. */
export function progress(groups) {
  const sum = (field) => groups.reduce((total, group) => total + group[field], 0);
  const [healthy, unhealthy, wanted] = ["HealthyAllocs", "UnhealthyAllocs", "DesiredTotal"].map(
    sum,
  );
  const unproven = Math.max(sum("PlacedAllocs") - healthy - unhealthy, 0);
  const parts = [
    ["good", healthy],
    ["bad", unhealthy],
    ["busy", unproven],
  ];
  return h(
    "span.gauge",
    bar(parts, Math.max(wanted, healthy + unhealthy + unproven)),
    `${number(healthy)} of ${number(wanted)} healthy`,
    unhealthy > 0 && `, ${number(unhealthy)} unhealthy`,
  );
}

export function activeDeployment(deployment) {
  const groups = Object.entries(deployment.TaskGroups).map(([name, group]) => ({ name, ...group }));
  const waiting = groups.filter((group) => group.DesiredCanaries > 0 && !group.Promoted);
  const columns = [
    ["Group", (group) => group.name, "name"],
    ["Progress", (group) => progress([group])],
    ["Canaries", canaries],
    ["Deadline", (group) => relative(group.RequireProgressBy), "minor"],
  ];
  return h(
    "section.card",
    h(
      "div.title",
      h("h2", `Deploying version ${deployment.JobVersion}`),
      deploymentBadge(deployment),
      quiet(deployment.StatusDescription),
      h(
        "div.actions",
        waiting.length > 0 && button("Promote", () => promote(deployment, waiting), "primary"),
      ),
    ),
    table(columns, groups, (group) => group.name),
  );
}

function canaries({ DesiredCanaries: wanted, PlacedCanaries: placed, Promoted, AutoPromote }) {
  if (wanted === 0) return quiet("none");
  if (Promoted) return "promoted";
  return `${placed.length} of ${wanted} placed${AutoPromote ? ", promoted when healthy" : ""}`;
}

function promote({ ID: id, JobID: job, JobVersion: version, Namespace: namespace }, groups) {
  const names = groups.map((group) => group.name).join(", ");
  confirm({
    title: `Promote version ${version} of ${job}?`,
    body: h(
      "p",
      `It then replaces the older allocations of ${count(groups.length, "group")}: ${names}.`,
    ),
    verb: "Promote",
    kind: "primary",
    async act() {
      await write("PUT", `/v1/deployment/promote/${id}`, { namespace }, { All: true });
      return `Promoted deployment ${shortId(id)}.`;
    },
  });
}
