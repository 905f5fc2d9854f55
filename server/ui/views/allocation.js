// One allocation, with its tasks and their logs.

import { h } from "../dom.js";
import { count, mebibytes, megahertz, moment } from "../format.js";
import { encode, to } from "../links.js";
import { badge, facts, heading, idLink, link, quiet, timeline } from "../parts/basics.js";
import { FILES_TAB } from "../parts/files.js";
import { isBadEvent } from "../parts/health.js";
import { lifecycleActions } from "../parts/lifecycle.js";
import { logs } from "../parts/logs.js";
import { findById } from "../parts/lookup.js";
import { loaded } from "../parts/states.js";
import { tabs } from "../parts/tabs.js";
import { USAGE_TAB } from "../parts/usage.js";
import { TERMINAL_TAB } from "../terminal/tab.js";
import { allocationBadges, allocations } from "./allocations.js";

/** @type {import("../parts/tabs.js").Tab<Api.Allocation>[]} */
const TABS = [{ name: "tasks", open: tasksTab }, USAGE_TAB, FILES_TAB, TERMINAL_TAB];

/** The buttons beside the title. Each is given a way to get the latest of the allocation. @type {((alloc: () => Api.Allocation) => Child)[]} */
const ACTIONS = [lifecycleActions];

/** @param {Page} screen @param {string} rest */
export function allocationSection(screen, rest) {
  return rest
    ? findById(screen, "allocations", rest, (id) => allocation(screen, id))
    : allocations(screen);
}

/** @param {Page} screen @param {string} id @returns {View} */
function allocation(screen, id) {
  /** @type {Api.Allocation} */
  let latest;
  let state = "";
  const feed = screen.feed(async ({ watch, read }) => {
    latest = await watch(`/v1/allocation/${encode(id)}`);
    const query = {
      namespace: latest.Namespace,
      job: latest.JobID,
      node: latest.NodeID,
      search: id,
    };
    state = (await read("/ui/data/allocations", query)).Rows[0]?.State ?? latest.ClientStatus;
    return latest;
  });
  const content = tabs(screen, TABS);
  return () => [
    heading({
      above: link(to.list("allocations"), "Allocations"),
      title: feed.value?.Name ?? id,
      state: feed.value && allocationBadges(latest, state),
      actions: feed.value && ACTIONS.map((describe) => describe(() => latest)),
    }),
    loaded(feed, "this allocation", (alloc) => [summary(alloc), content(alloc)]),
  ];
}

/** @param {Page} screen @param {() => Api.Allocation} alloc @returns {View} */
function tasksTab(screen, alloc) {
  const tasks = () => alloc().TaskStates ?? {};
  const failedFirst = () => Object.entries(tasks()).sort(([, a], [, b]) => +b.Failed - +a.Failed);
  const log = logs(screen, alloc);
  return () =>
    Object.keys(tasks()).length === 0
      ? h("p.quiet", "Its node has not yet told of its tasks.")
      : [log(), failedFirst().map(([name, state]) => task(alloc(), name, state))];
}

/** @param {Api.Allocation} alloc */
function summary(alloc) {
  /** @param {Api.Port} port */
  const address = ({ Label, HostIP, Value }) =>
    `${Label} ${HostIP.includes(":") ? `[${HostIP}]` : HostIP}:${Value}`;
  return facts([
    ["ID", h("span.id", alloc.ID)],
    ["Job", link(to.job(alloc.JobID, alloc.Namespace), alloc.JobID)],
    ["Version", alloc.Job.Version],
    ["Namespace", alloc.Namespace],
    ["Node", link(to.node(alloc.NodeID), alloc.NodeName)],
    ["Ports", alloc.AllocatedResources.Shared.Ports.map(address).join(", ")],
    ["Created", moment(alloc.CreateTime)],
    ["Evaluation", idLink(to.evaluation, alloc.EvalID)],
    ["Replaces", idLink(to.allocation, alloc.PreviousAllocation)],
    ["Replaced by", idLink(to.allocation, alloc.NextAllocation)],
    ["Stopped because", alloc.DesiredStatus !== "run" && alloc.DesiredDescription],
  ]);
}

/** @param {Api.Allocation} alloc @param {string} name @param {Api.TaskState} state */
function task(alloc, name, state) {
  const given = alloc.TaskResources[name];
  const remarks = [
    given && `${megahertz(given.CPU)}, ${mebibytes(given.MemoryMB)}`,
    state.Restarts > 0 && count(state.Restarts, "restart"),
  ];
  /** @type {import("../parts/basics.js").Happening[]} */
  const events = state.Events.map((event) => ({
    time: event.Time,
    tone: isBadEvent(event) ? "bad" : event.Type === "Started" ? "good" : "idle",
    text: [h("strong", event.Type), " ", event.DisplayMessage || event.Message],
  }));
  return h(
    "div.card",
    { key: name },
    h(
      "div.title",
      h("h3", name),
      badge(state.Failed ? "failed" : state.State),
      quiet(remarks.filter(Boolean).join(" · ")),
    ),
    timeline(events.reverse()),
  );
}
