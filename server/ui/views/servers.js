// The servers, and what became of them. None of this needs a leader.

import { lines } from "../api.js";
import { h } from "../dom.js";
import { byName } from "../format.js";
import { scope } from "../links.js";
import { optional } from "../live.js";
import { badge, heading, quiet, section, table, timeline } from "../parts/basics.js";
import { loaded } from "../parts/states.js";

/**
 * @typedef {object} Members
 * @property {Api.Member[]} all
 * @property {string} leader
 * @property {{ ID: string, Voter: boolean }[]} [voters]
 * @property {string} own The server that this page came from.
 */

const MAX_EVENTS = 256;
/** @type {Record<string, [Tone, string]>} */
const HAPPENINGS = {
  MemberJoined: ["good", "joined"],
  MemberUpdated: ["idle", "changed its tags"],
  MemberLeft: ["idle", "left"],
  MemberFailed: ["bad", "failed"],
  MemberReaped: ["idle", "was taken off the list"],
  LeaderElected: ["busy", "became the leader"],
  LeaderLost: ["warn", "is no longer known to lead"],
  QuorumLost: ["bad", "lost its quorum: too few voters answer it, so nothing can be changed"],
  QuorumRegained: ["good", "has a quorum again"],
};

/** @param {Page} screen */
export function servers(screen) {
  let mayReadRaft = true;
  const members = screen.feed(
    async ({ read }) => {
      const answer = await read("/v1/agent/members");
      const here = scope.region
        ? await optional(read("/v1/agent/members", { region: "" }))
        : answer;
      const leader = await read("/v1/status/leader");
      const raft = mayReadRaft && (await optional(read("/v1/operator/raft/configuration")));
      mayReadRaft = Boolean(raft);
      const own = here ? `${here.ServerName}.${here.ServerRegion}` : "";
      return { all: answer.Members, leader, voters: raft?.Servers, own };
    },
    { pause: 3000 },
  );

  /** @type {Api.MemberEvent[] | undefined} */
  let events;
  const history = screen.feed(async ({ stream }) => {
    const pieces = await stream("/v1/event/stream", { topic: "Member", index: 1, region: "" });
    /** @type {Api.MemberEvent[]} */
    let replayed = [];
    for await (const line of lines(pieces)) {
      /** @type {Api.MemberEvent[]} */
      const all = JSON.parse(line).Events ?? [];
      const more = all.filter((event) => event.Payload?.Member);
      events = replayed = [...more.reverse(), ...replayed].slice(0, MAX_EVENTS);
      if (more.length > 0) refreshSoon();
      screen.redraw();
    }
    return null;
  });
  let timer = 0;
  const refreshSoon = () => {
    clearTimeout(timer);
    timer = setTimeout(() => history.isRunning && members.start(), 100);
  };

  return () => [
    heading({ title: "Servers" }),
    loaded(members, "the servers", (value) => [
      memberTable(value),
      section(
        `Timeline, as ${value.own || "the server of this page"} saw it`,
        loaded({ value: events, error: history.error }, "the timeline", happenings),
      ),
    ]),
  ];
}

/** @param {Members} members */
function memberTable({ all, leader, voters, own }) {
  /** @param {Api.Member} member */
  const rpc = ({ Tags: { rpc_addr: ip, port } }) =>
    ip.includes(":") ? `[${ip}]:${port}` : `${ip}:${port}`;
  /** @param {Api.Member} member */
  const role = (member) => {
    if (member.Status === "alive" && rpc(member) === leader) return badge("leader");
    const peer = voters?.find((peer) => peer.ID === member.Tags.id);
    return peer && (peer.Voter ? "voter" : "non-voter");
  };
  /** @type {Column<Api.Member>[]} */
  const columns = [
    ["Server", (member) => [member.Name, member.Name === own && quiet(" · this one")], "name"],
    ["State", (member) => badge(member.Status)],
    ["Role", role],
    ["Address", rpc, "id minor"],
    ["Datacenter", (member) => member.Tags.dc, "minor"],
    ["Version", (member) => member.Tags.build, "minor"],
  ];
  const sorted = all.toSorted((a, b) => byName(a.Name, b.Name));
  return table(columns, sorted, (member) => member.Tags.id);
}

/** @param {Api.MemberEvent} event @param {Api.MemberEvent[]} earlier Newest first. @returns {[Tone, string]} */
function wordsFor({ Type: type, Payload: { Member: member } }, earlier) {
  /** @param {Api.MemberEvent} [event] */
  const isSame = (event) => event?.Payload.Member.Tags.id === member.Tags.id;
  const listed = earlier.find((it) => it.Type.startsWith("Member") && isSame(it));
  if (type === "MemberJoined" && listed) {
    const wasUp = ["MemberJoined", "MemberUpdated"].includes(listed.Type);
    return ["good", wasUp ? "went away and came back" : "came back"];
  }
  if (type === "MemberUpdated" && member.Status === "leaving") return ["idle", "began to leave"];
  if (type === "LeaderElected" && isSame(earlier.find((it) => it.Type === type))) {
    return ["busy", "leads again"];
  }
  return HAPPENINGS[type] ?? ["idle", type];
}

/** @param {Api.MemberEvent[]} events Newest first. */
function happenings(events) {
  /** @param {Api.MemberEvent} event @param {number} at */
  const item = (event, at) => {
    const {
      Type: type,
      Key: name,
      Payload: { Time: time },
    } = event;
    const [tone, words] = wordsFor(event, events.slice(at + 1));
    return { key: `${time} ${type} ${name}`, time, tone, text: [h("strong", name), ` ${words}`] };
  };
  return h(
    "div.card",
    events.length > 0 ? timeline(events.map(item)) : quiet("This server has seen no change."),
  );
}
