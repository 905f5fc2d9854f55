//! An allocation's charts, its files, and its restart and stop.

use std::fs;

use drover_tests::{Job, ROOT_TOKEN, until};
use serde_json::{Value, json};

use super::{Site, agree, is_outdated};
use crate::web::site::on_node;

const SCRIPT: &str = r#"cd $NOMAD_TASK_DIR
    echo '<b>bold</b>' > 'a #?.html'; seq 100000 > long; printf '\0\377' > binary; mkfifo pipe
    exec sleep 300"#;

/// Runs a job of the node's name on it.
pub fn start(site: &Site, node: &str) -> String {
    let action = json!({"Name": "greet", "Command": "/bin/echo", "Args": ["from an action"]});
    site.root().run(&on_node(node, Job::service(node).script(SCRIPT).task("Actions", [action])));
    site.root().await_alloc(node, "running")
}

fn read(site: &Site, alloc: &str) -> Value {
    site.root().get(&format!("/v1/allocation/{alloc}")).json()
}

pub fn its_use_is_charted(site: &Site) {
    let browser = &site.browser;
    browser.click("usage");
    browser.sees(".chart", &["CPU", "peak", "20 MHz reserved"]);
    browser.sees(".chart", &["Memory", "peak", "64 MiB reserved"]);
    // A line has a width from its second point on, and is off the floor if any memory is used.
    let is_drawn = "const box = document.querySelector('.chart + .chart .line')?.getBBox();
                    return box?.width > 0 && box.y < 100";
    until("a line in the chart", || browser.run(is_drawn) == true);
    site.look("usage");
}

pub fn its_files_are_read(site: &Site, node: &str) {
    let browser = &site.browser;
    browser.click("files");
    browser.click("main/");
    browser.sees("tbody", &["local/", "secrets/"]);
    browser.sees_no("tbody a", "secrets");
    browser.click("local/");
    browser.sees("tbody", &["pipe"]);
    assert_eq!(browser.texts("tbody a"), ["a #?.html", "binary", "long"]);
    site.look("files");
    browser.click("a #?.html");
    browser.sees(".file", &["<b>bold</b>"]);

    browser.back();
    browser.click("long");
    browser.sees(".file", &["\n99999\n100000\n"]);
    browser.choose("Show", "The first 256 KiB");
    browser.sees(".file", &["1\n2\n3\n4\n"]);
    site.look("file");

    browser.click("local");
    browser.click("binary");
    browser.sees("main", &["The file is not text"]);
    let downloads = site.server().dir().join(node);
    let behavior = json!({"behavior": "allow", "downloadPath": downloads});
    browser.devtools("Browser.setDownloadBehavior", behavior);
    browser.click("Download");
    until("the download", || fs::read(downloads.join("binary")).is_ok_and(|it| it == [0, 255]));
}

pub fn it_is_restarted(site: &Site, alloc: &str) {
    let browser = &site.browser;
    let await_restarts = |count: u64| {
        until("the task to run again", || {
            let task = &read(site, alloc)["TaskStates"]["main"];
            task["Restarts"] == count && task["State"] == "running"
        });
    };
    browser.click("tasks");
    browser.click("Restart");
    site.root().put(&format!("/v1/client/allocation/{alloc}/restart"), &json!({})).json();
    await_restarts(1);
    is_outdated(browser, "A task has started or stopped");
    browser.sees(".card", &["running", "1 restart"]);
    browser.click("Restart");
    agree(browser, "Restart");
    await_restarts(2);
}

pub fn a_token_is_offered_only_what_it_may_do(site: &Site, alloc: &str) {
    let browser = &site.browser;
    let sign_in = |name: &str, capabilities: &[&str]| {
        let rules = format!(
            "namespace \"default\" {{\n policy = \"read\"\n capabilities = {capabilities:?}\n}}"
        );
        site.sign_in(&site.root().grant(name, &rules));
        browser.sees("nav .token", &[name]);
    };
    site.open("/jobs/web?namespace=default&tab=versions");
    sign_in("planner", &["plan-job"]);
    browser.sees(".card", &["Version 6"]);
    assert_eq!(browser.texts("main .actions :is(a, button)"), ["Edit"]);
    browser.click("Edit");
    browser.click("Plan");
    browser.sees("dialog", &["Your token may not run it"]);
    assert_eq!(browser.texts("dialog button"), ["Close"]);

    site.open(&format!("/allocations/{alloc}"));
    // A shell in a `raw_exec` task is a shell on the node, which takes a further right.
    for (name, capabilities, offered) in [
        ("guest", &["alloc-exec"][..], &[][..]),
        ("helper", &["alloc-exec", "alloc-node-exec"], &["Terminal"]),
        ("keeper", &["read-fs", "alloc-lifecycle"], &["Restart", "Stop", "Files"]),
    ] {
        sign_in(name, capabilities);
        browser.sees(".tabs", &["Usage"]);
        let mut shown = browser.texts("header button, .tabs button");
        shown.retain(|it| ["Restart", "Stop", "Files", "Terminal"].contains(&it.as_str()));
        assert_eq!(shown, offered, "{name}");
    }
    site.sign_in(ROOT_TOKEN);
}

pub fn it_is_stopped(site: &Site, alloc: &str) {
    let browser = &site.browser;
    browser.click("Stop");
    agree(browser, "Stop");
    browser.sees("main", &["Replaced by"]);
    browser.sees("header", &["complete"]);
    assert_eq!(read(site, alloc)["DesiredStatus"], "stop");
    assert_eq!(browser.texts("header button"), [""; 0]);
}
