//! The page's tools for jobs, allocations and nodes, on one cluster and in one browser.

mod allocations;
mod jobs;
mod map;
mod terminal;

use drover_tests::Browser;
use serde_json::json;

use super::site::{STOCK, Site, WORKER};

#[test]
fn an_operator_does_the_whole_job_in_the_page() {
    let site = Site::start();
    jobs::a_job_is_written_planned_and_run(&site);
    jobs::an_edit_runs_only_against_the_job_that_was_planned(&site);
    jobs::a_deployment_is_paused_resumed_and_failed(&site);
    jobs::a_job_is_scaled_reverted_and_started(&site);
    jobs::a_job_is_edited_with_what_it_was_given(&site);
    jobs::children_are_dispatched_and_launched(&site);
    jobs::a_change_names_the_version_that_it_means(&site);

    let allocs = [STOCK, WORKER].map(|node| allocations::start(&site, node));
    for (node, alloc) in [STOCK, WORKER].iter().zip(&allocs) {
        site.open(&format!("/allocations/{alloc}"));
        allocations::its_use_is_charted(&site);
        allocations::its_files_are_read(&site, node);
        terminal::a_shell_runs_in_it(&site, alloc);
        allocations::it_is_restarted(&site, alloc);
    }
    terminal::control_codes_have_their_effects(&site.browser);
    map::it_shows_what_nodes_hold(&site, &allocs[0]);
    allocations::a_token_is_offered_only_what_it_may_do(&site, &allocs[0]);
    allocations::it_is_stopped(&site, &allocs[0]);
    site.assert_no_errors();
}

/// Replaces the text of a field, as a paste would.
#[track_caller]
pub fn fill(browser: &Browser, selector: &str, text: &str) {
    browser.sees(selector, &[]);
    browser
        .run(&format!("const it = document.querySelector({selector:?}); it.focus(); it.select()"));
    browser.devtools("Input.insertText", json!({"text": text}));
}

/// Agrees to the open question, and waits until that is done.
#[track_caller]
pub fn agree(browser: &Browser, verb: &str) {
    browser.sees("dialog", &[verb]);
    browser.click(verb);
    browser.sees_no("dialog", "");
}

/// Waits until the open question says why it can only be closed, and closes it.
#[track_caller]
pub fn is_outdated(browser: &Browser, why: &str) {
    browser.sees("dialog", &["This no longer applies.", why]);
    assert_eq!(browser.texts("dialog button"), ["Close"]);
    agree(browser, "Close");
}
