// The front page: whether anything is wrong, and how full the cluster is.

import { ApiError } from "../api.js";
import { h } from "../dom.js";
import { byName, count, mebibytes, megahertz, number } from "../format.js";
import { scope, to } from "../links.js";
import { optional } from "../live.js";
import { heading, link, notice, quiet, section, table, tile } from "../parts/basics.js";
import { TROUBLES } from "../parts/health.js";
import { loaded } from "../parts/states.js";
import { connection, may } from "../visitor.js";
import { jobColumns, jobKey } from "./jobs.js";
import { gauge, loadTiles, NODE_COLUMNS } from "./nodes.js";

const PAUSE_MS = 3000;
const MAX_ROWS = 10;
const NODE_TROUBLES = ["down", "disconnected", "draining"];

/**
 * Each is null if the token may not read it.
 * @typedef {object} Cluster
 * @property {Api.Listing<Api.JobRow> | null} jobs
 * @property {Api.NodeListing | null} nodes
 * @property {Api.Member[] | undefined} servers
 */

/** @param {Page} screen @returns {View} */
export function overview(screen) {
  /** @param {Reader} reader @returns {Promise<Cluster>} */
  const load = async ({ read }) => {
    const query = { namespace: scope.namespace, state: TROUBLES.join() };
    const jobs = await optional(read("/ui/data/jobs", query));
    const nodes = await optional(read("/ui/data/nodes", { state: NODE_TROUBLES.join() }));
    if (!jobs && !nodes) throw new ApiError(403, "Permission denied");
    /** @type {Api.Member[] | undefined} */
    const members = nodes ? (await read("/v1/agent/members")).Members : undefined;
    return { jobs, nodes, servers: members?.filter((it) => it.Status !== "left") };
  };
  const feed = screen.feed(load, { pause: PAUSE_MS });
  return () => [
    heading({ title: "Overview" }),
    loaded(feed, "the cluster", (cluster) => [
      verdict(cluster, feed.isStale),
      h("div.tiles", counts(cluster)),
      cluster.jobs &&
        troubled("Jobs", "jobs", cluster.jobs, jobColumns({ withNamespace: true }), jobKey),
      cluster.nodes && troubled("Nodes", "clients", cluster.nodes, NODE_COLUMNS),
      cluster.nodes && capacity(cluster.nodes),
    ]),
  ];
}

/** @param {Cluster} cluster @param {boolean} isStale */
function verdict({ jobs, nodes, servers }, isStale) {
  /** @param {string} section @param {string} noun @param {Record<string, number>} counts @param {string[]} states */
  const problems = (section, noun, counts, states) =>
    states
      .filter((state) => counts[state] > 0)
      .map((state) => ({
        isBad: ["failing", "failed", "down"].includes(state),
        text: link(to.list(section, { state }), `${count(counts[state], noun)} ${state}`),
      }));
  const failed = servers?.filter((it) => it.Status === "failed").length ?? 0;
  const all = [
    ...problems("servers", "server", { failed }, ["failed"]),
    ...problems("clients", "node", nodes?.Counts ?? {}, NODE_TROUBLES),
    ...problems("jobs", "job", jobs?.Counts ?? {}, TROUBLES),
  ];
  const limits = [
    scope.namespace !== "*" && `Only the jobs of ${scope.namespace} are counted.`,
    !may("management") && jobs && "Only the jobs that your token may list are counted.",
    !jobs && "Your token may not list jobs.",
    !nodes && "Your token may not read nodes or servers.",
  ];
  const remark = quiet(limits.filter(Boolean).join(" "));
  if (all.length > 0) {
    const links = all.map(({ text }, at) => [at > 0 && ", ", text]);
    const tone = all.some(({ isBad }) => isBad) ? "bad" : "warn";
    return notice(tone, "Needs attention:", links, ". ", remark);
  }
  // Old news is no assurance, and the shell says why it is old.
  return !isStale && connection().state === "live" && notice("good", "Nothing is wrong.", remark);
}

/** @param {Cluster} cluster */
function counts({ jobs, nodes, servers }) {
  /** @param {Record<string, number>} counts @param {string[]} [states] */
  const sum = (counts, states = Object.keys(counts)) =>
    states.reduce((total, state) => total + (counts[state] ?? 0), 0);
  /** @param {string} name @param {string} section @param {number} many @param {number} total @param {string} remark */
  const share = (name, section, many, total, remark) =>
    tile(name, link(to.list(section), `${number(many)} of ${number(total)}`), quiet(remark));
  const alive = servers?.filter((it) => it.Status === "alive").length ?? 0;
  const allJobs = sum(jobs?.Counts ?? {});
  return [
    jobs && share("Jobs", "jobs", allJobs - sum(jobs.Counts, TROUBLES), allJobs, "doing well"),
    nodes &&
      share("Nodes", "clients", sum(nodes.Counts, ["ready"]), sum(nodes.Counts), "taking work"),
    servers && share("Servers", "servers", alive, servers.length, "answering"),
  ];
}

/**
 * @template Row
 * @param {string} name @param {string} path @param {Api.Listing<Row>} found
 * @param {Column<Row>[]} columns @param {(row: Row) => string} [keyOf]
 */
function troubled(name, path, { Rows: rows, Matching: matching }, columns, keyOf) {
  return (
    matching > 0 &&
    section(
      `${name} that need attention`,
      table(columns, rows.slice(0, MAX_ROWS), keyOf),
      matching > MAX_ROWS && h("p", link(to.list(path), `and ${number(matching - MAX_ROWS)} more`)),
    )
  );
}

/** @param {Api.NodeListing} nodes */
function capacity({ Load: load, Pools: pools }) {
  const names = Object.keys(pools).sort(byName);
  /** @type {Column<string>[]} */
  const columns = [
    ["Node pool", (name) => link(to.list("clients", { search: name }), name), "name"],
    ["CPU", (name) => gauge(pools[name].CPU, megahertz)],
    ["Memory", (name) => gauge(pools[name].Memory, mebibytes)],
    ["Allocations", (name) => number(pools[name].Allocs), "number"],
  ];
  return section(
    "Capacity",
    h("div.tiles", loadTiles(load)),
    names.length > 1 && table(columns, names, (name) => name),
  );
}
