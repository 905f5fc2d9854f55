// Opens the view that the address names, and draws it whenever it has news.

import { render } from "./dom.js";
import { listenForKeys } from "./keys.js";
import { go, parameter, scope } from "./links.js";
import { Screen } from "./live.js";
import { finishSignIn } from "./parts/login.js";
import { route } from "./routes.js";
import { shell } from "./shell.js";

const root = document.getElementById("app");
/** The open view, with its section and its screen. */
let current;
/** Where the visitor had scrolled to, until the view has loaded enough to go there. */
let scrollToRestore;
let isDrawDue = false;

function open() {
  const isFirst = !current;
  current?.screen.stop();
  scope.region = parameter("region");
  scope.namespace = parameter("namespace") || scope.namespace;
  const screen = new Screen(redraw);
  const { section, view } = route(screen);
  current = { screen, draw: shell(screen, section, view) };
  screen.start();
  draw();
  scrollTo(0, 0);
  scrollToRestore = history.state?.scroll;
  if (!isFirst && !document.activeElement.matches("nav select")) focusView();
}

function redraw() {
  if (!isDrawDue) requestAnimationFrame(draw);
  isDrawDue = true;
}

function draw() {
  isDrawDue = false;
  const focused = document.activeElement;
  render(root, current.draw());
  if (!focused.isConnected) focusView();
  document.title = [root.querySelector("h1")?.textContent, "Drover"].filter(Boolean).join(" · ");
  if (scrollToRestore && !current.screen.isLoading) {
    scrollTo(0, scrollToRestore);
    scrollToRestore = undefined;
  }
}

function focusView() {
  root.querySelector("main").focus({ preventScroll: true });
}

await finishSignIn();
addEventListener("click", (event) => {
  const link = event.target.closest("a[href^='/ui/']");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  event.preventDefault();
  go(link.href);
});
addEventListener("popstate", open);
document.addEventListener("visibilitychange", () => current.screen.start());
history.scrollRestoration = "manual";
listenForKeys();
open();
