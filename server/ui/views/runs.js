// The history of allocations that have ended. It outlives them, and their job.

import { ApiError, failedWith, send } from "../api.js";
import { h } from "../dom.js";
import { duration, moment, relative, shortId, toDate } from "../format.js";
import { decode, encode, go, parameter, scope, setParameters, to } from "../links.js";
import {
  badge,
  button,
  facts,
  heading,
  link,
  quiet,
  section,
  select,
  table,
  timeline,
} from "../parts/basics.js";
import { inform } from "../parts/dialog.js";
import { namespaceField, textField } from "../parts/forms.js";
import { subline } from "../parts/rows.js";
import { blank, loaded, unknownPage } from "../parts/states.js";
import { may } from "../visitor.js";

const PER_PAGE = 50;
/** A blocking read would wake for every job's runs, so these are read at intervals. */
const PACE = { pause: 3000 };

/** @type {import("../parts/tabs.js").Tab<{ job: Api.Job }>} */
export const runsTab = {
  name: "runs",
  open: (screen, shown) => runList(screen, shown().job.ID, shown().job.Namespace, shown),
};

/**
 * What a job's view shows once the job is gone.
 * @param {Page} screen @param {string} id @param {string} namespace @param {Feed<unknown>} job
 * @returns {View}
 */
export function runsOfGoneJob(screen, id, namespace, job) {
  /** @type {{ part: Page, view: View } | undefined} */
  let open;
  return () => {
    if (!failedWith(job.error, 404)) {
      open?.part.close();
      open = undefined;
    } else if (!open) {
      const part = screen.part();
      open = { part, view: runList(part, id, namespace) };
    }
    return open && section("Past runs", open.view());
  };
}

/** No list has the jobs that were collected, so this asks for one by its ID. */
export function findRunsButton() {
  const onsubmit = (/** @type {SubmitEvent} */ event) => {
    event.preventDefault();
    const fields = new FormData(/** @type {HTMLFormElement} */ (event.target));
    go(to.job(String(fields.get("job")).trim(), String(fields.get("namespace")), "runs"));
  };
  const ask = () =>
    inform(
      "Past runs",
      h(
        "form",
        { onsubmit },
        h("p", "A job's runs are kept after it has been collected or purged."),
        textField("The job's whole ID", "job", "", { required: true, autofocus: true }),
        namespaceField(scope.namespace),
        h("button.primary", "Show its runs"),
      ),
    );
  return may("read-job") && button("Past runs", ask);
}

/**
 * @param {Page} screen @param {string} id @param {string} namespace
 * @param {() => { job: Api.Job }} [present] The job that now has this ID.
 * @returns {View}
 */
function runList(screen, id, namespace, present) {
  let state = parameter("state") === "failed" ? "failed" : "";
  /** Where each page starts, from the second up to the one that is shown. @type {string[]} */
  let starts = [];
  const feed = screen.feed(async ({ signal }) => {
    const page = { per_page: PER_PAGE, next_token: starts.at(-1) };
    const query = { namespace, stale: true, failed: state === "failed", ...page };
    const response = await send("GET", `/v1/job/${encode(id)}/runs`, query, { signal, seconds: 0 });
    /** @type {Api.Run[]} */
    const runs = await response.json();
    return { runs, next: response.headers.get("X-Nomad-NextToken") };
  }, PACE);
  const show = (/** @type {string[]} */ pages) => {
    [starts, feed.value] = [pages, undefined];
    feed.start();
    screen.redraw();
  };
  const choose = (/** @type {string} */ chosen) => {
    state = chosen;
    setParameters({ state });
    show([]);
  };
  /** @param {Api.Run} run */
  const name = (run) => [
    run.AllocName,
    subline(run.JobCreateIndex < (present?.().job.CreateIndex ?? 0) && "Of an earlier job"),
  ];
  /** @type {Column<Api.Run>[]} */
  const columns = [
    ["Run", (run) => h("a.id", { href: addressOf(id, run) }, shortId(run.AllocID))],
    ["Name", name, "name minor"],
    ["Outcome", (run) => [outcomeBadge(run), h("span.quiet.unbroken", exitOf(run))]],
    ["Version", versionOf, "number minor"],
    ["Node", (run) => link(to.node(run.NodeID), run.NodeName), "minor"],
    ["Ended", (run) => relative(run.EndTime)],
    ["Took", took, "number minor"],
  ];
  /** @type {[string, string][]} */
  const states = [
    ["", "All runs"],
    ["failed", "Failed or lost"],
  ];
  return () => [
    h("div.toolbar", select("Show", states, state, choose)),
    loaded(feed, "the past runs", ({ runs, next }) => [
      runs.length > 0
        ? table(columns, runs, (run) => run.AllocID)
        : blank(`No ${state} runs`, "An allocation is recorded here when it has ended."),
      h(
        "div.pager",
        starts.length > 0 && button("Newer", () => show(starts.slice(0, -1))),
        next && button("Older", () => show([...starts, next])),
      ),
    ]),
  ];
}

