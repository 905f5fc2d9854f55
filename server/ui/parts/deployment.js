// A deployment's progress, and its promotion.

import { write } from "../api.js";
import { h } from "../dom.js";
import { count, number, relative, shortId } from "../format.js";
import { action, badge, bar, quiet, table, toneOf } from "./basics.js";
import { confirm } from "./dialog.js";

/** @param {Api.Deployment} deployment */
export const isActive = (deployment) => ["running", "paused"].includes(deployment.Status);

/** @param {string} status */
export const deploymentTone = (status) => (status === "running" ? "busy" : toneOf(status));

/** @param {Api.Deployment} deployment */
export const deploymentBadge = ({ Status: status }) => badge(status, deploymentTone(status));

/** Over some of its groups. @param {Api.DeploymentGroup[]} groups */
export function progress(groups) {
  /** @param {`${"Healthy" | "Unhealthy" | "Placed"}Allocs` | "DesiredTotal"} field */
  const sum = (field) => groups.reduce((total, group) => total + group[field], 0);
  const [healthy, unhealthy] = [sum("HealthyAllocs"), sum("UnhealthyAllocs")];
  const wanted = sum("DesiredTotal");
  const unproven = Math.max(sum("PlacedAllocs") - healthy - unhealthy, 0);
  /** @type {[Tone, number][]} */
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

/** Says so if it is no longer as it was shown. @param {Api.Deployment} shown @param {Api.Deployment | null} now */
export function changeOfDeployment(shown, now) {
  if (now?.ID !== shown.ID) return "Another deployment has taken its place.";
  return now.Status !== shown.Status && `The deployment is now ${now.Status}.`;
}

/**
 * @param {Api.Deployment} deployment @param {() => Api.Deployment | null} latest
 * @param {Child} buttons Those beside "Promote".
 */
export function activeDeployment(deployment, latest, buttons) {
  const groups = Object.entries(deployment.TaskGroups).map(([name, group]) => ({ name, ...group }));
  const waiting = groups.filter((group) => group.DesiredCanaries > 0 && !group.Promoted);
  const isPromotable =
    waiting.length > 0 && waiting.every((group) => group.HealthyAllocs >= group.DesiredCanaries);
  /** @type {Column<(typeof groups)[number]>[]} */
  const columns = [
    ["Group", (group) => group.name, "name"],
    ["Progress", (group) => progress([group])],
    ["Canaries", canaries],
    [
      "Deadline",
      (group) =>
        deployment.Status === "running" &&
        needsProgress(group) &&
        relative(group.RequireProgressBy),
      "minor",
    ],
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
        buttons,
        isPromotable &&
          action("Promote", () => promote(deployment, latest, waiting), {
            right: "promote-deployment",
            namespace: deployment.Namespace,
            kind: "primary",
          }),
      ),
    ),
    groups.length > 0 && table(columns, groups, (group) => group.name),
  );
}

/** Healthy canaries may wait for their promotion for any time. @param {Api.DeploymentGroup} group */
function needsProgress({ HealthyAllocs, DesiredCanaries, DesiredTotal, Promoted }) {
  return HealthyAllocs < (DesiredCanaries > 0 && !Promoted ? DesiredCanaries : DesiredTotal);
}

/** @param {Api.DeploymentGroup} group */
function canaries({ DesiredCanaries: wanted, PlacedCanaries: placed, Promoted, AutoPromote }) {
  if (wanted === 0) return quiet("none");
  if (Promoted) return "promoted";
  return `${placed.length} of ${wanted} placed${AutoPromote ? ", promoted when healthy" : ""}`;
}

/**
 * @param {Api.Deployment} deployment @param {() => Api.Deployment | null} latest
 * @param {{ name: string }[]} groups
 */
function promote(deployment, latest, groups) {
  const { ID: id, JobID: job, JobVersion: version, Namespace: namespace } = deployment;
  const names = groups.map((group) => group.name).join(", ");
  confirm({
    title: `Promote version ${version} of ${job}?`,
    body: h(
      "p",
      `It then replaces the older allocations of ${count(groups.length, "group")}: ${names}.`,
    ),
    verb: "Promote",
    kind: "primary",
    outdated: () => changeOfDeployment(deployment, latest()),
    async act() {
      await write("PUT", `/v1/deployment/promote/${id}`, { namespace }, { All: true });
      return `Promoted deployment ${shortId(id)}.`;
    },
  });
}
