//! Searching, and choosing what the lists are about.

use drover_tests::Browser;

use super::*;

#[track_caller]
fn lists(browser: &Browser, names: &[&str]) {
    until(&format!("the rows {names:?}"), || browser.texts("tbody td:first-child a") == names);
}

pub fn a_search_finds_what_was_typed(site: &Site) {
    let (browser, root) = (&site.browser, site.root());
    for id in ["n-100", "n-2", "n-10", "n-1"] {
        root.run(&Job::idle(id));
    }
    root.run(&Job::idle("zz").set("Name", "Überweisung"));
    site.open("/jobs?search=n-");
    lists(browser, &["n-1", "n-2", "n-10", "n-100"]);

    site.open("/jobs");
    browser.sees(ROW, &["zz"]);
    browser.run(
        "const box = document.querySelector('input');
         box.value = 'üBER';
         box.focus();
         box.dispatchEvent(new Event('input'));
         box.dispatchEvent(new KeyboardEvent('keydown', { key: 'Enter', bubbles: true }))",
    );
    until("the focus to leave the box", || !browser.focused().is_empty());
    browser.press(Browser::ENTER);
    browser.sees("header", &["Stop job"]);
    assert_eq!(browser.texts("h1"), ["zz"]);

    for path in ["app/db/main", "app/web"] {
        root.put(&format!("/v1/var/{path}"), &json!({"Items": {"key": "value"}})).json();
    }
    browser.click("Variables");
    lists(browser, &["app/db/main", "app/web"]);
    site.look("variables");
    browser.press("/db");
    lists(browser, &["app/db/main"]);
    browser.click("app/db/main");
    browser.sees(ROW, &["key", "hidden"]);
    site.look("variable");

    let worker = root.node(site.node_id(WORKER));
    let address = drover_tests::text(&worker["Attributes"]["unique.network.ip-address"]);
    site.open(&format!("/clients?search={address}+{WORKER}"));
    lists(browser, &[WORKER]);
}

pub fn back_undoes_a_choice_of_namespace(site: &Site) {
    let browser = &site.browser;
    let chosen = || browser.run("return document.querySelector('nav select').value");
    site.open("/jobs");
    browser.sees(ROW, &["zz"]);
    browser.choose("Namespace", "team");
    browser.sees_no(ROW, "zz");
    browser.click("api@v2");
    browser.sees("h1", &["api@v2"]);
    assert_eq!(chosen(), "team");
    browser.back();
    browser.back();
    browser.sees(ROW, &["zz"]);
    assert_eq!(chosen(), "*");
    browser.click("api@v2");
    browser.sees("h1", &["api@v2"]);
    assert_eq!(chosen(), "*");
}
