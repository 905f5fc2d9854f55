//! Whose token a tab uses.

use drover_tests::{Browser, ROOT_TOKEN, text};

use super::*;

pub fn each_tab_says_which_token_it_uses(site: &Site) {
    let (browser, root) = (&site.browser, site.root());
    let reader = root.grant("reader", r#"namespace "default" { policy = "read" }"#);
    let keep = |secret: &str| {
        browser.run("document.querySelector('nav .token').click()");
        browser.run("document.querySelector('[name=remember]').checked = true");
        browser.press(&format!("{secret}{}", Browser::ENTER));
        browser.sees_no("dialog", "");
    };
    keep(ROOT_TOKEN);
    site.open("/jobs/zz?namespace=default");
    browser.in_another_tab(|| {
        site.open("/jobs/zz?namespace=default");
        browser.sees("nav", &["Bootstrap Token"]);
        keep(&reader);
        browser.sees("nav", &["reader"]);
        browser.sees("main", &["Groups"]);
        assert_eq!(browser.texts("header button"), [""; 0]);
        browser.click("Overview");
        browser.sees(".notice", &["Your token may not read nodes or servers"]);
    });
    browser.sees("nav", &["Bootstrap Token"]);
    browser.click("Stop job");
    browser.click("Stop job");
    browser.sees("header", &["stopped"]);
}

pub fn an_expired_token_is_not_named(site: &Site) {
    let browser = &site.browser;
    site.open("/clients");
    browser.sees(ROW, &[WORKER]);
    let token = json!({"Name": "brief", "Type": "management", "ExpirationTTL": "10s"});
    site.sign_in(&text(&site.root().put("/v1/acl/token", &token).json()["SecretID"]));
    browser.sees("nav", &["brief"]);
    browser.sees("nav", &["Token expired"]);
    browser.sees("main", &["Your token has expired", "It is no longer valid"]);
    site.look("expired");
    site.sign_in(ROOT_TOKEN);
}
