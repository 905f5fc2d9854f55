// Questions that need an answer before anything else. The browser traps the focus, and gives it back.

import { h, render } from "../dom.js";
import { button, notice } from "./basics.js";

const TOAST_MS = 6000;

/** It closes when another view opens, unless it is not about the view. */
function open(title, { isAboutView = true } = {}) {
  const dialog = document.body.appendChild(document.createElement("dialog"));
  dialog.ariaLabel = title;
  dialog.onclose = () => dialog.remove();
  if (isAboutView) addEventListener("popstate", () => dialog.close(), { once: true });
  return dialog;
}

export function inform(title, body, options) {
  const dialog = open(title, options);
  render(
    dialog,
    h("h2", title),
    body,
    h(
      "div.actions",
      button("Close", () => dialog.close()),
    ),
  );
  dialog.showModal();
}

/**
 * Calls `act` with the form's fields once the visitor agrees, and shows what it returns. If it
 * fails, the question stays, with the reason. Cancel has the focus, unless a field asks for it.
 */
export function confirm({ title, body, verb, kind = "danger", act }) {
  const dialog = open(title);
  let isBusy = false;
  const onsubmit = async (event) => {
    event.preventDefault();
    if (isBusy) return;
    isBusy = true;
    draw();
    try {
      toast(await act(Object.fromEntries(new FormData(event.target))));
      dialog.close();
    } catch (error) {
      isBusy = false;
      if (dialog.open) draw(error);
      else toast(`${verb} failed: ${error.message}`);
    }
  };
  const draw = (error) => {
    const cancel = h(
      "button",
      { type: "button", autofocus: true, onclick: () => dialog.close() },
      "Cancel",
    );
    const agree = h("button", { class: kind, "aria-busy": isBusy }, verb);
    const form = [h("h2", title), body, error && failure(error), h("div.actions", cancel, agree)];
    render(dialog, h("form", { onsubmit }, form));
  };
  draw();
  dialog.showModal();
}

function failure({ status, message }) {
  const isRefusal = status !== 0 && !(status >= 500);
  return notice("bad", isRefusal ? "That was refused." : "That may not have been done.", message);
}

let toastTimer;

export function toast(text) {
  const region = document.getElementById("toast");
  render(region, h("p", text));
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => render(region), TOAST_MS);
}
