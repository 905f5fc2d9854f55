// One allocation, with its tasks and their logs.

import { h } from "../dom.js";
import { count, mebibytes, megahertz, relative } from "../format.js";
import { escape, to } from "../links.js";
import { badge, facts, heading, idLink, link, quiet, section, timeline } from "../parts/basics.js";
import { logs } from "../parts/logs.js";
import { loaded } from "../parts/states.js";
import { allocationBadges } from "./allocations.js";

export function allocation(screen, id) {
  let log, tasks;
  const feed = screen.feed(async ({ watch }) => {
    const alloc = await watch(`/v1/allocation/${escape(id)}`);
    tasks = alloc.TaskStates ?? {};
    log ??= screen.part(() => logs(screen, id, () => tasks));
    return alloc;
  });
  return () => [
    heading({
      above: link(to.list("allocations"), "Allocations"),
      title: feed.value?.Name ?? id,
      state: feed.value && allocationBadges(feed.value),
    }),
    loaded(feed, "this allocation", (alloc) => [
      summary(alloc),
      Object.keys(tasks).length === 0
        ? h("p.quiet", "Its node has not yet told of its tasks.")
        : [
            section("Log", log()),
            section(
              "Tasks",
              Object.entries(tasks).map(([name, state]) => task(alloc, name, state)),
            ),
          ],
    ]),
  ];
}

function summary(alloc) {
  const address = ({ Label, HostIP, Value }) =>
    `${Label} ${HostIP.includes(":") ? `[${HostIP}]` : HostIP}:${Value}`;
  return facts([
    ["ID", h("span.id", alloc.ID)],
    ["Job", link(to.job(alloc.JobID, alloc.Namespace), alloc.JobID)],
    ["Version", alloc.Job.Version],
    ["Namespace", alloc.Namespace],
    ["Node", link(to.node(alloc.NodeID), alloc.NodeName)],
    ["Ports", alloc.AllocatedResources.Shared.Ports.map(address).join(", ")],
    ["Created", relative(alloc.CreateTime)],
    ["Evaluation", idLink(to.evaluation, alloc.EvalID)],
    ["Replaces", idLink(to.allocation, alloc.PreviousAllocation)],
    ["Replaced by", idLink(to.allocation, alloc.NextAllocation)],
    ["Stopped because", alloc.DesiredStatus !== "run" && alloc.DesiredDescription],
  ]);
}

function task(alloc, name, state) {
  const given = alloc.TaskResources[name];
  const remarks = [
    given && `${megahertz(given.CPU)}, ${mebibytes(given.MemoryMB)}`,
    state.Restarts > 0 && count(state.Restarts, "restart"),
  ];
  const events = state.Events.map((event) => ({
    time: event.Time,
    tone: event.FailsTask || event.ExitCode ? "bad" : event.Type === "Started" ? "good" : "idle",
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
