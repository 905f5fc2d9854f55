// Variables, to read. A value is fetched with its variable, and drawn only when asked for.

import { h } from "../dom.js";
import { moment, relative } from "../format.js";
import { decode, encode, parameter, to } from "../links.js";
import { facts, heading, link, quiet, table } from "../parts/basics.js";
import { listing } from "../parts/listing.js";
import { loaded } from "../parts/states.js";

/** @param {Page} screen @param {string} rest */
export function variableSection(screen, rest) {
  const [, kind, path = "", named] = rest.match(/^(var|path)\/(.*?)(?:@([\w-]+))?\/?$/) ?? [];
  const namespace = named || parameter("namespace").replace("*", "");
  return kind === "var"
    ? variable(screen, decode(path), namespace)
    : variables(screen, decode(path));
}

/** @param {Page} screen @param {string} path */
function variables(screen, path) {
  const list = listing(screen, {
    kind: "variables",
    query: { prefix: path },
    states: ["locked"],
    keyOf: (it) => `${it.Path}@${it.Namespace}`,
    /** @type {Column<Api.Variable>[]} */
    columns: [
      ["Path", (it) => link(to.variable(it.Path, it.Namespace), it.Path), "name"],
      ["Namespace", (it) => it.Namespace],
      ["Changed", (it) => relative(it.ModifyTime), "minor"],
    ],
    empty: ["No variables", "There is none here that you may list."],
  });
  const above = path && link(to.list("variables"), "Variables");
  return () => [heading({ above, title: path ? `Variables under ${path}` : "Variables" }), list()];
}

/** @param {Page} screen @param {string} path @param {string} namespace */
function variable(screen, path, namespace) {
  /** @type {Feed<Api.Variable>} */
  const feed = screen.feed(({ watch }) => watch(`/v1/var/${encode(path)}`, { namespace }));
  const shown = new Set();
  const toggle = (/** @type {string} */ name) => () => {
    if (!shown.delete(name)) shown.add(name);
    screen.redraw();
  };
  /** @type {Column<[string, string]>[]} */
  const columns = [
    ["Key", ([name]) => name, "name"],
    ["Value", ([name, value]) => (shown.has(name) ? h("pre", value) : quiet("hidden"))],
    [
      "",
      ([name]) => h("button", { onclick: toggle(name) }, shown.has(name) ? "Hide" : "Show"),
      "number",
    ],
  ];
  return () => [
    heading({ above: link(to.list("variables"), "Variables"), title: path }),
    loaded(feed, "this variable", (it) => [
      facts([
        ["Namespace", it.Namespace],
        ["Created", moment(it.CreateTime)],
        ["Changed", moment(it.ModifyTime)],
      ]),
      table(columns, Object.entries(it.Items ?? {}), ([name]) => name),
    ]),
  ];
}
