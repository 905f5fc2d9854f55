//! What jobs offer, wait for, leave behind and use up.

use std::fs;

use drover_tests::Program;

use super::*;

pub fn a_service_shows_the_health_of_its_instances(site: &Site) {
    let (browser, dir) = (&site.browser, site.worker.dir().join("pages"));
    fs::create_dir(&dir).unwrap();
    let script = format!(
        "mkdir {0}/$NODE; cd {0}/$NODE; touch ok
         exec timeout 300 '{1}' -m http.server --bind $NOMAD_IP_http $NOMAD_PORT_http",
        dir.display(),
        Program::Python.path().display()
    );
    let check =
        json!({"Type": "http", "Path": "/ok", "Interval": Span::secs(1), "Timeout": Span::secs(9)});
    let services = json!([
        {"Name": "shop", "Provider": "nomad", "PortLabel": "http", "Tags": [MARKUP], "Checks": [check]},
        {"Name": "shop-admin", "Provider": "nomad", "PortLabel": "http"},
    ]);
    let job = quick("store").count(2).script(&script).dynamic_port("http").memory(128);
    let job = job.task("Env", json!({"NODE": "${node.unique.name}"})).group("Services", services);
    site.root().run(&job.set("Constraints", json!([{"Operand": "distinct_hosts"}])));

    browser.click("Services");
    browser.sees(ROW, &["shop", "2 passing", "2 of 2", "store"]);
    browser.sees(ROW, &["shop-admin", "2 unchecked"]);
    fs::remove_file(dir.join(STOCK).join("ok")).unwrap();
    browser.sees(ROW, &["shop", "degraded", "1 passing, 1 failing", "1 of 2"]);
    site.look("services");
    browser.click("shop");
    browser.sees(ROW, &["failing", "Not handed out", STOCK, MARKUP]);
    browser.sees(ROW, &["passing", WORKER]);
    site.look("service");
    browser.click("store");
    browser.click("services");
    browser.sees(ROW, &["shop-admin", "unchecked", STOCK]);
    site.look("job-services");
    site.root().delete("/v1/job/store").json();
}

pub fn a_job_says_what_it_waits_for(site: &Site) {
    let (browser, root) = (&site.browser, site.root());
    root.run(&Job::batch("migrate").script("true").set("ParameterizedJob", json!({})));
    let order = json!({"drover_after": "db", "drover_before_rollout": "migrate"});
    root.run(&quick("web").set("Meta", order));
    browser.click("Jobs");
    browser.click("web");
    browser.sees("section", &["Waiting for other jobs", "db", "not met", "does not exist", "due"]);
    site.look("dependencies");
    root.run(&quick("db"));
    browser.sees("section", &["Dependencies", "is healthy", "complete", "its run"]);
    browser.click("db");
    browser.sees("section", &["It is needed by web."]);
}

pub fn a_version_that_is_held_back_is_not_taken_for_what_runs(site: &Site) {
    let (browser, root) = (&site.browser, site.root());
    let held = quick("db").count(3).memory(65).group("Update", json!({"AutoRevert": true}));
    root.run(&held.set("Meta", json!({"drover_after": "absent"})));
    root.run(&Job::batch("slow").script("exec sleep 300").set("ParameterizedJob", json!({})));
    root.run(
        &Job::batch("load").script("true").set("Meta", json!({"drover_before_rollout": "slow"})),
    );
    site.open("/jobs/load?namespace=default");
    browser.sees("header", &["waiting", "Stop job"]);
    assert!(!browser.texts("header").concat().contains("Scale"));

    let run = text(&root.get("/v1/job/load/dependencies").json()["Step"]["RunID"]);
    let alloc = root.await_alloc(&run, "running");
    root.put(&format!("/v1/allocation/{alloc}/stop"), &json!({})).json();
    browser.click("Jobs");
    browser.sees(ROW, &["db", "waiting", "1 of 1", "waits for another job"]);
    browser.sees(ROW, &["load", "failed", "will not be rolled out"]);
    browser.sees(ROW, &["slow", "failing", "0 of 1 run done"]);

    browser.click("db");
    browser.click("Fail");
    browser.sees("dialog", &["The job reverts"]);
    agree(browser, "Fail");
    browser.sees("header", &["running"]);
}

pub fn runs_outlive_their_job(site: &Site, reader: &str) {
    let (browser, root) = (&site.browser, site.root());
    let job = Job::batch("dump").script(&format!("echo '{MARKUP}' >&2; exit 3"));
    let job = job.group("RestartPolicy", json!({"Attempts": 0, "Mode": "fail"}));
    root.run(&on_node(STOCK, job.group("ReschedulePolicy", json!({"Attempts": 0}))));
    let alloc = root.await_alloc("dump", "failed");
    site.open("/jobs/dump?namespace=default&tab=runs");
    browser.sees(ROW, &[&alloc[..8], "failed", "exit code 3", STOCK]);
    site.look("runs");
    browser.click(&alloc[..8]);
    browser.sees("pre", &[MARKUP]);

    root.delete("/v1/job/dump?purge=true").json();
    browser.click("Jobs");
    browser.click("Past runs");
    browser.sees("dialog", &["Show its runs"]);
    site.look("runs-lookup");
    browser.press(&format!("dump{}", Browser::ENTER));
    browser.sees("main", &["Cannot find this job", "Past runs", "exit code 3"]);
    site.look("runs-gone");
    browser.click(&alloc[..8]);
    browser.sees("section", &["main", "exit code 3", MARKUP, "Terminated"]);
    site.look("run");
    signed_in_as(site, reader, "reader", || {
        browser.sees("section", &["exit code 3", "Your token may not read logs."]);
        assert!(!holds(browser, "bold"));
    });
}

pub fn a_long_history_has_pages(site: &Site) {
    let (browser, root) = (&site.browser, site.root());
    root.run(&on_node(WORKER, Job::batch("many").script("true").count(52).memory(16)));
    root.await_allocs("many", "complete", 52);
    site.open("/jobs/many?namespace=default&tab=runs");
    let has_rows = |count| until("the rows", || browser.texts(".tab tbody tr").len() == count);
    browser.click("Older");
    has_rows(2);
    browser.click("Newer");
    has_rows(50);
    browser.choose("Show", "Failed or lost");
    browser.sees(".tab", &["No failed runs"]);
}

pub fn a_quota_shows_its_use(site: &Site) {
    let (browser, root) = (&site.browser, site.root());
    let limits = json!([{"Region": "global", "RegionLimit": {"CPU": 100, "MemoryMB": 128}}]);
    root.put("/v1/quota", &json!({"Name": "small", "Description": MARKUP, "Limits": limits}))
        .json();
    root.put("/v1/namespace", &json!({"Name": "team", "Quota": "small"})).json();
    browser.click("Quotas");
    browser.sees(ROW, &["small", MARKUP, "within", "0 MiB of 128 MiB", "team"]);
    root.run(&quick("pair").count(2).set("Namespace", "team"));
    browser.sees(ROW, &["full", "40 MHz of 100 MHz", "128 MiB of 128 MiB"]);
    site.look("quotas");
}
