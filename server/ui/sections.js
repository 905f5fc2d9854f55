// The sections of the page. An entry gives one its address, its place in the menu and its shortcut.

import { accessSection } from "./access/section.js";
import { allocationSection } from "./views/allocation.js";
import { deployments } from "./views/deployments.js";
import { editor } from "./views/editor.js";
import { evaluationSection } from "./views/evaluations.js";
import { events } from "./views/events.js";
import { jobSection } from "./views/job.js";
import { map } from "./views/map.js";
import { nodeSection } from "./views/node.js";
import { overview } from "./views/overview.js";
import { quotas } from "./views/quotas.js";
import { poolRebalancing } from "./views/rebalancing.js";
import { runSection } from "./views/runs.js";
import { servers } from "./views/servers.js";
import { serviceSection } from "./views/services.js";
import { variableSection } from "./views/variables.js";
import { volumeSection } from "./views/volumes.js";

/**
 * @typedef {object} Section
 * @property {string} path What follows `/ui/`, up to the next slash.
 * @property {(screen: Page, rest: string) => View} open `rest` follows that slash, still escaped.
 * @property {string} [label] Without one it is not in the menu.
 * @property {string} [key] What leads to it after `g`.
 * @property {Right} [right] Without it, the menu leaves the section out.
 * @property {string} [under] For one that is not in the menu, the path of the one to mark there.
 */

/** By the headings of the menu. @type {Record<string, Section[]>} */
export const MENU = {
  "": [{ path: "", label: "Overview", key: "o", open: overview }],
  Work: [
    { path: "jobs", label: "Jobs", key: "j", open: jobSection },
    { path: "run", under: "jobs", open: editor },
    { path: "deployments", label: "Deployments", key: "d", open: deployments },
    { path: "allocations", label: "Allocations", key: "a", open: allocationSection },
    { path: "evaluations", label: "Evaluations", key: "e", open: evaluationSection },
    { path: "runs", under: "jobs", open: runSection },
    { path: "services", label: "Services", key: "i", open: serviceSection },
    { path: "volumes", label: "Volumes", key: "u", open: volumeSection },
    { path: "variables", label: "Variables", key: "v", open: variableSection },
  ],
  Cluster: [
    { path: "clients", label: "Nodes", key: "n", open: nodeSection },
    { path: "topology", label: "Map", key: "m", open: map },
    { path: "servers", label: "Servers", key: "s", open: servers },
    { path: "events", label: "Events", key: "l", open: events },
    { path: "rebalancing", label: "Rebalancing", right: "node_pool:read", open: poolRebalancing },
    { path: "quotas", label: "Quotas", key: "q", right: "quota:read", open: quotas },
    { path: "access", label: "Access", right: "acl:write", open: accessSection },
  ],
};

export const SECTIONS = Object.values(MENU).flat();
