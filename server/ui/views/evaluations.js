// All evaluations, those of a job, or one.

import { h } from "../dom.js";
import { count, moment, number, relative, shortId } from "../format.js";
import { encode, parameter, to } from "../links.js";
import { badge, facts, heading, idLink, link, quiet, table } from "../parts/basics.js";
import { listing } from "../parts/listing.js";
import { findById } from "../parts/lookup.js";
import { loaded } from "../parts/states.js";

/** @param {Api.Evaluation} it */
const jobLink = (it) => link(to.job(it.JobID, it.Namespace), it.JobID);
/** @param {Api.Evaluation} it */
const failures = (it) => Object.entries(it.FailedTGAllocs ?? {});

/** @param {Page} screen @param {string} rest @returns {View} */
export function evaluationSection(screen, rest) {
  const id = rest || parameter("currentEval");
  if (id) return findById(screen, "evaluations", id, (whole) => evaluation(screen, whole));
  const list = evaluationList(screen);
  return () => [heading({ title: "Evaluations" }), list()];
}

/** `query` may name a job and its namespace. @param {Page} screen @param {Query} [query] */
export function evaluationList(screen, query) {
  return listing(screen, {
    kind: "evaluations",
    query,
    states: ["pending", "blocked", "failed", "complete", "canceled"],
    /** @type {Column<Api.Evaluation>[]} */
    columns: [
      ["ID", (it) => idLink(to.evaluation, it.ID)],
      !query && ["Job", jobLink, "name"],
      ["State", (it) => [badge(it.Status), failures(it).length > 0 && quiet("not all placed")]],
      ["Cause", (it) => it.TriggeredBy, "minor"],
      !query && ["Namespace", (it) => it.Namespace, "minor"],
      ["Created", (it) => relative(it.CreateTime), "minor"],
    ],
    empty: ["No evaluations", "The scheduler makes one whenever a job or a node changes."],
  });
}

/** @param {Page} screen @param {string} id */
function evaluation(screen, id) {
  /** @type {Feed<Api.Evaluation>} */
  const feed = screen.feed(({ watch }) => watch(`/v1/evaluation/${encode(id)}`));
  return () => [
    heading({
      above: link(to.list("evaluations"), "Evaluations"),
      title: `Evaluation ${shortId(id)}`,
      state: feed.value && badge(feed.value.Status),
    }),
    loaded(feed, "this evaluation", (it) => [
      facts([
        ["Job", jobLink(it)],
        ["Namespace", it.Namespace],
        ["Cause", it.TriggeredBy],
        ["Node", idLink(to.node, it.NodeID)],
        ["Priority", it.Priority],
        ["Created", moment(it.CreateTime)],
        ["Waits until", moment(it.WaitUntil)],
        ["Follows", idLink(to.evaluation, it.PreviousEval)],
        ["Continued by", idLink(to.evaluation, it.BlockedEval)],
        ["Remark", it.StatusDescription],
      ]),
      failures(it).map(([group, metrics]) => failure(it, group, metrics)),
    ]),
  ];
}

/**
 * @param {Api.Evaluation} evaluation @param {string} group @param {Api.PlacementMetrics} metrics
 */
function failure(evaluation, group, metrics) {
  /** @param {string} prefix @param {Record<string, number>} counts */
  const rows = (prefix, counts) =>
    Object.entries(counts).map(([what, nodes]) => ({ reason: `${prefix} ${what}`, nodes }));
  const reasons = [
    ...rows("Excluded by", metrics.ConstraintFiltered),
    ...rows("Exhausted:", metrics.DimensionExhausted),
  ];
  /** @type {Column<(typeof reasons)[number]>[]} */
  const columns = [
    ["Reason", ({ reason }) => reason],
    ["Nodes", ({ nodes }) => number(nodes), "number"],
  ];
  return h(
    "section.card.warn",
    { key: group },
    h(
      "h2",
      `${count(metrics.CoalescedFailures + 1, "allocation")} of ${group} could not be placed`,
    ),
    h(
      "p",
      `It looked at ${count(metrics.NodesEvaluated, "node")}. The page of `,
      jobLink(evaluation),
      " says how things stand now.",
    ),
    (metrics.QuotaExhausted ?? []).map((limit) => h("p", { key: limit }, limit)),
    reasons.length > 0 && table(columns, reasons, ({ reason }) => reason),
  );
}
