// Roles.

import { write } from "../api.js";
import { h } from "../dom.js";
import { encode, to } from "../links.js";
import { facts, link, section } from "../parts/basics.js";
import { confirm } from "../parts/dialog.js";
import { openWhenThere, picker, textField } from "../parts/forms.js";
import { listing } from "../parts/listing.js";
import { policyLinks, subjectView, writeAsSeen } from "./common.js";
import { tokenList } from "./tokens.js";

/** @param {Api.Role} role */
const policiesOf = (role) => role.Policies.map((policy) => policy.Name);

/** `query` may name a policy. @param {Page} screen @param {Query} [query] */
export function roleList(screen, query) {
  return listing(screen, {
    kind: "roles",
    query,
    states: [],
    /** @type {Column<Api.Role>[]} */
    columns: [
      ["Role", (it) => link(to.access("roles", it.ID), it.Name), "name"],
      ["Policies", (it) => policyLinks(policiesOf(it))],
      ["Description", (it) => it.Description, "minor"],
    ],
    empty: query ? ["No role has it"] : ["No roles", "A role gives tokens a set of policies."],
  });
}

/** @param {Page} screen @param {string} id @returns {View} */
export function role(screen, id) {
  const tokens = tokenList(screen, { role: id });
  return subjectView(screen, {
    kind: "roles",
    noun: "role",
    id,
    path: `role/${encode(id)}`,
    nameOf: (/** @type {Api.Role} */ it) => it.Name,
    indexOf: (it) => it.ModifyIndex,
    details: (it) => [
      facts([
        ["ID", h("span.id", it.ID)],
        ["Description", it.Description],
        ["Policies", policyLinks(policiesOf(it), Infinity)],
      ]),
      section("Tokens", tokens()),
    ],
    loss: () => "The tokens that have it lose its policies at once.",
    edit: (it, outdated) => editRole(screen, it, outdated),
  });
}

/**
 * Without one, it makes a new one.
 * @param {Page} screen @param {Api.Role} [seen] @param {() => string | false} [outdated]
 */
export function editRole(screen, seen, outdated) {
  const policies = new Map(seen && policiesOf(seen).map((name) => [name, name]));
  const policyPicker = picker(screen, "Policies", policies);
  confirm({
    title: seen ? `Edit the role ${seen.Name}` : "New role",
    body: () => [
      textField("Name", "name", seen?.Name, { required: true, autofocus: true }),
      textField("Description", "description", seen?.Description),
      policyPicker(),
    ],
    verb: seen ? "Save" : "Create",
    kind: "primary",
    outdated,
    async act({ name, description }) {
      const links = [...policies.keys()].map((Name) => ({ Name }));
      const wanted = { Name: name.trim(), Description: description, Policies: links };
      if (seen) {
        await writeAsSeen("PUT", `role/${seen.ID}`, seen.ModifyIndex, { ...wanted, ID: seen.ID });
        return `Saved the role ${wanted.Name}.`;
      }
      const { ID: id } = await write("PUT", "/v1/acl/role", {}, wanted);
      await openWhenThere(to.access("roles", id), "/ui/data/roles", { id });
      return `Created the role ${wanted.Name}.`;
    },
  });
}
