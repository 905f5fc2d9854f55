// A job's versions, how they differ, and going back to one.

import { messageOf, read, write } from "../api.js";
import { h } from "../dom.js";
import { moment } from "../format.js";
import { action, badge, quiet, select } from "./basics.js";
import { confirm, toast } from "./dialog.js";
import { diff } from "./diff.js";
import { loaded } from "./states.js";
import { changeOf, ifUnchanged, jobPath, vaultField } from "./submission.js";

/** @param {Page} screen @param {() => { job: Api.Job }} latest @returns {View} */
export function versionsTab(screen, latest) {
  /** The version to compare all others with. Without one, each is compared with the one before. */
  let base = "";
  /** @type {Feed<Api.Versions & { base: string, index: number }>} */
  const feed = screen.feed(async ({ read }) => {
    const { job } = latest();
    // A blocking read would have the server compare them again whenever an allocation changes.
    if (feed.value?.base === base && feed.value.index === job.ModifyIndex) return feed.value;
    const asked = { base, index: job.ModifyIndex };
    const query = { namespace: job.Namespace, diffs: true, diff_version: base };
    const found = await read(`${jobPath(job)}/versions`, query).catch((error) => {
      // That version may be gone.
      if (base === asked.base) base = "";
      throw error;
    });
    return { ...found, ...asked };
  });
  /** @param {string} version */
  const choose = (version) => {
    base = version;
    feed.start();
  };
  return () =>
    loaded(feed, "the versions", ({ Versions: all, Diffs: diffs }) => {
      /** @type {[string, string][]} */
      const others = all.map(({ Version }) => [String(Version), `version ${Version}`]);
      const choice = select("Compare each with", [["", "the one before"], ...others], base, choose);
      return [
        all.length > 1 && h("div.toolbar", choice),
        all.map((version, place) => card(version, diffs?.[place], latest)),
      ];
    });
}

/** @param {Api.Job} version @param {Api.Diff | undefined} changes @param {() => { job: Api.Job }} latest */
function card(version, changes, latest) {
  const { job } = latest();
  const { Version: number, VersionTag: tag } = version;
  const isRevertible = number < job.Version && !version.Stop && !job.ParentID;
  const ask = () => revert(job, version, latest).catch((error) => toast(messageOf(error)));
  return h(
    "div.card",
    { key: number },
    h(
      "div.title",
      h("h3", `Version ${number}`),
      number === job.Version && badge("current", "accent"),
      version.Stable && badge("stable", "good"),
      version.Stop && badge("stopped"),
      tag && badge(tag.Name, "busy"),
      quiet(moment(version.SubmitTime)),
      h(
        "div.actions",
        isRevertible &&
          action(`Revert to ${number}`, ask, { right: "revert-job", namespace: job.Namespace }),
      ),
    ),
    tag?.Description && h("p", tag.Description),
    changes && diff(changes),
  );
}

/** @param {Api.Job} job @param {Api.Job} target @param {() => { job: Api.Job }} latest */
async function revert(job, target, latest) {
  const [namespace, view] = [job.Namespace, location.href];
  const query = { namespace, diffs: true, diff_version: String(job.Version) };
  /** @type {Api.Versions} */
  const { Versions: all, Diffs: diffs } = (await read(`${jobPath(job)}/versions`, query)).value;
  const changes = diffs?.[all.findIndex((it) => it.Version === target.Version)];
  if (!changes) throw new Error(`Version ${target.Version} is no longer kept.`);
  if (location.href !== view || document.querySelector("dialog")) return;
  confirm({
    title: `Revert ${job.ID} to version ${target.Version}?`,
    body: [
      h(
        "p",
        `This makes these changes to version ${job.Version}`,
        job.Stop && ", and starts it",
        ".",
      ),
      diff(changes),
      vaultField(target),
    ],
    verb: "Revert",
    isWide: true,
    outdated: () => changeOf(job, latest().job),
    async act({ vault }) {
      const request = { JobVersion: target.Version, VaultToken: vault };
      await write("PUT", `${jobPath(job)}/revert`, ifUnchanged(job), request);
      return `Reverted ${job.ID} to version ${target.Version}.`;
    },
  });
}
