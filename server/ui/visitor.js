// Whose token this tab has, what that may do, and whether the server answers. One read, made every
// few seconds, tells all three.

import { failedWith, token } from "./api.js";
import { setServerTime } from "./format.js";
import { scope } from "./links.js";
import { Feed } from "./live.js";

const PACE = { pause: 2000, patience: 3000 };

/** @type {Feed<Api.Visitor> | undefined} */
let feed;
/** The token and the region that the feed is about. */
let subject = "";

/**
 * Starts over if the token or the region has changed.
 * @param {() => void} redraw
 * @param {() => void} refresh Called when the rights have changed.
 */
export function followVisitor(redraw, refresh) {
  const wanted = `${token.get()} ${scope.region}`;
  if (feed && wanted === subject) return feed;
  /** @param {Api.Visitor} it */
  const rights = (it) => JSON.stringify([it.IsManagement, it.Namespaces, it.Cluster]);
  /** @param {Reader} reader */
  const load = async ({ read }) => {
    /** @type {Api.Visitor} */
    const fresh = await read("/ui/data/visitor");
    setServerTime(fresh.Now);
    if (feed?.value && rights(feed.value) !== rights(fresh)) refresh();
    return fresh;
  };
  feed?.stop();
  subject = wanted;
  feed = new Feed(load, PACE, redraw);
  feed.start();
  return feed;
}

/** It is undefined until the server has answered. */
export const visitor = () => feed?.value;

/** How the server is, and when it last answered. */
export function connection() {
  const { error, updated = 0 } = feed ?? {};
  return { state: connectionState(), error, updated };
}

function connectionState() {
  if (feed?.isStale) return !feed.error || failedWith(feed.error, 0) ? "offline" : "failing";
  if (!feed?.value) return "connecting";
  return feed.value.KnowsLeader ? "live" : "no leader";
}

/**
 * Whether the token has a right. Without a namespace, a capability in any will do.
 * @param {Right} right
 * @param {string} [namespace]
 */
export function may(right, namespace = "*") {
  const { IsManagement = false, Cluster = [], Namespaces = {} } = visitor() ?? {};
  if (right === "acl:write") return IsManagement && visitor()?.ACLsEnabled === true;
  const held = Object.entries(Namespaces).filter(([name]) => ["*", name].includes(namespace));
  return IsManagement || Cluster.includes(right) || held.some(([, all]) => all.includes(right));
}
