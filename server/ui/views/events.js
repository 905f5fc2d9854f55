// What happens in the cluster, as it happens.

import { ApiError, lines } from "../api.js";
import { h } from "../dom.js";
import { clock, count, shortId } from "../format.js";
import { parameter, scope, setParameters, to } from "../links.js";
import { badge, button, heading, link, notice, quiet, select, table } from "../parts/basics.js";
import { inform } from "../parts/dialog.js";
import { searchBox } from "../parts/listing.js";
import { blank, loaded } from "../parts/states.js";
import { may, visitor } from "../visitor.js";

const MAX_EVENTS = 200;
const DRAW_MS = 250;
/** A stream has a heartbeat every 10 s. */
const SILENCE_MS = 25_000;
/** After a longer break, the feed starts afresh and does not fetch all that it missed. */
const LONGEST_BREAK_MS = 600_000;

/** The right that each needs. Variables are judged one by one. @type {Record<string, Right | null>} */
const TOPICS = {
  Job: "read-job",
  Deployment: "read-job",
  Allocation: "read-job",
  Evaluation: "read-job",
  Service: "read-job",
  Variable: null,
  HostVolume: "host-volume-read",
  CSIVolume: "csi-read-volume",
  CSIPlugin: "plugin:read",
  Node: "node:read",
  Member: "node:read",
  NodePool: "management",
  ACLToken: "management",
  ACLPolicy: "management",
  ACLRole: "management",
  ACLAuthMethod: "management",
  ACLBindingRule: "management",
};

const allowedTopics = () =>
  Object.keys(TOPICS).filter((topic) => !TOPICS[topic] || may(TOPICS[topic], scope.namespace));

/** Some servers' events share an index and a key. @param {Api.ClusterEvent} event */
const keyOf = ({ Index, Topic, Type, Namespace, Key, Payload }) =>
  JSON.stringify([Index, Topic, Type, Namespace, Key, Payload?.Time]);

/** The latest events of some topics, oldest first. */
class Journal {
  /** @type {Map<string, Api.ClusterEvent> | undefined} */
  events;
  /** How many it has ever taken. */
  total = 0;
  hasGap = false;
  #resumeAt = 0;
  #lastHeard = 0;

