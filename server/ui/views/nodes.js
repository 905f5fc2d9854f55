// All nodes.

import { h } from "../dom.js";
import { mebibytes, megahertz, number } from "../format.js";
import { to } from "../links.js";
import { badge, bar, heading, link, percent, quiet, tile } from "../parts/basics.js";
import { listing } from "../parts/listing.js";

/** @typedef {(amount: number) => string} Unit */

/** A node's load changes without the node, so a read does not wait long for the latter. */
export const LOAD_WAIT_SECONDS = 3;
export const NODE_STATES = [
  "ready",
  "draining",
  "ineligible",
  "initializing",
  "disconnected",
  "down",
];

/** @type {Column<Api.NodeRow>[]} */
export const NODE_COLUMNS = [
  ["Node", (node) => link(to.node(node.ID), node.Name), "name"],
  ["State", (node) => badge(node.State)],
  ["CPU", (node) => gauge(node.Load.CPU, megahertz)],
  ["Memory", (node) => gauge(node.Load.Memory, mebibytes)],
  ["Allocations", (node) => number(node.Load.Allocs), "number minor"],
  ["Datacenter", (node) => node.Datacenter, "minor"],
  ["Pool", (node) => [node.NodePool, node.NodeClass && quiet(` · ${node.NodeClass}`)], "minor"],
];

/** @param {Page} screen */
export function nodes(screen) {
  const list = listing(screen, {
    kind: "nodes",
    wait: LOAD_WAIT_SECONDS,
    states: NODE_STATES,
    summary: (/** @type {Api.NodeListing} */ found) => h("div.tiles", loadTiles(found.Load)),
    columns: NODE_COLUMNS,
    empty: ["No nodes", "A worker or a stock Nomad client appears here when it registers."],
  });
  return () => [heading({ title: "Nodes" }), list()];
}

/** @param {Api.Load} load */
export function loadTiles({ Allocs: allocs, CPU: cpu, Memory: memory }) {
  return [
    tile("Allocations", number(allocs), quiet("starting or running")),
    shareTile("CPU allocated", cpu, megahertz),
    shareTile("Memory allocated", memory, mebibytes),
  ];
}

/** @param {string} name @param {Api.Share} share @param {Unit} unit */
export function shareTile(name, share, unit) {
  return tile(name, percent(share.Used, share.Total), meter(share), quiet(inWords(share, unit)));
}

/** @param {Api.Share} share @param {Unit} unit */
export function gauge(share, unit) {
  return h(
    "span.gauge",
    { title: inWords(share, unit) },
    meter(share),
    percent(share.Used, share.Total),
  );
}

/** @param {Api.Share} share */
function meter({ Used: used, Total: total }) {
  return bar([[used > 0.9 * total ? "warn" : "accent", used]], Math.max(used, total));
}

/** @param {Api.Share} share @param {Unit} unit */
function inWords(share, unit) {
  return `${unit(share.Used)} of ${unit(share.Total)}`;
}
