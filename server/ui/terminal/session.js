// A command that runs in a task, over a WebSocket.

import { token } from "../api.js";
import { scope, withQuery } from "../links.js";
import { Emulator } from "./emulator.js";

/** Proxies close a connection that is silent for long. */
const HEARTBEAT_MS = 10_000;
/** A paste goes in pieces, each far below what the server takes in one message. */
const MAX_PIECE_BYTES = 16 << 10;

export class Session {
  emulator = new Emulator(80, 24, (answer) => this.type(answer));
  /** Why it is over. It is empty until then. */
  ending = "";
  #socket;
  #decoder = new TextDecoder();
  /** What was sent before the connection opened. @type {object[]} */
  #early = [];

  /** @param {string} path @param {Query} query @param {Page} screen */
  constructor(path, query, screen) {
    const all = { ...query, region: scope.region, tty: true, ws_handshake: true };
    this.#socket = new WebSocket(location.origin.replace("http", "ws") + withQuery(path, all));
    const heartbeat = setInterval(() => this.#send({}), HEARTBEAT_MS);
    // A WebSocket can have no header, and an address is logged, so the token is the first message.
    this.#send({ version: 1, auth_token: token.get() });
    this.#socket.onopen = () => {
      for (const message of this.#early.splice(0)) this.#send(message);
      screen.redraw();
    };
    this.#socket.onmessage = ({ data }) => {
      this.#receive(JSON.parse(data));
      screen.redraw();
    };
    this.#socket.onclose = ({ reason }) => {
      clearInterval(heartbeat);
      this.ending ||= reason || "The connection was lost.";
      screen.redraw();
    };
    screen.signal.addEventListener("abort", () => this.close());
  }

  get isConnecting() {
    return this.#socket.readyState === WebSocket.CONNECTING;
  }

  /** @param {string} text */
  type(text) {
    const bytes = new TextEncoder().encode(text);
    for (let start = 0; start < bytes.length; start += MAX_PIECE_BYTES) {
      const piece = bytes.subarray(start, start + MAX_PIECE_BYTES);
      this.#send({ stdin: { data: btoa(String.fromCharCode(...piece)) } });
    }
  }

  /** @param {number} width @param {number} height */
  resize(width, height) {
    this.emulator.resize(width, height);
    this.#send({ tty_size: { width, height } });
  }

  close() {
    this.ending ||= "You have disconnected.";
    this.#socket.close();
  }

  /** @param {object} message */
  #send(message) {
    if (this.isConnecting) this.#early.push(message);
    else if (!this.ending) this.#socket.send(JSON.stringify(message));
  }

  /**
   * @typedef {{ data?: string }} Output
   * @param {{ stdout?: Output, stderr?: Output, exited?: boolean, result?: { exit_code?: number } }} message
   */
  #receive({ stdout, stderr, exited, result }) {
    const binary = atob(stdout?.data ?? "") + atob(stderr?.data ?? "");
    const bytes = Uint8Array.from(binary, (it) => it.charCodeAt(0));
    this.emulator.write(this.#decoder.decode(bytes, { stream: true }));
    if (!exited) return;
    this.ending ||= `The command exited with ${result?.exit_code ?? 0}.`;
    this.close();
  }
}
