// The jobs that a job waits for, the step before its rollout, and the jobs that wait for it.

import { h } from "../dom.js";
import { encode, to } from "../links.js";
import { badge, link, quiet, table } from "./basics.js";
import { several, subline } from "./rows.js";
import { loaded } from "./states.js";

/** The job's view already holds its share of connections, so this does not wait for news. */
const PACE = { pause: 2000 };
/** @type {Record<string, Tone>} */
const TONES = { waiting: "warn", failed: "bad", due: "warn", running: "busy", complete: "good" };

/** Whether it says no more than the dependencies do. @param {Api.Explanation} explanation */
export const isOnlyHeld = ({ Held: isHeld, Notes: notes, Groups: groups }) =>
  isHeld && notes.length <= 1 && groups.every((group) => group.Queued === 0);

/**
 * It shows nothing for a job that has none.
 * @param {Page} screen @param {string} id @param {string} namespace @param {() => boolean} isParent
 * @returns {View}
 */
export function dependencies(screen, id, namespace, isParent) {
  /** @type {Feed<Api.Dependencies>} */
  const feed = screen.feed(
    ({ read }) => read(`/v1/job/${encode(id)}/dependencies`, { namespace }),
    PACE,
  );
  return () => {
    const it = feed.value;
    const hasAny = it && (it.After.length > 0 || it.Step || it.Dependents.length > 0);
    return hasAny && loaded(feed, "its dependencies", (all) => card(all, isParent()));
  };
}

/** @param {Api.Dependencies} it @param {boolean} isParent */
function card(it, isParent) {
  const { Status: status, After: after, Step: step, Dependents: dependents } = it;
  const jobLink = (/** @type {string} */ id) => link(to.job(id, it.Namespace), id);
  const isWaiting = status === "waiting";
  /** @type {{ ID: string, need: string, state: Child }[]} */
  const rows = after.map(({ JobID: ID, Met: isMet, Description: description }) => ({
    ID,
    need: "Comes first",
    state: [
      isMet ? badge("met", "good") : badge("not met", isWaiting ? "warn" : "idle"),
      quiet(description),
    ],
  }));
  if (step) {
    const run = step.RunID && link(to.job(step.RunID, it.Namespace), "its run");
    const state = [badge(step.Status, TONES[step.Status] ?? "idle"), run];
    rows.push({ ID: step.JobID, need: "Runs before each rollout", state });
  }
  /** @type {Column<(typeof rows)[number]>[]} */
  const columns = [
    ["Job", (row) => [jobLink(row.ID), subline(row.need)], "name"],
    ["State", (row) => row.state],
  ];
  const titles = {
    waiting: "Waiting for other jobs",
    failed: `Version ${it.Version} will not be rolled out`,
    released: "Dependencies",
    stopped: "Dependencies",
  };
  const isHeld = isWaiting || status === "failed";
  const unmet = isParent
    ? "Each of its runs waits for them."
    : `Version ${it.Version} is past them, so only a new version would wait.`;
  return h(
    isHeld ? "section.card" : "section",
    { class: TONES[status] },
    h("h2", titles[status]),
    isHeld && h("p", asSentence(it.Description)),
    rows.length > 0 && table(columns, rows, (row) => `${row.need} ${row.ID}`),
    status === "released" && after.some((dependency) => !dependency.Met) && h("p.quiet", unmet),
    dependents.length > 0 && h("p", "It is needed by ", several(dependents.map(jobLink), 20), "."),
  );
}

/** @param {string} text */
const asSentence = (text) =>
  text.replace(/^./, (first) => first.toUpperCase()).replace(/\.?$/, ".");
