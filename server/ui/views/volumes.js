// Host and CSI volumes, and the allocations that hold them.

import { h } from "../dom.js";
import { bytes, count, moment, shortId } from "../format.js";
import { decode, encode, parameter, to } from "../links.js";
import { badge, facts, heading, idLink, link, quiet, section } from "../parts/basics.js";
import { listing } from "../parts/listing.js";
import { pagedTable, subline } from "../parts/rows.js";
import { loaded, unknownPage } from "../parts/states.js";
import { tabs } from "../parts/tabs.js";
import { may } from "../visitor.js";
import { allocationBadges } from "./allocations.js";

/** A volume's holders and its plugin change without it, so a read does not wait long. */
const WAIT_SECONDS = 3;
/** Any of these lets a token read one CSI volume. @type {Right[]} */
const CSI_READERS = ["csi-read-volume", "csi-mount-volume", "read-job"];

/** @param {string} state @returns {Tone} */
const tone = (state) => (state === "ready" ? "good" : state === "pending" ? "busy" : "bad");

/** @param {string} state */
const stateBadge = (state) => badge(state, tone(state));

/** @param {Api.CsiVolumeStub} volume */
const csiState = (volume) => (volume.Schedulable ? "ready" : "unavailable");

/** @param {Page} screen @param {string} rest @returns {View} */
export function volumeSection(screen, rest) {
  if (!rest) {
    const lists = tabs(screen, [
      { name: "host", open: hostVolumes },
      { name: "CSI", open: csiVolumes },
    ]);
    return () => [heading({ title: "Volumes" }), lists(null)];
  }
  const [, kind, id] = rest.match(/^(host|csi)\/(.+)$/) ?? [];
  if (!kind) return unknownPage;
  const namespace = parameter("namespace").replace("*", "");
  return (kind === "host" ? hostVolume : csiVolume)(screen, decode(id), namespace);
}

/** @param {Page} screen */
function hostVolumes(screen) {
  /** @param {Api.HostVolumeRow} row */
  const holders = ({ Holders: holders, Claims: claims }) => [
    holders > 0 ? count(holders, "allocation") : quiet("nobody"),
    subline(claims > 0 && count(claims, "sticky claim")),
  ];
  return listing(screen, {
    kind: "host volumes",
    route: "host-volumes",
    wait: WAIT_SECONDS,
    states: ["unavailable", "pending", "ready"],
    tone,
    keyOf: (row) => row.Volume.ID,
    /** @type {Column<Api.HostVolumeRow>[]} */
    columns: [
      ["Volume", ({ Volume: it }) => link(to.volume("host", it.ID, it.Namespace), it.Name), "name"],
      ["State", (row) => stateBadge(row.Volume.State)],
      ["Held by", holders],
      ["Node", nodeOf, "minor"],
      ["Size", ({ Volume: it }) => it.CapacityBytes > 0 && bytes(it.CapacityBytes), "number minor"],
      ["Namespace", (row) => row.Volume.Namespace, "minor"],
    ],
    empty: ["No host volumes", "Those that are only in a node's configuration are not listed."],
  });
}

/** Its name is given only to those who may read nodes. @param {Api.HostVolumeRow} row */
function nodeOf({ Volume: { NodeID: id }, NodeName: name }) {
  return name ? link(to.node(id), name) : h("span.id", shortId(id));
}

/** @param {Page} screen */
function csiVolumes(screen) {
  /** @param {Api.CsiVolumeStub} volume */
  const name = ({ ID: id, Namespace: namespace }) =>
    CSI_READERS.some((right) => may(right, namespace))
      ? link(to.volume("csi", id, namespace), id)
      : id;
  /** @param {Api.CsiVolumeStub} volume */
  const holders = ({ CurrentWriters: writers, CurrentReaders: readers }) =>
    [writers > 0 && count(writers, "writer"), readers > 0 && count(readers, "reader")]
      .filter(Boolean)
      .join(", ") || quiet("nobody");
  return listing(screen, {
    kind: "CSI volumes",
    route: "csi-volumes",
    wait: WAIT_SECONDS,
    states: ["unavailable", "ready"],
    tone,
    keyOf: (it) => `${it.ID}@${it.Namespace}`,
    /** @type {Column<Api.CsiVolumeStub>[]} */
    columns: [
      ["Volume", name, "name"],
      ["State", (it) => stateBadge(csiState(it))],
      ["Held by", holders],
      ["Plugin", (it) => it.PluginID, "minor"],
      ["Namespace", (it) => it.Namespace, "minor"],
    ],
    empty: ["No CSI volumes", "Make one with ", h("code", "drover volume create FILE"), "."],
  });
}

