//! The page says nothing untrue. Each test is many steps on one cluster.

mod drains;
mod health;
mod links;
mod outages;
mod search;
mod tokens;

use drover_tests::{Job, until};
use serde_json::json;

use super::ROW;
use super::site::{STOCK, Site, WORKER, on_node};

const MILLISECOND: u64 = 1_000_000;
const HOUR: u64 = 3_600_000 * MILLISECOND;

#[test]
fn jobs_are_shown_and_found_as_they_are() {
    let site = start();
    health::trouble_is_named(&site);
    health::a_failure_leads_to_the_failed_task(&site);
    health::a_stop_spares_a_version_that_it_did_not_show(&site);
    links::a_link_leads_to_its_subject_or_to_a_question(&site);
    search::a_search_finds_what_was_typed(&site);
    search::back_undoes_a_choice_of_namespace(&site);
    tokens::each_tab_says_which_token_it_uses(&site);
    site.assert_no_errors();
}

#[test]
fn nodes_and_servers_are_shown_as_they_are() {
    let mut site = start();
    outages::a_restarted_server_tells_only_of_itself(&mut site);
    drains::a_drain_is_told_whole_and_steered_only_as_it_was_shown(&site);
    outages::what_a_paused_agent_said_is_marked_as_old(&site);
    tokens::an_expired_token_is_not_named(&site);
    outages::the_loss_and_return_of_a_quorum_are_named(&mut site);
    site.assert_no_errors();
}

fn start() -> Site {
    let site = Site::start();
    site.browser.sees("main", &["Nothing is wrong.", "2 of 2", "3 of 3", "Memory allocated"]);
    site.root().put("/v1/namespace", &json!({"Name": "team"})).json();
    site
}

/// A service whose allocations count as healthy at once.
pub fn quick(id: &str) -> Job {
    Job::service(id).group("Update", json!({"MinHealthyTime": MILLISECOND}))
}

#[track_caller]
pub fn await_deployment(site: &Site, id: &str, namespace: &str) {
    let path = format!("/v1/job/{id}/deployment?namespace={namespace}");
    until(&format!("{id} to be deployed"), || {
        site.root().get(&path).json()["Status"] == "successful"
    });
}

/// Makes a change and agrees to the open dialog, with no moment between for the page to learn of it.
#[track_caller]
pub fn agree_just_after(site: &Site, path: &str, body: &serde_json::Value) {
    let status = site.browser.run(&format!(
        "const other = new XMLHttpRequest();
         other.open('PUT', '{path}', false);
         other.setRequestHeader('X-Nomad-Token', '{}');
         other.send(JSON.stringify({body}));
         document.querySelector('dialog form').requestSubmit();
         return other.status",
        drover_tests::ROOT_TOKEN
    ));
    assert_eq!(status, 200);
}
