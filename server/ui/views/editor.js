// Writing a job, or editing one.

import { failedWith, messageOf } from "../api.js";
import { entered, h } from "../dom.js";
import { bytes } from "../format.js";
import { address, decode, encode, go, parameter, scope, to } from "../links.js";
import { action, button, field, heading, link, quiet, select } from "../parts/basics.js";
import { codeBox } from "../parts/code.js";
import { isJson, showPlan } from "../parts/plan.js";
import { blank, loaded } from "../parts/states.js";
import { declares, fetchExact } from "../parts/submission.js";
import { may, visitor } from "../visitor.js";

/**
 * @typedef {object} Draft
 * @property {Api.JobSource} source
 * @property {string} namespace
 * @property {Api.Job} [base] The version that it was taken from.
 */

const MAX_FILE_BYTES = 4 << 20;
/** The fields of a stored job that are not its author's. */
const SET_BY_SERVER = [
  ...["Status", "StatusDescription", "Stable", "Stop", "Version", "VersionTag", "SubmitTime"],
  ...["CreateIndex", "ModifyIndex", "JobModifyIndex", "NomadTokenID"],
];
const EXAMPLE = `job "example" {
  group "main" {
    count = 1

    task "greet" {
      driver = "raw_exec"

      config {
        command = "/bin/sh"
        args    = ["-c", "echo Hello; exec sleep 3600"]
      }

      resources {
        cpu    = 100
        memory = 64
      }
    }
  }
}
`;

/**
 * What was typed and not yet run. It outlives its view, but is not stored, since it may hold secrets.
 * @type {Map<string, Draft>}
 */
const drafts = new Map();

addEventListener("beforeunload", (event) => drafts.size > 0 && event.preventDefault());

/** @param {string} [namespace] */
const mayPlan = (namespace) => may("parse-job", namespace) && may("plan-job", namespace);

export function runLink() {
  return mayPlan() && h("a.button.primary", { href: to.list("run") }, "Run a job");
}

/** A child job is made anew from its parent. @param {Api.Job} job */
export function editLink({ ID: id, Namespace: namespace, ParentID: parent }) {
  const href = address(`run/${encode(id)}`, { namespace });
  return !parent && mayPlan(namespace) && h("a.button", { href }, "Edit");
}

/** @param {Page} screen @param {string} rest The job to edit, if any. @returns {View} */
export function editor(screen, rest) {
  const [id, namespace] = [decode(rest), parameter("namespace") || "default"];
  const key = JSON.stringify([scope.region, id, id && namespace]);
  /** @type {Feed<View>} */
  const feed = screen.feed(
    async ({ read }) => {
      // The text is loaded once, and is then the visitor's.
      if (feed.value) return feed.value;
      const fresh = () => (id ? stored(read, id, namespace) : { source: only(EXAMPLE), namespace });
      return form(screen, key, drafts.get(key) ?? (await fresh()));
    },
    { pause: 60_000 },
  );
  return () => [
    heading({
      above: [link(to.list("jobs"), "Jobs"), id && [" / ", link(to.job(id, namespace), id)]],
      title: id ? `Edit ${id}` : "Run a job",
    }),
    visitor() && !mayPlan(id ? namespace : "*")
      ? blank("Your token may not plan jobs", "It needs the capabilities parse-job and plan-job.")
      : loaded(feed, "this job", (view) => view()),
  ];
}

/** @param {string} text @returns {Api.JobSource} */
const only = (text) => ({ Source: text, Variables: "", VariableFlags: {} });

/**
 * The file that the job came from or, if that was not kept, the job as JSON.
 * @param {Reader["read"]} read @param {string} id @param {string} namespace @returns {Promise<Draft>}
 */
async function stored(read, id, namespace) {
  const path = `/v1/job/${encode(id)}`;
  /** @type {Api.Job} */
  const base = await fetchExact("GET", path, { namespace, stale: true });
  const kept = await read(`${path}/submission`, { namespace, version: String(base.Version) }).catch(
    (error) => (failedWith(error, 404) ? null : Promise.reject(error)),
  );
  const { Source, Variables, VariableFlags } = kept ?? only(asJson(base));
  // The stock CLI records every NOMAD_VAR_ of its environment, those for other jobs too.
  const flags = Object.entries(VariableFlags ?? {}).filter(([name]) => declares(Source, name));
  return {
    source: { Source, Variables, VariableFlags: Object.fromEntries(flags) },
    namespace,
    base,
  };
}

