// What stands in for content that is loading, empty, missing or forbidden.

import { token } from "../api.js";
import { h } from "../dom.js";
import { to } from "../links.js";
import { button, heading, link, notice } from "./basics.js";
import { canSignIn, signInButtons } from "./login.js";
import { askForToken } from "./token.js";

export function blank(title, ...text) {
  return h("div.blank", h("strong", title), h("p", text));
}

/** Shows a feed's value with `show`, or why there is none. `what` is such as "this job". */
export function loaded({ value, error }, what, show) {
  // The shell tells of a lost connection.
  const failure = error?.status !== 0 && error;
  if (value !== undefined) {
    return [
      failure && notice("warn", "This could not be refreshed.", failure.message),
      show(value),
    ];
  }
  if (!failure) return h("div.loading", { role: "status" }, `Loading ${what}…`);
  if (failure.status === 403) return denied(what);
  if (failure.status === 404) {
    return blank(
      `Cannot find ${what}`,
      "It may have been purged or collected, or the link may be wrong.",
    );
  }
  return blank(`Cannot load ${what}`, failure.message);
}

function denied(what) {
  const [title, text] = token.get()
    ? [`Your token may not read ${what}`, "It lacks the right, has expired or was deleted."]
    : [`A token is needed to read ${what}`, "This cluster has ACLs on."];
  return h(
    "div.blank",
    h("strong", title),
    h("p", text),
    signInButtons(),
    button("Enter a token", askForToken, !canSignIn() && "primary"),
  );
}

export function unknownPage() {
  return [
    heading({ title: "No such page" }),
    blank("Drover has no view at this address", link(to.list("jobs"), "Go to the jobs")),
  ];
}
