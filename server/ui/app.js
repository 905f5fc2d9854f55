// Opens the view that the address names, and draws it whenever it has news.

import { find, render } from "./dom.js";
import { listenForKeys } from "./keys.js";
import { go, parameter, scope } from "./links.js";
import { Screen } from "./live.js";
import { redrawDialogs } from "./parts/dialog.js";
import { finishSignIn } from "./parts/login.js";
import { route } from "./routes.js";
import { shell } from "./shell.js";
import { followVisitor } from "./visitor.js";

const root = /** @type {HTMLElement} */ (find("#app"));
/** The open view. @type {{ screen: Screen, draw: View }} */
let current;
/** Where the visitor had scrolled to, until the view has loaded enough to go there. */
let scrollToRestore = 0;
let isDrawDue = false;

function open() {
  const isFirst = !current;
  current?.screen.close();
  const { section, rest } = route();
  scope.region = parameter("region");
  // A list's address has the choice of namespace. That of a single thing has only its own.
  const chosen = history.state?.namespace ?? scope.namespace;
  scope.namespace = rest ? chosen : parameter("namespace") || "*";
  history.replaceState({ ...history.state, namespace: scope.namespace }, "");
  followVisitor(redraw, refresh);
  const screen = new Screen(redraw);
  current = { screen, draw: shell(screen, section, section.open(screen, rest)) };
  draw();
  scrollTo(0, 0);
  scrollToRestore = history.state.scroll ?? 0;
  if (!isFirst && !document.activeElement?.matches("nav select")) focusView();
}

function refresh() {
  current.screen.start();
}

function redraw() {
  if (!isDrawDue) requestAnimationFrame(draw);
  isDrawDue = true;
}

function draw() {
  isDrawDue = false;
  const focused = document.activeElement;
  render(root, current.draw());
  redrawDialogs();
  if (!focused?.isConnected) focusView();
  document.title = [find("h1")?.textContent, "Drover"].filter(Boolean).join(" · ");
  if (scrollToRestore && !current.screen.isLoading) {
    scrollTo(0, scrollToRestore);
    scrollToRestore = 0;
  }
}

function focusView() {
  find("main")?.focus({ preventScroll: true });
}

await finishSignIn();
addEventListener("click", (event) => {
  const link = event.target instanceof Element && event.target.closest("a[href^='/ui/']");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  event.preventDefault();
  go(new URL(link.getAttribute("href") ?? "", location.href).href);
});
addEventListener("popstate", open);
document.addEventListener("visibilitychange", () => {
  followVisitor(redraw, refresh).start();
  refresh();
});
history.scrollRestoration = "manual";
listenForKeys();
open();
