// Charts of what an allocation's tasks use. Nodes keep no history, so they begin when they are opened.

import { h } from "../dom.js";
import { duration, mebibytes, megahertz } from "../format.js";
import { quiet, section } from "./basics.js";
import { hasEnded, runningTasks } from "./lifecycle.js";
import { blank, loaded } from "./states.js";

const PACE = { pause: 2000, patience: 5000 };
const [MIN_SPAN_MS, MAX_SPAN_MS] = [60_000, 600_000];
/** Samples that are further apart, as when the tab was hidden, are not joined. */
const MAX_GAP_MS = 10_000;

/** @typedef {{ time: number, stats: Api.AllocationStats }} Sample */
/** @typedef {[time: number, amount: number]} Point */

/** @type {import("./tabs.js").Tab<Api.Allocation>} */
export const USAGE_TAB = { name: "usage", when: (alloc) => !hasEnded(alloc), open: usage };

/** @param {Page} screen @param {() => Api.Allocation} latest @returns {View} */
function usage(screen, latest) {
  /** @type {Sample[]} */
  let samples = [];
  const feed = screen.feed(async ({ read }) => {
    if (runningTasks(latest()).length === 0) return samples;
    const stats = await read(`/v1/client/allocation/${latest().ID}/stats`);
    const time = Date.now();
    samples = [...samples.filter((it) => it.time > time - MAX_SPAN_MS), { time, stats }];
    return samples;
  }, PACE);

  /** @param {string} task */
  const charts = (task) => {
    /** @param {(usage: Api.TaskUsage) => number | undefined} measure @returns {Point[]} */
    const points = (measure) =>
      samples.flatMap(({ time, stats }) => {
        const used = stats.Tasks?.[task]?.ResourceUsage;
        const amount = used && measure(used);
        return amount === undefined ? [] : [[time, amount]];
      });
    if (!samples.some(({ stats }) => stats.Tasks?.[task])) return section(task, unmeasured());
    const given = latest().TaskResources[task];
    return section(
      task,
      h(
        "div.pair",
        { class: feed.isStale && "stale" },
        chart("CPU", points(cpu), given.CPU, megahertz),
        chart("Memory", points(memory), given.MemoryMB, mebibytes),
      ),
    );
  };
  return () => {
    const tasks = runningTasks(latest());
    if (tasks.length === 0) return blank("No task is running");
    return loaded(feed, "what it uses", () => tasks.map(charts));
  };
}

function unmeasured() {
  const setting = h("code", "telemetry { publish_allocation_metrics = true }");
  return blank("Its node reports no figures yet", "A stock Nomad client may need ", setting, ".");
}

/** @param {Api.TaskUsage} usage */
function cpu({ CpuStats: stats }) {
  return stats.Measured?.length ? stats.TotalTicks : undefined;
}

/** With cgroups v2, a stock client may measure only the total. @param {Api.TaskUsage} usage */
function memory({ MemoryStats: stats }) {
  return stats.Measured?.length ? (stats.RSS || stats.Usage || 0) / 2 ** 20 : undefined;
}

/**
 * @param {string} name @param {Point[]} points @param {number} reserved
 * @param {(amount: number) => string} unit
 */
function chart(name, points, reserved, unit) {
  const [last, now] = [points.at(-1), Date.now()];
  if (!last) return h("figure.chart", h("figcaption", name), quiet("Its node reports none."));
  const span = Math.max(now - points[0][0], MIN_SPAN_MS);
  const peak = Math.max(...points.map(([, amount]) => amount));
  const x = (/** @type {number} */ time) => 100 - (100 * (now - time)) / span;
  const y = (/** @type {number} */ amount) => 100 - (92 * amount) / Math.max(peak, reserved, 1);
  const shapes = stretches(points).map((stretch) => {
    const line = stretch.map(([time, amount]) => `${x(time)},${y(amount)}`).join(" ");
    const [from, until] = [stretch[0], stretch[stretch.length - 1]].map(([time]) => x(time));
    return [
      h("path.area", { d: `M${from},100 ${line} ${until},100` }),
      h("path.line", { d: `M${line} h0` }),
    ];
  });
  return h(
    "figure.chart",
    h("figcaption", name, h("strong", unit(last[1])), quiet(`peak ${unit(peak)}`)),
    h(
      "svg",
      { viewBox: "0 0 100 100", preserveAspectRatio: "none", "aria-hidden": "true" },
      h("path.reserved", { d: `M0,${y(reserved)} H100` }),
      shapes,
    ),
    h(
      "div.axis",
      h("span", `${duration(span / 1000)} ago`),
      h("span", `╌ ${unit(reserved)} reserved`),
      h("span", "now"),
    ),
  );
}

/** @param {Point[]} points */
function stretches(points) {
  /** @type {Point[][]} */
  const all = [];
  for (const [place, point] of points.entries()) {
    if (place === 0 || point[0] - points[place - 1][0] > MAX_GAP_MS) all.push([]);
    all.at(-1)?.push(point);
  }
  return all;
}
