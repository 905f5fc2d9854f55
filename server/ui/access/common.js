// What the views of tokens, policies and roles share.

import { ApiError, write } from "../api.js";
import { h } from "../dom.js";
import { go, to } from "../links.js";
import { action, heading, link } from "../parts/basics.js";
import { confirm } from "../parts/dialog.js";
import { onceChanged } from "../parts/forms.js";
import { several } from "../parts/rows.js";
import { loaded } from "../parts/states.js";

/** @typedef {"tokens" | "policies" | "roles"} Kind */

export const right = "acl:write";

/** @param {string[]} names */
export const policyLinks = (names, most = 5) =>
  several(
    names.map((name) => link(to.access("policies", name), name)),
    most,
  );

/**
 * Writes only if the thing has not changed since `seen`. Zero stands for one that does not exist.
 * @param {"PUT" | "DELETE"} method @param {string} path @param {number} seen @param {unknown} [body]
 */
export const writeAsSeen = (method, path, seen, body) =>
  write(method, `/v1/acl/${path}`, { enforce_index: String(seen) }, body);

/**
 * @template Row
 * @typedef {object} Subject
 * @property {Kind} kind
 * @property {string} noun
 * @property {string} id
 * @property {string} path Its route, after `/v1/acl/`.
 * @property {(row: Row) => string} nameOf
 * @property {(row: Row) => number} indexOf
 * @property {(row: Row) => Child} [state]
 * @property {(row: Row) => Child} details
 * @property {(row: Row) => Child} loss What follows from its deletion.
 * @property {(row: Row, outdated: () => string | false) => void} edit
 */

/**
 * The view of one token, policy or role, with the buttons that edit and delete it.
 * @template Row
 * @param {Page} screen @param {Subject<Row>} subject
 * @returns {View}
 */
export function subjectView(screen, { kind, noun, id, path, nameOf, indexOf, ...subject }) {
  const feed = screen.feed(async ({ watch }) => {
    /** @type {Api.Listing<Row>} */
    const found = await watch(`/ui/data/${kind}`, { id });
    if (found.Rows.length === 0) throw new ApiError(404, `${noun} not found`);
    return found.Rows[0];
  });
  const outdated = () => onceChanged(() => feed.value, indexOf);
  /** @param {Row} row */
  const remove = (row) =>
    confirm({
      title: `Delete the ${noun} ${nameOf(row)}?`,
      body: h("p", subject.loss(row), " This cannot be undone."),
      verb: "Delete",
      outdated: outdated(),
      async act() {
        await writeAsSeen("DELETE", path, indexOf(row));
        go(to.list("access", { tab: kind }));
        return `Deleted the ${noun} ${nameOf(row)}.`;
      },
    });
  return () => {
    const row = feed.value;
    return [
      heading({
        above: link(to.list("access", { tab: kind }), `Access / ${kind}`),
        title: row ? nameOf(row) : id,
        state: row && subject.state?.(row),
        actions: row && [
          action("Edit", () => subject.edit(row, outdated()), { right }),
          action("Delete", () => remove(row), { right, kind: "danger" }),
        ],
      }),
      loaded(feed, `this ${noun}`, subject.details),
    ];
  };
}
