// What a job would change, and running it if the job is still as it was planned against.

import { messageOf, write } from "../api.js";
import { h } from "../dom.js";
import { count, moment, number, toDate } from "../format.js";
import { encode, go, scope, to } from "../links.js";
import { may } from "../visitor.js";
import { facts, notice } from "./basics.js";
import { confirm, inform } from "./dialog.js";
import { diff } from "./diff.js";
import { fetchExact, sets, vaultField } from "./submission.js";

/** What a plan does to a group's allocations, by the API's names. */
const EFFECTS = {
  Canary: "to start as canary",
  Place: "to start",
  DestructiveUpdate: "to replace",
  InPlaceUpdate: "to update in place",
  Migrate: "to move",
  Stop: "to stop",
  Ignore: "unchanged",
  Preemptions: "of other jobs to evict",
};
/** The region that a job has if its file names none. */
const UNNAMED_REGION = "global";
const CONFLICT = "Enforcing job modify index";

/**
 * @typedef {object} Proposal
 * @property {Api.JobSource} source
 * @property {string} namespace For a job that names none.
 * @property {Api.Job} [base] The version that the text was taken from.
 * @property {AbortSignal} signal Ends when the plan is no longer wanted.
 * @property {() => void} onRun
 */

/** Shows the plan, or throws why there is none. @param {Proposal} proposal */
export async function showPlan({ source, base, signal, onRun, ...chosen }) {
  /** @type {Api.ParsedJob} */
  const job = await fetchExact("PUT", "/ui/data/parse", chosen, source);
  const [id, namespace] = [job.ID || job.Name || "", job.Namespace || chosen.namespace];
  const region = job.Region && job.Region !== UNNAMED_REGION ? job.Region : scope.region;
  const query = { namespace, region };
  /** @type {Api.Plan} */
  const plan = await write("PUT", `/v1/job/${encode(id)}/plan`, query, { Job: job, Diff: true });
  if (signal.aborted) return;

  const title = `Plan for ${id}`;
  const body = [
    base && caution(base, id, namespace, plan),
    overrides(source),
    facts([
      ["Job", plan.JobModifyIndex ? "It exists" : "It is new"],
      ["Namespace", namespace],
      ["Region", region],
      ["Next launch", toDate(plan.NextPeriodicLaunch) && moment(plan.NextPeriodicLaunch)],
    ]),
    outcome(plan),
  ];
  if (!may("register-job", namespace)) {
    inform(title, [body, h("p.quiet", "Your token may not run it.")], { isWide: true });
    return;
  }
  let isOutdated = false;
  confirm({
    title,
    body: [body, vaultField(job)],
    verb: "Run",
    dismiss: "Back",
    kind: "primary",
    isWide: true,
    outdated: () => isOutdated && "The job has changed since this plan was made. Plan it again.",
    async act({ vault }) {
      const request = {
        Job: { ...job, VaultToken: vault },
        Submission: { ...source, Format: isJson(source.Source) ? "json" : "hcl2" },
        EnforceIndex: true,
        JobModifyIndex: plan.JobModifyIndex,
      };
      await write("PUT", "/v1/jobs", query, request).catch((error) => {
        isOutdated = messageOf(error).includes(CONFLICT);
        throw error;
      });
      onRun();
      if (!signal.aborted) {
        scope.region = region;
        go(to.job(id, namespace));
      }
      return `Submitted ${id}.`;
    },
  });
}

/** @param {string} text */
export const isJson = (text) => text.trimStart().startsWith("{");

/** @param {Api.Job} base @param {string} id @param {string} namespace @param {Api.Plan} plan */
function caution(base, id, namespace, plan) {
  if (id !== base.ID || namespace !== base.Namespace) {
    return notice(
      "warn",
      "This is another job.",
      `${base.ID} in ${base.Namespace} stays as it is.`,
    );
  }
  return (
    plan.JobModifyIndex !== base.JobModifyIndex &&
    notice(
      "warn",
      "The job has changed since you began.",
      `Your text is from version ${base.Version}, so it may undo that change.`,
    )
  );
}

/**
 * What is kept with a job does not tell `-var`, which overrides a variable file, from the
 * environment, which such a file overrides.
 * @param {Api.JobSource} source
 */
function overrides({ VariableFlags: flags, Variables: file }) {
  return Object.keys(flags)
    .filter((name) => sets(file, name))
    .map((name) =>
      notice(
        "warn",
        `The variable ${name} has two values, and this plan takes that of -var.`,
        `If that came from NOMAD_VAR_${name}, the job ran with the other, so go back and remove it.`,
      ),
    );
}

/** @param {Api.Plan} plan */
function outcome({ Annotations: annotations, FailedTGAllocs: failures, Warnings: warnings, Diff }) {
  const groups = Object.entries(annotations.DesiredTGUpdates).map(([name, counts]) => {
    const effects = Object.entries(EFFECTS).filter(([field]) => counts[field] > 0);
    const words = effects.map(([field, effect]) => `${number(counts[field])} ${effect}`);
    return h("li", h("strong", name), `: ${words.join(", ") || "no allocations"}`);
  });
  const evicted = (annotations.PreemptedAllocs ?? []).map((it) => `${it.Name} on ${it.NodeName}`);
  return [
    groups.length > 0 && h("ul", groups),
    Object.entries(failures ?? {}).map(([group, metrics]) => unplaced(group, metrics)),
    evicted.length > 0 && notice("warn", "It would evict", evicted.join(", ")),
    warnings && h("pre.notice.warn", warnings),
    Diff.Type === "Added" ? h("details", h("summary", "Its settings"), diff(Diff)) : diff(Diff),
  ];
}

/** @param {string} group @param {Api.PlacementMetrics} metrics */
function unplaced(group, metrics) {
  /** @param {string} what @param {Record<string, number>} counts */
  const reasons = (what, counts) =>
    Object.entries(counts).map(([name, nodes]) => `${what} ${name}: ${count(nodes, "node")}.`);
  const all = [
    ...(metrics.NodesEvaluated === 0 ? ["No node was there to consider."] : []),
    ...reasons("Excluded by", metrics.ConstraintFiltered),
    ...reasons("Short of", metrics.DimensionExhausted),
    ...(metrics.QuotaExhausted ?? []),
  ];
  const many = count(metrics.CoalescedFailures + 1, "allocation");
  return notice("warn", `${many} of ${group} would not be placed.`, all.join(" "));
}
