// Keeps what a view shows up to date. A browser has six connections to a server for all its tabs,
// so a view holds two at most, and a hidden tab none.

import * as api from "./api.js";

/** However busy the cluster is, a feed reads no more often than this. */
const PAUSE_MS = 1000;
const RETRY_MS = 2000;
const DENIED_RETRY_MS = 15_000;
/** How long a blocking read waits for a change. */
const WAIT_SECONDS = 10;

/**
 * `watch` waits for news, and is used once in each call of a feed. The others do not wait.
 * @typedef {object} Reader
 * @property {(path: string, query?: Query) => Promise<any>} read
 * @property {(path: string, query?: Query, seconds?: number) => Promise<any>} watch
 * @property {(path: string, query: Query) => Promise<AsyncIterable<string>>} stream
 * @property {AbortSignal} signal Ends when the feed stops.
 */

/**
 * `pause` is the time between calls. A call that lasts beyond `patience` marks the feed as stale.
 * @typedef {{ pause?: number, patience?: number }} Pace
 */

/** The feeds of one view, or of one part of it. */
export class Screen {
  static #count = 0;
  id = Screen.#count++;
  /** @type {Set<Feed<any> | Screen>} */
  #members = new Set();
  #closing = new AbortController();
  /** Ends when the visitor leaves, for whatever else has to end then. */
  signal = this.#closing.signal;

  /** @param {() => void} redraw */
  constructor(redraw) {
    this.redraw = redraw;
  }

  /**
   * Calls `load` again and again, and keeps its result.
   * @template T
   * @param {(reader: Reader) => Promise<T>} load
   * @param {Pace} [pace]
   */
  feed(load, pace = {}) {
    const feed = new Feed(load, pace, this.redraw);
    this.#members.add(feed);
    queueMicrotask(() => this.signal.aborted || feed.start());
    return feed;
  }

  /** A screen that closes with this one, or earlier, such as a tab's. */
  part() {
    const part = new Screen(this.redraw);
    this.#members.add(part);
    part.signal.addEventListener("abort", () => this.#members.delete(part));
    if (this.signal.aborted) part.close();
    return part;
  }

  /** Reads everything afresh. */
  start() {
    for (const member of this.#members) member.start();
  }

  close() {
    this.#closing.abort();
    for (const member of this.#members) {
      if (member instanceof Screen) member.close();
      else member.stop();
    }
  }

  /** @returns {boolean} */
  get isLoading() {
    return [...this.#members].some((member) => member.isLoading);
  }
}

/** @template T */
export class Feed {
  /**
   * The latest result. It stays through an error, unless that says that it is gone or forbidden.
   * @type {T | undefined}
   */
  value;
  /** @type {unknown} */
  error;
  /** When the latest result came, in the browser's milliseconds. */
  updated = 0;
  #isOverdue = false;
  /** @type {AbortController | undefined} */
  #running;

  /** @param {(reader: Reader) => Promise<T>} load @param {Pace} pace @param {() => void} redraw */
  constructor(load, pace, redraw) {
    this.load = load;
    this.pace = pace;
    this.redraw = redraw;
  }

  start() {
    this.stop();
    if (document.hidden) return;
    this.#running = new AbortController();
    this.#run(this.#running.signal);
  }

  stop() {
    this.#running?.abort();
  }

  get isRunning() {
    return this.#running?.signal.aborted === false;
  }

  get isLoading() {
    return this.value === undefined && !this.error;
  }

  /** Whether the latest call has failed, or the present one is overdue. */
  get isStale() {
    return this.#isOverdue || Boolean(this.error);
  }

  /** @param {AbortSignal} signal */
  async #run(signal) {
    /** @type {string | null} */
    let index = null;
    /** @type {Reader} */
    const reader = {
      signal,
      read: async (path, query) => (await api.read(path, query, { signal })).value,
      watch: async (path, query, wait = WAIT_SECONDS) => {
        const answer = await api.read(path, { ...query, index }, { signal, wait });
        index = answer.index;
        return answer.value;
      },
      stream: async (path, query) => {
        const pieces = await api.stream(path, query, { signal });
        this.error = undefined;
        return pieces;
      },
    };
    while (!signal.aborted) {
      await this.#call(reader);
      // The next server to answer may be another, or a new cluster's.
      if (this.error) index = null;
      const retry = api.failedWith(this.error, 403) ? DENIED_RETRY_MS : RETRY_MS;
      const pause = this.error ? retry : (this.pace.pause ?? PAUSE_MS);
      await new Promise((resume) => setTimeout(resume, pause));
    }
  }

  /** @param {Reader} reader */
  async #call(reader) {
    const markOverdue = () => {
      this.#isOverdue ||= !reader.signal.aborted;
      this.redraw();
    };
    const timer = this.pace.patience && setTimeout(markOverdue, this.pace.patience);
    const outcome = await this.load(reader).then(
      (value) => ({ value, error: undefined, updated: Date.now() }),
      (error) => (api.failedWith(error, 403, 404) ? { value: undefined, error } : { error }),
    );
    clearTimeout(timer);
    if (reader.signal.aborted) return;
    Object.assign(this, outcome);
    this.#isOverdue = false;
    this.redraw();
  }
}

/**
 * For a read that a view can do without, when the token may not make it.
 * @template T
 * @param {Promise<T>} promise
 */
export function optional(promise) {
  return promise.catch((error) => (api.failedWith(error, 403) ? null : Promise.reject(error)));
}
