//! Long lists, and what a token may see of them.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use drover_model::{NodeId, NodeSecret};
use drover_tests::{
    Agent, Browser, Cluster, Job, ROOT_TOKEN, SimNode, assert_contains, items, text, throughout,
    until,
};
use serde_json::{Value, json};

use super::{ROW, visit};

const NO_HEARTBEATS: &str = r#"server { min_heartbeat_ttl = "1h" }"#;

#[test]
fn a_token_opens_the_lists_that_it_may_read() {
    let cluster = Cluster::secured(1, NO_HEARTBEATS);
    let (server, root) = (&cluster[0], cluster[0].root());
    register_nodes(server, 120);
    root.put("/v1/namespace", &json!({"Name": "team"})).json();
    root.run(&Job::service("ours").set("Namespace", "team"));
    root.run(&Job::service("theirs"));
    root.await_scheduled();
    let reader = root.grant("reader", r#"namespace "team" { policy = "read" }"#);
    for list in ["jobs", "allocations", "deployments", "evaluations"] {
        let path = format!("/ui/data/{list}?namespace=*");
        assert_contains!(root.get(&path).text, "ours", "theirs");
        let seen = root.with_token(&reader).get(&path).text;
        assert!(seen.contains("ours") && !seen.contains("theirs"), "{seen}");
    }

    let nodes = |query: &str| root.get(&format!("/ui/data/nodes?{query}"));
    let names = |query: &str| {
        Vec::from_iter(items(nodes(query).json()["Rows"].take()).iter().map(|it| text(&it["Name"])))
    };
    let paged = ["page=0", "page=1", "page=18446744073709551615"].map(names).concat();
    assert_eq!(paged, Vec::from_iter((0..120).map(name)));
    assert_eq!(names("search=DC1+node-0011").len(), 10);
    let id = text(&nodes("").json()["Rows"][7]["ID"]);
    assert_eq!(names(&format!("search={}", &id[..13])), [name(7)]);
    let load = json!({"Used": 128, "Total": 120 * SimNode::MEMORY_MB});
    assert_eq!(nodes("state=down").json()["Load"]["Memory"], load);
    assert_eq!(nodes("search=a+b+c+d+e+f+g+h+i").status, 400);

    // Under a name that is not listed, only a token lets the page write.
    let browser = visit(server, "/ui/");
    browser.open(&format!("http://unlisted.test:{}/", server.address().http.port()));
    browser.sees("main", &["A token is needed to read the cluster"]);
    enter_token(&browser, "mistake");
    browser.sees("dialog", &["knows no such token"]);
    browser.click("Cancel");
    enter_token(&browser, &reader);
    browser.sees_no("dialog", "");
    browser.click("Jobs");
    browser.click("ours");
    browser.sees("main", &["Groups"]);
    assert_eq!(browser.texts("header button"), [""; 0]);
    browser.click("Nodes");
    browser.sees("main", &["Your token may not read the nodes"]);

    enter_token(&browser, ROOT_TOKEN);
    browser.sees("main", &["1–50 of 120"]);
    browser.click("Next");
    browser.sees("main", &["51–100 of 120", &name(50)]);
    until("the top of the list", || {
        browser.run("return document.querySelector('thead').getBoundingClientRect().top > 0")
            == true
    });
    let scrolled = browser.run("scrollTo(0, 500); return scrollY");
    root.put(&format!("/v1/node/{id}/eligibility"), &json!({"Eligibility": "ineligible"})).json();
    browser.sees(".chips", &["ineligible"]);
    assert_eq!(browser.run("return scrollY"), scrolled);
    browser.click("ineligible");
    browser.sees("tbody tr:only-child", &[&name(7)]);
    browser.click(&name(7));
    browser.click("Mark eligible");
    browser.click("Mark eligible");
    browser.sees("header", &["ready"]);

    browser.click("Bootstrap Token");
    browser.click("Forget the present token");
    browser.sees("main", &["A token is needed"]);
    assert_eq!(browser.run("return sessionStorage.length + localStorage.length"), 0);
    assert_eq!(browser.errors(), [""; 0]);
}

fn enter_token(browser: &Browser, secret: &str) {
    browser.click("Enter a token");
    browser.press(&format!("{secret}{}", Browser::ENTER));
}

/// Prints the figures in docs/web.md.
#[test]
#[ignore = "takes minutes"]
fn ten_thousand_nodes_cost_one_page() {
    let cluster = Cluster::with(1, NO_HEARTBEATS);
    let (server, api) = (&cluster[0], cluster[0].api());
    register_nodes(server, 10_000);
    let browser = visit(server, "/ui/servers");
    let timed = |what: &str, act: &str, shows: &str| {
        let script = format!(
            "const start = performance.now(); {act};
             while (!document.querySelector('main').textContent.includes('{shows}'))
               await new Promise(requestAnimationFrame);
             return Math.round(performance.now() - start)"
        );
        println!("{what}: {} ms", browser.run(&script));
    };
    timed("opening the list", "document.querySelector('a[href$=clients]').click()", "of 10,000");
    timed("the next page", "document.querySelector('.pager :last-child').click()", "51–100");
    let search = "const box = document.querySelector('input');
        box.value = 'node-09999'; box.dispatchEvent(new Event('input'))";
    timed("a search", search, "node-09999");
    timed("opening the map", "document.querySelector('a[href$=topology]').click()", "10,000 nodes");
    timed("its next page", "document.querySelector('.pager :last-child').click()", "51–100");
    for path in ["/ui/data/nodes?stale", "/ui/data/map?stale", "/v1/nodes?stale"] {
        let (start, bytes) = (Instant::now(), api.get(path).text.len());
        println!("{path}: {bytes} bytes in {:?}", start.elapsed());
    }

    browser.click("Nodes");
    browser.sees(".pager", &["1–50 of 10,000"]);
    let is_over = AtomicBool::new(false);
    let (changes, reads) = thread::scope(|scope| {
        let churn = scope.spawn(|| {
            let mut node = SimNode::new("", server);
            let numbers = (10_000..).take_while(|_| !is_over.load(Ordering::Relaxed));
            numbers.map(|number| register_as(&mut node, number)).count()
        });
        browser.run("performance.clearResourceTimings()");
        throughout(Duration::from_secs(20), || {});
        let reads = browser.run("return performance.getEntriesByType('resource')");
        is_over.store(true, Ordering::Relaxed);
        (churn.join().unwrap(), items(reads))
    });
    let size = |read: &Value| read["transferSize"].as_u64().unwrap();
    let bytes: u64 = reads.iter().map(size).sum();
    println!("{changes} nodes joined in 20 s: {} requests, {bytes} bytes", reads.len());
    assert!(reads.iter().all(|read| size(read) < 20_000));
    assert_eq!(browser.texts(ROW).len(), 50);
    let total = format!("of {},{:03}", (10_000 + changes) / 1000, changes % 1000);
    until("the page to count them all", || browser.texts(".pager").concat().contains(&total));
}

fn name(number: usize) -> String {
    format!("node-{number:05}")
}

fn register_nodes(server: &Agent, count: usize) {
    const CONNECTIONS: usize = 20;
    thread::scope(|scope| {
        for first in 0..CONNECTIONS {
            scope.spawn(move || {
                let mut node = SimNode::new("", server);
                for number in (first..count).step_by(CONNECTIONS) {
                    register_as(&mut node, number);
                }
            });
        }
    });
}

fn register_as(sim: &mut SimNode, number: usize) {
    (sim.node.id, sim.node.secret) = (NodeId::random(), NodeSecret::random());
    sim.node.name = name(number);
    sim.register().unwrap();
    sim.heartbeat().unwrap();
}
