// Starting, scaling, dispatching and launching a job.

import { write } from "../api.js";
import { entered, h } from "../dom.js";
import { bytes, count } from "../format.js";
import { action, field, select } from "./basics.js";
import { isActive } from "./deployment.js";
import { confirm, redrawDialogs } from "./dialog.js";
import { changeOf, fetchExact, ifUnchanged, jobPath, vaultField } from "./submission.js";

/** @typedef {() => { job: Api.Job, row: Api.JobRow, deployment: Api.Deployment | null }} Latest */

const MAX_PAYLOAD_BYTES = 16 << 10;

/** @param {Latest} latest */
export function jobActions(latest) {
  const { job } = latest();
  /** @param {string} label @param {(job: Api.Job, latest: Latest) => void} ask @param {Right} right */
  const offer = (label, ask, right) =>
    action(label, () => ask(job, latest), { right, namespace: job.Namespace });
  if (job.ParentID) return null;
  if (job.Stop) return offer("Start job", start, "register-job");
  return [
    job.ParameterizedJob && offer("Dispatch", dispatch, "dispatch-job"),
    job.Periodic?.Enabled &&
      !job.ParameterizedJob &&
      offer("Launch now", launch, "force-periodic-job"),
    !job.Type.startsWith("sys") && !isDeploying(latest) && offer("Scale", scale, "scale-job"),
  ];
}

/** A version that is held back may have no deployment. @param {Latest} latest */
function isDeploying(latest) {
  const { deployment, row } = latest();
  const isHeld = row.Health.Rollout === "held" || row.Health.Rollout === "abandoned";
  return isHeld || (deployment !== null && isActive(deployment));
}

/** @param {Api.Job} job @param {Latest} latest */
function start(job, latest) {
  const query = { namespace: job.Namespace };
  confirm({
    title: `Start ${job.ID}?`,
    body: [h("p", "It runs again as it was when it was stopped."), vaultField(job)],
    verb: "Start job",
    kind: "primary",
    outdated: () => changeOf(job, latest().job),
    async act({ vault }) {
      const stopped = await fetchExact("GET", jobPath(job), query);
      const started = { ...stopped, Stop: false, VaultToken: vault };
      const guard = { EnforceIndex: true, JobModifyIndex: job.JobModifyIndex };
      await write("PUT", "/v1/jobs", query, { Job: started, ...guard });
      return `Started ${job.ID}.`;
    },
  });
}

/** @param {Api.Job} job @param {Latest} latest */
function scale(job, latest) {
  let [group] = job.TaskGroups;
  let wanted = String(group.Count);
  /** @param {string} name */
  const choose = (name) => {
    group = job.TaskGroups.find((it) => it.Name === name) ?? group;
    wanted = String(group.Count);
    redrawDialogs();
  };
  const oninput = (/** @type {Event} */ event) => {
    wanted = entered(event);
  };
  const body = () => {
    const { Min: min = 0, Max: max, Enabled: isAutomatic } = group.Scaling ?? {};
    const names = job.TaskGroups.map((it) => it.Name);
    const box = { type: "number", required: true, min, max, value: wanted, oninput };
    return [
      names.length > 1 && select("Group", names, group.Name, choose),
      h(
        "p",
        `The group ${group.Name} has a count of ${group.Count}.`,
        group.Scaling && ` Its policy allows from ${min} to ${max}.`,
        isAutomatic && " An autoscaler may change it again.",
      ),
      field("New count", h("input", { ...box, autofocus: true })),
    ];
  };
  confirm({
    title: `Scale ${job.ID}?`,
    body,
    verb: "Scale",
    kind: "primary",
    outdated: () => changeOf(job, latest().job) || (isDeploying(latest) && "It is being deployed."),
    async act() {
      const request = {
        Target: { Group: group.Name },
        Count: Number(wanted),
        Message: "submitted using the web page",
        JobModifyIndex: job.JobModifyIndex,
      };
      await write("PUT", `${jobPath(job)}/scale`, { namespace: job.Namespace }, request);
      return `Scaled ${group.Name} to ${count(request.Count, "allocation")}.`;
    },
  });
}

/** @param {Api.Job} job @param {Latest} latest */
function dispatch(job, latest) {
  const {
    Payload: rule,
    MetaRequired: needed = [],
    MetaOptional = [],
  } = job.ParameterizedJob ?? {};
  const keys = [...new Set([...needed, ...MetaOptional])];
  const inputs = keys.map((key) => {
    const required = needed.includes(key);
    const box = { name: `meta.${key}`, required, placeholder: !required && job.Meta?.[key] };
    return field(required ? key : `${key} (optional)`, h("input", box));
  });
  const payload = h("textarea", { name: "payload", rows: 4, required: rule === "required" });
  /** If an answer is lost, the same request again starts no second job. */
  let last = { request: "", token: "" };
  confirm({
    title: `Dispatch ${job.ID}?`,
    body: [
      h("p", `This starts a job from version ${job.Version}.`),
      inputs,
      rule !== "forbidden" &&
        field(rule === "required" ? "Payload" : "Payload (optional)", payload),
    ],
    verb: "Dispatch",
    kind: "primary",
    outdated: () => changeOf(job, latest().job),
    async act(fields) {
      const data = new TextEncoder().encode(fields.payload ?? "");
      if (data.length > MAX_PAYLOAD_BYTES) {
        throw new Error(`The payload is over ${bytes(MAX_PAYLOAD_BYTES)}.`);
      }
      const given = keys.map((key) => [key, fields[`meta.${key}`]]).filter(([, value]) => value);
      const body = { Meta: Object.fromEntries(given), Payload: btoa(String.fromCharCode(...data)) };
      const request = JSON.stringify(body);
      if (request !== last.request) {
        last = { request, token: crypto.getRandomValues(new Uint32Array(4)).join("-") };
      }
      const query = { ...ifUnchanged(job), idempotency_token: last.token };
      const answer = await write("PUT", `${jobPath(job)}/dispatch`, query, body);
      return `Dispatched ${answer.DispatchedJobID}.`;
    },
  });
}

/** @param {Api.Job} job @param {Latest} latest */
function launch(job, latest) {
  confirm({
    title: `Launch ${job.ID} now?`,
    body: h(
      "p",
      `This starts a job from version ${job.Version}, even if an earlier one still runs. `,
      "The schedule stays as it is.",
    ),
    verb: "Launch now",
    kind: "primary",
    outdated: () => changeOf(job, latest().job),
    async act() {
      await write("PUT", `${jobPath(job)}/periodic/force`, ifUnchanged(job));
      return `Launched ${job.ID}.`;
    },
  });
}
