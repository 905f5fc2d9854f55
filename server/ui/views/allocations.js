// All allocations, or those of a job or a node.

import { relative } from "../format.js";
import { to } from "../links.js";
import { badge, heading, idLink, link } from "../parts/basics.js";
import { listing } from "../parts/listing.js";

/** @param {Page} screen */
export function allocations(screen) {
  const list = allocationList(screen);
  return () => [heading({ title: "Allocations" }), list()];
}

/**
 * `query` may name a job or a node, and a namespace.
 * @param {Page} screen @param {Query} [query]
 */
export function allocationList(screen, query = {}) {
  return listing(screen, {
    kind: "allocations",
    query,
    states: ["running", "pending", "unknown", "failed", "lost", "complete"],
    /** @type {Column<Api.AllocationRow>[]} */
    columns: [
      ["ID", (alloc) => idLink(to.allocation, alloc.ID)],
      [
        "Name",
        (alloc) =>
          query.job ? alloc.Name : link(to.job(alloc.JobID, alloc.Namespace), alloc.Name),
        "name",
      ],
      ["State", allocationBadges],
      ["Version", (alloc) => alloc.JobVersion, "number minor"],
      !query.job && ["Namespace", (alloc) => alloc.Namespace, "minor"],
      !query.node && ["Node", (alloc) => link(to.node(alloc.NodeID), alloc.NodeName), "minor"],
      ["Created", (alloc) => relative(alloc.CreateTime), "minor"],
    ],
    empty: ["No allocations", "They appear here as the scheduler places them."],
  });
}

/** @param {Api.AllocationRow | Api.Allocation} alloc */
export function allocationBadges({
  ClientStatus: status,
  DesiredStatus: desired,
  DeploymentStatus: health,
}) {
  const isLive = ["pending", "running"].includes(status);
  return [
    badge(status),
    isLive && desired !== "run" && badge("stopping"),
    isLive && health?.Canary && badge("canary"),
    health?.Healthy === false && badge("unhealthy"),
  ];
}
