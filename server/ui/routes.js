// Which view an address leads to.

import { parameter } from "./links.js";
import { unknownPage } from "./parts/states.js";
import { allocation } from "./views/allocation.js";
import { allocations } from "./views/allocations.js";
import { deployments } from "./views/deployments.js";
import { evaluation, evaluations } from "./views/evaluations.js";
import { job } from "./views/job.js";
import { jobs } from "./views/jobs.js";
import { node } from "./views/node.js";
import { nodes } from "./views/nodes.js";
import { servers } from "./views/servers.js";
import { variable, variables } from "./views/variables.js";

/** Each takes a screen and the rest of the path, and gives a function that describes the view. */
const SECTIONS = {
  jobs: (screen, rest) => (rest ? job(screen, namedJob(rest)) : jobs(screen)),
  deployments,
  allocations: (screen, rest) => (rest ? allocation(screen, firstOf(rest)) : allocations(screen)),
  evaluations(screen, rest) {
    const id = firstOf(rest) || parameter("currentEval");
    return id ? evaluation(screen, id) : evaluations(screen);
  },
  variables(screen, rest) {
    const [, kind, path = ""] = rest.match(/^(var|path)\/(.*)$/) ?? [];
    const { name, namespace } = named(path);
    return kind === "var" ? variable(screen, name, namespace) : variables(screen, name);
  },
  clients: (screen, rest) => (rest ? node(screen, firstOf(rest)) : nodes(screen)),
  servers,
};

export function route(screen) {
  const [, first, rest] = location.pathname.match(/^\/ui\/?([^/]*)\/?(.*?)\/?$/);
  const section = first || "jobs";
  const open = Object.hasOwn(SECTIONS, section) ? SECTIONS[section] : () => unknownPage;
  return { section, view: open(screen, rest) };
}

function namedJob(path) {
  // The stock CLI escapes nothing in its hints, so a browser cuts an ID at any `?` or `#`.
  const cut = (location.search.includes("=") ? "" : location.search) + location.hash;
  const [, whole, tab] = (path + cut).match(/^(.+?)(?:\/(allocations|deployments|evaluations))?$/);
  const { name, namespace } = named(whole);
  return { id: name, namespace, tab: tab ?? "allocations" };
}

/** Reads `NAME@NAMESPACE`, or `NAME?namespace=NAMESPACE` as `nomad ui` writes it. */
function named(text) {
  const given = parameter("namespace").replace("*", "");
  const [, name, namespace] = text.match(/^(.+)@([\w-]+)$/) ?? [];
  return name && (!given || given === namespace)
    ? { name: unescape(name), namespace }
    : { name: unescape(text), namespace: given };
}

function firstOf(path) {
  return unescape(path.split("/")[0]);
}

function unescape(text) {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}