/** A time just before its end spares the server a search of older runs. @param {string} job @param {Api.Run} run */
function addressOf(job, run) {
  const since = toDate(run.EndTime - 1e9)?.toISOString();
  return to.run(job, run.AllocID, { namespace: run.Namespace, since });
}

/** @param {Api.Run} run */
const outcomeBadge = ({ Outcome: it }) => (it === "complete" ? badge(it, "good") : badge(it));

/** @param {Api.TaskRun} task */
function ending({ Signal: signal, ExitCode: code }) {
  return signal ? `signal ${signal}` : code !== null && `exit code ${code}`;
}

/** That of the task that failed. @param {Api.Run} run */
function exitOf(run) {
  const failed = Object.values(run.Tasks).find((task) => task.Failed);
  return failed && ending(failed);
}

/** From its placement to its end. @param {Api.Run} run */
const took = (run) => duration(Math.max(run.EndTime - run.CreateTime, 0) / 1e9);

/** One run. @param {Page} screen @param {string} rest @returns {View} */
export function runSection(screen, rest) {
  const [, job, alloc] = rest.match(/^([^/]+)\/([\da-f-]+)$/)?.map(decode) ?? [];
  if (!job) return unknownPage;
  const namespace = parameter("namespace").replace("*", "") || "default";
  const path = `/v1/job/${encode(job)}/runs`;
  const query = { namespace, prefix: alloc, since: parameter("since"), per_page: 1 };
  const feed = screen.feed(async ({ read }) => {
    let mayReadLogs = true;
    /** @type {Api.Run[]} */
    const [run] = await read(path, { ...query, stderr: true }).catch((error) => {
      mayReadLogs = false;
      return failedWith(error, 403) ? read(path, query) : Promise.reject(error);
    });
    if (!run) throw new ApiError(404, "run not found");
    return { run, mayReadLogs };
  }, PACE);
  return () => [
    heading({
      above: [link(to.job(job, namespace, "runs"), `Runs of ${job}`), ` / ${namespace}`],
      title: `Run ${shortId(alloc)}`,
      state: feed.value && outcomeBadge(feed.value.run),
    }),
    loaded(feed, "this run", ({ run, mayReadLogs }) => [
      facts([
        ["Name", run.AllocName],
        ["Version", versionOf(run)],
        ["Node", link(to.node(run.NodeID), run.NodeName)],
        ["Ended", moment(run.EndTime)],
        ["Took", took(run)],
        ["Description", run.Description],
      ]),
      Object.entries(run.Tasks)
        .sort(([, a], [, b]) => Number(b.Failed) - Number(a.Failed))
        .map(([name, task]) => taskCard(name, task, task.Failed && stderr(task, run, mayReadLogs))),
    ]),
  ];
}

/** @param {string} name @param {Api.TaskRun} task @param {Child} output */
function taskCard(name, task, output) {
  const events = task.Events.toReversed().map(({ Type: type, Time: time, Message: message }) => ({
    time,
    text: [h("strong", type), " ", message],
  }));
  return h(
    "section.card",
    { key: name },
    h("div.title", h("h2", name), task.Failed && badge("failed")),
    facts([
      ["Ended with", ending(task)],
      ["Restarts", task.Restarts],
      ["Last started", moment(task.StartTime)],
    ]),
    output && [h("h3", "The end of its standard error"), output],
    events.length > 0 && [h("h3", "Last events"), timeline(events)],
  );
}

/** @param {Api.TaskRun} task @param {Api.Run} run @param {boolean} mayReadLogs */
function stderr({ Stderr: text }, { StderrError: problem }, mayReadLogs) {
  if (!mayReadLogs) return quiet("Your token may not read logs.");
  if (text !== undefined) return text ? h("pre.log", text) : quiet("It wrote nothing there.");
  return quiet(problem ? `It could not be fetched: ${problem}` : "The history does not have it.");
}

/**
 * A child has its parent's, since its own is 0 whatever it ran.
 * @param {Api.Run} run
 */
function versionOf(run) {
  return run.ParentID ? (run.ParentVersion ?? "") : run.JobVersion;
}
