// One node, and draining it.

import { write } from "../api.js";
import { h } from "../dom.js";
import { count, mebibytes, megahertz, relative } from "../format.js";
import { encode, to } from "../links.js";
import {
  badge,
  button,
  facts,
  heading,
  idLink,
  link,
  section,
  table,
  timeline,
} from "../parts/basics.js";
import { confirm } from "../parts/dialog.js";
import { findById } from "../parts/lookup.js";
import { loaded } from "../parts/states.js";
import { allocationList } from "./allocations.js";
import { LOAD_WAIT_SECONDS, loadTiles, nodes, shareTile } from "./nodes.js";

const MINUTE = 60e9;
/** @type {[nanoseconds: number, label: string][]} */
const DEADLINES = [
  [60 * MINUTE, "After 1 hour"],
  [10 * MINUTE, "After 10 minutes"],
  [24 * 60 * MINUTE, "After 24 hours"],
  [0, "Never"],
  [-1, "At once"],
];

/** @param {Page} screen @param {string} rest */
export function nodeSection(screen, rest) {
  return rest ? findById(screen, "nodes", rest, (id) => node(screen, id)) : nodes(screen);
}

/** @param {Page} screen @param {string} id */
function node(screen, id) {
  const path = `/v1/node/${encode(id)}`;
  /** @type {Feed<{ node: Api.Node, row: Api.NodeRow, drain: Api.Drain | false }>} */
  const feed = screen.feed(async ({ watch, read }) => {
    const node = await watch(path, {}, LOAD_WAIT_SECONDS);
    const [row] = (await read("/ui/data/nodes", { node: id })).Rows;
    return row && { node, row, drain: node.Drain && (await read(`${path}/drain`)) };
  });
  // A node that is down, or a token that may not ask it, leaves the view without these.
  const measure = (/** @type {Reader} */ { read }) =>
    read("/v1/client/stats", { node_id: id }).catch(() => null);
  const stats = screen.feed(measure, { pause: 5000 });
  const allocations = allocationList(screen, { node: id, namespace: "*" });
  return () => [
    heading({
      above: link(to.list("clients"), "Nodes"),
      title: feed.value?.node.Name ?? id,
      state: feed.value && badge(feed.value.row.State),
      actions: feed.value && actions(path, feed.value),
    }),
    loaded(feed, "this node", ({ node, row, drain }) => [
      summary(node),
      h("div.tiles", loadTiles(row.Load), stats.value && measured(node, stats.value)),
      drain && draining(drain),
      section("Allocations", allocations()),
      section("Events", h("div.card", events(node))),
      properties("Meta", node.Meta),
      properties("Attributes", node.Attributes),
    ]),
  ];
}

/** @param {Api.Node} node */
function summary(node) {
  const drivers = Object.keys(node.Drivers).filter((name) => node.Drivers[name].Healthy);
  return facts([
    ["ID", h("span.id", node.ID)],
    ["Address", node.HTTPAddr],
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

/** @param {Api.Drain} drain */
function draining({ DrainStrategy: drain, Waiting: waiting }) {
  if (!drain) return null;
  const deadline = relative(drain.ForceDeadline);
  /** @type {Column<(typeof waiting)[number]>[]} */
  const columns = [
    ["Allocation", (it) => idLink(to.allocation, it.AllocID)],
    ["Job", (it) => link(to.job(it.JobID, it.Namespace), it.JobID), "name"],
    ["Why it is still here", (it) => it.Reason],
  ];
  return h(
    "section.card.warn",
    h("h2", "Draining"),
    h(
      "p",
      "It began ",
      relative(drain.StartedAt),
      deadline ? [". What is left is stopped ", deadline, "."] : ", and has no deadline.",
    ),
    waiting.length > 0 && table(columns, waiting, (it) => it.AllocID),
  );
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
  const rows = Object.entries(values);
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

/** @param {string} path @param {{ node: Api.Node, row: Api.NodeRow }} shown */
function actions(path, { node, row }) {
  if (node.Drain) return button("Cancel drain", () => cancelDrain(path, node));
  return [
    node.SchedulingEligibility === "ineligible" &&
      button("Mark eligible", () => markEligible(path, node)),
    button("Drain", () => drain(path, node, row.Load.Allocs), "danger"),
  ];
}

/** @param {string} path @param {Api.Node} node @param {number} allocs */
function drain(path, node, allocs) {
  const options = DEADLINES.map(([span, label]) => h("option", { value: String(span) }, label));
  confirm({
    title: `Drain ${node.Name}?`,
    body: [
      h(
        "p",
        `This stops its ${count(allocs, "allocation")}, and has other nodes take over. It takes no work until it is marked eligible.`,
      ),
      h(
        "label.field",
        h("span", "Stop whatever is left"),
        h("select", { name: "deadline" }, options),
      ),
      h(
        "label.check",
        h("input", { name: "spare", type: "checkbox" }),
        "Leave system jobs running",
      ),
    ],
    verb: "Drain",
    async act({ deadline, spare }) {
      const spec = { Deadline: Number(deadline), IgnoreSystemJobs: Boolean(spare) };
      await write("PUT", `${path}/drain`, {}, { DrainSpec: spec });
      return `Draining ${node.Name}.`;
    },
  });
}

/** @param {string} path @param {Api.Node} node */
function cancelDrain(path, node) {
  confirm({
    title: `Cancel the drain of ${node.Name}?`,
    body: h("p", "It takes work again. What has moved stays where it is."),
    verb: "Cancel drain",
    kind: "primary",
    async act() {
      await write("PUT", `${path}/drain`, {}, { DrainSpec: null, MarkEligible: true });
      return `Canceled the drain of ${node.Name}.`;
    },
  });
}

/** @param {string} path @param {Api.Node} node */
function markEligible(path, node) {
  confirm({
    title: `Mark ${node.Name} eligible?`,
    body: h("p", "The scheduler may then place work on it."),
    verb: "Mark eligible",
    kind: "primary",
    async act() {
      await write("PUT", `${path}/eligibility`, {}, { Eligibility: "eligible" });
      return `${node.Name} is eligible.`;
    },
  });
}
