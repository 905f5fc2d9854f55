//! Services, volumes, runs, order, rebalancing, quotas, events, variables and access, on one cluster
//! and in one browser.

mod access;
mod events;
mod jobs;
mod rebalancing;
mod storage;
mod variables;

use drover_model::Span;
use drover_tests::{Browser, CsiStorage, Job, ROOT_TOKEN, isolated_with_cgroups, text, until};
use serde_json::{Value, json};

use super::ROW;
use super::actions::{agree, fill, is_outdated};
use super::site::{STOCK, Site, WORKER, on_node};
use super::truth::{agree_just_after, await_deployment, quick};

/// Text that would change the page if it were taken for markup.
const MARKUP: &str = "<img src=x><b>bold</b>";

#[test]
fn every_resource_is_shown_and_changed_only_as_it_was_seen() {
    isolated_with_cgroups(|_| {
        let site = Site::with_stock(CsiStorage::client);
        let reader = site.root().grant("reader", r#"namespace "default" { policy = "read" }"#);
        rebalancing::a_job_makes_only_the_moves_that_were_shown_and_can_be_cancelled(&site);
        rebalancing::a_pool_is_followed_to_its_end(&site, &reader);
        jobs::a_service_shows_the_health_of_its_instances(&site);
        jobs::a_job_says_what_it_waits_for(&site);
        jobs::a_version_that_is_held_back_is_not_taken_for_what_runs(&site);
        jobs::runs_outlive_their_job(&site, &reader);
        jobs::a_long_history_has_pages(&site);
        jobs::a_quota_shows_its_use(&site);
        storage::a_host_volume_shows_its_holder_and_its_claim(&site);
        storage::a_csi_volume_shows_its_writer(&site);
        variables::one_is_created_edited_and_deleted(&site);
        variables::a_write_spares_a_change_that_it_did_not_see(&site);
        variables::only_what_can_work_is_offered(&site);
        access::a_policy_a_role_and_a_token_are_made_changed_and_deleted(&site);
        access::a_long_list_is_cut_and_searched(&site);
        events::they_are_followed_paused_and_filtered(&site, &reader);
        site.assert_no_errors();
    });
}

/// Does `work` with another token, and leaves the management token in use.
#[track_caller]
fn signed_in_as(site: &Site, secret: &str, name: &str, work: impl FnOnce()) {
    site.sign_in(secret);
    site.browser.sees("nav", &[name]);
    work();
    site.sign_in(ROOT_TOKEN);
    site.browser.sees("nav", &["Bootstrap Token"]);
}

/// Whether the text is anywhere in the document or its address, even where it cannot be seen.
fn holds(browser: &Browser, secret: &str) -> bool {
    text(&browser.run("return location.href + document.documentElement.outerHTML")).contains(secret)
}
