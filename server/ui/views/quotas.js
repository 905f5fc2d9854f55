// Quotas, and how much of each is used in this region.

import { h } from "../dom.js";
import { mebibytes, megahertz, number } from "../format.js";
import { address } from "../links.js";
import { badge, bar, heading, link, quiet } from "../parts/basics.js";
import { listing } from "../parts/listing.js";
import { several, subline } from "../parts/rows.js";

/** @type {Record<string, Tone>} */
const TONES = { exceeded: "bad", full: "warn", within: "good", unlimited: "idle" };
/** @type {Record<string, (amount: number) => string>} */
const UNITS = { MHz: megahertz, MB: mebibytes };

/** @param {Page} screen @returns {View} */
export function quotas(screen) {
  /** @param {Api.QuotaRow} quota */
  const namespaces = (quota) =>
    several(quota.Namespaces.map((namespace) => link(address("jobs", { namespace }), namespace))) ||
    quiet("none");
  const list = listing(screen, {
    kind: "quotas",
    states: Object.keys(TONES),
    tone: (state) => TONES[state],
    keyOf: (it) => it.Name,
    /** @type {Column<Api.QuotaRow>[]} */
    columns: [
      ["Quota", (it) => [it.Name, subline(it.Description)], "name"],
      ["State", (it) => badge(it.State, TONES[it.State]), "minor"],
      [
        "Use",
        (it) => (it.Lines.length ? h("div.uses", it.Lines.map(use)) : quiet("No limit here")),
      ],
      ["Namespaces", namespaces, "minor"],
    ],
    empty: ["No quotas", "Make one with ", h("code", "drover quota apply FILE"), "."],
  });
  return () => [heading({ title: "Quotas" }), list()];
}

/** @param {Api.QuotaLine} line */
function use({ Resource: resource, NodePool: pool, Used: used, Limit: limit, Unit: unit }) {
  const inWords = UNITS[unit] ?? number;
  const tone = used > limit ? "bad" : used > 0.9 * limit ? "warn" : "accent";
  return h(
    "div",
    quiet(resource, pool && ` in ${pool}`),
    bar([[tone, used]], Math.max(used, limit)),
    h("span", { class: tone }, `${inWords(used)} of ${inWords(limit)}`),
  );
}
