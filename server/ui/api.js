// Every request that the page makes, and the token that they carry.

import { scope, withQuery } from "./links.js";

const TOKEN_KEY = "drover.token";
/** How long a server may take, beyond the time that a read asks it to wait. */
const PATIENCE_SECONDS = 20;

/** A tab keeps its own token. The browser's is only what a new tab starts with. */
export const token = {
  get: () => sessionStorage.getItem(TOKEN_KEY) ?? "",
  /** @param {string} secret @param {{ remember: boolean }} options */
  set(secret, { remember }) {
    sessionStorage.setItem(TOKEN_KEY, secret);
    if (remember) localStorage.setItem(TOKEN_KEY, secret);
  },
  forget() {
    sessionStorage.removeItem(TOKEN_KEY);
    localStorage.removeItem(TOKEN_KEY);
  },
};

const kept = localStorage.getItem(TOKEN_KEY);
if (kept && !token.get()) token.set(kept, { remember: false });

export class ApiError extends Error {
  /** @param {number} status 0 means that no answer came. @param {string} message */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** Whether a call failed with one of these statuses. @param {unknown} error @param {number[]} all */
export function failedWith(error, ...all) {
  return error instanceof ApiError && all.includes(error.status);
}

/** @param {unknown} error */
export function messageOf(error) {
  return error instanceof Error ? error.message : String(error);
}

/**
 * Reads this server's own state, so that the page spares the leader and outlasts its loss.
 * @param {string} path
 * @param {Query} [query]
 * @param {{ signal?: AbortSignal, wait?: number, secret?: string }} [options]
 * @returns {Promise<{ value: any, index: string | null }>}
 */
export async function read(path, query = {}, { signal, wait = 0, secret } = {}) {
  const asked = { stale: true, ...query, wait: wait ? `${wait}s` : "" };
  const response = await send("GET", path, asked, { signal, secret, seconds: wait });
  return { value: await response.json(), index: response.headers.get("X-Nomad-Index") };
}

/**
 * Gives the answer's JSON, if it has any.
 * @param {"PUT" | "DELETE"} method @param {string} path @param {Query} query @param {unknown} [body]
 * @returns {Promise<any>}
 */
export async function write(method, path, query, body) {
  const response = await send(method, path, query, { body: JSON.stringify(body), seconds: 0 });
  return response.json().catch(() => null);
}

/**
 * Once the answer begins, gives its text piece by piece.
 * @param {string} path @param {Query} query @param {{ signal: AbortSignal }} options
 */
export async function stream(path, query, { signal }) {
  const { body } = await send("GET", path, query, { signal });
  return (async function* () {
    const reader = body?.pipeThrough(new TextDecoderStream()).getReader();
    for (let piece = await reader?.read(); piece?.value; piece = await reader?.read()) {
      yield piece.value;
    }
  })();
}

/** The whole lines in a stream. @param {AsyncIterable<string>} pieces */
export async function* lines(pieces) {
  let rest = "";
  for await (const piece of pieces) {
    const whole = (rest + piece).split("\n");
    rest = whole.pop() ?? "";
    yield* whole.filter(Boolean);
  }
}

/**
 * Gives a successful response with its body unread. Without `seconds` it has no time limit.
 * @param {string} method @param {string} path @param {Query} query
 * @param {{ signal?: AbortSignal, body?: string, seconds?: number, secret?: string }} options
 */
export async function send(method, path, query, { signal, body, seconds, secret = token.get() }) {
  const limit =
    seconds === undefined ? [] : [AbortSignal.timeout((seconds + PATIENCE_SECONDS) * 1e3)];
  const request = new Request(withQuery(path, { region: scope.region, ...query }), {
    method,
    body,
    headers: secret ? { "X-Nomad-Token": secret } : {},
    signal: AbortSignal.any(signal ? [signal, ...limit] : limit),
    cache: "no-store",
  });
  const response = await fetch(request).catch(() => null);
  signal?.throwIfAborted();
  // Silence on a call that is passed on to a node may be the node's.
  if (!response && path.startsWith("/v1/client/")) {
    throw new ApiError(504, "No answer came from the node.");
  }
  if (!response) throw new ApiError(0, "The server does not answer.");
  if (!response.ok) throw new ApiError(response.status, await response.text());
  return response;
}
