// Choosing a task and a command, or one of the task's actions, and running it in a terminal.

import { entered, h } from "../dom.js";
import { encode } from "../links.js";
import { action, button, field, select } from "../parts/basics.js";
import { confirm } from "../parts/dialog.js";
import { hasEnded, runningTasks } from "../parts/lifecycle.js";
import { blank } from "../parts/states.js";
import { may } from "../visitor.js";
import { display } from "./display.js";
import { Session } from "./session.js";

/** @type {import("../parts/tabs.js").Tab<Api.Allocation>} */
export const TERMINAL_TAB = {
  name: "terminal",
  when: (alloc) => !hasEnded(alloc) && openTasks(alloc).length > 0,
  open: terminal,
};

/** Those that the token may run a command in. @param {Api.Allocation} alloc */
function openTasks({ Job: job, TaskGroup: name, Namespace: namespace }) {
  const tasks = job.TaskGroups.find((group) => group.Name === name)?.Tasks ?? [];
  const isOpen = (/** @type {Api.Task} */ task) =>
    task.Driver !== "raw_exec" || may("alloc-node-exec", namespace);
  return may("alloc-exec", namespace) ? tasks.filter(isOpen) : [];
}

/** @param {Page} screen @param {() => Api.Allocation} latest @returns {View} */
function terminal(screen, latest) {
  let [chosen, command] = ["", "/bin/sh"];
  /** @type {{ session: Session, part: Page, view: View, title: string } | undefined} */
  let current;

  /** @param {string} title @param {string} path @param {Query} query */
  const connect = (title, path, query) => {
    current?.part.close();
    const part = screen.part();
    const session = new Session(path, query, part);
    current = { session, part, view: display(session, part), title };
    screen.redraw();
  };

  const chooser = () => {
    const { ID: id, JobID: job, Namespace: namespace } = latest();
    const tasks = openTasks(latest()).filter((it) => runningTasks(latest()).includes(it.Name));
    if (tasks.length === 0) return blank("No task is running");
    const { Name: task, Actions: actions } = tasks.find((it) => it.Name === chosen) ?? tasks[0];
    const onsubmit = (/** @type {Event} */ event) => {
      event.preventDefault();
      const query = { task, command: JSON.stringify(words(command)) };
      connect(`${command} in ${task}`, `/v1/client/allocation/${id}/exec`, query);
    };
    const oninput = (/** @type {Event} */ event) => {
      command = entered(event);
    };
    const choose = (/** @type {string} */ name) => {
      chosen = name;
      screen.redraw();
    };
    const runs = (actions ?? []).map(({ Name: name, Command: program, Args: args }) => {
      const query = { namespace, allocID: id, task, action: name };
      const run = () =>
        confirm({
          title: `Run ${name} in ${task}?`,
          body: h("pre.notice", [program, ...(args ?? [])].join(" ")),
          verb: "Run",
          kind: "primary",
          async act() {
            connect(`${name} in ${task}`, `/v1/job/${encode(job)}/action`, query);
            return `Starting ${name}.`;
          },
        });
      return action(`Run ${name}`, run, { right: "alloc-exec", namespace });
    });
    const box = { required: true, pattern: ".*\\S.*", spellcheck: "false", autocapitalize: "off" };
    const names = tasks.map((it) => it.Name);
    return h(
      "form.toolbar",
      { onsubmit },
      select("Task", names, task, choose),
      field("Command", h("input.id", { ...box, value: command, oninput })),
      h("button.primary", "Connect"),
      h("div.actions", runs),
    );
  };

  return () => {
    if (!current) return chooser();
    const { session, view, title } = current;
    const state = session.isConnecting ? "Connecting…" : `Running ${title}.`;
    return [
      session.ending && chooser(),
      h(
        "div.toolbar",
        h("p", { role: "status" }, session.ending || state),
        h("div.actions", !session.ending && button("Disconnect", () => session.close())),
      ),
      view(),
    ];
  };
}

/** Splits at the spaces that are not within quotes. Nothing is expanded. @param {string} line */
function words(line) {
  const all = line.match(/(?:"[^"]*"|'[^']*'|\S)+/g) ?? [];
  return all.map((word) => word.replace(/"([^"]*)"|'([^']*)'/g, "$1$2"));
}
