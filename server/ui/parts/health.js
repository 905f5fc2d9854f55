// How a job is doing, as the server judges it, and what last went wrong.

import { h } from "../dom.js";
import { count, number, relative, shortId } from "../format.js";
import { encode, to } from "../links.js";
import { badge, bar, link, quiet, toneOf } from "./basics.js";

/** From the worst on, as the server names them. */
export const CONDITIONS =
  "failing failed degraded waiting deploying starting running idle complete stopped".split(" ");
/** Those that need somebody's attention. */
export const TROUBLES = CONDITIONS.slice(0, 4);

const ROLLOUTS = {
  failed: "its deployment failed",
  paused: "its deployment is paused",
  promotion: "awaits promotion",
  held: "waits for another job",
  abandoned: "its latest version will not be rolled out",
};

/** @param {Api.Job | Api.JobStub} job */
export function isParent(job) {
  return Boolean(job.Periodic || (job.ParameterizedJob && !job.ParentID));
}

/** @param {Api.JobHealth} health */
export const healthBadge = (health) => badge(health.Condition, toneOf(health.Condition));

/** A bar and "2 of 3", with what the others lack. @param {Api.JobRow} row */
export function healthGauge({ Job: job, Health: health }) {
  const { Wanted, Up, Done, Unsteady, Failed, Unknown, Queued, Restarts, Rollout } = health;
  if (health.Condition === "stopped" && !isParent(job)) {
    return quiet(Up + Unsteady > 0 ? `${number(Up + Unsteady)} still running` : "none");
  }
  /** @type {[Tone, number, string][]} */
  const lacks = [
    ["bad", Unsteady, "failing"],
    ["bad", Failed, "failed"],
    ["warn", Unknown, "out of reach"],
    ["warn", Queued, isParent(job) ? "waiting" : "without a node"],
  ];
  const remarks = [
    isParent(job) && Up > 0 && `${number(Up)} running`,
    !isParent(job) && Done > 0 && Up > 0 && `${number(Up)} running`,
    ...lacks.map(([, many, words]) => many > 0 && `${number(many)} ${words}`),
    Restarts > 0 && count(Restarts, "restart"),
    Rollout && ROLLOUTS[Rollout],
  ];
  const share = (/** @type {number} */ many) => `${number(many)} of ${number(Wanted)}`;
  let figure = Done > 0 || job.Type.endsWith("batch") ? `${share(Done)} done` : share(Up);
  if (!isParent(job) && Done === 0 && Up > 0) figure = share(Up);
  if (isParent(job)) figure = `${share(Done)} ${Wanted === 1 ? "run" : "runs"} done`;
  // What runs under a deployment in trouble is not what was asked for.
  const tone = Rollout ? "warn" : "good";
  return h(
    "span.gauge",
    bar([["idle", Done], [tone, Up], ...lacks], Wanted),
    h(
      "span",
      Wanted > 0 ? figure : quiet(isParent(job) ? "no runs" : "none"),
      remarks.map((remark) => remark && [" ", h("span.quiet.remark", remark)]),
    ),
  );
}

/** @typedef {{ child: Api.JobRow } | { alloc: Api.Allocation }} Failure */

/**
 * The job's newest child or allocation that has failed, if anything of it is failing.
 * @param {Reader["read"]} read @param {Api.JobRow} row
 * @returns {Promise<Failure | undefined>}
 */
export async function readFailure(read, { Job: job, Health: health }) {
  if (health.Failed + health.Unsteady === 0 || !TROUBLES.includes(health.Condition)) return;
  const namespace = job.Namespace;
  if (isParent(job)) {
    const query = { namespace, parent: job.ID, state: "failing,failed,degraded" };
    const [child] = (await read("/ui/data/jobs", query)).Rows;
    return child && { child };
  }
  const query = { namespace, job: job.ID, state: "restarting,failed,lost" };
  const [row] = (await read("/ui/data/allocations", query)).Rows;
  return row && { alloc: await read(`/v1/allocation/${encode(row.Alloc.ID)}`) };
}

/** @param {Failure} failure */
export function failureCard(failure) {
  const content = "child" in failure ? ofChild(failure.child) : ofAllocation(failure.alloc);
  return h("section.card.bad", h("h2", "What went wrong"), content);
}

/** @param {Api.JobRow} child */
function ofChild({ Job: job, Health: health }) {
  const run = link(to.job(job.ID, job.Namespace), job.ID);
  const verb = health.Condition === "failed" ? "has failed" : `is ${health.Condition}`;
  return h("p", "The run ", run, ", launched ", relative(job.SubmitTime), `, ${verb}.`);
}

/** @param {Api.Allocation} alloc */
function ofAllocation(alloc) {
  const verbs = { failed: "failed", lost: "was lost" };
  const verb = Reflect.get(verbs, alloc.ClientStatus) ?? "keeps failing";
  const [task, state] = troubledTask(alloc.TaskStates ?? {}) ?? [];
  const events = state?.Events.filter(isBadEvent) ?? [];
  const cause = events.findLast((it) => it.Type !== "Not Restarting") ?? events.at(-1);
  const own = link(to.allocation(alloc.ID), `Allocation ${shortId(alloc.ID)}`);
  return [
    h("p", own, ` ${verb} on ${alloc.NodeName}.`),
    cause &&
      h(
        "p",
        "Its task ",
        h("strong", task),
        ", ",
        relative(cause.Time),
        `: ${cause.DisplayMessage || cause.Type}`,
      ),
  ];
}

/** @param {Api.TaskEvent} event */
export function isBadEvent({ FailsTask, ExitCode, Type }) {
  return FailsTask || ExitCode !== 0 || (/Fail/.test(Type) && !Type.startsWith("Sibling"));
}

/** The task that has failed, or else one that has crashed. @param {Record<string, Api.TaskState>} tasks */
export function troubledTask(tasks) {
  const all = Object.entries(tasks);
  /** @param {Api.TaskState} state */
  const hasCrashed = ({ Restarts, Events }) =>
    Restarts > 0 && Events.some(isBadEvent) && !Events.some((it) => it.Type === "Restart Signaled");
  return all.find(([, state]) => state.Failed) ?? all.find(([, state]) => hasCrashed(state));
}
