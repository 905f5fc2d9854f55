// Keeps what a view shows up to date. A browser has six connections to a server for all its tabs,
// so a view holds two at most, and a hidden tab none.

import * as api from "./api.js";

/** However busy the cluster is, a feed reads no more often than this. */
const PAUSE_MS = 1000;
const RETRY_MS = 2000;
const DENIED_RETRY_MS = 15_000;
/** How long a blocking read waits for a change. */
const WAIT_SECONDS = 10;

/** The feeds of one view. */
export class Screen {
  static #count = 0;
  id = Screen.#count++;
  #feeds = [];
  #ofPart = 0;

  constructor(redraw) {
    this.redraw = redraw;
  }

  /**
   * Calls `load` again and again, and keeps its result. It is given `watch`, a read that waits for
   * news and is used once per call, and `read` and `stream`, which do not wait.
   */
  feed(load, { pause = PAUSE_MS } = {}) {
    const feed = new Feed(load, pause, this.redraw);
    this.#feeds.push(feed);
    return feed;
  }

  /**
   * For what a view can only make once it has loaded, such as a tab. Calls `make`, and starts the
   * feeds that it adds, in place of those of the last part.
   */
  part(make) {
    this.#feeds.splice(this.#feeds.length - this.#ofPart).forEach((feed) => feed.stop());
    const others = this.#feeds.length;
    const made = make();
    this.#ofPart = this.#feeds.length - others;
    this.#feeds.slice(others).forEach((feed) => feed.start());
    return made;
  }

  /** Reads everything afresh. */
  start() {
    this.#feeds.forEach((feed) => feed.start());
  }

  stop() {
    this.#feeds.forEach((feed) => feed.stop());
  }

  get isLoading() {
    return this.#feeds.some((feed) => feed.value === undefined && !feed.error);
  }
}

class Feed {
  /** The latest result. It stays through an error, unless that says that it is gone or forbidden. */
  value;
  error;
  #running;

  constructor(load, pause, redraw) {
    Object.assign(this, { load, pause, redraw });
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

  async #run(signal) {
    let index;
    const reader = {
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
      const outcome = await this.load(reader).then(
        (value) => ({ value, error: undefined }),
        (error) => ([403, 404].includes(error.status) ? { value: undefined, error } : { error }),
      );
      if (signal.aborted) return;
      Object.assign(this, outcome);
      this.redraw();
      // The next server to answer may be another, or a new cluster's.
      if (this.error) index = undefined;
      const retry = this.error?.status === 403 ? DENIED_RETRY_MS : RETRY_MS;
      await new Promise((resume) => setTimeout(resume, this.error ? retry : this.pause));
    }
  }
}

/** For a read that a view can do without, when the token may not make it. */
export function optional(promise) {
  return promise.catch((error) => (error.status === 403 ? null : Promise.reject(error)));
}