  /** Where a new stream starts. Zero is a little before now. */
  start() {
    if (Date.now() - this.#lastHeard > LONGEST_BREAK_MS) {
      [this.events, this.hasGap, this.#resumeAt] = [undefined, false, 0];
    }
    return this.#resumeAt;
  }

  /** @param {Api.EventLine} line */
  add({ Index: index, Events: more, More: isPartial, Gap: gap }) {
    this.events ??= new Map();
    this.#lastHeard = Date.now();
    this.hasGap ||= Boolean(gap);
    if (index) this.#resumeAt = Math.max(this.#resumeAt, isPartial ? index : index + 1);
    for (const event of more ?? []) {
      const key = keyOf(event);
      if (!this.events.has(key)) this.total++;
      this.events.set(key, event);
    }
    for (const key of this.events.keys()) {
      if (this.events.size <= MAX_EVENTS) break;
      this.events.delete(key);
    }
  }

  newestFirst() {
    return this.events && [...this.events.values()].reverse();
  }
}

/** @param {Page} screen @returns {View} */
export function events(screen) {
  let [topic, key] = [parameter("topic"), parameter("key")];
  let journal = new Journal();
  /** What is shown while the feed is paused. @type {{ events?: Api.ClusterEvent[], total: number } | undefined} */
  let frozen;
  let isLive = false;
  let isDrawDue = false;
  const redrawSoon = () => {
    if (isDrawDue) return;
    isDrawDue = true;
    setTimeout(() => {
      isDrawDue = false;
      screen.redraw();
    }, DRAW_MS);
  };
  /** It starts once the token's rights are known, since one topic too many refuses all. @type {Feed<null> | undefined} */
  let feed;

  /** @param {Reader} reader */
  const follow = async ({ stream, signal }) => {
    const own = journal;
    const topics = (topic ? [topic] : allowedTopics()).map((it) => `${it}:${key || "*"}`);
    const query = { topic: topics, namespace: scope.namespace, index: own.start() };
    const reconnect = () => signal.aborted || feed?.start();
    let silence = setTimeout(reconnect, SILENCE_MS);
    isLive = false;
    screen.redraw();
    try {
      for await (const text of lines(await stream("/v1/event/stream", query))) {
        /** @type {Api.EventLine} */
        const line = JSON.parse(text);
        if (line.Error) throw new ApiError(500, line.Error);
        clearTimeout(silence);
        silence = setTimeout(reconnect, SILENCE_MS);
        own.add(line);
        isLive = true;
        redrawSoon();
      }
    } finally {
      clearTimeout(silence);
      if (!signal.aborted) isLive = false;
    }
    return null;
  };
  /** @param {string} newTopic @param {string} newKey */
  const choose = (newTopic, newKey) => {
    [topic, key, journal, frozen] = [newTopic, newKey, new Journal(), undefined];
    setParameters({ topic, key });
    feed?.start();
  };
  const pause = () => {
    frozen = frozen ? undefined : { events: journal.newestFirst(), total: journal.total };
    screen.redraw();
  };
  const search = searchBox("A job, a whole ID or a path", key, (text) =>
    choose(topic, text.trim()),
  );
  const state = () => {
    if (frozen) return [badge("paused"), quiet(count(journal.total - frozen.total, "new event"))];
    return isLive ? badge("following", "good") : badge("not following", "warn");
  };
  return () => {
    if (visitor()) feed ??= screen.feed(follow);
    const topics = new Set([...allowedTopics(), topic].filter(Boolean));
    const value = frozen?.events ?? journal.newestFirst();
    const toggle = h("button", { onclick: pause }, frozen ? "Resume" : "Pause");
    return [
      heading({ title: "Events", state: value && state(), actions: value && toggle }),
      h(
        "div.toolbar.apart",
        select("Topic", [["", "All"], ...topics], topic, (chosen) => choose(chosen, key)),
        search(),
      ),
      journal.hasGap && notice("warn", "Some are missing.", "This server no longer has them."),
      loaded({ value, error: feed?.error }, "these events", (all) =>
        all.length > 0
          ? h("div", { class: !isLive && !frozen && "stale" }, table(COLUMNS, all, keyOf))
          : blank("No recent events", "They appear here as they happen."),
      ),
    ];
  };
}

/** @type {Column<Api.ClusterEvent>[]} */
const COLUMNS = [
  ["Time", (event) => clock(event.Time), "quiet minor"],
  ["Topic", (event) => h("span.unbroken", event.Topic)],
  ["About", about, "name"],
  ["Cause", (event) => event.Type, "minor"],
  ["Namespace", (event) => event.Namespace, "minor"],
  ["", (event) => button("Details", () => showWhole(event), "plain"), "number"],
];

/** Its subject, and how that stood. @param {Api.ClusterEvent} event @returns {Child} */
function about({ Topic: topic, Type: type, Key: key, Namespace: namespace = "", Payload: all }) {
  const it = all?.[topic] ?? all?.Volume ?? {};
  /** @param {string} href @param {string} name @param {string} [state] */
  const subject = (href, name, state) =>
    all?.Deleted || type.endsWith("Deleted")
      ? [name, " ", badge("deleted")]
      : [href ? link(href, name) : name, " ", state && badge(state)];
  switch (topic) {
    case "Job":
      return subject(to.job(key, namespace), key, it.Status);
    case "Deployment":
      return subject(to.job(it.JobID, namespace, "deployments"), it.JobID, it.Status);
    case "Allocation":
      return subject(to.allocation(key), it.Name, it.ClientStatus);
    case "Evaluation":
      return subject(to.evaluation(key), it.JobID || shortId(key), it.Status);
    case "Service": {
      const state = type === "ServiceDeregistration" ? "withdrawn" : "handed out";
      return subject(to.service(it.ServiceName, namespace), it.ServiceName, state);
    }
    case "Variable":
      return subject(to.variable(key, namespace), key);
    case "HostVolume":
      return subject(to.volume("host", key, namespace), it.Name, it.State);
    case "Node":
      return type === "NodeDeregistration"
        ? subject("", it.Name || shortId(key), "removed")
        : subject(to.node(key), it.Name, it.Status);
    default:
      return subject("", it.Name || key, it.Status);
  }
}

/** @param {Api.ClusterEvent} event */
function showWhole(event) {
  const body = [h("p", clock(event.Time)), h("pre.log", JSON.stringify(event, null, 2))];
  inform(event.Type, body, { isWide: true });
}
