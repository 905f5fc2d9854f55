//! The live feed of events.

use super::*;

pub fn they_are_followed_paused_and_filtered(site: &Site, reader: &str) {
    let (browser, root) = (&site.browser, site.root());
    browser.click("Events");
    browser.sees("header", &["following"]);
    root.run(&quick("first"));
    root.put("/v1/var/told", &json!({"Items": {"key": "untold"}})).json();
    browser.sees(ROW, &["Allocation", "first.main[0]", "running"]);
    browser.sees(ROW, &["Variable", "told"]);
    site.look("events");

    browser.click("Pause");
    root.run(&Job::idle("second").set("Meta", json!({"note": MARKUP})));
    browser.sees("header", &["paused"]);
    browser.sees_no("header", "0 new events");
    assert!(!holds(browser, "second"));
    browser.click("Resume");
    browser.sees(ROW, &["Job", "second", "JobRegistered"]);

    browser.choose("Topic", "Job");
    fill(browser, "[type=search]", "second");
    until("only its events", || {
        let rows = browser.texts(ROW);
        !rows.is_empty() && rows.iter().all(|row| row.contains("Job\t") && row.contains("second"))
    });
    browser.click("Details");
    browser.sees("dialog", &[MARKUP]);
    site.look("event");
    agree(browser, "Close");

    browser.click("Events");
    signed_in_as(site, reader, "reader", || {
        root.run(&Job::idle("third"));
        browser.sees(ROW, &["Job", "third"]);
        browser.sees_no("option", "ACLToken");
        browser.sees_no(ROW, "ACLPolicy");
    });

    // A tab that is hidden drops its stream, and later takes it up where it ended.
    browser.sees(ROW, &["Job", "third"]);
    let set_hidden = |hidden: bool| {
        browser.run(&format!(
            "Object.defineProperty(document, 'hidden', {{ value: {hidden}, configurable: true }});
             document.dispatchEvent(new Event('visibilitychange'))"
        ))
    };
    set_hidden(true);
    root.put("/v1/var/meanwhile", &json!({"Items": {"key": "untold"}})).json();
    set_hidden(false);
    browser.sees(ROW, &["Variable", "meanwhile"]);
    browser.sees(ROW, &["Job", "third"]);
}
