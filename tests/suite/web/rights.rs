//! What each token is shown and offered.

use drover_tests::{Job, ROOT_TOKEN};

use super::site::{STOCK, Site, WORKER, on_node};

#[test]
fn the_page_offers_what_a_token_may_do() {
    let site = Site::start();
    let (browser, root) = (&site.browser, site.root());
    for (node, agent) in [(WORKER, &site.worker), (STOCK, &site.stock)] {
        root.run(&on_node(node, Job::service(node).script("echo hello; exec sleep 300")));
        let alloc = root.await_alloc(node, "running");
        site.open(&format!("/allocations/{alloc}"));
        browser.sees(".log", &["hello"]);
        agent.task_pid(&alloc);
    }
    site.look("allocation");

    site.sign_in(&root.grant("reader", r#"namespace "default" { policy = "read" }"#));
    site.open("/jobs/stock?namespace=default");
    browser.sees("nav", &["reader"]);
    browser.sees("main", &["Groups"]);
    assert_eq!(browser.texts("header button"), [""; 0]);
    site.sign_in(ROOT_TOKEN);
    browser.sees("header", &["Stop job"]);
    site.assert_no_errors();
}
