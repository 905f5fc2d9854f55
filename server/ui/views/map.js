// A map of all nodes, and what one page of them holds.

import { h } from "../dom.js";
import { count, mebibytes, megahertz, shortId } from "../format.js";
import { parameter, setParameters, to } from "../links.js";
import { badge, heading, link, percent, quiet, select, toneOf } from "../parts/basics.js";
import { listing } from "../parts/listing.js";
import { LOAD_WAIT_SECONDS, NODE_STATES } from "./nodes.js";

/** @typedef {"Memory" | "CPU"} Resource */

const UNITS = { CPU: megahertz, Memory: mebibytes };
/** The shades of a ready node, by the percentage from which each applies. */
const SHADES = [0, 1, 25, 50, 75, 90];
/** The distance between squares in pixels, for up to so many nodes. */
const PITCHES = [
  [200, 24],
  [2000, 14],
  [Infinity, 8],
];
/** The answer grows with the cluster, so it is asked for less often than a list. */
const PAUSE_MS = 4000;

/** @param {Page} screen @returns {View} */
export function map(screen) {
  /** @type {Resource} */
  let resource = parameter("by") === "CPU" ? "CPU" : "Memory";
  /** The place among all nodes of the one that was clicked, and of the first in the table. */
  let [picked, firstRow] = [-1, 0];
  /** @type {Api.NodeMap | undefined} */
  let latest;
  let [width, scrollsToPicked] = [0, false];
  const observer = new ResizeObserver(([{ contentRect }]) => {
    width = contentRect.width;
    screen.redraw();
  });
  screen.signal.addEventListener("abort", () => observer.disconnect());

  /** @param {Api.NodeMap} found @param {(page: number) => void} turn */
  const overview = (found, turn) => {
    [latest, firstRow] = [found, found.Page * found.PerPage];
    const pitch = PITCHES.find(([most]) => found.Matching <= most)?.[1] ?? 0;
    const layout = { pitch, columns: Math.max(Math.floor(width / pitch), 1), resource };
    let count = 0;
    const zones = found.Zones.map((zone) => {
      const first = count;
      count += zone.Names.length;
      const isPaged = found.Matching > found.PerPage;
      const marked = isPaged ? found.Rows.map((_, row) => firstRow + row - first) : [];
      return squares(zone, layout, marked, (place) => {
        [picked, scrollsToPicked] = [first + place, true];
        turn(Math.floor(picked / found.PerPage));
      });
    });
    const rendered = (/** @type {Element} */ it) => observer.observe(it);
    return (
      zones.length > 0 && h("div.card.map", { rendered }, width > 0 && zones, legend(resource))
    );
  };

  /** @param {Api.Holder} holder */
  const name = (holder) => {
    const { Node: node } = holder;
    const isPicked = latest?.Rows[picked - firstRow] === holder;
    const rendered = (/** @type {Element} */ it) => {
      if (!isPicked || !scrollsToPicked) return;
      scrollsToPicked = false;
      // The rows below it are not drawn yet.
      queueMicrotask(() => it.scrollIntoView({ block: "center" }));
    };
    return h(
      "div.holder",
      { class: isPicked && "picked", rendered },
      link(to.node(node.ID), node.Name),
      node.State !== "ready" && badge(node.State),
      quiet(count(node.Load.Allocs, "allocation")),
    );
  };

  const list = listing(screen, {
    kind: "nodes",
    route: "map",
    wait: LOAD_WAIT_SECONDS,
    pause: PAUSE_MS,
    states: NODE_STATES,
    summary: overview,
    keyOf: (holder) => holder.Node.ID,
    /** @type {Column<Api.Holder>[]} */
    columns: [
      ["Node", name, "name"],
      [
        "Holds",
        (holder) => [holdings(holder, "CPU"), holdings(holder, "Memory"), jobsOn(holder)],
        "holds",
      ],
    ],
    empty: ["No nodes", "A worker or a stock Nomad client appears here when it registers."],
  });
  const choose = (/** @type {string} */ chosen) => {
    resource = chosen === "CPU" ? "CPU" : "Memory";
    setParameters({ by: chosen });
    screen.redraw();
  };
  return () => {
    const actions = h("div.toolbar", select("Shade by", ["Memory", "CPU"], resource, choose));
    return [heading({ title: "Map", actions }), list()];
  };
}

/** @param {string} state @param {number} share */
function shadeOf(state, share) {
  return state === "ready" ? `shade-${SHADES.findLastIndex((it) => share >= it)}` : toneOf(state);
}

/**
 * All squares of one colour are one path, so that 10,000 nodes are a dozen elements.
 * @param {Api.Zone} zone @param {{ pitch: number, columns: number, resource: Resource }} layout
 * @param {number[]} marked The places of the nodes that are in the table.
 * @param {(place: number) => void} pick
 */
