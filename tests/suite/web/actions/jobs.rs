//! From a job's text to its versions and its children.

use std::fs;

use drover_tests::{Browser, Job, ROOT_TOKEN, assert_contains, eventually, text, until};
use serde_json::{Value, json};

use super::{Site, agree, fill, is_outdated};

const JOB_BOX: &str = "textarea[aria-label=Job]";
const VARIABLES_BOX: &str = "textarea[aria-label=Variables]";
const FILE: &str = r#"variable "word" { type = string }
job "web" {
  group "main" {
    update {
      canary           = 1
      auto_revert      = true
      min_healthy_time = "100ms"
    }
    task "main" {
      driver = "raw_exec"
      config {
        command = "/bin/sleep"
        args    = ["300"]
      }
      template {
        destination = "local/words"
        data        = "first\n${var.word}\nlast"
      }
      resources {
        cpu    = 20
        memory = 32
      }
    }
  }
}
"#;

fn web(site: &Site) -> Value {
    site.root().get("/v1/job/web").json()
}

#[track_caller]
fn await_deployment(site: &Site, version: u64, status: &str) -> String {
    eventually(&format!("the deployment of version {version} to be {status}"), || {
        let latest = site.root().get("/v1/job/web/deployment").json();
        (latest["JobVersion"] == version && latest["Status"] == status).then(|| text(&latest["ID"]))
    })
}

/// Makes a version that needs no new allocation.
fn change_priority(site: &Site, id: &str, priority: u32) {
    let mut job = site.root().get(&format!("/v1/job/{id}")).json();
    job["Priority"] = priority.into();
    site.root().put("/v1/jobs", &json!({"Job": job})).json();
}

