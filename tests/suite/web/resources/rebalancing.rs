//! Rebalancing a job and a pool.

use super::*;

/// Runs two allocations on the worker, beside a stock client that has none.
fn crowd(site: &Site, id: &str, settling: Span) {
    let job = quick(id).count(2).group("Migrate", json!({"MinHealthyTime": settling}));
    set_eligibility(site, "ineligible");
    site.root().run(&job);
    await_deployment(site, id, "default");
    set_eligibility(site, "eligible");
}

fn eligibility_path(site: &Site) -> String {
    format!("/v1/node/{}/eligibility", site.node_id(STOCK))
}

fn set_eligibility(site: &Site, wanted: &str) {
    site.root().put(&eligibility_path(site), &json!({"Eligibility": wanted})).json();
    let node = format!("/v1/node/{}?stale", site.node_id(STOCK));
    until(wanted, || site.root().get(&node).json()["SchedulingEligibility"] == wanted);
}

pub fn a_job_makes_only_the_moves_that_were_shown_and_can_be_cancelled(site: &Site) {
    let (browser, root) = (&site.browser, site.root());
    let path = "/v1/rebalance?job=slow";
    crowd(site, "slow", Span::mins(4));
    browser.click("Jobs");
    browser.click("slow");
    browser.click("rebalancing");
    browser.click("Show the moves");
    browser.sees(ROW, &["slow.main[", WORKER, STOCK, "job-anti-affinity"]);
    site.look("rebalancing-plan");

    browser.click("Make these moves");
    browser.sees("dialog", &["Make 1 move?"]);
    agree_just_after(site, &eligibility_path(site), &json!({"Eligibility": "ineligible"}));
    is_outdated(browser, "The cluster has changed");
    assert_eq!(root.get(path).json(), json!([]));

    set_eligibility(site, "eligible");
    browser.click("Plan again");
    browser.click("Make these moves");
    agree(browser, "Start moving");
    browser.sees("section", &["Under way", "0 of 1 moved", "starting"]);
    browser.sees_no("button", "Show the moves");
    site.look("rebalancing-running");
    assert_eq!(root.delete(&format!("{path}&enforce_index=1")).status, 409);
    browser.click("Cancel moves");
    agree(browser, "Cancel moves");
    browser.sees("section", &["Latest", "cancelled"]);
    browser.sees_no("button", "Cancel moves");
    root.delete("/v1/job/slow?purge=true").json();
}

pub fn a_pool_is_followed_to_its_end(site: &Site, reader: &str) {
    let browser = &site.browser;
    crowd(site, "swift", Span::millis(1));
    site.open("/jobs/swift?namespace=default&tab=rebalancing");
    signed_in_as(site, reader, "reader", || {
        browser.click("Show the moves");
        browser.sees(ROW, &["swift.main["]);
        assert_eq!(browser.texts(".tab button"), ["Plan again"]);
        for section in ["Rebalancing", "Quotas", "Access"] {
            browser.sees_no("nav a", section);
        }
    });
    browser.click("Rebalancing");
    browser.choose("Node pool", "all");
    browser.click("Show the moves");
    browser.click("Make these moves");
    agree(browser, "Start moving");
    browser.sees(ROW, &["swift", "complete", "1 of 1 moved"]);
    browser.click("Show the moves");
    browser.sees("section", &["Nothing to move"]);
    site.look("rebalancing-pool");
    let running = site.root().await_allocs("swift", "running", 2);
    assert_ne!(running[0]["NodeName"], running[1]["NodeName"]);
    site.root().delete("/v1/job/swift?purge=true").json();
}
