//! An operator's day on one cluster, with no reload until the stock CLI's links are followed.

use std::fs;

use drover_tests::{Agent, Browser, Cluster, Config, Job, text, until};
use serde_json::json;

use super::{ROW, visit};

const MARKUP: &str = "<img/src=x/onerror=document.title=1>";
const MILLISECOND: u64 = 1_000_000;

#[test]
fn the_page_follows_and_steers_a_cluster() {
    let mut cluster = Cluster::start(3);
    let worker = Config::worker("w1", &cluster.running()).spawn();
    let (server, node) = (&cluster[0], cluster[0].api().await_node("w1", "ready"));
    let browser = visit(server, "/");
    browser.click("Jobs");
    browser.sees("main", &["No jobs"]);
    browser.run("window.isFirstLoad = true");

    a_job_starts_and_its_words_stay_text(&browser, server, &worker);
    the_keyboard_keeps_its_place_through_news(&browser, server);
    a_deployment_is_promoted(&browser, server);
    a_job_is_stopped(&browser, server);
    a_node_is_drained(&browser, server, &node);
    servers_fail(&browser, &mut cluster);
    assert_eq!(browser.run("return window.isFirstLoad"), true);

    the_stock_links_lead_to_their_views(&browser, &cluster[0], &node);
    another_region_leaves_the_timeline_its_name(&browser, &cluster);
    assert_eq!(browser.errors(), [""; 0]);
    let parse = "try { document.body.innerHTML = 'x' } catch (error) { return error.name }";
    assert_eq!(browser.run(parse), "TypeError", "the policy lets no text become markup");
}

fn a_job_starts_and_its_words_stay_text(browser: &Browser, server: &Agent, worker: &Agent) {
    let has_markup = || browser.run("return !!document.querySelector('main :is(script, img)')");
    let script =
        format!("echo '{MARKUP}'; until [ -e go ]; do sleep 0.2; done; echo later; sleep 300");
    server.api().run(&Job::service("<script>").set("Name", MARKUP).script(&script));
    browser.sees(ROW, &["<script>", "1 of 1"]);
    assert_eq!(has_markup(), false);
    browser.click("<script>");
    browser.sees("main", &["<script>", MARKUP, "Stop job"]);
    assert_eq!(has_markup(), false);

    let alloc = server.api().await_alloc("%3Cscript%3E", "running");
    browser.click(&alloc[..8]);
    browser.sees(".log", &[MARKUP]);
    fs::write(worker.data_dir().join(format!("alloc/{alloc}/main/go")), "").unwrap();
    browser.sees(".log", &[MARKUP, "later"]);
    assert_eq!(has_markup(), false);
}

fn the_keyboard_keeps_its_place_through_news(browser: &Browser, server: &Agent) {
    server.api().run(&Job::service("huge").memory(10_000_000));
    browser.press("gj");
    browser.sees(ROW, &["huge", "waiting"]);
    browser.press("/hug");
    until("the search to leave one row", || browser.texts(ROW).len() == 1);
    browser.press(Browser::ENTER);
    until("the focus to reach the row", || browser.focused() == "huge");

    server.api().run(&Job::idle("a-hug"));
    browser.sees("tbody tr:first-child", &["a-hug"]);
    assert_eq!(browser.focused(), "huge");
    browser.press("k");
    assert_eq!(browser.focused(), "a-hug");
    browser.press(&format!("j{}", Browser::ENTER));
    browser.sees("section", &["Why it is not placed", "is short of memory", "w1"]);
}

fn a_deployment_is_promoted(browser: &Browser, server: &Agent) {
    let api = server.api();
    let update = json!({"Canary": 1, "MinHealthyTime": 100 * MILLISECOND});
    let job = Job::service("web").group("Update", update);
    let has_succeeded = || api.get("/v1/job/web/deployment").json()["Status"] == "successful";
    api.run(&job);
    until("the first version", has_succeeded);
    browser.click("Deployments");
    browser.click("web");
    api.run(&job.memory(65));
    browser.sees("section", &["Deploying version 1", "1 of 1 healthy"]);
    browser.click("Promote");
    browser.sees("dialog", &["Promote version 1 of web?"]);
    assert!(!has_succeeded());
    browser.click("Promote");
    until("the promotion", has_succeeded);
    until("the deployment to leave the page", || browser.texts(".card").is_empty());
}

fn a_job_is_stopped(browser: &Browser, server: &Agent) {
    let is_stopped = || server.api().get("/v1/job/web").json()["Stop"] == true;
    let await_no_dialog = || until("the dialog to close", || browser.texts("dialog").is_empty());
    browser.click("Stop job");
    assert_eq!(browser.focused(), "Cancel");
    browser.press(Browser::ESCAPE);
    await_no_dialog();
    assert!(!is_stopped());

    browser.press(Browser::ENTER);
    browser.sees("dialog", &["Stop web?"]);
    browser.press(&[Browser::TAB, Browser::ENTER].concat());
    await_no_dialog();
    browser.sees("header", &["web", "stopped"]);
    assert!(is_stopped());
}

