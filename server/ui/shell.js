// What surrounds every view: the sections, the scope, the token, the theme and the server's state.

import { messageOf, token } from "./api.js";
import { find, h } from "./dom.js";
import { byName, clock, toDate } from "./format.js";
import { showKeys } from "./keys.js";
import { go, scope, to } from "./links.js";
import { badge, button, notice, select } from "./parts/basics.js";
import { canSignIn, loadMethods } from "./parts/login.js";
import { askForToken } from "./parts/token.js";
import { MENU } from "./sections.js";
import { connection, may, visitor } from "./visitor.js";

/** @typedef {import("./sections.js").Section} Section */

const THEME_KEY = "drover.theme";
const THEMES = { "": "System", light: "Light", dark: "Dark" };
/** @type {Record<ReturnType<typeof connection>["state"], Tone>} */
const TONES = {
  live: "good",
  connecting: "idle",
  "no leader": "warn",
  offline: "bad",
  failing: "bad",
};

/** It outlives a view, so that the menu stands still. @type {string[]} */
let regions = [];

/** @param {Page} screen @param {Section} section @param {View} view @returns {View} */
export function shell(screen, section, view) {
  const loadChoices = async (/** @type {Reader} */ { read }) => {
    await loadMethods(read);
    regions = await read("/v1/regions", { region: "" });
    return null;
  };
  screen.feed(loadChoices, { pause: 60_000 });
  // This matters only on a phone, where the menu is folded away.
  let isUnfolded = false;
  const fold = () => {
    isUnfolded = !isUnfolded;
    screen.redraw();
  };
  return () => {
    const { state } = connection();
    const icon = h("img", { src: "/ui/files/icon.svg", alt: "" });
    return [
      h("button.skip", { onclick: () => find("main")?.focus() }, "Skip to content"),
      h(
        "nav",
        { "aria-label": "Sections", class: isUnfolded && "unfolded" },
        h(
          "div.top",
          h("a.brand", { href: to.list("") }, icon, "Drover"),
          badge(state, TONES[state]),
        ),
        tokenButton(),
        h("button.fold", { "aria-expanded": String(isUnfolded), onclick: fold }, "Menu"),
        scopes(section),
        menu(section),
        settings(screen),
      ),
      h(
        "main",
        { key: screen.id, tabindex: -1, class: TONES[state] === "bad" && "frozen" },
        serverWarning() || tokenWarning(),
        view(),
      ),
    ];
  };
}

/** @param {Section} current */
function menu(current) {
  const here = current.under ?? current.path;
  return h(
    "div.menu",
    Object.entries(MENU).map(([title, sections]) => {
      const shown = sections.filter(({ label, right }) => label && (!right || may(right)));
      const links = shown.map(({ path, label }) =>
        h("a", { key: path, href: to.list(path), "aria-current": path === here && "page" }, label),
      );
      return links.length > 0 && h("div", { key: title }, title && h("p", title), links);
    }),
  );
}

/** @param {Section} section */
function scopes(section) {
  /**
   * @param {string} label @param {keyof typeof scope} field
   * @param {[string, string]} all @param {string[]} names
   */
  const choose = (label, field, all, names) => {
    const others = [...new Set([...names, scope[field]])].filter((name) => name !== all[0]);
    return select(label, [all, ...others.sort(byName)], scope[field], (chosen) => {
      scope[field] = chosen;
      go(to.list(section.under ?? section.path));
    });
  };
  return h(
    "div.scopes",
    choose("Namespace", "namespace", ["*", "All"], Object.keys(visitor()?.Namespaces ?? {})),
    (regions.length > 1 || scope.region) &&
      choose("Region", "region", ["", "This server's"], regions),
  );
}

function tokenButton() {
  const { ACLsEnabled, TokenStatus, TokenName, TokenExpiry } = visitor() ?? {};
  const labels = {
    none: canSignIn() ? "Sign in" : "Enter a token",
    valid: TokenName,
    expired: "Token expired",
    unknown: "Token not known",
  };
  const expiry = toDate(TokenExpiry);
  const title = [TokenName, expiry && `until ${expiry}`].filter(Boolean).join(", ") || null;
  const label = TokenStatus ? labels[TokenStatus] : token.get() ? "Token" : labels.none;
  return ACLsEnabled !== false && h("button.plain.token", { onclick: askForToken, title }, label);
}

/** @param {Page} screen */
function settings(screen) {
  return h(
    "div.settings",
    h("button.plain.minor", { onclick: showKeys }, "Keyboard"),
    select("Theme", Object.entries(THEMES), localStorage.getItem(THEME_KEY) ?? "", (chosen) => {
      localStorage.setItem(THEME_KEY, chosen);
      applyTheme();
      screen.redraw();
    }),
  );
}

function serverWarning() {
  const { state, error, updated } = connection();
  const age = updated > 0 && ["This is what it said at ", clock(new Date(updated)), ". "];
  switch (state) {
    case "offline":
      return notice("bad", "The server does not answer.", age, "Trying again…");
    case "failing":
      return notice("bad", "The cluster cannot be read.", messageOf(error), ". ", age);
    case "no leader":
      return notice(
        "warn",
        "This server knows no leader.",
        "What it shows may be old, and nothing can be changed.",
      );
  }
}

function tokenWarning() {
  const { ACLsEnabled, TokenStatus } = visitor() ?? {};
  const replace = button("Enter another", askForToken, "plain");
  if (!ACLsEnabled) return null;
  if (TokenStatus === "expired") return notice("bad", "Your token has expired.", replace);
  if (TokenStatus === "unknown") {
    return notice(
      "bad",
      "Your token is not known here.",
      "It has expired or was deleted. ",
      replace,
    );
  }
  return null;
}

function applyTheme() {
  document.documentElement.dataset.theme = localStorage.getItem(THEME_KEY) ?? "";
}

applyTheme();
