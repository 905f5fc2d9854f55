//! Editing variables, while somebody else does too.

use super::*;

const LAST_KEY: &str = ".item:last-of-type input";
const LAST_VALUE: &str = ".item:last-of-type textarea";

fn stored(site: &Site, path: &str) -> Value {
    site.root().get(&format!("/v1/var/{path}")).json()["Items"].take()
}

fn describe_new(browser: &Browser, path: &str) {
    browser.click("Variables");
    browser.click("New variable");
    fill(browser, "[name=path]", path);
    fill(browser, LAST_KEY, "password");
    fill(browser, LAST_VALUE, "first-secret");
}

fn add_item(browser: &Browser, key: &str, value: &str) {
    let before = browser.texts(".item").len();
    browser.click("Add an item");
    until("another row", || browser.texts(".item").len() > before);
    fill(browser, LAST_KEY, key);
    fill(browser, LAST_VALUE, value);
}

pub fn one_is_created_edited_and_deleted(site: &Site) {
    let (browser, root) = (&site.browser, site.root());
    describe_new(browser, "app/db");
    add_item(browser, "password", MARKUP);
    browser.click("Create");
    browser.sees("dialog", &["Two items have the key"]);
    fill(browser, LAST_KEY, "note");
    agree(browser, "Create");
    browser.sees(ROW, &["note", "hidden"]);
    assert_eq!(stored(site, "app/db"), json!({"password": "first-secret", "note": MARKUP}));
    browser.click("Show");
    browser.sees(ROW, &["note", MARKUP]);
    site.look("variable-shown");

    let items = json!({"a": "gone", "b": "one\r\ntwo\r\n", "c": "kept\r\nwhole\n"});
    root.put("/v1/var/app/db", &json!({"Items": items})).json();
    browser.sees_no(ROW, "password");
    browser.click("Edit");
    browser.click("Remove");
    until("the row to go", || browser.texts(".item input").len() == 2);
    browser.click("Show");
    fill(browser, ".item textarea", "one\nthree\n");
    add_item(browser, "__proto__", "new");
    assert!(!holds(browser, "whole"));
    site.look("variable-editor");
    agree(browser, "Save");
    let wanted = json!({"b": "one\r\nthree\r\n", "c": "kept\r\nwhole\n", "__proto__": "new"});
    assert_eq!(stored(site, "app/db"), wanted);

    browser.sees(ROW, &["__proto__"]);
    browser.click("Delete");
    agree(browser, "Delete");
    browser.sees("main", &["No variables"]);
}

pub fn a_write_spares_a_change_that_it_did_not_see(site: &Site) {
    let browser = &site.browser;
    let theirs = |key: &str| json!({"Items": {key: "their-secret"}});
    describe_new(browser, "race");
    agree_just_after(site, "/v1/var/race", &theirs("first"));
    browser.sees("dialog", &["That path has a variable already."]);
    assert!(!holds(browser, "their-secret"));
    agree(browser, "Cancel");

    browser.click("race");
    for (action, key) in [("Edit", "second"), ("Delete", "third")] {
        browser.click(action);
        browser.sees("dialog", &["race"]);
        agree_just_after(site, "/v1/var/race", &theirs(key));
        browser.sees("dialog", &["This no longer applies", "changed in the meantime"]);
        agree(browser, "Close");
        assert_eq!(stored(site, "race"), theirs(key)["Items"]);
    }
}

pub fn only_what_can_work_is_offered(site: &Site) {
    let (browser, root) = (&site.browser, site.root());
    let rules = r#"namespace "default" {
      variables {
        path "*"    { capabilities = ["read"] }
        path "race" { capabilities = ["read", "write"] }
      }
    }"#;
    root.put("/v1/var/other", &json!({"Items": {"third": "x"}})).json();
    signed_in_as(site, &root.grant("editor", rules), "editor", || {
        for (path, buttons) in [("other", &[][..]), ("race", &["Edit"])] {
            browser.click("Variables");
            browser.sees("header", &["New variable"]);
            browser.click(path);
            browser.sees(ROW, &["third", "hidden"]);
            assert_eq!(browser.texts("header button"), buttons);
        }
    });
    root.put("/v1/var/race?lock-acquire", &json!({"Lock": {"TTL": "5m"}})).json();
    browser.sees("header", &["race", "locked"]);
    assert_eq!(browser.texts("header button"), [""; 0]);
}
