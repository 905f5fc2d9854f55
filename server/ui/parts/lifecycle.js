// Restarting and stopping an allocation.

import { read, write } from "../api.js";
import { h } from "../dom.js";
import { shortId } from "../format.js";
import { action, field } from "./basics.js";
import { confirm } from "./dialog.js";

/** The choice of every task, which cannot be taken for a task's name. */
const ALL_TASKS = "/";

/** @param {Api.Allocation} alloc */
export const runningTasks = (alloc) =>
  Object.entries(alloc.TaskStates ?? {})
    .filter(([, task]) => task.State === "running" && alloc.ClientStatus === "running")
    .map(([name]) => name);

/** @param {Api.Allocation} alloc */
export const hasEnded = (alloc) => ["complete", "failed", "lost"].includes(alloc.ClientStatus);

/** @param {() => Api.Allocation} latest */
export function lifecycleActions(latest) {
  const alloc = latest();
  const needs = /** @type {const} */ ({ right: "alloc-lifecycle", namespace: alloc.Namespace });
  return (
    !endOf(alloc) && [
      runningTasks(alloc).length > 0 && action("Restart", () => restart(alloc, latest), needs),
      action("Stop", () => stop(alloc, latest), { ...needs, kind: "danger" }),
    ]
  );
}

/** @param {Api.Allocation} alloc */
function endOf(alloc) {
  if (hasEnded(alloc)) return "The allocation has ended.";
  return alloc.DesiredStatus !== "run" && "The allocation is being stopped.";
}

/**
 * The calls on an allocation take no condition, so the leader is asked just before.
 * @param {Api.Allocation} alloc @param {(now: Api.Allocation) => string | false} changeTo
 */
async function requireNo(alloc, changeTo) {
  const change = changeTo((await read(`/v1/allocation/${alloc.ID}`, { stale: false })).value);
  if (change) throw new Error(change);
}

/** @param {Api.Allocation} alloc @param {() => Api.Allocation} latest */
function restart(alloc, latest) {
  const running = runningTasks(alloc);
  /** @param {Api.Allocation} it */
  const runs = (it) => runningTasks(it).map((name) => [name, it.TaskStates?.[name].Restarts]);
  /** @param {Api.Allocation} now */
  const changeTo = (now) =>
    endOf(now) || (String(runs(now)) !== String(runs(alloc)) && "A task has started or stopped.");
  const taskCount = Object.keys(alloc.TaskStates ?? {}).length;
  const choices = [
    h("option", { value: "" }, "Those that are running"),
    taskCount > running.length && h("option", { value: ALL_TASKS }, "All, the finished ones too"),
    running.map((name) => h("option", { value: name }, `Only ${name}`)),
  ];
  confirm({
    title: `Restart ${alloc.Name}?`,
    body: [
      h("p", `Tasks of ${shortId(alloc.ID)} stop and start again on ${alloc.NodeName}.`),
      taskCount > 1 && field("Which tasks", h("select", { name: "task" }, choices)),
    ],
    verb: "Restart",
    outdated: () => changeTo(latest()),
    async act({ task = "" }) {
      await requireNo(alloc, changeTo);
      const which = task === ALL_TASKS ? { AllTasks: true } : { TaskName: task };
      await write("PUT", `/v1/client/allocation/${alloc.ID}/restart`, {}, which);
      return `Restarting ${which.TaskName || alloc.Name}.`;
    },
  });
}

/** @param {Api.Allocation} alloc @param {() => Api.Allocation} latest */
function stop(alloc, latest) {
  confirm({
    title: `Stop ${alloc.Name}?`,
    body: h(
      "p",
      `This ends ${shortId(alloc.ID)} on ${alloc.NodeName}. `,
      "The scheduler then places another, if the job still asks for one.",
    ),
    verb: "Stop",
    outdated: () => endOf(latest()),
    async act() {
      await requireNo(alloc, endOf);
      await write("PUT", `/v1/allocation/${alloc.ID}/stop`, {});
      return `Stopping ${alloc.Name}.`;
    },
  });
}
