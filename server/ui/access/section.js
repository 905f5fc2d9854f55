// Tokens, policies and roles.

import { decode } from "../links.js";
import { action, heading } from "../parts/basics.js";
import { unknownPage } from "../parts/states.js";
import { tabs } from "../parts/tabs.js";
import { right } from "./common.js";
import { editPolicy, policy, policyList } from "./policies.js";
import { editRole, role, roleList } from "./roles.js";
import { editToken, token, tokenList } from "./tokens.js";

const VIEWS = new Map([
  ["tokens", token],
  ["policies", policy],
  ["roles", role],
]);

/** @param {Page} screen @param {string} rest @returns {View} */
export function accessSection(screen, rest) {
  if (rest) {
    const [kind, id] = rest.split("/");
    return (id && VIEWS.get(kind)?.(screen, decode(id))) || unknownPage;
  }
  const lists = tabs(screen, [
    { name: "tokens", open: (part) => tokenList(part) },
    { name: "policies", open: policyList },
    { name: "roles", open: (part) => roleList(part) },
  ]);
  return () => [
    heading({
      title: "Access",
      actions: [
        action("New token", () => editToken(screen), { right }),
        action("New policy", () => editPolicy(screen), { right }),
        action("New role", () => editRole(screen), { right }),
      ],
    }),
    lists(null),
  ];
}
