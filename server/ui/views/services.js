// Services, and the health of their instances.

import { h } from "../dom.js";
import { number } from "../format.js";
import { decode, parameter, to } from "../links.js";
import { badge, bar, heading, idLink, link, toneOf } from "../parts/basics.js";
import { listing } from "../parts/listing.js";
import { several, subline } from "../parts/rows.js";

const HEALTHS = ["failing", "pending", "leaving", "unknown", "passing", "unchecked"];

/** @param {Page} screen @param {string} rest @returns {View} */
export function serviceSection(screen, rest) {
  if (!rest) return services(screen);
  const [name, namespace] = [decode(rest), parameter("namespace").replace("*", "") || "default"];
  const list = instanceList(screen, { service: name, namespace });
  const above = [link(to.list("services"), "Services"), ` / ${namespace}`];
  return () => [heading({ above, title: name }), list()];
}

/** @type {import("../parts/tabs.js").Tab<{ job: Api.Job }>} */
export const servicesTab = {
  name: "services",
  when: ({ job }) =>
    job.TaskGroups.flatMap((group) => [group, ...group.Tasks])
      .flatMap((owner) => owner.Services ?? [])
      .some((service) => service.Provider === "nomad"),
  open: (screen, shown) =>
    instanceList(screen, { job: shown().job.ID, namespace: shown().job.Namespace }),
};

/** @param {Page} screen */
function services(screen) {
  const list = listing(screen, {
    kind: "services",
    states: ["failing", "degraded", "pending", "leaving", "unknown", "passing", "unchecked"],
    keyOf: (it) => `${it.Name}@${it.Namespace}`,
    /** @type {Column<Api.ServiceRow>[]} */
    columns: [
      ["Service", (it) => link(to.service(it.Name, it.Namespace), it.Name), "name"],
      ["State", (it) => badge(it.State)],
      ["Instances", healthGauge],
      ["Handed out", (it) => `${number(it.HandedOut)} of ${number(it.Instances)}`, "number minor"],
      ["Jobs", (it) => several(it.Jobs.map((id) => link(to.job(id, it.Namespace), id))), "minor"],
      ["Namespace", (it) => it.Namespace, "minor"],
    ],
    empty: ["No services", "Those with ", h("code", 'provider = "nomad"'), " appear as they run."],
  });
  return () => [heading({ title: "Services" }), list()];
}

/** @param {Api.ServiceRow} service */
function healthGauge({ Health: counts, Instances: total }) {
  const present = HEALTHS.filter((health) => counts[health] > 0).reverse();
  return h(
    "span.gauge",
    bar(
      present.map((health) => [toneOf(health), counts[health]]),
      total,
    ),
    present.map((health) => `${number(counts[health])} ${health}`).join(", "),
  );
}

/** @param {Page} screen @param {{ namespace: string, service?: string, job?: string }} query */
function instanceList(screen, query) {
  /** @param {Api.InstanceRow} row */
  const instance = ({ Instance: { Address: host, Port: port, Tags: tags, ...it } }) => [
    !query.service && [link(to.service(it.ServiceName, it.Namespace), it.ServiceName), " "],
    h("span.id", port ? `${host.includes(":") ? `[${host}]` : host}:${port}` : host),
    subline(several(tags ?? [])),
  ];
  return listing(screen, {
    kind: "instances",
    query,
    states: HEALTHS,
    keyOf: (row) => row.Instance.ID,
    /** @type {Column<Api.InstanceRow>[]} */
    columns: [
      ["Allocation", ({ Instance: it }) => idLink(to.allocation, it.AllocID)],
      ["Health", (row) => [badge(row.State), subline(row.Instance.Withheld && "Not handed out")]],
      ["Instance", instance, "prose"],
      !query.job && [
        "Job",
        ({ Instance: it }) => link(to.job(it.JobID, it.Namespace), it.JobID),
        "minor",
      ],
      ["Node", (row) => link(to.node(row.Instance.NodeID), row.NodeName), "minor"],
    ],
    empty: ["No instances", "An instance is registered while its allocation runs."],
  });
}
