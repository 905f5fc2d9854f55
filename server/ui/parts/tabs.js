// A row of tabs. Only the open one has its feeds running, and the address names it.

import { h } from "../dom.js";
import { parameter, setParameters } from "../links.js";

/**
 * `open` is given a screen that closes with the tab, and a way to get the latest subject.
 * @template Subject
 * @typedef {object} Tab
 * @property {string} name
 * @property {(screen: Page, subject: () => Subject) => View} open
 * @property {(subject: Subject) => unknown} [when] Whether it is offered.
 */

/**
 * @template Subject
 * @param {Page} screen
 * @param {Tab<Subject>[]} all
 * @returns {(subject: Subject) => Child} Describes the row and the open tab.
 */
export function tabs(screen, all) {
  let wanted = parameter("tab");
  /** @type {{ name: string, part: Page, view: View } | undefined} */
  let current;
  /** @type {Subject} */
  let latest;
  /** @param {string} name */
  const choose = (name) => {
    wanted = name;
    setParameters({ tab: name, search: "", state: "", page: "" });
    screen.redraw();
  };
  return (subject) => {
    latest = subject;
    const offered = all.filter((tab) => !tab.when || tab.when(subject));
    const chosen = offered.find((tab) => tab.name === wanted) ?? offered[0];
    if (current?.name !== chosen.name) {
      current?.part.close();
      const part = screen.part();
      current = { name: chosen.name, part, view: chosen.open(part, () => latest) };
    }
    const buttons = offered.map(({ name }) => {
      const state = { "aria-current": name === chosen.name && "true" };
      return h("button", { key: name, ...state, onclick: () => choose(name) }, name);
    });
    return [h("div.tabs", buttons), h("div.stack.tab", { key: chosen.name }, current.view())];
  };
}