fn a_node_is_drained(browser: &Browser, server: &Agent, node: &str) {
    browser.press("gn");
    browser.sees(ROW, &["w1", "ready", "%"]);
    browser.click("w1");
    browser.sees(".tiles", &["Memory allocated", "64 MiB of", "Memory in use"]);
    browser.click("Drain");
    browser.sees("dialog", &["Drain w1?", "1 allocation"]);
    browser.click("Drain");
    browser.sees("header", &["ineligible"]);
    assert_eq!(server.api().node(node)["LastDrain"]["Status"], "complete");
    browser.click("Mark eligible");
    browser.click("Mark eligible");
    browser.sees("header", &["ready"]);
    browser.sees(ROW, &["<script>", "running"]);
}

fn servers_fail(browser: &Browser, cluster: &mut Cluster) {
    browser.press("gs");
    browser.sees(ROW, &["s3.global", "alive"]);
    browser.sees(".timeline", &["s3.global joined", "became the leader"]);
    cluster[2].kill();
    browser.sees(ROW, &["s3.global", "failed"]);
    browser.sees(".timeline", &["s3.global failed"]);

    cluster[1].kill();
    browser.sees(".timeline", &["s2.global failed"]);
    browser.sees(".notice", &["knows no leader"]);
    browser.click("Jobs");
    browser.sees(ROW, &["huge"]);

    cluster[0].kill();
    browser.sees(".notice", &["The server does not answer"]);
    cluster.servers.iter_mut().for_each(Agent::start);
    cluster.leader();
    cluster[0].api().run(&Job::idle("afterwards"));
    browser.sees(ROW, &["afterwards"]);
    until("the warnings to go", || browser.texts(".notice").is_empty());
}

fn another_region_leaves_the_timeline_its_name(browser: &Browser, cluster: &Cluster) {
    let _east = Config::server("e1").region("east").expect(1).join(cluster.gossip()).start();
    cluster[0].api().await_member("e1.east alive");
    browser.open(&format!("{}/ui/servers", cluster[0].api().url()));
    browser.choose("Region", "east");
    browser.sees(ROW, &["e1.east", "leader"]);
    browser.sees("section", &["Timeline, as s1.global saw it", "e1.east joined"]);
}

fn the_stock_links_lead_to_their_views(browser: &Browser, server: &Agent, node: &str) {
    const ODD: &str = "a/b@c?d#e";
    let api = server.api();
    api.put("/v1/namespace", &json!({"Name": "team"})).json();
    api.run(&Job::batch("report").set("ParameterizedJob", json!({})).script("true"));
    let file = Job::service(ODD).set("Namespace", "team").file(server);
    let follow = |command: &str, parts: &[&str]| {
        let output = server.nomad(&Vec::from_iter(command.split(' ')));
        let said = format!("{}{}", output.stdout, output.stderr);
        let link = said.split_whitespace().rfind(|word| word.starts_with("http://"));
        browser.open(link.unwrap_or_else(|| panic!("no link from `{command}`:\n{said}")));
        browser.sees("main", parts);
    };
    let odd = ["Jobs / team", ODD, "Stop job"];
    follow(&format!("job run -detach -json {file}"), &odd);
    follow("job status -namespace=team a/", &odd);
    follow("job status", &["Jobs", "huge"]);
    follow("ui -show-url -namespace=team", &[]);
    browser.click("Jobs");
    browser.sees(ROW, &[ODD]);
    assert_eq!(browser.texts(ROW).len(), 1);
    follow("job dispatch report", &["report/dispatch-", "Parent"]);

    api.await_scheduled();
    let first = |list: &str| text(&api.get(&format!("/v1/{list}?namespace=team")).json()[0]["ID"]);
    let (alloc, eval) = (first("allocations"), first("evaluations"));
    follow(&format!("deployment status {}", first("deployments")), &odd);
    assert_eq!(browser.texts(".tabs [aria-current]"), ["Deployments"]);
    follow(&format!("alloc status -namespace=team {alloc}"), &[&alloc, ODD]);
    follow("eval list", &["Evaluations", "job-register"]);
    follow(&format!("eval status -namespace=team {eval}"), &[&eval[..8], ODD]);
    follow("node status", &["Nodes", "w1"]);
    follow(&format!("node status {node}"), &[node, "Drain"]);
    follow("server members", &["Servers", "s1.global"]);
    follow("var put -namespace=team app/db password=swordfish", &["app/db", "password", "hidden"]);
    browser.click("Show");
    browser.sees(ROW, &["swordfish"]);
    follow("ui -show-url -namespace=team a/", &odd);
    follow(&format!("ui -show-url -namespace=team {alloc}"), &[&alloc, ODD]);
    follow(&format!("ui -show-url {node}"), &[node, "Drain"]);
}
