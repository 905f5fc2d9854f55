// Rebalancing a job or a node pool: the moves that it would take, and those that are under way.

import { failedWith, messageOf, read, write } from "../api.js";
import { h } from "../dom.js";
import { clock, count, number, relative } from "../format.js";
import { go, parameter, scope, to } from "../links.js";
import { action, badge, bar, heading, link, notice, quiet, select } from "../parts/basics.js";
import { confirm } from "../parts/dialog.js";
import { isParent } from "../parts/health.js";
import { pagedTable, subline } from "../parts/rows.js";
import { blank, loaded } from "../parts/states.js";
import { may } from "../visitor.js";

/** @typedef {{ namespace: string, job?: string, node_pool?: string }} Target */
/** @typedef {Api.Move & { of: Api.Rebalance }} JobMove */

/** The server takes up to 25 s for a plan, which is more than for any other read. */
const PLANNING_SECONDS = 10;
const right = "alloc-lifecycle";
/** @type {Record<string, Tone>} */
const TONES = {
  running: "busy",
  starting: "busy",
  stopping: "busy",
  complete: "good",
  done: "good",
  skipped: "warn",
  failed: "bad",
};

/** @param {string} status */
const statusBadge = (status) => badge(status, TONES[status] ?? "idle");

/** @param {Api.Rebalance} rebalance */
const isRunning = (rebalance) => rebalance.Status === "running";

/** @param {Api.Rebalance[]} all @returns {JobMove[]} */
const movesOf = (all) => all.flatMap((of) => of.Moves.map((move) => ({ ...move, of })));

/** @param {JobMove} move */
const moveKey = (move) => `${move.of.Namespace} ${move.Name} ${move.AllocID} ${move.Stage}`;

/** @type {import("../parts/tabs.js").Tab<{ job: Api.Job }>} */
export const rebalancingTab = {
  name: "rebalancing",
  when: ({ job }) => job.Type === "service" && !isParent(job),
  open(screen, shown) {
    const { ID: job, Namespace: namespace } = shown().job;
    return rebalancing(screen, { job, namespace });
  },
};

/** @param {Page} screen @returns {View} */
export function poolRebalancing(screen) {
  const pool = parameter("pool") || "default";
  /** @type {Feed<{ Name: string }[]>} */
  const pools = screen.feed(({ read }) => read("/v1/node/pools"), { pause: 30_000 });
  const view = rebalancing(screen, { node_pool: pool, namespace: scope.namespace });
  const choose = (/** @type {string} */ chosen) => go(to.list("rebalancing", { pool: chosen }));
  return () => {
    const names = new Set([...(pools.value ?? []).map((it) => it.Name), pool]);
    const choice = h("div.toolbar", select("Node pool", [...names], pool, choose));
    return [heading({ title: "Rebalancing", actions: choice }), view()];
  };
}

/** @param {Page} screen @param {Target} target @returns {View} */
function rebalancing(screen, target) {
  /** @type {Feed<Api.Rebalance[]>} */
  const feed = screen.feed(({ watch }) => watch("/v1/rebalance", target));
  const [plan, progress] = [planner(screen, target), follower(screen, target, feed)];
  return () =>
    loaded(feed, "what is being rebalanced", (all) => [
      // A job has one rebalance at a time.
      !(target.job && all.some(isRunning)) && plan(),
      all.length > 0 && progress(all),
    ]);
}

/** @param {Target} target @returns {Column<JobMove>[]} */
function moveColumns(target) {
  /** @param {JobMove} move */
  const name = ({ Name: name, of }) =>
    target.job ? name : link(to.job(of.JobID, of.Namespace, "rebalancing"), name);
  /** @param {JobMove} move */
  const route = (move) => [
    link(to.node(move.FromNodeID), move.FromNodeName),
    " → ",
    link(to.node(move.ToNodeID), move.ToNodeName),
  ];
  return [
    ["Allocation", name, "name"],
    ["Move", route],
    target.namespace === "*" && ["Namespace", (move) => move.of.Namespace, "minor"],
    ["Improves", (move) => move.Reason, "minor"],
  ];
}

