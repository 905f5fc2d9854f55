// Policies.

import { ApiError, failedWith } from "../api.js";
import { h } from "../dom.js";
import { encode, to } from "../links.js";
import { facts, link, section } from "../parts/basics.js";
import { codeBox } from "../parts/code.js";
import { confirm } from "../parts/dialog.js";
import { openWhenThere, textField } from "../parts/forms.js";
import { listing } from "../parts/listing.js";
import { tabs } from "../parts/tabs.js";
import { subjectView, writeAsSeen } from "./common.js";
import { roleList } from "./roles.js";
import { tokenList } from "./tokens.js";

const EXAMPLE = 'namespace "default" {\n  policy = "read"\n}\n';
/** The fields that say which tasks carry a policy, with their labels. */
const WORKLOAD = /** @type {const} */ ([
  ["Namespace", "Namespace"],
  ["JobID", "Job"],
  ["Group", "Group"],
  ["Task", "Task"],
]);

/** Who has it without a token. @param {Api.Policy} policy */
function carriers({ Name: name, JobACL: tasks }) {
  const place = WORKLOAD.map(([part]) => tasks?.[part]).filter(Boolean);
  const all = [
    name === "anonymous" && "Callers without a token",
    place.length > 0 && `The tasks in ${place.join(" / ")}`,
  ];
  return all.filter(Boolean).join(". ");
}

/** @param {Page} screen */
export function policyList(screen) {
  return listing(screen, {
    kind: "policies",
    states: [],
    keyOf: (it) => it.Name,
    /** @type {Column<Api.Policy>[]} */
    columns: [
      ["Policy", (it) => link(to.access("policies", it.Name), it.Name), "name"],
      ["Description", (it) => it.Description],
      ["Also applies to", carriers, "minor"],
    ],
    empty: ["No policies", "A policy says what a client token or a task may do."],
  });
}

/** @param {Page} screen @param {string} name @returns {View} */
export function policy(screen, name) {
  const holders = tabs(screen, [
    { name: "tokens", open: (part) => tokenList(part, { policy: name }) },
    { name: "roles", open: (part) => roleList(part, { policy: name }) },
  ]);
  return subjectView(screen, {
    kind: "policies",
    noun: "policy",
    id: name,
    path: `policy/${encode(name)}`,
    nameOf: (/** @type {Api.Policy} */ it) => it.Name,
    indexOf: (it) => it.ModifyIndex,
    details: (it) => [
      facts([
        ["Description", it.Description],
        ["Also applies to", carriers(it)],
      ]),
      section("Rules", h("pre.log", it.Rules)),
      holders(null),
    ],
    loss: () => "The tokens, roles and tasks that have it lose its rights at once.",
    edit: (it, outdated) => editPolicy(screen, it, outdated),
  });
}

/**
 * Without one, it makes a new one.
 * @param {Page} screen @param {Api.Policy} [seen] @param {() => string | false} [outdated]
 */
export function editPolicy(screen, seen, outdated) {
  let rules = seen ? (seen.Rules ?? "") : EXAMPLE;
  const setRules = (/** @type {string} */ text) => {
    rules = text;
    screen.redraw();
  };
  confirm({
    title: seen ? `Edit the policy ${seen.Name}` : "New policy",
    body: () => [
      h(
        "div.fields",
        !seen && textField("Name", "name", "", { required: true, autofocus: true }),
        textField("Description", "description", seen?.Description),
      ),
      h("div.field", h("span", "Rules"), codeBox("Rules", rules, setRules)),
      h(
        "details",
        { open: Boolean(seen?.JobACL?.Namespace) },
        h("summary", "Give it to tasks"),
        h(
          "div.fields",
          WORKLOAD.map(([part, label]) => textField(label, part, seen?.JobACL?.[part])),
        ),
      ),
    ],
    verb: seen ? "Save" : "Create",
    kind: "primary",
    isWide: true,
    outdated,
    async act(fields) {
      const name = seen?.Name ?? fields.name.trim();
      const tasks = WORKLOAD.map(([part]) => [part, fields[part].trim()]);
      const wanted = {
        Name: name,
        Description: fields.description,
        Rules: rules,
        JobACL: tasks.some(([, value]) => value) ? Object.fromEntries(tasks) : null,
      };
      await writeAsSeen("PUT", `policy/${encode(name)}`, seen?.ModifyIndex ?? 0, wanted).catch(
        (error) => {
          const exists = !seen && failedWith(error, 409);
          throw exists ? new ApiError(409, "A policy has that name already.") : error;
        },
      );
      if (!seen)
        await openWhenThere(to.access("policies", name), "/ui/data/policies", { id: name });
      return `${seen ? "Saved" : "Created"} the policy ${name}.`;
    },
  });
}
