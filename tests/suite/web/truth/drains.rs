//! Drains, while somebody else acts on the node too.

use drover_tests::ROOT_TOKEN;

use super::*;

pub fn a_drain_is_told_whole_and_steered_only_as_it_was_shown(site: &Site) {
    let (browser, root) = (&site.browser, site.root());
    let id = site.node_id(WORKER);
    let node = || root.get(&format!("/v1/node/{id}")).json();
    let drain = format!("/v1/node/{id}/drain");
    let for_hours = |hours: u64| json!({"DrainSpec": {"Deadline": hours * HOUR}});
    // They can run nowhere else, so the drain waits.
    let namespaces = ["default", "team"];
    for namespace in namespaces {
        root.run(&on_node(WORKER, quick("pinned").count(2).set("Namespace", namespace)));
    }
    namespaces.iter().for_each(|namespace| await_deployment(site, "pinned", namespace));

    browser.click("Nodes");
    browser.click(WORKER);
    browser.click("Drain");
    site.look("dialog");
    agree_just_after(site, &drain, &for_hours(2));
    browser.sees("dialog", &["This no longer applies", "A drain has begun"]);
    assert_eq!(node()["DrainStrategy"]["Deadline"], 2 * HOUR);
    browser.click("Close");
    browser.sees("section", &["Draining", "stopped in 2 h ("]);
    root.put(&drain, &for_hours(48)).json();
    browser.sees("section", &["Draining", "stopped in 2 d (", "pinned"]);
    site.look("node");

    let rules = "node { policy = \"read\" }\n namespace \"default\" { policy = \"read\" }";
    site.sign_in(&root.grant("few", rules));
    browser.sees("nav", &["few"]);
    browser.sees("section", &["Draining", "pinned", "more that you may not read"]);
    browser.sees("section", &["Allocations", "pinned", "more that you may not read"]);
    assert_eq!(browser.texts("header button"), [""; 0]);
    site.sign_in(ROOT_TOKEN);

    browser.click("Cancel drain");
    assert_eq!(browser.texts("dialog button"), ["Keep draining", "Cancel drain"]);
    let late = json!({"MarkEligible": true, "EnforceLastDrain": node()["LastDrain"]});
    for namespace in namespaces {
        root.delete(&format!("/v1/job/pinned?namespace={namespace}")).json();
    }
    browser.sees("dialog", &["This no longer applies", "A drain has ended"]);
    assert_eq!(browser.texts("dialog button"), ["Close"]);
    assert_eq!(root.put(&drain, &late).status, 409);
    assert_eq!(node()["SchedulingEligibility"], "ineligible");
    browser.click("Close");
    browser.click("Mark eligible");
    browser.click("Mark eligible");
    browser.sees("header", &["ready"]);
    browser.click("Nodes");
    browser.sees(ROW, &[STOCK]);
    site.look("nodes");
}
