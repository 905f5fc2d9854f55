// What surrounds every view: the sections, the scope, the token, the theme and the server's state.

import { server, token } from "./api.js";
import { h } from "./dom.js";
import { showKeys } from "./keys.js";
import { go, scope, to } from "./links.js";
import { optional } from "./live.js";
import { badge, notice, select } from "./parts/basics.js";
import { canSignIn, loadMethods } from "./parts/login.js";
import { askForToken } from "./parts/token.js";

const MENU = {
  Work: {
    jobs: "Jobs",
    deployments: "Deployments",
    allocations: "Allocations",
    evaluations: "Evaluations",
    variables: "Variables",
  },
  Cluster: { clients: "Nodes", servers: "Servers" },
};
const THEME_KEY = "drover.theme";
const THEMES = { "": "System", light: "Light", dark: "Dark" };

/** It outlives a view, so that the menu stands still. */
let choices = { namespaces: [], regions: [], holder: null };

export function shell(screen, section, view) {
  screen.feed(async (reader) => (choices = await loadChoices(reader)), { pause: 60_000 });
  return () => [
    h("button.skip", { onclick: () => document.querySelector("main").focus() }, "Skip to content"),
    h(
      "nav",
      { "aria-label": "Sections" },
      h(
        "a.brand",
        { href: to.list("jobs") },
        h("img", { src: "/ui/files/icon.svg", alt: "" }),
        "Drover",
      ),
      scopes(section),
      menu(section),
      settings(screen),
    ),
    h(
      "main",
      { key: screen.id, tabindex: -1, class: !server.isReachable && "frozen" },
      warning(),
      view(),
    ),
  ];
}

async function loadChoices({ read }) {
  await loadMethods(read);
  const namespaces = (await optional(read("/v1/namespaces"))) ?? [];
  return {
    namespaces: namespaces.map((namespace) => namespace.Name),
    regions: await read("/v1/regions"),
    holder: token.get() ? await read("/v1/acl/token/self").catch(() => null) : null,
  };
}

function menu(section) {
  const item = ([name, label]) =>
    h("a", { href: to.list(name), "aria-current": name === section && "page" }, label);
  const group = ([title, items]) => [h("p", title), Object.entries(items).map(item)];
  return h("div.menu", Object.entries(MENU).map(group));
}

function scopes(section) {
  const choose = (label, field, all, names) => {
    const [none] = all;
    const others = [...new Set([...names, scope[field]])].filter((name) => name !== none);
    return select(label, [all, ...others.map((name) => [name, name])], scope[field], (chosen) => {
      scope[field] = chosen;
      go(to.list(section));
    });
  };
  const { namespaces, regions } = choices;
  return h(
    "div.scopes",
    choose("Namespace", "namespace", ["*", "All"], namespaces),
    (regions.length > 1 || scope.region) &&
      choose("Region", "region", ["", "This server's"], regions),
  );
}

function settings(screen) {
  const state = !server.isReachable ? "offline" : server.knowsLeader ? "live" : "no leader";
  const holder = token.get() && (choices.holder?.Name || "Token");
  const prompt = canSignIn() ? "Sign in" : "Enter a token";
  const theme = document.documentElement.dataset.theme;
  return h(
    "div.settings",
    badge(state, state === "no leader" ? "warn" : undefined),
    h("button.plain", { onclick: askForToken, title: holder || null }, holder || prompt),
    h("button.plain.minor", { onclick: showKeys }, "Keyboard"),
    select("Theme", Object.entries(THEMES), theme, (chosen) => {
      localStorage.setItem(THEME_KEY, chosen);
      applyTheme();
      screen.redraw();
    }),
  );
}

function warning() {
  if (!server.isReachable) {
    return notice(
      "bad",
      "The connection to the server is lost.",
      "This is what it last said. Trying again…",
    );
  }
  return (
    !server.knowsLeader &&
    notice(
      "warn",
      "This server knows no leader.",
      "What it shows may be old, and nothing can be changed.",
    )
  );
}

function applyTheme() {
  document.documentElement.dataset.theme = localStorage.getItem(THEME_KEY) ?? "";
}

applyTheme();