pub fn a_job_is_written_planned_and_run(site: &Site) {
    let browser = &site.browser;
    site.open("/jobs");
    browser.click("Run a job");
    browser.click("Plan");
    browser.sees("dialog", &["Plan for example", "It is new", "main: 1 to start"]);
    agree(browser, "Back");

    fill(browser, JOB_BOX, &FILE.replace("driver", "drivr"));
    fill(browser, VARIABLES_BOX, r#"wort = "old""#);
    browser.click("Plan");
    browser.sees(".notice", &["variables:1:", r#"declares no variable "wort""#]);
    fill(browser, VARIABLES_BOX, r#"word = "old""#);
    browser.click("Plan");
    browser.sees(".notice", &["job:10:", "drivr"]);
    browser.sees(".faulty", &["drivr"]);
    site.look("editor");

    // What was typed outlasts a visit to another view.
    browser.click("Nodes");
    browser.back();
    browser.sees(".code", &["drivr"]);
    fill(browser, JOB_BOX, &FILE.replace("memory = 32", "memory = 10000000"));
    browser.click("Plan");
    browser.sees("dialog", &["1 allocation of main would not be placed", "memory: 2 nodes"]);
    agree(browser, "Back");

    fill(browser, JOB_BOX, FILE);
    browser.click("Plan");
    browser.sees("dialog", &["Plan for web"]);
    assert_eq!(site.root().get("/v1/job/web").status, 404);
    agree(browser, "Run");
    browser.sees("header", &["web", "Stop job"]);
    await_deployment(site, 0, "successful");
    let kept = site.root().get("/v1/job/web/submission?version=0").json();
    assert_eq!([&kept["Source"], &kept["Variables"]], [FILE, r#"word = "old""#]);
}

pub fn an_edit_runs_only_against_the_job_that_was_planned(site: &Site) {
    let browser = &site.browser;
    browser.click("Edit");
    browser.sees(".code", &[r#"word = "old""#]);
    fill(browser, VARIABLES_BOX, r#"word = "<b>new</b>""#);
    browser.click("Plan");
    browser.sees("dialog", &["1 to start as canary", "forces create/destroy update"]);
    assert_eq!(browser.texts(".diff .text .bad span"), ["old"]);
    assert_eq!(browser.texts(".diff .text .good span"), ["<b>new</b>"]);
    assert_eq!(browser.texts(".diff .text .idle span"), ["first", "last"]);
    site.look("plan");

    change_priority(site, "web", 60);
    await_deployment(site, 1, "successful");
    browser.click("Run");
    is_outdated(browser, "Plan it again");
    assert_eq!(web(site)["Version"], 1);
    browser.click("Plan");
    browser.sees("dialog", &["The job has changed since you began", "Priority: 60 → 50"]);
    agree(browser, "Run");
}

pub fn a_deployment_is_paused_resumed_and_failed(site: &Site) {
    let browser = &site.browser;
    browser.sees("section", &["Deploying version 2"]);
    browser.sees_no("header", "Scale");
    browser.click("Pause");
    agree(browser, "Pause");
    let id = await_deployment(site, 2, "paused");
    browser.click("Resume");
    agree(browser, "Resume");
    await_deployment(site, 2, "running");

    browser.sees("section", &["Pause"]);
    browser.click("Fail");
    site.root().put(&format!("/v1/deployment/pause/{id}"), &json!({"Pause": true})).json();
    is_outdated(browser, "The deployment is now paused");
    browser.click("Fail");
    browser.sees("dialog", &["reverts to its latest stable version"]);
    agree(browser, "Fail");
    browser.sees("#toast", &["The job reverts to version 1"]);
    assert_eq!(site.root().get(&format!("/v1/deployment/{id}")).json()["Status"], "failed");
    await_deployment(site, 3, "successful");
}

pub fn a_job_is_scaled_reverted_and_started(site: &Site) {
    let browser = &site.browser;
    browser.sees_no("section", "Deploying");
    browser.click("Scale");
    fill(browser, "dialog input", "2");
    site.look("scale");
    agree(browser, "Scale");
    assert_eq!(web(site)["TaskGroups"][0]["Count"], 2);
    await_deployment(site, 4, "successful");

    browser.click("versions");
    browser.sees(".card", &["Version 4", "current", "Count: 1 → 2"]);
    site.look("versions");
    browser.choose("Compare each with", "version 0");
    browser.sees(".card", &["Version 4", "Priority: 50 → 60"]);
    browser.click("Revert to 0");
    browser.sees("dialog", &["Priority: 60 → 50", "Count: 2 → 1"]);
    change_priority(site, "web", 70);
    is_outdated(browser, "is at version 5");
    browser.click("Revert to 0");
    browser.sees("dialog", &["Priority: 70 → 50"]);
    agree(browser, "Revert");
    let job = web(site);
    assert_eq!([&job["Version"], &job["Priority"], &job["TaskGroups"][0]["Count"]], [6, 50, 1]);

    assert_eq!(site.root().status("DELETE", "/v1/job/web", ""), 200);
    browser.click("Start job");
    agree(browser, "Start job");
    assert_eq!(web(site)["Stop"], false);
    assert_eq!(site.root().get("/v1/job/web/submission?version=8").json()["Source"], FILE);
}

pub fn a_job_is_edited_with_what_it_was_given(site: &Site) {
    /// JavaScript's numbers cannot hold it.
    const LARGE: u64 = (1 << 53) + 1;
    let browser = &site.browser;
    let config = json!({"image": "none", "pids_limit": LARGE});
    site.root().run(&Job::idle("ci/a?b").task("Driver", "docker").task("Config", config));
    site.open("/jobs/ci%2Fa%3Fb?namespace=default");
    browser.click("Edit");
    browser.sees(".code", &[&format!(r#""pids_limit": {LARGE}"#)]);
    browser.click("Plan");
    browser.sees("dialog", &["Nothing differs"]);
    agree(browser, "Back");
    let json = text(&browser.run(&format!("return document.querySelector({JOB_BOX:?}).value")));
    fill(browser, JOB_BOX, &json.replace(r#""Priority": 50"#, r#""Priority": 51"#));
    browser.click("Plan");
    agree(browser, "Run");
    let job = site.root().get("/v1/job/ci%2Fa%3Fb").json();
    assert_eq!(job["Priority"], 51);
    assert_eq!(job["TaskGroups"][0]["Tasks"][0]["Config"]["pids_limit"], LARGE);

    let file = FILE.replace(r#""web" {"#, "\"flags\" {\n namespace = \"team\"");
    fs::write(site.server().dir().join("flags.hcl"), file).unwrap();
    site.root().put("/v1/namespace", &json!({"Name": "team"})).json();
    fs::write(site.server().dir().join("flags.vars"), r#"word = "filed""#).unwrap();
    let command = "job run -detach -var word=given -var-file flags.vars flags.hcl";
    site.server().nomad_as(ROOT_TOKEN, command).ok();
    site.open("/jobs/flags?namespace=team");
    browser.click("Edit");
    browser.sees(".flag", &["-var word"]);
    browser.click("Plan");
    browser.sees("dialog", &["team", "Nothing differs", "NOMAD_VAR_word"]);
    agree(browser, "Back");
}

pub fn children_are_dispatched_and_launched(site: &Site) {
    let (browser, root) = (&site.browser, site.root());
    let children = |parent: &str| root.column(&format!("/v1/jobs?prefix={parent}/"), "ID");
    let parameters = json!({"MetaRequired": ["day"], "MetaOptional": ["mood"]});
    root.run(&Job::batch("report").set("ParameterizedJob", parameters).script("true"));
    site.open("/jobs/report?namespace=default");
    browser.click("Dispatch");
    change_priority(site, "report", 60);
    is_outdated(browser, "is at version 1");
    browser.click("Dispatch");
    fill(browser, "dialog [name='meta.day']", "Monday");
    fill(browser, "dialog textarea", "né");
    // It keeps what was typed.
    browser.press(Browser::ESCAPE);
    site.look("dispatch");
    agree(browser, "Dispatch");
    let [child] = &children("report")[..] else { panic!("not one child") };
    browser.sees("tbody", &[child]);
    let child = root.get(&format!("/v1/job/{child}")).json();
    assert_eq!([&child["Meta"], &child["Payload"]], [&json!({"day": "Monday"}), &json!("bsOp")]);

    let schedule = json!({"Spec": "0 0 29 2 *"});
    root.run(&Job::batch("leap").set("Periodic", schedule).script("true"));
    site.open("/jobs/leap?namespace=default");
    browser.click("Launch now");
    agree(browser, "Launch now");
    until("the launch", || children("leap").len() == 1);
    browser.sees("tbody", &["leap/periodic-"]);
}

/// The page can lag behind a change, so the servers check too.
pub fn a_change_names_the_version_that_it_means(site: &Site) {
    for (path, body) in [
        ("report/dispatch", json!({"Meta": {"day": "Friday"}})),
        ("leap/periodic/force", json!({})),
        ("web/revert", json!({"JobVersion": 6})),
    ] {
        let answer = site.root().put(&format!("/v1/job/{path}?enforce_index=1"), &body);
        assert_eq!(answer.status, 409, "{path}: {answer:?}");
        assert_contains!(answer.text, "changed or purged in the meantime");
    }
}
