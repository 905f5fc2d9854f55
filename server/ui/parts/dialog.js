// Questions that need an answer before anything else. The browser traps the focus, and gives it back.

import { ApiError, messageOf } from "../api.js";
import { find, h, render } from "../dom.js";
import { button, notice } from "./basics.js";

const TOAST_MS = 6000;

/** What draws each open dialog. @type {Set<() => void>} */
const drawers = new Set();

export function redrawDialogs() {
  for (const draw of drawers) draw();
}

/**
 * It closes when another view opens, unless it is not about the view.
 * @typedef {{ isAboutView?: boolean, isWide?: boolean }} Manner
 */

/** @param {string} title @param {(dialog: HTMLDialogElement) => Child} describe @param {Manner} manner */
function open(title, describe, { isAboutView = true, isWide = false }) {
  const dialog = document.body.appendChild(document.createElement("dialog"));
  const draw = () => render(dialog, describe(dialog));
  dialog.ariaLabel = title;
  dialog.classList.toggle("wide", isWide);
  dialog.onclose = () => {
    drawers.delete(draw);
    dialog.remove();
  };
  // A slip of the finger should not cost a policy, a variable or a payload that was typed.
  dialog.oninput = () => {
    if (!dialog.querySelector("textarea")) return;
    dialog.onkeydown = (event) => void (event.key === "Escape" && event.preventDefault());
  };
  if (isAboutView) addEventListener("popstate", () => dialog.close(), { once: true });
  drawers.add(draw);
  draw();
  dialog.showModal();
}

/** @param {string} title @param {Child} body @param {Manner} [manner] */
export function inform(title, body, manner = {}) {
  /** @param {HTMLDialogElement} dialog */
  const describe = (dialog) => {
    const close = button("Close", () => dialog.close());
    return h("div.stack", h("h2", title), body, h("div.actions", close));
  };
  open(title, describe, manner);
}

/**
 * @typedef {object} Question
 * @property {string} title
 * @property {Child | View} body
 * @property {string} verb The label of the button that agrees.
 * @property {string} [dismiss] That of the other one.
 * @property {"primary" | "danger"} [kind]
 * @property {boolean} [isWide]
 * @property {() => string | false | undefined} [outdated] Says what has changed since the question
 *   was put. It can then only be closed. The server must check too, since the page can lag.
 * @property {(fields: Record<string, string>) => Promise<string>} act Gives what to tell afterwards.
 */

/**
 * Calls `act` once the visitor agrees. If it fails, the question stays, with the reason. The button
 * that dismisses it has the focus, unless a field asks for it.
 * @param {Question} question
 */
export function confirm({ title, body, verb, dismiss = "Cancel", kind = "danger", ...question }) {
  let isBusy = false;
  /** @type {unknown} */
  let error;
  /** @param {HTMLDialogElement} dialog */
  const describe = (dialog) => {
    // While it is busy, or once an answer was lost, the change may be its own.
    const change = !isBusy && (!error || isRefusal(error)) && question.outdated?.();
    const onsubmit = async (/** @type {SubmitEvent} */ event) => {
      event.preventDefault();
      if (isBusy || change) return;
      const entries = [...new FormData(/** @type {HTMLFormElement} */ (event.target))];
      [isBusy, error] = [true, undefined];
      redrawDialogs();
      try {
        toast(await question.act(Object.fromEntries(entries.map(([k, v]) => [k, String(v)]))));
        dialog.close();
      } catch (thrown) {
        [isBusy, error] = [false, thrown];
        if (dialog.open) redrawDialogs();
        else toast(`${verb} failed: ${messageOf(thrown)}`);
      }
    };
    const leave = { type: "button", autofocus: true, onclick: () => dialog.close() };
    return h(
      "form",
      { onsubmit },
      h("h2", title),
      typeof body === "function" ? body() : body,
      change ? notice("warn", "This no longer applies.", change) : Boolean(error) && failure(error),
      h(
        "div.actions",
        h("button", leave, change ? "Close" : dismiss),
        !change && h("button", { class: kind, "aria-busy": isBusy }, verb),
      ),
    );
  };
  open(title, describe, question);
}

/** Whether a call is known to have changed nothing. @param {unknown} error */
function isRefusal(error) {
  return !(error instanceof ApiError) || (error.status > 0 && error.status < 500);
}

/** Says why a change has failed. @param {unknown} error */
export function failure(error) {
  const title = isRefusal(error) ? "That was refused." : "That may not have been done.";
  return notice("bad", title, messageOf(error));
}

let toastTimer = 0;

/** @param {string} text */
export function toast(text) {
  const region = /** @type {HTMLElement} */ (find("#toast"));
  render(region, h("p", text));
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => render(region), TOAST_MS);
}