function squares(zone, { pitch, columns, resource }, marked, pick) {
  const { Names: names, States: states } = zone;
  /** @param {number} place @param {number} side */
  const square = (place, side) => {
    const corner = [place % columns, Math.floor(place / columns)];
    return `M${corner.map((it) => it * pitch + (pitch - side) / 2)}h${side}v${side}h-${side}z`;
  };
  /** @type {Record<string, string>} */
  const paths = { marked: marked.map((it) => (it in names ? square(it, pitch) : "")).join("") };
  for (const [place, state] of states.entries()) {
    const shade = shadeOf(state, zone[resource][place]);
    paths[shade] = (paths[shade] ?? "") + square(place, pitch - 2);
  }
  /** @param {MouseEvent} event */
  const placeOf = ({ currentTarget: target, clientX, clientY }) => {
    const { left, top } = /** @type {Element} */ (target).getBoundingClientRect();
    return Math.floor((clientY - top) / pitch) * columns + Math.floor((clientX - left) / pitch);
  };
  const pointer = {
    onclick: (/** @type {MouseEvent} */ event) => placeOf(event) in names && pick(placeOf(event)),
    onmousemove(/** @type {MouseEvent} */ event) {
      const at = placeOf(event);
      const text = `${names[at]}: ${states[at]}, CPU ${zone.CPU[at]}%, memory ${zone.Memory[at]}%`;
      /** @type {HTMLElement} */ (event.currentTarget).title = at in names ? text : "";
    },
  };
  const size = {
    width: Math.min(names.length, columns) * pitch,
    height: Math.ceil(names.length / columns) * pitch,
  };
  const shapes = Object.entries(paths).map(([shade, d]) =>
    h("path", { key: shade, class: shade, d }),
  );
  return h(
    "div.zone",
    { key: JSON.stringify([zone.Datacenter, zone.NodePool]) },
    h("h3", zone.Datacenter, quiet(` · ${zone.NodePool} · ${count(names.length, "node")}`)),
    h("div.squares", pointer, h("svg", { ...size, "aria-hidden": "true" }, shapes)),
  );
}

/** @param {Resource} resource */
function legend(resource) {
  const swatch = (/** @type {string} */ shade) => h("i", { class: shade });
  const shades = SHADES.map((share) => swatch(shadeOf("ready", share)));
  return h(
    "div.legend",
    h("span", `${resource} allocated: none `, shades, " all"),
    h("span", swatch("warn"), " draining, ineligible or disconnected"),
    h("span", swatch("busy"), " initializing"),
    h("span", swatch("bad"), " down"),
  );
}

/** @param {Api.Holder} holder @param {Resource} resource */
function holdings({ Node: { Load: load }, Allocs: allocs }, resource) {
  const [{ Used: used, Total: total }, unit] = [load[resource], UNITS[resource]];
  const width = (/** @type {number} */ part) => `${(100 * part) / Math.max(used, total, 1)}%`;
  const blocks = allocs.map((it) => {
    const attributes = {
      key: it.ID,
      href: to.allocation(it.ID),
      title: `${jobOf(it)}: ${shortId(it.ID)}, ${it.ClientStatus}, ${unit(it[resource])}`,
      class: it.ClientStatus !== "running" && "unsettled",
      tabindex: resource === "CPU" && -1,
      style: { width: width(it[resource]), "--hue": hueOf(it) },
    };
    return h("a", attributes, it.JobID);
  });
  const others = load.Allocs - allocs.length;
  const rest = {
    title: "These are too many to show, or your token may not read them.",
    style: { width: width(allocs.reduce((left, it) => left - it[resource], used)) },
  };
  return h(
    "div.holdings",
    quiet(resource),
    h("div.blocks", blocks, others > 0 && h("span", rest, `${others} more`)),
    h("span", { title: `${unit(used)} of ${unit(total)}` }, percent(used, total)),
  );
}

/** Names them, since a small block has no room for that. @param {Api.Holder} holder */
function jobsOn({ Allocs: allocs }) {
  const jobs = [...new Map(allocs.map((it) => [jobOf(it), it]))].map(([job, first]) => {
    const many = allocs.filter((it) => jobOf(it) === job).length;
    const href = to.job(first.JobID, first.Namespace);
    const attributes = { key: job, href, title: job, style: { "--hue": hueOf(first) } };
    return h("a", attributes, first.JobID, many > 1 && ` ×${many}`);
  });
  return h("div.held-jobs", jobs);
}

/** @param {Api.HeldAllocation} alloc */
const jobOf = (alloc) => `${alloc.JobID} in ${alloc.Namespace}`;

/** A job has the same colour on every node. @param {Api.HeldAllocation} alloc */
function hueOf(alloc) {
  return String(
    [...jobOf(alloc)].reduce((sum, it) => (sum * 31 + it.charCodeAt(0) * 137) % 359, 0),
  );
}
