// Every request that the page makes, and the token that they carry.

import { scope } from "./links.js";

const TOKEN_KEY = "drover.token";
/** How long a server may take, beyond the time that a read asks it to wait. */
const PATIENCE_SECONDS = 20;

/** What the latest answers say of the server. */
export const server = { isReachable: true, knowsLeader: true };

export const token = {
  get: () => sessionStorage.getItem(TOKEN_KEY) ?? localStorage.getItem(TOKEN_KEY) ?? "",
  set(secret, { remember }) {
    token.forget();
    (remember ? localStorage : sessionStorage).setItem(TOKEN_KEY, secret);
  },
  forget() {
    sessionStorage.removeItem(TOKEN_KEY);
    localStorage.removeItem(TOKEN_KEY);
  },
};

export class ApiError extends Error {
  /** A status of 0 means that no answer came. */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** Reads this server's own state, so that the page spares the leader and outlasts its loss. */
export async function read(path, query = {}, { signal, wait = 0, secret } = {}) {
  const asked = { ...query, stale: true, wait: wait ? `${wait}s` : "" };
  const response = await send("GET", path, asked, { signal, secret, seconds: wait });
  // Only the reads that can wait say so.
  if (wait) server.knowsLeader = response.headers.get("X-Nomad-KnownLeader") === "true";
  return { value: await response.json(), index: response.headers.get("X-Nomad-Index") };
}

/** Gives the answer's JSON, if it has any. */
export async function write(method, path, query, body) {
  const response = await send(method, path, query, { body: JSON.stringify(body), seconds: 0 });
  return response.json().catch(() => null);
}

/** Once the answer begins, gives its text piece by piece. */
export async function stream(path, query, { signal }) {
  const response = await send("GET", path, query, { signal });
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  return { [Symbol.asyncIterator]: () => ({ next: () => reader.read() }) };
}

async function send(method, path, query, { signal, body, seconds, secret = token.get() }) {
  const given = Object.entries({ region: scope.region, ...query }).filter(([, value]) => value);
  const limit =
    seconds === undefined ? null : AbortSignal.timeout((seconds + PATIENCE_SECONDS) * 1e3);
  const request = new Request(`${path}?${new URLSearchParams(given)}`, {
    method,
    body,
    headers: secret ? { "X-Nomad-Token": secret } : {},
    signal: AbortSignal.any([signal, limit].filter(Boolean)),
    cache: "no-store",
  });
  const response = await fetch(request).catch(() => null);
  signal?.throwIfAborted();
  // Silence on a call that is passed on to a node may be the node's.
  if (!response && path.startsWith("/v1/client/"))
    throw new ApiError(504, "No answer came from the node.");
  server.isReachable = response !== null;
  if (!response) throw new ApiError(0, "The server does not answer.");
  if (!response.ok) throw new ApiError(response.status, await response.text());
  return response;
}
