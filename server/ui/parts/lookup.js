// From a link that may mean several things to the one that it means, or to a question.

import { failedWith } from "../api.js";
import { h } from "../dom.js";
import { decode, encode, go, parameter, to } from "../links.js";
import { heading, link } from "./basics.js";
import { blank, loaded } from "./states.js";

/** @typedef {{ href: string, label: Child }} Candidate */

const WHOLE_ID = /^[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}$/;
/** The tabs that the stock CLI links to. */
const TAB_SUFFIX = /^(.+)\/(allocations|deployments|evaluations|versions)$/;
const NAMESPACE_SUFFIX = /^(.+)@([\w-]+)$/;

/**
 * Opens the thing whose ID starts the rest of the path, in whole or in part.
 * @param {Page} screen
 * @param {"allocations" | "evaluations" | "nodes"} kind
 * @param {string} rest
 * @param {(id: string) => View} open
 */
export function findById(screen, kind, rest, open) {
  const [first, ...more] = rest.split("/");
  const prefix = decode(first).toLowerCase();
  if (WHOLE_ID.test(prefix)) return open(prefix);
  const section = kind === "nodes" ? "clients" : kind;
  return resolve(screen, prefix, `an ID that starts with ${prefix}`, async ({ read }) => {
    if (!/^[\da-f-]+$/.test(prefix)) return [];
    // The server takes whole bytes.
    const even = prefix.replaceAll("-", "").length % 2 ? prefix.slice(0, -1) : prefix;
    /** @type {{ ID: string, Name?: string, JobID?: string }[]} */
    const rows = await read(`/v1/${kind}`, { namespace: "*", prefix: even, per_page: 50 });
    return rows
      .filter((row) => row.ID.startsWith(prefix))
      .map((row) => ({
        href: [`/ui/${section}`, row.ID, ...more].join("/") + location.search,
        label: [h("span.id", row.ID), " ", row.Name ?? row.JobID],
      }));
  });
}

/**
 * The page's own links escape the ID and name the namespace. The stock CLI's do neither reliably,
 * so each way to read one is looked up.
 * @param {Page} screen
 * @param {string} rest
 * @param {(id: string, namespace: string) => View} open
 */
export function findJob(screen, rest, open) {
  const [namespace, tab] = [parameter("namespace").replace("*", ""), parameter("tab")];
  if (namespace && encode(decode(rest)) === rest) return open(decode(rest), namespace);
  // A browser cuts an ID at any `?` or `#`, and takes what follows for a query.
  const cut = namespace
    ? ""
    : location.href.slice(location.origin.length + location.pathname.length);
  const readings = [...new Set([rest + cut, rest])].flatMap((text) => readingsOf(text, namespace));
  return resolve(screen, decode(rest), "this job", async ({ read }) => {
    /** @type {Map<string, Candidate>} */
    const found = new Map();
    /** @type {unknown} */
    let denial;
    for (const reading of readings) {
      const query = { namespace: reading.namespace || "*", id: reading.id };
      /** @type {Api.Listing<Api.JobRow> | undefined} */
      const answer = await read("/ui/data/job", query).catch((error) => {
        if (!failedWith(error, 403)) throw error;
        denial = error;
      });
      for (const {
        Job: { ID, Namespace },
      } of answer?.Rows ?? []) {
        const href = to.job(ID, Namespace, reading.tab ?? tab);
        found.set(href, { href, label: `${ID} in ${Namespace}` });
      }
    }
    if (denial && found.size === 0) throw denial;
    return [...found.values()];
  });
}

/**
 * @param {string} text
 * @param {string} given The namespace, if the query names one.
 * @returns {{ id: string, namespace: string, tab?: string }[]}
 */
function readingsOf(text, given) {
  const [, untabbed, tab] = text.match(TAB_SUFFIX) ?? [];
  const wholes = [{ text }, { text: text.replace(/\/$/, "") }, { text: untabbed, tab }];
  return wholes.flatMap(({ text, tab }, at) => {
    if (!text || (at > 0 && text === wholes[0].text)) return [];
    const [, name, named] = text.match(NAMESPACE_SUFFIX) ?? [];
    // The stock CLI writes `default` where it does not know the namespace.
    const split = { id: decode(name), namespace: given || (named === "default" ? "" : named), tab };
    const isSplit = name && (!given || given === named);
    return [{ id: decode(text), namespace: given, tab }, ...(isSplit ? [split] : [])];
  });
}

/**
 * Goes to the only candidate, or asks which one is meant.
 * @param {Page} screen @param {string} title @param {string} what
 * @param {(reader: Reader) => Promise<Candidate[]>} search
 * @returns {View}
 */
function resolve(screen, title, what, search) {
  const feed = screen.feed(
    async (reader) => {
      const candidates = await search(reader);
      if (candidates.length === 1) go(candidates[0].href, { replace: true });
      return candidates;
    },
    { pause: 5000 },
  );
  /** @param {Candidate[]} candidates */
  const question = (candidates) =>
    candidates.length === 0
      ? blank(`Cannot find ${what}`, "It is gone, the link is wrong, or you may not read it.")
      : h(
          "section.card",
          h("h2", "Which one do you mean?"),
          h(
            "ul",
            candidates.map(({ href, label }) => h("li", { key: href }, link(href, label))),
          ),
        );
  return () => [heading({ title }), loaded(feed, what, question)];
}
