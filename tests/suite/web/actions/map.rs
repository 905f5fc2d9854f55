//! The map of nodes.

use drover_tests::{ROOT_TOKEN, until};

use super::{STOCK, Site, WORKER};

/// `alloc` is on the stock client, and its job has that node's name.
pub fn it_shows_what_nodes_hold(site: &Site, alloc: &str) {
    let browser = &site.browser;
    browser.click("Map");
    browser.sees(".zone", &["dc1", "default", "2 nodes"]);
    browser.sees(".blocks", &[WORKER]);
    site.look("map");
    browser.run(
        "const squares = document.querySelector('.squares');
         const { right, top } = squares.getBoundingClientRect();
         squares.dispatchEvent(new MouseEvent('click', { clientX: right - 5, clientY: top + 5 }))",
    );
    browser.sees(".picked", &[WORKER]);
    browser.press(&format!("/{STOCK}"));
    browser.sees(".zone", &["1 node"]);
    browser.run(&format!("document.querySelector('.blocks [href*=\"{alloc}\"]').click()"));
    browser.sees("main", &[alloc]);

    let rules = "node { policy = \"read\" }\nnamespace \"team\" { policy = \"read\" }";
    let secret = site.root().grant("mapper", rules);
    let answer = site.root().with_token(&secret).get("/ui/data/map").text;
    assert!(answer.contains("flags") && !answer.contains(alloc), "{answer}");
    browser.click("Map");
    site.sign_in(&secret);
    until("each node to hold more than is shown", || browser.texts(".blocks span").len() == 4);
    browser.sees(".blocks a", &["flags"]);
    site.sign_in(ROOT_TOKEN);
}
