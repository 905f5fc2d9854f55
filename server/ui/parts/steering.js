// Pausing, resuming and failing a deployment.

import { write } from "../api.js";
import { h } from "../dom.js";
import { shortId } from "../format.js";
import { action } from "./basics.js";
import { confirm } from "./dialog.js";

/** @param {Api.Deployment} deployment @param {() => Api.Deployment | null} latest */
export function steering(deployment, latest) {
  const { ID: id, Namespace: namespace, Status: status } = deployment;
  const outdated = () => {
    const now = latest();
    if (now?.ID !== id) return "Another deployment has taken its place.";
    return now.Status !== status && `The deployment is now ${now.Status}.`;
  };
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
        outdated,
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
  const reverts = Object.values(deployment.TaskGroups).some((group) => group.AutoRevert);
  const afterwards = reverts
    ? "The job reverts to its latest stable version, if it can."
    : "The job keeps this version until it is run again or reverted.";
  return [
    status === "paused"
      ? offer("Resume", "Resumed", "It goes on placing allocations, with a new deadline.")
      : offer("Pause", "Paused", "It places no more allocations until it is resumed."),
    offer("Fail", "Failed", `It ends, and cannot be resumed. ${afterwards}`),
  ];
}
