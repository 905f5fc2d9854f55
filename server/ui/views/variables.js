// Variables. A value is fetched with its variable, and drawn only when asked for.

import { h } from "../dom.js";
import { moment, relative } from "../format.js";
import { decode, encode, parameter, to } from "../links.js";
import { action, badge, facts, heading, link, quiet, table } from "../parts/basics.js";
import { listing } from "../parts/listing.js";
import { loaded } from "../parts/states.js";
import { createVariable, deleteVariable, editVariable } from "../parts/variable-editor.js";
import { visitor } from "../visitor.js";

/** @param {Page} screen @param {string} rest */
export function variableSection(screen, rest) {
  const [, kind, path = "", named] = rest.match(/^(var|path)\/(.*?)(?:@([\w-]+))?\/?$/) ?? [];
  const namespace = named || parameter("namespace").replace("*", "");
  return kind === "var"
    ? variable(screen, decode(path), namespace)
    : variables(screen, decode(path));
}

/** @param {Api.Variable} variable */
const lockBadge = (variable) => variable.Lock && badge("locked");

/** @param {Page} screen @param {string} path */
function variables(screen, path) {
  const list = listing(screen, {
    kind: "variables",
    query: { prefix: path },
    states: ["locked"],
    keyOf: (it) => `${it.Path}@${it.Namespace}`,
    /** @type {Column<Api.Variable>[]} */
    columns: [
      [
        "Path",
        (it) => [link(to.variable(it.Path, it.Namespace), it.Path), " ", lockBadge(it)],
        "name",
      ],
      ["Namespace", (it) => it.Namespace],
      ["Changed", (it) => relative(it.ModifyTime), "minor"],
    ],
    empty: ["No variables", "There is none here that you may list."],
  });
  const above = path && link(to.list("variables"), "Variables");
  const title = path ? `Variables under ${path}` : "Variables";
  const create = () => createVariable(screen, path);
  return () => {
    const actions = action("New variable", create, { right: "variable:write", kind: "primary" });
    return [heading({ above, title, actions }), list()];
  };
}

/** @param {Page} screen @param {string} path @param {string} namespace */
function variable(screen, path, namespace) {
  /** What the token may do at this very path. @type {string[]} */
  let rights = [];
  /** @type {Feed<Api.Variable>} */
  const feed = screen.feed(async ({ watch, read }) => {
    const found = await watch(`/v1/var/${encode(path)}`, { namespace });
    rights = (await read("/ui/data/visitor", { namespace, variable: path })).Variable;
    return found;
  });
  /** @param {Api.Variable} seen */
  const buttons = (seen) => {
    const latest = () => feed.value;
    /** Only the holder of a lock can change its variable. @param {string} right */
    const can = (right) => !seen.Lock && (visitor()?.IsManagement || rights.includes(right));
    return [
      can("write") &&
        action("Edit", () => editVariable(screen, seen, latest), { right: "variable:write" }),
      can("destroy") &&
        action("Delete", () => deleteVariable(seen, latest), {
          right: "variable:destroy",
          kind: "danger",
        }),
    ];
  };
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
    heading({
      above: link(to.list("variables"), "Variables"),
      title: path,
      state: feed.value && lockBadge(feed.value),
      actions: feed.value && buttons(feed.value),
    }),
    loaded(feed, "this variable", (it) => [
      facts([
        ["Namespace", it.Namespace],
        ["Created", moment(it.CreateTime)],
        ["Changed", moment(it.ModifyTime)],
        ["Lock", it.Lock && "Only its holder can change this variable"],
      ]),
      table(columns, Object.entries(it.Items ?? {}), ([name]) => name),
    ]),
  ];
}
