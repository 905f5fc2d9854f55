// One job.

import { ApiError, write } from "../api.js";
import { h } from "../dom.js";
import { count, mebibytes, megahertz, moment, number } from "../format.js";
import { encode, to } from "../links.js";
import { optional } from "../live.js";
import { action, facts, heading, link, notice, quiet, section, table } from "../parts/basics.js";
import { dependencies, isOnlyHeld } from "../parts/dependencies.js";
import { activeDeployment, isActive } from "../parts/deployment.js";
import { confirm } from "../parts/dialog.js";
import { failureCard, healthBadge, healthGauge, isParent, readFailure } from "../parts/health.js";
import { jobActions } from "../parts/job-actions.js";
import { findJob } from "../parts/lookup.js";
import { needsExplaining, placement } from "../parts/placement.js";
import { loaded } from "../parts/states.js";
import { steering } from "../parts/steering.js";
import { tabs } from "../parts/tabs.js";
import { versionsTab } from "../parts/versions.js";
import { allocationList } from "./allocations.js";
import { deploymentList } from "./deployments.js";
import { editLink } from "./editor.js";
import { evaluationList } from "./evaluations.js";
import { jobList, jobs, typeOf } from "./jobs.js";
import { rebalancingTab } from "./rebalancing.js";
import { runsOfGoneJob, runsTab } from "./runs.js";
import { servicesTab } from "./services.js";

/**
 * @typedef {object} Shown
 * @property {Api.Job} job
 * @property {Api.JobSummary["Summary"]} summary
 * @property {Api.JobRow} row
 * @property {import("../parts/health.js").Failure | null | undefined} failure
 * @property {Api.Deployment | null} deployment
 * @property {Api.Explanation | false} explanation
 */

/** @param {(screen: Page, query: Query) => View} list @param {"job" | "parent"} role */
const listTab =
  (list, role = "job") =>
  (/** @type {Page} */ screen, /** @type {() => Shown} */ shown) =>
    list(screen, { [role]: shown().job.ID, namespace: shown().job.Namespace });

/** @param {Shown} shown */
const runsItself = ({ job }) => !isParent(job);

/** @type {import("../parts/tabs.js").Tab<Shown>[]} */
const TABS = [
  { name: "children", when: ({ job }) => isParent(job), open: listTab(jobList, "parent") },
  { name: "allocations", when: runsItself, open: listTab(allocationList) },
  { name: "deployments", when: runsItself, open: listTab(deploymentList) },
  { name: "evaluations", when: runsItself, open: listTab(evaluationList) },
  { name: "versions", open: versionsTab },
  servicesTab,
  runsTab,
  rebalancingTab,
];

/** The buttons beside the title. Each is given a way to get the latest of the job. @type {((shown: () => Shown) => Child)[]} */
const ACTIONS = [(shown) => editLink(shown().job), jobActions, stopButton];

/** An explanation changes with the nodes too, of which a read of the job does not tell. */
const EXPLAINED_WAIT_SECONDS = 3;

/** @param {Page} screen @param {string} rest */
export function jobSection(screen, rest) {
  return rest ? findJob(screen, rest, (id, namespace) => job(screen, id, namespace)) : jobs(screen);
}

/** @param {Page} screen @param {string} id @param {string} namespace @returns {View} */
function job(screen, id, namespace) {
  const [path, query] = [`/v1/job/${encode(id)}`, { namespace }];
  /** @type {Shown} */
  let latest;
  /** @type {Feed<Shown>} */
  const feed = screen.feed(async ({ watch, read }) => {
    const job = await watch(path, query, latest?.explanation ? EXPLAINED_WAIT_SECONDS : undefined);
    /** @type {Api.JobRow[]} */
    const [row] = (await read("/ui/data/job", { namespace, id })).Rows;
    if (!row) throw new ApiError(404, "job not found");
    latest = {
      job,
      row,
      summary: row.Job.JobSummary.Summary,
      deployment: await read(`${path}/deployment`, query),
      failure: await optional(readFailure(read, row)),
      explanation: needsExplaining(row) && (await read(`${path}/explain`, query)),
    };
    return latest;
  });
  const lists = tabs(screen, TABS);
  const order = dependencies(screen, id, namespace, () => isParent(latest.job));
  const pastRuns = runsOfGoneJob(screen, id, namespace, feed);
  return () => [
    heading({
      above: [link(to.list("jobs"), "Jobs"), ` / ${namespace}`],
      title: id,
      state: feed.value && healthBadge(latest.row.Health),
      actions: feed.value && ACTIONS.map((describe) => describe(() => latest)),
    }),
    loaded(feed, "this job", (shown) => [details(() => latest, order), lists(shown)]),
    pastRuns(),
  ];
}

