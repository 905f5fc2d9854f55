// Variables, to read. A value is fetched with its variable, and drawn only when asked for.

import { h } from "../dom.js";
import { relative } from "../format.js";
import { decode, encode, parameter, scope, setParameters, to } from "../links.js";
import { facts, heading, link, quiet, table } from "../parts/basics.js";
import { searchBox } from "../parts/listing.js";
import { blank, loaded } from "../parts/states.js";

const MAX_ROWS = 100;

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
  let prefix = parameter("search") || path;
  const feed = screen.feed(({ watch }) =>
    watch("/v1/vars", { namespace: scope.namespace, prefix, per_page: MAX_ROWS + 1 }),
  );
  const search = searchBox("Paths that start with", prefix, (text) => {
    prefix = text;
    setParameters({ search: text });
    feed.start();
  });
  /** @type {Column<Api.Variable>[]} */
  const columns = [
    ["Path", (it) => link(to.variable(it.Path, it.Namespace), it.Path), "name"],
    ["Namespace", (it) => it.Namespace],
    ["Changed", (it) => relative(it.ModifyTime), "minor"],
  ];
  /** @param {Api.Variable[]} all */
  const rows = (all) =>
    all.length === 0
      ? blank("No variables", "There is none here that you may list.")
      : [
          table(columns, all.slice(0, MAX_ROWS), (it) => `${it.Path}@${it.Namespace}`),
          all.length > MAX_ROWS &&
            h("p.quiet", `These are the first ${MAX_ROWS}. Type more of a path to see others.`),
        ];
  return () => [
    heading({ title: "Variables" }),
    h("div.toolbar", search()),
    loaded(feed, "the variables", rows),
  ];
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
        ["Created", relative(it.CreateTime)],
        ["Changed", relative(it.ModifyTime)],
      ]),
      table(columns, Object.entries(it.Items ?? {}), ([name]) => name),
    ]),
  ];
}