/**
 * @param {Page} screen @param {Column<Api.AllocationStub>} [more]
 * @returns {(allocs: Api.AllocationStub[]) => Child}
 */
function holderSection(screen, more = false) {
  /** @type {Column<Api.AllocationStub>[]} */
  const columns = [
    ["ID", (it) => idLink(to.allocation, it.ID)],
    ["Name", (it) => link(to.job(it.JobID, it.Namespace), it.Name), "name"],
    ["State", (it) => allocationBadges(it, it.ClientStatus)],
    more,
    ["Node", (it) => link(to.node(it.NodeID), it.NodeName), "minor"],
  ];
  const rows = pagedTable(screen, columns);
  return (allocs) =>
    section("Held by", allocs.length > 0 ? rows(allocs) : quiet("No allocation holds it."));
}

/** @param {Page} screen @param {string} id @param {string} namespace @returns {View} */
function hostVolume(screen, id, namespace) {
  const feed = screen.feed(async ({ watch, read }) => {
    /** @type {Api.HostVolume} */
    const volume = await watch(`/v1/volume/host/${encode(id)}`, { namespace }, WAIT_SECONDS);
    const own = { namespace: volume.Namespace };
    /** @type {Api.HostVolumeClaim[]} */
    const claims = await read("/v1/volumes/claims", { ...own, filter: `VolumeID == "${id}"` });
    /** @type {Api.HostVolumeRow[]} */
    const [row] = (await read("/ui/data/host-volumes", { ...own, search: id })).Rows;
    return { volume, claims, row };
  });
  const holders = holderSection(screen);
  /** @type {Column<Api.HostVolumeClaim>[]} */
  const claimColumns = [
    ["Kept for", (it) => link(to.job(it.JobID, it.Namespace), it.AllocName), "name"],
    ["Last allocation", (it) => idLink(to.allocation, it.AllocID)],
  ];
  const claimTable = pagedTable(screen, claimColumns);
  return () => [
    heading({
      above: link(to.list("volumes"), "Host volumes"),
      title: feed.value?.volume.Name ?? id,
      state: feed.value && stateBadge(feed.value.volume.State),
    }),
    loaded(feed, "this volume", ({ volume, claims, row }) => [
      facts([
        ["ID", h("span.id", volume.ID)],
        ["Namespace", volume.Namespace],
        ["Node", row && nodeOf(row)],
        ["Path", volume.HostPath && h("span.id", volume.HostPath)],
        ["Size", volume.CapacityBytes > 0 && bytes(volume.CapacityBytes)],
        ["Plugin", volume.PluginID],
        ["Access", volume.RequestedCapabilities?.map((it) => it.AccessMode).join(", ")],
        ["Created", moment(volume.CreateTime)],
      ]),
      holders(volume.Allocations ?? []),
      claims.length > 0 && section("Sticky claims", claimTable(claims)),
    ]),
  ];
}

/** @param {Page} screen @param {string} id @param {string} namespace @returns {View} */
function csiVolume(screen, id, namespace) {
  /** @type {Feed<Api.CsiVolume>} */
  const feed = screen.feed(({ watch }) =>
    watch(`/v1/volume/csi/${encode(id)}`, { namespace }, WAIT_SECONDS),
  );
  const holders = holderSection(screen, [
    "Use",
    (alloc) => (alloc.ID in (feed.value?.WriteAllocs ?? {}) ? "writes" : "reads"),
  ]);
  return () => [
    heading({
      above: link(to.list("volumes", { tab: "CSI" }), "CSI volumes"),
      title: id,
      state: feed.value && stateBadge(csiState(feed.value)),
    }),
    loaded(feed, "this volume", (it) => [
      facts([
        ["Name", it.Name !== it.ID && it.Name],
        ["Namespace", it.Namespace],
        ["Plugin", [it.PluginID, it.Provider && quiet(` · ${it.Provider}`)]],
        [
          "Healthy controllers",
          it.ControllerRequired && `${it.ControllersHealthy} of ${it.ControllersExpected}`,
        ],
        ["Healthy nodes", `${it.NodesHealthy} of ${it.NodesExpected}`],
        ["External ID", it.ExternalID],
        ["Size", it.Capacity > 0 && bytes(it.Capacity)],
        ["Access", it.AccessMode],
        ["Created", moment(it.CreateTime)],
      ]),
      holders(it.Allocations),
    ]),
  ];
}
