// One job.

import { write } from "../api.js";
import { h } from "../dom.js";
import { count, mebibytes, megahertz, number, relative } from "../format.js";
import { escape, go, to } from "../links.js";
import { optional } from "../live.js";
import { badge, button, facts, heading, link, notice, section, table } from "../parts/basics.js";
import { activeDeployment, isActive } from "../parts/deployment.js";
import { confirm } from "../parts/dialog.js";
import { needsExplaining, placement } from "../parts/placement.js";
import { blank, loaded } from "../parts/states.js";
import { allocationList } from "./allocations.js";
import { deploymentList } from "./deployments.js";
import { evaluationList } from "./evaluations.js";
import { isParent, jobBadge, jobList, tally, typeOf } from "./jobs.js";

const LISTS = {
  allocations: allocationList,
  deployments: deploymentList,
  evaluations: evaluationList,
};
/** An explanation changes with the nodes too, of which a read of the job does not tell. */
const EXPLAINED_WAIT_SECONDS = 3;

export function job(screen, { id, namespace, tab }) {
  const path = `/v1/job/${escape(id)}`;
  let list;
  let namesakes = [];

  // Some of the stock CLI's links have no namespace, and some have `default` for any.
  const lookElsewhere = async ({ read }) => {
    const similar = await optional(read("/v1/jobs", { namespace: "*", prefix: id, per_page: 100 }));
    namesakes = (similar ?? []).filter((job) => job.ID === id).map((job) => job.Namespace);
    if (namesakes.includes(namespace)) namesakes = [];
    if (namesakes.length === 1 && ["", "default"].includes(namespace)) {
      go(to.job(id, namesakes[0], tab), { replace: true });
    }
    return namesakes.length > 0;
  };
  const feed = screen.feed(async (reader) => {
    if (!namespace && (await lookElsewhere(reader))) return null;
    const query = { namespace: namespace || "default" };
    const job = await reader
      .watch(path, query, feed.value?.explanation ? EXPLAINED_WAIT_SECONDS : undefined)
      .catch(async (error) => {
        if (!list && [403, 404].includes(error.status)) await lookElsewhere(reader);
        throw error;
      });
    list ??= screen.part(() => listOf(screen, job, tab));
    const { Summary: summary } = await reader.read(`${path}/summary`, query);
    const deployment = await reader.read(`${path}/deployment`, query);
    const lacks = !isParent(job) && needsExplaining(job, summary);
    return {
      job,
      summary,
      deployment,
      explanation: lacks && (await reader.read(`${path}/explain`, query)),
    };
  });

  const openTab = (job, name) => {
    tab = name;
    history.replaceState(null, "", to.job(id, job.Namespace, tab));
    list = screen.part(() => listOf(screen, job, tab));
    screen.redraw();
  };

  return () => {
    const { job, summary } = feed.value ?? {};
    return [
      heading({
        above: [link(to.list("jobs"), "Jobs"), namespace && ` / ${namespace}`],
        title: id,
        state: job && [jobBadge(job, summary), job.Stop && badge("stopped")],
        actions: job && !job.Stop && button("Stop job", () => stop(job, summary), "danger"),
      }),
      namesakes.length > 0 && !job
        ? choice(id, namesakes, tab)
        : loaded(feed, "this job", (all) => [details(all), tabs(job, tab, openTab), list()]),
    ];
  };
}

function listOf(screen, job, tab) {
  const { ID: id, Namespace: namespace } = job;
  return isParent(job)
    ? jobList(screen, { parent: id, namespace })
    : LISTS[tab](screen, { job: id, namespace });
}

function choice(id, namespaces, tab) {
  const links = namespaces.map((namespace) => [" ", link(to.job(id, namespace, tab), namespace)]);
  return blank("Which namespace?", "There is a job of this name in:", links);
}

function details({ job, summary, deployment, explanation }) {
  const schedule =
    job.Periodic && [job.Periodic.Spec, ...job.Periodic.Specs].filter(Boolean).join("; ");
  return [
    facts([
      ["Name", job.Name !== job.ID && job.Name],
      ["Type", typeOf(job)],
      ["Version", job.Version],
      ["Priority", job.Priority],
      ["Datacenters", job.Datacenters.join(", ")],
      ["Node pool", job.NodePool],
      ["Schedule", schedule],
      ["Parent", job.ParentID && link(to.job(job.ParentID, job.Namespace), job.ParentID)],
      ["Submitted", relative(job.SubmitTime)],
    ]),
    explanation && placement(explanation),
    isActive(deployment) && activeDeployment(deployment),
    deployment?.Status === "failed" &&
      deployment.JobVersion === job.Version &&
      notice("bad", `Version ${job.Version} was not deployed.`, deployment.StatusDescription),
    section("Groups", groups(job, summary)),
  ];
}

function groups(job, summary) {
  const asked = (group, field) =>
    group.Tasks.reduce((sum, task) => sum + (task.Resources?.[field] ?? 0), 0);
  const columns = [
    ["Group", (group) => group.Name, "name"],
    !isParent(job) && ["Allocations", (group) => tally([summary[group.Name]].filter(Boolean))],
    [
      "Count",
      (group) => (job.Type.startsWith("sys") ? "each node" : number(group.Count)),
      "number",
    ],
    ["Tasks", (group) => group.Tasks.map((task) => task.Name).join(", "), "minor"],
    ["CPU each", (group) => megahertz(asked(group, "CPU")), "number minor"],
    ["Memory each", (group) => mebibytes(asked(group, "MemoryMB")), "number minor"],
  ];
  return table(columns, job.TaskGroups, (group) => group.Name);
}

function tabs(job, current, open) {
  if (isParent(job)) return h("h2", "Children");
  const tab = (name) =>
    h(
      "button",
      { "aria-current": name === current && "true", onclick: () => open(job, name) },
      name,
    );
  return h("div.tabs", Object.keys(LISTS).map(tab));
}

function stop(job, summary) {
  const { ID: id, Namespace: namespace } = job;
  const live = Object.values(summary).reduce(
    (sum, group) => sum + group.Running + group.Starting,
    0,
  );
  const effect = isParent(job)
    ? "It then starts no more children. Those that run go on."
    : `This ends its ${count(live, "allocation")}.`;
  confirm({
    title: `Stop ${id}?`,
    body: h(
      "p",
      "The job is in the namespace ",
      h("strong", namespace),
      `. ${effect} It can be run again.`,
    ),
    verb: "Stop job",
    async act() {
      await write("DELETE", `/v1/job/${escape(id)}`, { namespace });
      return `Stopped ${id}.`;
    },
  });
}
