// All allocations, or those of a job or a node.

import { count, relative } from "../format.js";
import { to } from "../links.js";
import { badge, heading, idLink, link, quiet } from "../parts/basics.js";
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
    states: ["restarting", "running", "pending", "unknown", "failed", "lost", "complete"],
    keyOf: (row) => row.Alloc.ID,
    /** @type {Column<Api.AllocationRow>[]} */
    columns: [
      ["ID", ({ Alloc: it }) => idLink(to.allocation, it.ID)],
      [
        "Name",
        ({ Alloc: it }) => (query.job ? it.Name : link(to.job(it.JobID, it.Namespace), it.Name)),
        "name",
      ],
      ["State", (row) => [allocationBadges(row.Alloc, row.State), restarts(row.Restarts)]],
      ["Version", ({ Alloc: it }) => it.JobVersion, "number minor"],
      !query.job && ["Namespace", ({ Alloc: it }) => it.Namespace, "minor"],
      !query.node && ["Node", ({ Alloc: it }) => link(to.node(it.NodeID), it.NodeName), "minor"],
      ["Created", ({ Alloc: it }) => relative(it.CreateTime), "minor"],
    ],
    empty: query.node
      ? ["No allocations to show"]
      : ["No allocations", "They appear here as the scheduler places them."],
  });
}

/** @param {number} many */
const restarts = (many) => many > 0 && quiet(count(many, "restart"));

/** @param {Api.AllocationStub | Api.Allocation} alloc @param {string} state As the lists name it. */
export function allocationBadges(alloc, state) {
  const { ClientStatus: status, DesiredStatus: desired, DeploymentStatus: health } = alloc;
  const isLive = ["pending", "running"].includes(status);
  return [
    badge(state),
    isLive && desired !== "run" && badge("stopping"),
    isLive && health?.Canary && badge("canary"),
    health?.Healthy === false && badge("unhealthy"),
  ];
}
