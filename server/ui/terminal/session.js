// A command that runs in a task, over a WebSocket.

import { token } from "../api.js";
import { scope, withQuery } from "../links.js";
import { Emulator } from "./emulator.js";

/** Proxies close a connection that is silent for long. */
const HEARTBEAT_MS = 10_000;
/** A paste goes in pieces, each far below what the server takes in one message. */
const MAX_PIECE_BYTES = 16 << 10;
/** Output is taken in batches. In a flood they are rare, so that reading keeps up with the task. */
const [BATCH_MS, FLOOD_BATCH_MS] = [10, 400];
const FLOOD_CHARACTERS = 8 << 10;

export class Session {
  emulator = new Emulator(80, 24, (answer) => this.type(answer));
  /** Why it is over. It is empty until then. */
  ending = "";
  #socket;
  #decoder = new TextDecoder();
  /** What was sent before the connection opened. @type {object[]} */
  #early = [];
  /** The output that the emulator has yet to get. */
  #batch = "";
  #batchTimer = 0;
  #isFlooded = false;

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
      const show = () => {
        this.#flush();
        screen.redraw();
      };
      this.#batchTimer ||= setTimeout(show, this.#isFlooded ? FLOOD_BATCH_MS : BATCH_MS);
    };
    this.#socket.onclose = ({ reason }) => {
      clearInterval(heartbeat);
      this.#flush();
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

  #flush() {
    const batch = this.#batch;
    [this.#batch, this.#batchTimer, this.#isFlooded] = ["", 0, batch.length > FLOOD_CHARACTERS];
    this.emulator.write(batch);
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
    const bytes = new Uint8Array(binary.length);
    for (let at = 0; at < bytes.length; at++) bytes[at] = binary.charCodeAt(at);
    this.#batch += this.#decoder.decode(bytes, { stream: true });
    if (!exited) return;
    this.ending ||= `The command exited with ${result?.exit_code ?? 0}.`;
    this.close();
  }
}
