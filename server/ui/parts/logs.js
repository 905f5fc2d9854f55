// The end of a task's output, as it is written.

import { failedWith } from "../api.js";
import { h } from "../dom.js";
import { toDate } from "../format.js";
import { encode, parameter, setParameters } from "../links.js";
import { select } from "./basics.js";
import { loaded } from "./states.js";

const TAIL_BYTES = 64 << 10;
const MAX_CHARACTERS = 512 << 10;
const MAX_PIECES = 1000;
/** Colours and cursor movements, which mean nothing here. */
// biome-ignore lint/suspicious/noControlCharactersInRegex: They start with one.
const TERMINAL_CODES = /\x1b\[[0-?]*[ -/]*[@-~]/g;

/**
 * `tasks()` gives each task's state by its name.
 * @param {Page} screen @param {string} id @param {() => Record<string, Api.TaskState>} tasks
 */
export function logs(screen, id, tasks) {
  const choice = {
    task: parameter("task"),
    type: parameter("type") === "stderr" ? "stderr" : "stdout",
  };
  const task = () => (Object.hasOwn(tasks(), choice.task) ? choice.task : Object.keys(tasks())[0]);
  const hasStarted = () => toDate(tasks()[task()]?.StartedAt) !== null;
  /** @type {Output | undefined} */
  let output;

  /** @type {Feed<null>} */
  const feed = screen.feed(async ({ stream }) => {
    if (!hasStarted()) return null;
    const query = {
      task: task(),
      type: choice.type,
      follow: true,
      plain: true,
      origin: "end",
      offset: TAIL_BYTES,
    };
    const pieces = await stream(`/v1/client/fs/logs/${encode(id)}`, query);
    const own = new Output();
    output = own;
    screen.redraw();
    for await (const text of pieces) {
      own.add(text);
      screen.redraw();
    }
    if (tasks()[task()]?.State === "dead") feed.stop();
    return null;
  });
  const choose = (/** @type {string} */ field) => (/** @type {string} */ value) => {
    setParameters(Object.assign(choice, { [field]: value }));
    output = feed.error = undefined;
    feed.start();
    screen.redraw();
  };
  const source = () => ({
    error: feed.error,
    value: failedWith(feed.error, 403) ? undefined : output,
  });
  return () => [
    h(
      "div.toolbar",
      select("Task", Object.keys(tasks()), task(), choose("task")),
      select("Stream", ["stdout", "stderr"], choice.type, choose("type")),
    ),
    hasStarted()
      ? loaded(source(), "the log", (it) => it.view())
      : h("p.quiet", "The task has not started."),
  ];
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

  view() {
    const onscroll = (/** @type {{ target: Element }} */ { target: box }) => {
      const isAtEnd = box.scrollHeight - box.scrollTop - box.clientHeight < 8;
      if (isAtEnd || box.scrollTop < this.#scrolledTo) this.#follows = isAtEnd;
      this.#scrolledTo = box.scrollTop;
    };
    const rendered = (/** @type {Element} */ box) =>
      this.#follows && box.scrollTo(0, box.scrollHeight);
    return h(
      "pre.log",
      { tabindex: 0, role: "region", "aria-label": "Log", onscroll, rendered },
      this.#pieces.map(({ key, text }) => h("span", { key }, text)),
      this.#length === 0 && h("span.quiet", "Nothing has been written yet."),
    );
  }
}
