// The servers, and what became of them. None of this needs a leader.

import { lines } from "../api.js";
import { h } from "../dom.js";
import { scope } from "../links.js";
import { optional } from "../live.js";
import { badge, heading, quiet, section, table, timeline } from "../parts/basics.js";
import { loaded } from "../parts/states.js";

/**
 * @typedef {object} Members
 * @property {Api.Member[]} all
 * @property {string} leader
 * @property {{ ID: string, Voter: boolean }[]} [voters]
 * @property {string | false} own
 */

const MAX_EVENTS = 256;
/** @type {Record<string, [Tone, string]>} */
const HAPPENINGS = {
  MemberJoined: ["good", "joined"],
  MemberUpdated: ["idle", "changed"],
  MemberLeft: ["idle", "left"],
  MemberFailed: ["bad", "failed"],
  MemberReaped: ["idle", "was taken off the list"],
  LeaderElected: ["busy", "became the leader"],
  LeaderLost: ["warn", "stopped leading"],
};

/** @param {Page} screen */
export function servers(screen) {
  let mayReadRaft = true;
  const members = screen.feed(
    async ({ read }) => {
      const {
        Members: all,
        ServerName: name,
        ServerRegion: region,
      } = await read("/v1/agent/members");
      const leader = await read("/v1/status/leader");
      const raft = mayReadRaft && (await optional(read("/v1/operator/raft/configuration")));
      mayReadRaft = Boolean(raft);
      return { all, leader, voters: raft?.Servers, own: !scope.region && `${name}.${region}` };
    },
    { pause: 5000 },
  );

  /** @type {Api.MemberEvent[] | undefined} */
  let events;
  const history = screen.feed(async ({ stream }) => {
    const pieces = await stream("/v1/event/stream", { topic: "Member", index: 1, region: "" });
    /** @type {Api.MemberEvent[]} */
    let replayed = [];
    for await (const line of lines(pieces)) {
      const { Events: more = [] } = JSON.parse(line);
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
        "Timeline",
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
  const sorted = all.toSorted((a, b) => a.Name.localeCompare(b.Name));
  return table(columns, sorted, (member) => member.Tags.id);
}

/** @param {Api.MemberEvent[]} events */
function happenings(events) {
  /** @param {Api.MemberEvent} event */
  const item = ({ Type: type, Key: name, Payload: { Time: time } }) => {
    const [tone, words] = HAPPENINGS[type] ?? ["idle", type];
    return { key: `${time} ${type} ${name}`, time, tone, text: [h("strong", name), ` ${words}`] };
  };
  return h(
    "div.card",
    events.length > 0 ? timeline(events.map(item)) : quiet("This server has seen no change."),
  );
}
