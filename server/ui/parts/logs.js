// The end of a task's output, as it is written.

import { failedWith } from "../api.js";
import { h } from "../dom.js";
import { toDate } from "../format.js";
import { encode, parameter, setParameters } from "../links.js";
import { select } from "./basics.js";
import { troubledTask } from "./health.js";
import { loaded, nodeSilence } from "./states.js";

const TAIL_BYTES = 64 << 10;
const MAX_CHARACTERS = 512 << 10;
const MAX_PIECES = 1000;
const STREAMS = ["stdout", "stderr"];
/** Colours, cursor movements, titles and the targets of links, which mean nothing here. */
// biome-ignore lint/suspicious/noControlCharactersInRegex: They start with one.
const TERMINAL_CODES = /\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)|\x1b\([0B]/g;

/** A log is silent when its node is, so the node is asked something else from time to time. */
const PROBE_PACE = { pause: 3000, patience: 3000 };

/** @param {Page} screen @param {() => Api.Allocation} alloc @returns {View} */
export function logs(screen, alloc) {
  const id = encode(alloc().ID);
  const tasks = () => alloc().TaskStates ?? {};
  const chosen = { task: parameter("task"), type: parameter("type") };
  /** What it began with stays, so that the log does not change under its reader. @type {typeof chosen | undefined} */
  let first;
  const choice = () => {
    if (Object.keys(tasks()).length > 0) first ??= mostTelling(alloc());
    const task = Object.hasOwn(tasks(), chosen.task) ? chosen.task : (first?.task ?? "");
    return { task, type: STREAMS.includes(chosen.type) ? chosen.type : (first?.type ?? "stdout") };
  };
  const state = () => tasks()[choice().task];
  const hasStarted = () => toDate(state()?.StartedAt) !== null;
  /** @type {Output | undefined} */
  let output;

  /** @type {Feed<null>} */
  const feed = screen.feed(async ({ stream }) => {
    if (!hasStarted()) return null;
    const query = { ...choice(), follow: true, plain: true, origin: "end", offset: TAIL_BYTES };
    const pieces = await stream(`/v1/client/fs/logs/${id}`, query);
    const own = new Output();
    output = own;
    screen.redraw();
    for await (const text of pieces) {
      own.add(text);
      screen.redraw();
    }
    if (state()?.State === "dead") feed.stop();
    return null;
  });
  const probe = screen.feed(
    async ({ read }) => state()?.State === "running" && read(`/v1/client/allocation/${id}/stats`),
    PROBE_PACE,
  );
  const choose = (/** @type {string} */ field) => (/** @type {string} */ value) => {
    setParameters(Object.assign(chosen, choice(), { [field]: value }));
    output = feed.error = undefined;
    feed.start();
    screen.redraw();
  };
  return () => {
    const source = { error: feed.error, value: failedWith(feed.error, 403) ? undefined : output };
    const silence = !feed.error && nodeSilence(probe, "The log may lack what came since.");
    return [
      h(
        "div.toolbar",
        select("Task", Object.keys(tasks()), choice().task, choose("task")),
        select("Stream", STREAMS, choice().type, choose("type")),
      ),
      silence,
      hasStarted()
        ? loaded(source, "the log", (it) => it.view(Boolean(silence)))
        : h("p.quiet", "The task has not started."),
    ];
  };
}

/** The errors of a task in trouble, or else the output of the main task. @param {Api.Allocation} alloc */
function mostTelling({ TaskStates: states, Job: job, TaskGroup: group }) {
  const [troubled] = troubledTask(states ?? {}) ?? [];
  if (troubled) return { task: troubled, type: "stderr" };
  const tasks = job.TaskGroups.find((it) => it.Name === group)?.Tasks ?? [];
  const main = tasks.find((it) => it.Leader) ?? tasks.find((it) => !it.Lifecycle);
  return { task: main?.Name ?? Object.keys(states ?? {})[0], type: "stdout" };
}

class Output {
  /** @type {{ key: number, text: string }[]} */
  #pieces = [];
  #count = 0;
  #length = 0;
  /** Until the visitor scrolls up, the end stays in view. */
  #follows = true;
  #scrolledTo = 0;

  /** @param {string} raw */
  add(raw) {
    const text = raw.slice(-MAX_CHARACTERS).replace(TERMINAL_CODES, "");
    this.#pieces.push({ key: this.#count++, text });
    this.#length += text.length;
    while (this.#length > MAX_CHARACTERS || this.#pieces.length > MAX_PIECES) {
      this.#length -= this.#pieces.shift()?.text.length ?? 0;
    }
  }

  /** @param {boolean} isStale */
  view(isStale) {
    const onscroll = (/** @type {{ target: Element }} */ { target: box }) => {
      const isAtEnd = box.scrollHeight - box.scrollTop - box.clientHeight < 8;
      if (isAtEnd || box.scrollTop < this.#scrolledTo) this.#follows = isAtEnd;
      this.#scrolledTo = box.scrollTop;
    };
    const rendered = (/** @type {Element} */ box) =>
      this.#follows && box.scrollTo(0, box.scrollHeight);
    return h(
      "pre.log",
      {
        class: isStale && "stale",
        tabindex: 0,
        role: "region",
        "aria-label": "Log",
        onscroll,
        rendered,
      },
      this.#pieces.map(({ key, text }) => h("span", { key }, text)),
      this.#length === 0 && h("span.quiet", "Nothing has been written yet."),
    );
  }
}