/** @param {() => Shown} shown @param {View} order */
function details(shown, order) {
  const { job, row, summary, deployment, failure, explanation } = shown();
  const latestDeployment = () => shown().deployment;
  return [
    facts([
      ["Name", job.Name !== job.ID && job.Name],
      [isParent(job) ? "Runs" : "Allocations", healthGauge(row)],
      ["Type", typeOf(job)],
      ["Version", job.Version],
      ["Priority", job.Priority],
      ["Datacenters", job.Datacenters.join(", ")],
      ["Node pool", job.NodePool],
      ["Schedule", job.Periodic && schedule(job.Periodic)],
      ["Next launch", moment(row.NextLaunch)],
      ["Parent", job.ParentID && link(to.job(job.ParentID, job.Namespace), job.ParentID)],
      ["Submitted", moment(job.SubmitTime)],
    ]),
    failure && failureCard(failure),
    order(),
    explanation && !isOnlyHeld(explanation) && placement(explanation),
    deployment &&
      isActive(deployment) &&
      activeDeployment(deployment, latestDeployment, steering(deployment, latestDeployment, job)),
    deployment?.Status === "failed" &&
      row.Health.Rollout !== "abandoned" &&
      deployment.JobVersion === job.Version &&
      notice("bad", `Version ${job.Version} was not deployed.`, deployment.StatusDescription),
    section("Groups", groups(job, summary)),
  ];
}

/** @param {Api.Periodic} periodic */
function schedule({ Spec, Specs, TimeZone, Enabled }) {
  const lines = [Spec, ...Specs].filter(Boolean).map((line) => [h("code", line), " "]);
  return [lines, `in ${TimeZone || "UTC"}`, !Enabled && ", disabled"];
}

/** The allocations that have not ended, or else those that have. @param {Api.GroupSummary} [counts] */
function tally(counts) {
  /** @param {(keyof Api.GroupSummary)[]} states */
  const inWords = (states) =>
    states
      .flatMap((it) => (counts?.[it] ? [`${number(counts[it])} ${it.toLowerCase()}`] : []))
      .join(", ");
  return (
    inWords(["Running", "Starting", "Queued", "Unknown"]) ||
    quiet(inWords(["Complete", "Failed", "Lost"]) || "none")
  );
}

/** @param {Api.Job} job @param {Shown["summary"]} summary */
function groups(job, summary) {
  /** @param {Api.Group} group @param {keyof Api.Resources} field */
  const asked = (group, field) =>
    group.Tasks.reduce((sum, task) => sum + (task.Resources?.[field] ?? 0), 0);
  /** @type {Column<Api.Group>[]} */
  const columns = [
    ["Group", (group) => group.Name, "name"],
    !isParent(job) && ["Allocations", (group) => tally(summary[group.Name])],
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

/** @param {() => Shown} shown */
function stopButton(shown) {
  const { job, row } = shown();
  const hasEnded = ["stopped", "complete", "failed"].includes(row.Health.Condition);
  return (
    !hasEnded &&
    action("Stop job", () => stop(shown), {
      right: "deregister-job",
      namespace: job.Namespace,
      kind: "danger",
    })
  );
}

/** @param {() => Shown} shown */
function stop(shown) {
  const { job, summary } = shown();
  const { ID: id, Namespace: namespace, JobModifyIndex: seen } = job;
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
    outdated: () => shown().job.JobModifyIndex !== seen && "The job has changed in the meantime.",
    async act() {
      await write("DELETE", `/v1/job/${encode(id)}`, { namespace, enforce_index: seen });
      return `Stopped ${id}.`;
    },
  });
}
