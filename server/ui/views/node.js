// One node, and draining it.

import { ApiError } from "../api.js";
import { h } from "../dom.js";
import { byName, mebibytes, megahertz, relative } from "../format.js";
import { encode, to } from "../links.js";
import { badge, facts, heading, link, section, table, timeline } from "../parts/basics.js";
import { drainButtons, draining, unreadable } from "../parts/drain.js";
import { findById } from "../parts/lookup.js";
import { loaded, nodeSilence } from "../parts/states.js";
import { allocationList } from "./allocations.js";
import { LOAD_WAIT_SECONDS, loadTiles, nodes, shareTile } from "./nodes.js";

const STATS_PACE = { pause: 3000, patience: 3000 };

/** @param {Page} screen @param {string} rest */
export function nodeSection(screen, rest) {
  return rest ? findById(screen, "nodes", rest, (id) => node(screen, id)) : nodes(screen);
}

/** @param {Page} screen @param {string} id */
function node(screen, id) {
  const path = `/v1/node/${encode(id)}`;
  /** @type {Api.Node} */
  let latest;
  const feed = screen.feed(async ({ watch, read }) => {
    latest = await watch(path, {}, LOAD_WAIT_SECONDS);
    /** @type {Api.NodeListing} */
    const {
      Rows: [row],
      HiddenAllocs: hidden,
    } = await read("/ui/data/nodes", { node: id });
    if (!row) throw new ApiError(404, "node not found");
    /** @type {Api.Drain | false} */
    const drain = latest.Drain && (await read(`${path}/drain`));
    return { row, hidden, drain };
  });
  /** @type {Feed<Api.NodeStats>} */
  const stats = screen.feed(({ read }) => read("/v1/client/stats", { node_id: id }), STATS_PACE);
  const allocations = allocationList(screen, { node: id, namespace: "*" });
  return () => [
    heading({
      above: link(to.list("clients"), "Nodes"),
      title: latest?.Name ?? id,
      state: feed.value && badge(feed.value.row.State),
      actions: feed.value && drainButtons(() => latest, feed.value.row.Load.Allocs),
    }),
    loaded(feed, "this node", ({ row, hidden, drain }) => [
      summary(latest),
      nodeSilence(stats, "Its measured use is from then."),
      h(
        "div.tiles",
        loadTiles(row.Load),
        stats.value &&
          h("div.together", { class: stats.isStale && "stale" }, measured(latest, stats.value)),
      ),
      drain && draining(drain),
      section("Allocations", allocations(), unreadable(hidden, row.Load.Allocs > hidden)),
      section("Events", h("div.card", events(latest))),
      properties("Meta", latest.Meta),
      properties("Attributes", latest.Attributes),
    ]),
  ];
}

/** @param {Api.Node} node */
function summary(node) {
  const drivers = Object.keys(node.Drivers).filter((name) => node.Drivers[name].Healthy);
  return facts([
    ["ID", h("span.id", node.ID)],
    ["Address", node.HTTPAddr || node.Attributes["unique.network.ip-address"]],
    ["Datacenter", node.Datacenter],
    ["Pool", node.NodePool],
    ["Class", node.NodeClass],
    ["Version", node.Attributes["nomad.version"]],
    ["Healthy drivers", drivers.join(", ") || "none"],
    [
      "Last drain",
      !node.Drain &&
        node.LastDrain && [`${node.LastDrain.Status} `, relative(node.LastDrain.UpdatedAt)],
    ],
  ]);
}

/** @param {Api.Node} node @param {Api.NodeStats} stats */
function measured(node, { CPUTicksConsumed: ticks, Memory: memory }) {
  return [
    shareTile("CPU in use", { Used: ticks, Total: node.NodeResources.Cpu.CpuShares }, megahertz),
    shareTile(
      "Memory in use",
      { Used: memory.Used / 2 ** 20, Total: memory.Total / 2 ** 20 },
      mebibytes,
    ),
  ];
}

/** @param {Api.Node} node */
function events(node) {
  return timeline(
    node.Events.map((event) => ({ time: event.Timestamp, text: event.Message })).reverse(),
  );
}

/** @param {string} title @param {Record<string, string>} values */
function properties(title, values) {
  /** @type {Column<[string, string]>[]} */
  const columns = [
    ["Name", ([name]) => name, "id"],
    ["Value", ([, value]) => value],
  ];
  const rows = Object.entries(values).sort(([a], [b]) => byName(a, b));
  return (
    rows.length > 0 &&
    h(
      "details",
      { key: title },
      h("summary", title),
      table(columns, rows, ([name]) => name),
    )
  );
}
