// What stands in for content that is loading, empty, missing or forbidden.

import { failedWith, messageOf, token } from "../api.js";
import { h } from "../dom.js";
import { clock } from "../format.js";
import { to } from "../links.js";
import { connection, visitor } from "../visitor.js";
import { button, heading, link, notice } from "./basics.js";
import { canSignIn, signInButtons } from "./login.js";
import { askForToken } from "./token.js";

/** @param {string} title @param {Child[]} text */
export function blank(title, ...text) {
  return h("div.blank", h("strong", title), h("p", text));
}

/**
 * Shows a feed's value with `show`, or why there is none.
 * @template T
 * @param {{ value?: T, error?: unknown }} feed
 * @param {string} what Such as "this job".
 * @param {(value: T) => Child} show
 * @returns {Child}
 */
export function loaded({ value, error }, what, show) {
  // The shell tells of a lost connection.
  const hasFailed = Boolean(error) && !failedWith(error, 0);
  if (value !== undefined) {
    return [
      hasFailed && notice("warn", "This could not be refreshed.", messageOf(error)),
      show(value),
    ];
  }
  if (!hasFailed) return h("div.loading", { role: "status" }, `Loading ${what}…`);
  if (failedWith(error, 403)) return denied(what);
  if (failedWith(error, 404)) {
    return blank(
      `Cannot find ${what}`,
      "It may have been purged or collected, or the link may be wrong.",
    );
  }
  return blank(`Cannot load ${what}`, messageOf(error));
}

/** @param {string} what */
function denied(what) {
  const isValid = (visitor()?.TokenStatus ?? "valid") === "valid";
  const [title, text] = token.get()
    ? [
        `Your token may not read ${what}`,
        isValid ? "It lacks the right." : "It is no longer valid.",
      ]
    : [`A token is needed to read ${what}`, "This cluster has ACLs on."];
  return h(
    "div.blank",
    h("strong", title),
    h("p", text),
    signInButtons(),
    button("Enter a token", askForToken, !canSignIn() && "primary"),
  );
}

/**
 * Tells of a node that does not answer a feed, unless that is because the server does not.
 * @param {Feed<unknown>} feed @param {string} effect
 */
export function nodeSilence({ isStale, error, updated }, effect) {
  const isSilent = isStale && (!error || failedWith(error, 500, 502, 503, 504));
  const since = updated > 0 && ["It last did at ", clock(new Date(updated)), ". ", effect];
  return (
    isSilent &&
    connection().state !== "offline" &&
    notice("warn", "The node does not answer.", since)
  );
}

export function unknownPage() {
  return [
    heading({ title: "No such page" }),
    blank("Drover has no view at this address", link(to.list("jobs"), "Go to the jobs")),
  ];
}
