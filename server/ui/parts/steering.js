// Pausing, resuming and failing a deployment.

import { write } from "../api.js";
import { h } from "../dom.js";
import { shortId } from "../format.js";
import { action } from "./basics.js";
import { changeOfDeployment } from "./deployment.js";
import { confirm } from "./dialog.js";

/** @param {Api.Deployment} deployment @param {() => Api.Deployment | null} latest @param {Api.Job} job */
export function steering(deployment, latest, job) {
  const { ID: id, Namespace: namespace, Status: status } = deployment;
  /** @param {"Pause" | "Resume" | "Fail"} verb @param {string} done @param {string} effect */
  const offer = (verb, done, effect) => {
    const call = verb === "Fail" ? "fail" : "pause";
    const kind = verb === "Fail" ? "danger" : undefined;
    const ask = () =>
      confirm({
        title: `${verb} the deployment of version ${deployment.JobVersion} of ${deployment.JobID}?`,
        body: h("p", effect),
        verb,
        kind: kind ?? "primary",
        outdated: () => changeOfDeployment(deployment, latest()),
        async act() {
          const body = call === "pause" ? { Pause: verb === "Pause" } : {};
          const answer = await write("PUT", `/v1/deployment/${call}/${id}`, { namespace }, body);
          const reverted = answer.RevertedJobVersion;
          const sequel = reverted == null ? "" : ` The job reverts to version ${reverted}.`;
          return `${done} deployment ${shortId(id)}.${sequel}`;
        },
      });
    return action(verb, ask, { right: `${call}-deployment`, namespace, kind });
  };
  const groups = Object.values(deployment.TaskGroups);
  // While a version is held back, its deployment has no groups.
  const isHeld = groups.length === 0;
  const policies = isHeld ? job.TaskGroups.map((group) => group.Update) : groups;
  const otherwise = isHeld
    ? "This version is never rolled out, and what runs now stays."
    : "The job keeps this version until it is run again or reverted.";
  const afterwards = policies.some((policy) => policy?.AutoRevert)
    ? "The job reverts to its latest stable version, if it can."
    : otherwise;
  return [
    status === "paused"
      ? offer("Resume", "Resumed", "It goes on placing allocations, with a new deadline.")
      : offer("Pause", "Paused", "It places no more allocations until it is resumed."),
    offer("Fail", "Failed", `It ends, and cannot be resumed. ${afterwards}`),
  ];
}
