// Tokens. No list has a secret, and a token's view fetches its own only when asked to.

import { messageOf, read, write } from "../api.js";
import { h } from "../dom.js";
import { moment, relative, shortId } from "../format.js";
import { encode, to } from "../links.js";
import { badge, button, facts, link, quiet, section, select } from "../parts/basics.js";
import { confirm, toast } from "../parts/dialog.js";
import { openWhenThere, picker, textField } from "../parts/forms.js";
import { listing } from "../parts/listing.js";
import { several, subline } from "../parts/rows.js";
import { policyLinks, subjectView, writeAsSeen } from "./common.js";

/** @type {Record<string, Tone>} */
const TONES = { management: "accent", client: "idle", expired: "bad" };
/** A search goes into an address, and what looks like an accessor may be a pasted secret. */
const REST_OF_ID = /(?<=[\da-f]{8})(-[\da-f]{0,12})+/gi;

/** @param {Api.TokenRow} row */
const nameOf = ({ Token: it }) => it.Name || shortId(it.AccessorID);

/** @param {Api.TokenRow} row */
const badges = (row) => [badge(row.State, TONES[row.State]), row.IsOwn && badge("yours", "busy")];

/** @param {Api.Token} token @param {number} [most] */
const roleLinks = (token, most) =>
  several(
    (token.Roles ?? []).map((role) => link(to.access("roles", role.ID), role.Name)),
    most,
  );

/** `query` may name a policy or a role. @param {Page} screen @param {Query} [query] */
export function tokenList(screen, query) {
  /** @param {Api.TokenRow} row */
  const name = (row) => [
    link(to.access("tokens", row.Token.AccessorID), nameOf(row)),
    subline(row.Token.AuthMethod && `From ${row.Token.AuthMethod}`),
  ];
  return listing(screen, {
    kind: "tokens",
    query,
    states: Object.keys(TONES),
    tone: (state) => TONES[state],
    shorten: (search) => search.replace(REST_OF_ID, ""),
    keyOf: (row) => row.Token.AccessorID,
    /** @type {Column<Api.TokenRow>[]} */
    columns: [
      ["Token", name, "name"],
      ["Type", badges],
      ["Accessor", (row) => shortId(row.Token.AccessorID), "id minor"],
      ["Policies", (row) => policyLinks(row.Token.Policies ?? []), "minor"],
      ["Roles", (row) => roleLinks(row.Token), "minor"],
      ["Expires", (row) => relative(row.Token.ExpirationTime) || quiet("never")],
    ],
    empty: [query ? "No token has it" : "No tokens"],
  });
}

/** @param {Page} screen @param {string} id @returns {View} */
export function token(screen, id) {
  const secret = secretOf(screen, id);
  return subjectView(screen, {
    kind: "tokens",
    noun: "token",
    id,
    path: `token/${encode(id)}`,
    nameOf,
    indexOf: (row) => row.Token.ModifyIndex,
    state: badges,
    details: ({ Token: it }) => [
      facts([
        ["Accessor", h("span.id", it.AccessorID)],
        ["Works in", it.Global ? "Every region" : "This region"],
        ["Auth method", it.AuthMethod],
        ["Created", moment(it.CreateTime)],
        ["Expires", moment(it.ExpirationTime) || "Never"],
        ["Policies", policyLinks(it.Policies ?? [], Infinity)],
        ["Roles", roleLinks(it, Infinity)],
      ]),
      section("Secret", secret()),
    ],
    loss: (row) =>
      row.IsOwn
        ? h("strong", "It is the one that you are using, so you lose your access.")
        : "Whoever uses it loses their access at once.",
    edit: (row, outdated) => editToken(screen, row, outdated),
  });
}

/** @param {Page} screen @param {string} id @returns {View} */
function secretOf(screen, id) {
  let shown = "";
  /** @param {(secret: string) => unknown} use */
  const withSecret = (use) => () =>
    read(`/v1/acl/token/${encode(id)}`, {}, { signal: screen.signal })
      .then(({ value }) => use(value.SecretID))
      .catch((error) => screen.signal.aborted || toast(`That failed: ${messageOf(error)}`));
  const show = (/** @type {string} */ secret) => {
    shown = secret;
    screen.redraw();
  };
  const copy = withSecret(async (secret) => {
    await navigator.clipboard.writeText(secret);
    toast("Copied the secret.");
  });
  return () =>
    h(
      "div.card.concealed",
      shown ? h("span.id", shown) : quiet("hidden"),
      h(
        "div.actions",
        h(
          "button",
          { onclick: shown ? () => show("") : withSecret(show) },
          shown ? "Hide" : "Show",
        ),
        // A page on plain HTTP has no clipboard.
        isSecureContext && button("Copy", copy),
      ),
    );
}

/**
 * Without a row, it makes a new one.
 * @param {Page} screen @param {Api.TokenRow} [row] @param {() => string | false} [outdated]
 */
export function editToken(screen, row, outdated) {
  const seen = row?.Token;
  /** @type {string} */
  let type = seen?.Type ?? "client";
  const policies = new Map(seen?.Policies?.map((name) => [name, name]));
  const roles = new Map(seen?.Roles?.map((role) => [role.ID, role.Name]));
  const pickers = [picker(screen, "Policies", policies), picker(screen, "Roles", roles)];
  const chooseType = (/** @type {string} */ chosen) => {
    type = chosen;
    screen.redraw();
  };
  confirm({
    title: row ? `Edit the token ${nameOf(row)}` : "New token",
    body: () => [
      h(
        "div.fields",
        textField("Name", "name", seen?.Name, { autofocus: true }),
        select("Type", ["client", "management"], type, chooseType),
        !seen && textField("Expires after", "life", "", { placeholder: "Never, or such as 8h" }),
      ),
      type === "client"
        ? h(
            "div.fields",
            pickers.map((view) => view()),
          )
        : h("p", "A management token may do everything."),
      !seen &&
        h("label.check", h("input", { name: "global", type: "checkbox" }), "Works in every region"),
      row?.IsOwn &&
        type === "client" &&
        h("p", h("strong", "You are using this token, and would no longer manage access.")),
    ],
    verb: seen ? "Save" : "Create",
    kind: "primary",
    isWide: true,
    outdated,
    async act({ name, life, global }) {
      const links = {
        Policies: [...policies.keys()],
        Roles: [...roles.keys()].map((ID) => ({ ID })),
      };
      const wanted = { Name: name.trim(), Type: type, ...(type === "client" && links) };
      if (seen) {
        const { AccessorID, Global, ModifyIndex } = seen;
        const changed = { ...wanted, AccessorID, Global };
        await writeAsSeen("PUT", `token/${AccessorID}`, ModifyIndex, changed);
        return "Saved the token.";
      }
      const terms = { Global: Boolean(global), ExpirationTTL: life.trim() };
      const { AccessorID: id } = await write("PUT", "/v1/acl/token", {}, { ...wanted, ...terms });
      await openWhenThere(to.access("tokens", id), "/ui/data/tokens", { id });
      return "Created the token.";
    },
  });
}
