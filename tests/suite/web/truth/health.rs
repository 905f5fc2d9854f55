//! Jobs in trouble.

use serde_json::Value;

use super::*;

/// With no restart and no replacement.
fn once(job: Job) -> Job {
    let never = json!({"Attempts": 0, "Unlimited": false});
    job.group("RestartPolicy", json!({"Attempts": 0, "Mode": "fail"}))
        .group("ReschedulePolicy", never)
}

pub fn trouble_is_named(site: &Site) {
    let (browser, root) = (&site.browser, site.root());
    let again = json!({"Attempts": 1000, "Interval": HOUR, "Delay": 2000 * MILLISECOND});
    let looping = |job: Job| job.group("RestartPolicy", again.clone());
    root.run(&on_node(STOCK, looping(Job::service("loop").script("echo oops >&2; exit 3"))));
    let last_fails = "[ $NOMAD_ALLOC_INDEX != 2 ] && exec sleep 300; exit 1";
    root.run(&on_node(WORKER, looping(Job::service("partly").count(3).script(last_fails))));
    root.run(&once(Job::batch("good").script("true")));
    root.run(&on_node(STOCK, once(Job::batch("bad").script("exit 7"))));
    root.run(&Job::service("huge").memory(10_000_000));
    let schedule = json!({"Spec": "0 3 1 1 *", "SpecType": "cron", "TimeZone": "Europe/Berlin"});
    root.run(&once(Job::batch("nightly").script("false")).set("Periodic", schedule));
    root.put("/v1/job/nightly/periodic/force", &json!({})).json();
    let update = json!({"Canary": 1, "MinHealthyTime": MILLISECOND});
    let web = Job::service("web").group("Update", update);
    root.run(&web);
    await_deployment(site, "web", "default");
    root.run(&web.memory(65));

    browser.click("Jobs");
    browser.sees(ROW, &["loop", "failing", "0 of 1", "restarts"]);
    browser.sees(ROW, &["partly", "degraded", "2 of 3", "1 failing"]);
    browser.sees(ROW, &["good", "complete", "1 of 1 done"]);
    browser.sees(ROW, &["bad", "failed", "0 of 1 done"]);
    browser.sees(ROW, &["huge", "waiting", "1 without a node"]);
    browser.sees(ROW, &["nightly", "failing", "1 failed"]);
    browser.sees(ROW, &["web", "waiting", "awaits promotion"]);
    site.look("jobs");
    browser.click("web");
    browser.sees("section", &["Deploying version 1", "Promote"]);
    site.look("job");

    let deployment = root.get("/v1/job/web/deployment").json();
    let fail = format!("/v1/deployment/fail/{}", drover_tests::text(&deployment["ID"]));
    root.put(&fail, &json!({})).json();
    browser.sees("header", &["degraded"]);
    browser.click("Overview");
    let problems = ["2 jobs failing", "1 job failed", "2 jobs degraded", "1 job waiting"];
    browser.sees(".notice", &problems);
    site.look("overview");
    browser.click("2 jobs degraded");
    browser.sees(ROW, &["web", "its deployment failed"]);
    assert_eq!(browser.texts("tbody td:first-child"), ["partly", "web"]);
    for (list, part) in
        [("Deployments", "failed"), ("Evaluations", "blocked"), ("Allocations", "restarting")]
    {
        browser.click(list);
        browser.sees(ROW, &[part]);
        site.look(&list.to_lowercase());
    }

    site.open("/jobs/loop?namespace=default");
    browser.sees("section", &["What went wrong", "keeps failing on stock", "Exit Code: 3"]);
    site.look("job-failing");
    site.open("/jobs/huge?namespace=default");
    browser.sees("section", &["Why it is not placed", "memory"]);
    site.look("job-unplaced");
    browser.devtools("Emulation.setTimezoneOverride", json!({"timezoneId": "Asia/Tokyo"}));
    site.open("/jobs/nightly?namespace=default");
    browser.sees(".facts", &["0 3 1 1 *", "in Europe/Berlin", "11:00:00 GMT+9"]);
    browser.sees("section", &["What went wrong", "nightly/periodic-", "has failed"]);
    site.look("job-periodic");
    for job in ["loop", "partly", "web"] {
        root.delete(&format!("/v1/job/{job}")).json();
    }
}

pub fn a_failure_leads_to_the_failed_task(site: &Site) {
    let (browser, root) = (&site.browser, site.root());
    let task = |name: &str, script: &str, lifecycle: Value| {
        let config = json!({"command": "/bin/sh", "args": ["-c", script]});
        json!({"Name": name, "Driver": "raw_exec", "Config": config, "Lifecycle": lifecycle})
    };
    let tasks = [
        task("agent", "echo beside; exec sleep 300", json!({"Hook": "prestart", "Sidecar": true})),
        task("work", "echo fine; echo broken >&2; exit 9", Value::Null),
    ];
    for node in [WORKER, STOCK] {
        root.run(&on_node(node, once(Job::batch(node).group("Tasks", tasks.clone()))));
    }
    for node in [WORKER, STOCK] {
        let alloc = root.await_alloc(node, "failed");
        site.open(&format!("/jobs/{node}?namespace=default"));
        browser.sees("header", &["failed"]);
        browser.sees("section", &["What went wrong", "work", "Exit Code: 9"]);
        let page = browser.texts("main").concat();
        assert!(!page.contains("not placed") && !page.contains("Stop job"), "{page}");
        browser.click(&format!("Allocation {}", &alloc[..8]));
        browser.sees(".log", &["broken"]);
    }
    site.look("allocation");
}

pub fn a_stop_spares_a_version_that_it_did_not_show(site: &Site) {
    let (browser, root) = (&site.browser, site.root());
    root.run(&Job::idle("shop"));
    site.open("/jobs/shop?namespace=default");
    browser.click("Stop job");
    agree_just_after(site, "/v1/jobs", &Job::idle("shop").set("Priority", 60).request());
    browser.sees("dialog", &["This no longer applies", "in the meantime"]);
    assert_eq!(root.get("/v1/job/shop").json()["Stop"], false);
    browser.click("Close");
    browser.click("Stop job");
    browser.click("Stop job");
    browser.sees("header", &["stopped"]);
}