/** Plans only when asked to, since that is costly. @param {Page} screen @param {Target} target @returns {View} */
function planner(screen, target) {
  /** @type {{ plan: Api.RebalancePlan, time: Date } | undefined} */
  let made;
  /** @type {unknown} */
  let error;
  let isPlanning = false;
  const makePlan = async () => {
    if (isPlanning) return;
    [made, error, isPlanning] = [undefined, undefined, true];
    screen.redraw();
    const options = { signal: screen.signal, wait: PLANNING_SECONDS };
    try {
      made = { plan: (await read("/v1/rebalance/plan", target, options)).value, time: new Date() };
    } catch (thrown) {
      error = thrown;
    }
    isPlanning = false;
    screen.redraw();
  };
  /** @param {Api.RebalancePlan} plan */
  const start = (plan) => {
    const moves = movesOf(plan.Jobs);
    const where = target.job ?? `${count(plan.Jobs.length, "job")} in the pool ${target.node_pool}`;
    confirm({
      title: `Make ${count(moves.length, "move")}?`,
      body: h(
        "p",
        `This rebalances ${where}. Each original runs until its replacement is healthy.`,
      ),
      verb: "Start moving",
      kind: "primary",
      outdated: () => made?.plan !== plan && "The cluster has changed, and the plan with it.",
      async act() {
        const seen = moves.map(({ AllocID, ToNodeID }) => ({ AllocID, ToNodeID }));
        /** @type {Api.RebalancePlan} */
        const started = await write("PUT", "/v1/rebalance", target, { EnforceMoves: seen }).catch(
          (refusal) => {
            if (failedWith(refusal, 409)) makePlan();
            throw refusal;
          },
        );
        made = undefined;
        screen.redraw();
        return `Started ${count(movesOf(started.Jobs).length, "move")}.`;
      },
    });
  };
  const moveTable = pagedTable(screen, moveColumns(target), moveKey);
  /** @type {Column<Api.RebalancePlan["Kept"][number]>[]} */
  const keptColumns = [
    [
      "Stays in place",
      (it) => [link(to.job(it.JobID, it.Namespace), it.JobID), subline(it.TaskGroup)],
      "name",
    ],
    ["Why", (it) => it.Reason, "prose"],
  ];
  const keptTable = pagedTable(screen, keptColumns, (it) => JSON.stringify(it));
  /** @param {Api.RebalancePlan} plan */
  const startButton = (plan) =>
    plan.Jobs.length > 0 &&
    (plan.Jobs.every((it) => may(right, it.Namespace))
      ? action("Make these moves", () => start(plan), { right, kind: "primary" })
      : may(right) && quiet("Choose a namespace in which you may move work."));
  /** @param {Api.RebalancePlan} plan */
  const details = (plan) => [
    plan.Jobs.length > 0 ? moveTable(movesOf(plan.Jobs)) : blank("Nothing to move"),
    plan.Truncated && h("p.quiet", "One plan holds no more moves. The next will have the rest."),
    plan.Kept.length > 0 && keptTable(plan.Kept),
  ];
  return () => {
    const asking = { type: "button", "aria-busy": isPlanning, onclick: makePlan };
    const buttons = [
      h("button", asking, made ? "Plan again" : "Show the moves"),
      made && startButton(made.plan),
    ];
    return h(
      "section.card",
      { key: "plan" },
      h("div.title", h("h2", "Plan"), h("div.actions", buttons)),
      made
        ? h("p.quiet", "As of ", clock(made.time), ". Nothing has moved.")
        : h("p.quiet", "See which allocations the scheduler would now put on other nodes."),
      Boolean(error) && notice("bad", "There is no plan.", messageOf(error)),
      made && details(made.plan),
    );
  };
}

/**
 * @param {Page} screen @param {Target} target @param {Feed<Api.Rebalance[]>} feed
 * @returns {(all: Api.Rebalance[]) => Child}
 */
function follower(screen, target, feed) {
  /** @type {Column<JobMove>} */
  const state = ["State", (move) => [statusBadge(move.Status), subline(move.Description)], "prose"];
  const moveTable = pagedTable(screen, [...moveColumns(target), state], moveKey);
  /** @type {Column<Api.Rebalance>[]} */
  const columns = [
    !target.job && [
      "Job",
      (it) => link(to.job(it.JobID, it.Namespace, "rebalancing"), it.JobID),
      "name",
    ],
    ["State", (it) => [statusBadge(it.Status), subline(it.StatusDescription)]],
    ["Progress", gauge],
    ["Began", (it) => relative(it.CreateTime), "minor"],
  ];
  const jobTable = pagedTable(screen, columns, (it) => `${it.JobID}@${it.Namespace}`);
  const cancellable = () => feed.value?.filter((it) => isRunning(it) && may(right, it.Namespace));
  return (all) => {
    const sorted = all.toSorted(
      (a, b) => Number(isRunning(b)) - Number(isRunning(a)) || b.CreateIndex - a.CreateIndex,
    );
    const running = sorted.filter(isRunning);
    const newest = sorted.filter((it) => it.CreateIndex === sorted[0].CreateIndex);
    const cancelButton =
      Boolean(cancellable()?.length) &&
      action("Cancel moves", () => cancel(target, () => cancellable() ?? []), {
        right,
        kind: "danger",
      });
    return h(
      "section.card",
      { key: "progress" },
      h(
        "div.title",
        h("h2", running.length > 0 ? "Under way" : "Latest"),
        h("div.actions", cancelButton),
      ),
      jobTable(sorted),
      moveTable(movesOf(running.length > 0 ? running : newest)),
    );
  };
}

/** @param {Api.Rebalance} rebalance */
function gauge({ Moves: moves }) {
  const having = (/** @type {string} */ status) =>
    moves.filter((it) => it.Status === status).length;
  const statuses = ["done", "stopping", "starting", "skipped", "failed"];
  return h(
    "span.gauge",
    bar(
      statuses.map((status) => [TONES[status], having(status)]),
      moves.length,
    ),
    `${number(having("done"))} of ${number(moves.length)} moved`,
  );
}

/** @param {Target} target @param {() => Api.Rebalance[]} running */
function cancel(target, running) {
  const newest = () => running().reduce((most, it) => Math.max(most, it.CreateIndex), 0);
  const [seen, jobs] = [newest(), running().length];
  confirm({
    title: `Cancel the moves of ${target.job ?? count(jobs, "job")}?`,
    body: h("p", "What has moved stays. A replacement that has not taken over is stopped."),
    verb: "Cancel moves",
    dismiss: "Keep moving",
    outdated() {
      if (newest() > seen) return "Another rebalance has begun in the meantime.";
      return running().length === 0 && "The rebalance has ended in the meantime.";
    },
    async act() {
      const ended = await write("DELETE", "/v1/rebalance", { ...target, enforce_index: seen });
      return ended.length > 0 ? "Cancelled the remaining moves." : "It had already ended.";
    },
  });
}
