//! The web page, in a real browser.

mod actions;
mod lists;
mod other_sites;
mod resources;
mod site;
mod tour;
mod truth;

use drover_tests::{Agent, Browser};

const ROW: &str = "tbody tr";

fn visit(server: &Agent, path: &str) -> Browser {
    let address = server.address().http;
    let browser = Browser::start(address.ip());
    browser.open(&format!("http://{address}{path}"));
    browser
}
