// A node's drain: its progress, and the buttons that start and end one.

import { write } from "../api.js";
import { h } from "../dom.js";
import { count, moment, number } from "../format.js";
import { encode, to } from "../links.js";
import { action, field, idLink, link, table } from "./basics.js";
import { confirm } from "./dialog.js";

const MINUTE = 60e9;
/** @type {[nanoseconds: number, label: string][]} */
const DEADLINES = [
  [60 * MINUTE, "After 1 hour"],
  [10 * MINUTE, "After 10 minutes"],
  [24 * 60 * MINUTE, "After 24 hours"],
  [0, "Never"],
  [-1, "At once"],
];

/** @param {Api.Drain} progress */
export function draining({ DrainStrategy: drain, Waiting: waiting, Hidden: hidden }) {
  if (!drain) return null;
  const deadline = moment(drain.ForceDeadline);
  /** @type {Column<(typeof waiting)[number]>[]} */
  const columns = [
    ["Allocation", (it) => idLink(to.allocation, it.AllocID)],
    ["Job", (it) => link(to.job(it.JobID, it.Namespace), it.JobID), "name"],
    ["Namespace", (it) => it.Namespace, "minor"],
    ["Why it is still here", (it) => it.Reason, "prose"],
  ];
  const ending = drain.Deadline < 0 ? "What is left is stopped at once." : "It has no deadline.";
  return h(
    "section.card.warn",
    h("h2", "Draining"),
    h("p", "It began ", moment(drain.StartedAt), "."),
    h("p", deadline ? ["What is left is stopped ", deadline, "."] : ending),
    waiting.length > 0 && table(columns, waiting, (it) => it.AllocID),
    unreadable(hidden, waiting.length > 0),
  );
}

/** @param {number} hidden How many allocations are left out. @param {boolean} isAfterOthers */
export function unreadable(hidden, isAfterOthers) {
  const many = isAfterOthers ? `and ${number(hidden)} more` : count(hidden, "allocation");
  return hidden > 0 && h("p.quiet", `${many} that you may not read`);
}

/** @param {() => Api.Node} latest @param {number} allocs */
export function drainButtons(latest, allocs) {
  const right = "node:write";
  if (latest().Drain) return action("Cancel drain", () => cancelDrain(latest), { right });
  return [
    latest().SchedulingEligibility === "ineligible" &&
      action("Mark eligible", () => markEligible(latest), { right }),
    action("Drain", () => drain(latest, allocs), { right, kind: "danger" }),
  ];
}

/**
 * Puts a question that holds only until a drain of the node begins, changes or ends.
 * @param {() => Api.Node} latest
 * @param {Omit<import("./dialog.js").Question, "act">} question
 * @param {(fields: Record<string, string>) => [route: string, body: object, done: string]} change
 */
function ask(latest, question, change) {
  const { ID: id, LastDrain: seen } = latest();
  confirm({
    ...question,
    outdated() {
      const { LastDrain: last, Drain: isDraining } = latest();
      if (last?.UpdatedAt === seen?.UpdatedAt) return false;
      return `A drain has ${isDraining ? "begun or changed" : "ended"} in the meantime.`;
    },
    async act(fields) {
      const [route, body, done] = change(fields);
      const guard = { EnforceLastDrain: { UpdatedAt: seen?.UpdatedAt } };
      await write("PUT", `/v1/node/${encode(id)}/${route}`, {}, { ...body, ...guard });
      return done;
    },
  });
}

/** @param {() => Api.Node} latest @param {number} allocs */
function drain(latest, allocs) {
  const name = latest().Name;
  const options = DEADLINES.map(([span, label]) => h("option", { value: String(span) }, label));
  const body = [
    h(
      "p",
      `This stops its ${count(allocs, "allocation")}, and has other nodes take over. `,
      "It takes no work until it is marked eligible.",
    ),
    field("Stop whatever is left", h("select", { name: "deadline" }, options)),
    h("label.check", h("input", { name: "spare", type: "checkbox" }), "Leave system jobs running"),
  ];
  ask(latest, { title: `Drain ${name}?`, body, verb: "Drain" }, ({ deadline, spare }) => {
    const spec = { Deadline: Number(deadline), IgnoreSystemJobs: Boolean(spare) };
    return ["drain", { DrainSpec: spec }, `Draining ${name}.`];
  });
}

/** @param {() => Api.Node} latest */
function cancelDrain(latest) {
  const name = latest().Name;
  const title = `Cancel the drain of ${name}?`;
  const body = h("p", "It takes work again. What has moved stays where it is.");
  ask(
    latest,
    { title, body, verb: "Cancel drain", dismiss: "Keep draining", kind: "primary" },
    () => ["drain", { DrainSpec: null, MarkEligible: true }, `Canceled the drain of ${name}.`],
  );
}

/** @param {() => Api.Node} latest */
function markEligible(latest) {
  const name = latest().Name;
  const body = h("p", "The scheduler may then place work on it.");
  ask(
    latest,
    { title: `Mark ${name} eligible?`, body, verb: "Mark eligible", kind: "primary" },
    () => ["eligibility", { Eligibility: "eligible" }, `${name} is eligible.`],
  );
}