/** @param {Api.Job} job */
function asJson(job) {
  const own = Object.entries(job).filter(([name]) => !SET_BY_SERVER.includes(name));
  return JSON.stringify(Object.fromEntries(own), (_, value) => value ?? undefined, 2);
}

/** `file.text()` would silently replace what is not UTF-8. @param {File} file */
async function textOf(file) {
  const content = await file.arrayBuffer();
  try {
    return new TextDecoder("utf-8", { fatal: true }).decode(content).replaceAll("\r\n", "\n");
  } catch {
    throw new Error(`${file.name} is not text in UTF-8.`);
  }
}

/** @param {Page} screen @param {string} key @param {Draft} draft @returns {View} */
function form(screen, key, draft) {
  let [isBusy, problem] = [false, ""];
  /** @param {Partial<Api.JobSource>} changes */
  const edit = (changes) => {
    draft.source = { ...draft.source, ...changes };
    drafts.set(key, draft);
    screen.redraw();
  };
  /** @param {() => Promise<void>} work */
  const attempt = async (work) => {
    if (isBusy) return;
    [isBusy, problem] = [true, ""];
    screen.redraw();
    await work().catch((error) => {
      problem = messageOf(error);
    });
    isBusy = false;
    screen.redraw();
  };
  const namespaces = () => Object.keys(visitor()?.Namespaces ?? {}).filter(mayPlan);
  const namespace = () =>
    namespaces().includes(draft.namespace) ? draft.namespace : (namespaces()[0] ?? "");
  const onRun = () => drafts.delete(key);
  const plan = () =>
    attempt(() => showPlan({ ...draft, namespace: namespace(), signal: screen.signal, onRun }));
  /** @param {Event} event */
  const open = (event) =>
    attempt(async () => {
      const picker = /** @type {HTMLInputElement} */ (event.target);
      const [file] = picker.files ?? [];
      picker.value = "";
      if (file?.size > MAX_FILE_BYTES)
        throw new Error(`The file is over ${bytes(MAX_FILE_BYTES)}.`);
      if (file) edit({ Source: await textOf(file) });
    });
  const discard = () => {
    drafts.delete(key);
    go();
  };
  /** @param {string} file */
  const faultyLine = (file) => Number(problem.match(`^${file}:(\\d+):`)?.[1]);

  return () => [
    h(
      "div.toolbar.pinned",
      { "aria-busy": isBusy },
      draft.base
        ? quiet(`From version ${draft.base.Version}, in ${draft.namespace}`)
        : select("Namespace, if the job names none", namespaces(), namespace(), (chosen) => {
            draft.namespace = chosen;
          }),
      h(
        "div.actions",
        drafts.has(key) && button("Discard changes", discard),
        h("label.button", "Open a file", h("input", { type: "file", onchange: open })),
        action("Plan", plan, { right: "plan-job", kind: "primary" }),
      ),
      problem && h("pre.notice.bad", { role: "alert" }, problem),
    ),
    codeBox("Job", draft.source.Source, (text) => edit({ Source: text }), faultyLine("job")),
    !isJson(draft.source.Source) && variables(draft.source, edit, faultyLine("variables")),
  ];
}

/**
 * @param {Api.JobSource} source @param {(changes: Partial<Api.JobSource>) => void} edit
 * @param {number} faultyLine
 */
function variables({ Variables: text, VariableFlags: flags }, edit, faultyLine) {
  const rows = Object.entries(flags).map(([name, value]) => {
    const oninput = (/** @type {Event} */ event) =>
      edit({ VariableFlags: { ...flags, [name]: entered(event) } });
    const { [name]: _, ...others } = flags;
    return h(
      "div.flag",
      { key: name },
      field(`-var ${name}`, h("textarea", { rows: 1, spellcheck: "false", value, oninput })),
      button("Remove", () => edit({ VariableFlags: others })),
    );
  });
  return h(
    "section",
    h("h2", "Variables"),
    h(
      "p.quiet",
      "As in a variable file: ",
      h("code", 'name = "value"'),
      ". They are kept with the job, for all who may read it.",
      rows.length > 0 && " The values that were given with -var override them.",
    ),
    codeBox("Variables", text, (changed) => edit({ Variables: changed }), faultyLine),
    rows,
  );
}
