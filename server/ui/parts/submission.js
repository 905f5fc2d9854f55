// What the changes to a job have in common.

import { send } from "../api.js";
import { h } from "../dom.js";
import { encode } from "../links.js";
import { field } from "./basics.js";

/** @param {Api.Job} job */
export const jobPath = (job) => `/v1/job/${encode(job.ID)}`;

/**
 * For a job that will be sent back. JavaScript would round its integers beyond 2⁵³, so they stay as
 * they were written, in the browsers that can do that.
 * @param {string} method @param {string} path @param {Query} query @param {unknown} [body]
 * @returns {Promise<any>}
 */
export async function fetchExact(method, path, query, body) {
  const response = await send(method, path, query, { body: JSON.stringify(body), seconds: 0 });
  const raw = Reflect.get(JSON, "rawJSON");
  /** @param {string} _ @param {unknown} value @param {{ source: string }} [context] */
  const revive = (_, value, context) =>
    raw && Number.isInteger(value) && !Number.isSafeInteger(value) ? raw(context?.source) : value;
  return JSON.parse(await response.text(), revive);
}

/** Says so if the job is no longer the one that was shown. @param {Api.Job} shown @param {Api.Job} now */
export function changeOf(shown, now) {
  const state = now.Stop ? "stopped" : `at version ${now.Version}`;
  return now.JobModifyIndex !== shown.JobModifyIndex && `The job has changed, and is ${state}.`;
}

/** The query of a call that the servers refuse if the job has changed. @param {Api.Job} job */
export const ifUnchanged = (job) => ({
  namespace: job.Namespace,
  enforce_index: job.JobModifyIndex,
});

/** Whether a text may set a variable, as a variable file does. @param {string} text @param {string} name */
export const sets = (text, name) => new RegExp(`(?<![\\w-])${literal(name)}"?\\s*[=:]`).test(text);

/** Whether a job file may declare a variable. @param {string} text @param {string} name */
export const declares = (text, name) =>
  sets(text, name) || new RegExp(`variable\\s*"?${literal(name)}(?![\\w-])`).test(text);

/** As a pattern that matches only itself. @param {string} text */
const literal = (text) => text.replace(/[$()*+.?[\\\]^{|}]/g, "\\$&");

/** Servers can ask for proof of the right to a job's Vault policies. @param {Api.ParsedJob} job */
export function vaultField(job) {
  const tasks = (job.TaskGroups ?? []).flatMap((group) => group.Tasks ?? []);
  return (
    tasks.some((task) => task.Vault?.Policies?.length) &&
    field(
      "Vault token, if the servers ask for one",
      h("input", { name: "vault", type: "password", autocomplete: "off" }),
    )
  );
}
