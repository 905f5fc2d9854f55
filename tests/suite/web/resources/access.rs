//! Tokens, policies and roles, while somebody else changes them too.

use super::*;

const RULES: &str = "node {\n  policy = \"read\"\n}\n";

fn tick(browser: &Browser, name: &str) {
    browser.sees(".picker label", &[name]);
    browser.run(&format!(
        "[...document.querySelectorAll('.picker label')].find((it) => it.innerText === '{name}').click()"
    ));
}

/// The route of the token or role whose view is open.
fn route(browser: &Browser, kind: &str) -> String {
    format!("/v1/acl/{kind}/{}", text(&browser.run("return location.pathname.split('/').pop()")))
}

/// Neither an edit nor a deletion goes through if another write has come first.
fn spares_unseen_changes(site: &Site, path: &str, field: &str) {
    let browser = &site.browser;
    for action in ["Edit", "Delete"] {
        let (mut theirs, value) = (site.root().get(path).json(), format!("before-{action}"));
        theirs[field] = json!(value);
        browser.click(action);
        browser.sees("dialog", &[action]);
        agree_just_after(site, path, &theirs);
        is_outdated(browser, "changed in the meantime");
        assert_eq!(site.root().get(path).json()[field], value);
    }
}

pub fn a_policy_a_role_and_a_token_are_made_changed_and_deleted(site: &Site) {
    let browser = &site.browser;
    let [policy, role, token] = [a_policy(site), a_role(site), a_token(site)];
    site.open("/access/policies/ops");
    browser.sees(ROW, &["before-Delete", "client"]);
    site.look("policy");
    for (kind, path) in [("tokens", token), ("roles", role), ("policies", policy)] {
        site.open(&format!("/access?tab={kind}"));
        browser.sees(ROW, &[]);
        site.look(kind);
        site.open(&format!("/access/{kind}/{}", path.rsplit('/').next().unwrap()));
        browser.click("Delete");
        agree(browser, "Delete");
        browser.sees("h1", &["Access"]);
        assert_eq!(site.root().get(&path).status, 404);
    }
}

fn a_policy(site: &Site) -> String {
    let (browser, path) = (&site.browser, "/v1/acl/policy/ops");
    browser.click("Access");
    browser.click("New policy");
    fill(browser, "[name=name]", "reader");
    browser.click("Create");
    browser.sees("dialog", &["A policy has that name already."]);
    fill(browser, "[name=name]", "ops");
    fill(browser, "[name=description]", MARKUP);
    fill(browser, "dialog textarea", "node {");
    browser.click("Create");
    browser.sees("dialog", &["failed to parse"]);
    fill(browser, "dialog textarea", RULES);
    agree(browser, "Create");
    browser.sees("main", &["ops", MARKUP, "policy = \"read\"", "No token has it"]);

    let mut policy = site.root().get(path).json();
    assert_eq!((&policy["Rules"], &policy["JobACL"]), (&json!(RULES), &Value::Null));
    policy["JobACL"] = json!({"Namespace": "default", "JobID": "web", "Group": "", "Task": ""});
    site.root().put(path, &policy).json();
    browser.sees("main", &["The tasks in default / web"]);
    browser.click("Edit");
    fill(browser, "dialog textarea", &RULES.replace("read", "write"));
    site.look("policy-editor");
    agree(browser, "Save");
    browser.sees("main", &["policy = \"write\"", "The tasks in default / web"]);
    spares_unseen_changes(site, path, "Description");
    path.to_owned()
}

fn a_role(site: &Site) -> String {
    let browser = &site.browser;
    browser.click("Access");
    browser.click("New role");
    fill(browser, "[name=name]", "operators");
    tick(browser, "reader");
    site.look("role-editor");
    agree(browser, "Create");
    browser.sees("main", &["operators", "reader", "No token has it"]);
    browser.click("Edit");
    tick(browser, "ops");
    tick(browser, "reader");
    agree(browser, "Save");
    browser.sees(".facts", &["ops"]);
    site.look("role");
    let path = route(browser, "role");
    assert_eq!(site.root().get(&path).json()["Policies"], json!([{"Name": "ops"}]));
    spares_unseen_changes(site, &path, "Description");
    path
}

fn a_token(site: &Site) -> String {
    let (browser, root) = (&site.browser, site.root());
    browser.click("Access");
    browser.sees(ROW, &["Bootstrap Token", "management", "yours"]);
    browser.click("New token");
    fill(browser, "[name=name]", MARKUP);
    fill(browser, "[name=life]", "2h");
    tick(browser, "operators");
    site.look("token-editor");
    agree(browser, "Create");
    browser.sees("main", &[MARKUP, "operators", "in 2 h", "hidden"]);
    let path = route(browser, "token");
    let secret = text(&root.get(&path).json()["SecretID"]);
    assert!(!holds(browser, &secret) && !root.get("/ui/data/tokens").text.contains(&secret));
    browser.click("Show");
    browser.sees("section", &["Secret", &secret]);
    site.look("token");
    browser.click("Hide");
    until("the secret to go", || !holds(browser, &secret));
    browser.click("Copy");
    browser.sees("#toast", &["Copied the secret."]);

    let may_list_jobs = || root.with_token(&secret).get("/v1/jobs").status == 200;
    assert!(!may_list_jobs());
    browser.click("Edit");
    tick(browser, "reader");
    agree(browser, "Save");
    browser.sees(".facts", &["reader", "operators", "in 2 h"]);
    assert!(may_list_jobs());
    spares_unseen_changes(site, &path, "Name");

    browser.click("Access");
    fill(browser, "[type=search]", &secret);
    browser.sees("main", &["No tokens match"]);
    assert!(!text(&browser.run("return location.href")).contains(&secret[9..]));
    path
}

pub fn a_long_list_is_cut_and_searched(site: &Site) {
    let browser = &site.browser;
    (0..55).for_each(|number| site.root().put_policy(&format!("p-{number}"), RULES));
    site.open("/access?tab=policies");
    browser.sees(".pager", &["1–50 of 57"]);
    browser.click("New role");
    browser.sees(".picker", &["Search to see 7 more."]);
    fill(browser, ".picker [type=search]", "p-54");
    browser.sees(".picker label", &["p-54"]);
    agree(browser, "Cancel");
}
