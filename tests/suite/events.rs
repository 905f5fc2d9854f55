//! `/v1/event/stream` and `drover events`.

use std::collections::BTreeSet;
use std::io::Write;
use std::net::TcpStream;

use drover_rpc::methods::event::FROM_NOW;
use drover_tests::{
    ACLS, Api, Cluster, Config, Job, Program, QUICK_AUTOPILOT, ROOT_TOKEN, SimNode,
    assert_contains, headline, items, text, until,
};
use serde_json::{Value, json};

const READ_JOBS: &str = r#"namespace "default" { capabilities = ["read-job"] }"#;

fn is(wanted: &str) -> impl Fn(&Value) -> bool {
    move |event| event.get("Type").is_some() && headline(event) == wanted
}

#[test]
fn a_jobs_life_is_told_as_nomad_tells_it_and_through_a_stock_client_too() {
    let cluster = Cluster::secured(1, "");
    let (server, root) = (&cluster[0], cluster[0].root());
    let client = Config::stock_client("c1", &[server]).hcl(ACLS).start();
    let node = root.await_node("c1", "ready");
    let mut relayed = client.root().events("index=1");
    let cli = server.start_drover_as(ROOT_TOKEN, "events -index 1 -topic Job:web -topic Node");

    let service = json!([{"Name": "site", "Provider": "nomad", "PortLabel": "http"}]);
    let update = json!({"MaxParallel": 1, "MinHealthyTime": 1});
    let job = Job::service("web").dynamic_port("http").group("Services", service);
    root.run(&job.group("Update", update));
    let alloc = root.await_alloc("web", "running");
    let mut live = root.events("topic=Deployment:web&index=1");
    let succeeded = |event: &Value| event["Payload"]["Deployment"]["Status"] == "successful";
    let deployment = text(&live.through(succeeded)[0]["Key"]);
    root.delete("/v1/job/web?purge=true").json();
    root.put(&format!("/v1/node/{node}/eligibility"), &json!({"Eligibility": "ineligible"})).json();
    let token = root.grant("brief", READ_JOBS);
    let accessor = text(&root.with_token(&token).get("/v1/acl/token/self").json()["AccessorID"]);
    root.put("/v1/acl/role", &json!({"Name": "ops", "Policies": [{"Name": "brief"}]})).json();
    root.delete(&format!("/v1/acl/token/{accessor}")).json();
    root.delete("/v1/acl/policy/brief").json();
    root.put("/v1/var/secret", &json!({"Items": {"password": "hunter2"}})).json();
    root.put("/v1/node/pool/gpu", &json!({"Name": "gpu"})).json();
    root.delete("/v1/node/pool/gpu").json();

    let all = root.events("index=1").through(is("NodePoolDeleted gpu"));
    let headlines = |events: &[Value]| Vec::from_iter(events.iter().map(headline));
    assert_eq!(headlines(&relayed.through(is("NodePoolDeleted gpu"))), headlines(&all));
    let kinds: BTreeSet<_> =
        all.iter().map(|it| format!("{} {}", text(&it["Topic"]), text(&it["Type"]))).collect();
    let expected = "Member MemberJoined, Member LeaderElected, Node NodeRegistration, Node NodeDrain, \
        Job JobRegistered, Job PlanResult, Job JobDeregistered, Evaluation JobRegistered, \
        Evaluation EvaluationUpdated, Deployment PlanResult, Deployment DeploymentStatusUpdate, \
        Allocation PlanResult, Allocation AllocationUpdated, Service ServiceRegistration, \
        ACLToken ACLTokenUpserted, ACLToken ACLTokenDeleted, ACLPolicy ACLPolicyUpserted, \
        ACLPolicy ACLPolicyDeleted, ACLRole ACLRoleUpserted, NodePool NodePoolUpserted";
    expected.split(", ").for_each(|kind| assert!(kinds.contains(kind), "{kind} in {kinds:#?}"));
    assert!(all.is_sorted_by_key(|event| event["Index"].as_u64()));

    let first = |wanted: &str| all.iter().find(|event| is(wanted)(event)).expect(wanted);
    let placed = first(&format!("PlanResult {alloc}"));
    assert_eq!(placed["FilterKeys"], json!(["web", deployment]));
    assert_eq!(placed["Namespace"], "default");
    assert_eq!(placed["Payload"]["Allocation"]["ModifyIndex"], placed["Index"]);
    assert_eq!(placed["Payload"]["Allocation"]["ClientStatus"], "pending");
    assert_eq!(placed["Payload"]["Allocation"].get("Job"), None);
    // The job is purged by now, and each event still shows it as it was.
    for (kind, status) in [("JobRegistered", "pending"), ("PlanResult", "running")] {
        let job = &first(&format!("{kind} web"))["Payload"]["Job"];
        assert_eq!([&job["Status"], &job["TaskGroups"][0]["Name"]], [status, "main"]);
    }
    assert_eq!(first("JobDeregistered web")["Payload"]["Deleted"], true);

    let node_secret = std::fs::read_to_string(client.data_dir().join("client/secret-id")).unwrap();
    let shown = json!(all).to_string();
    for secret in [ROOT_TOKEN, &token, node_secret.trim(), "hunter2"] {
        assert!(!shown.contains(secret), "{secret} is shown");
    }

    cli.await_stdout("ineligible");
    assert_contains!(cli.stdout(), "JobRegistered", "web  pending", "web  deleted", "c1  ready");
    assert!(!cli.stdout().contains("Evaluation "), "{}", cli.stdout());
}

#[test]
fn a_reader_gets_what_it_asks_for_and_may_see_for_as_long_as_it_may() {
    let cluster = Cluster::secured(1, r#"acl { token_min_expiration_ttl = "1s" }"#);
    let (server, root) = (&cluster[0], cluster[0].root());
    let token = root.grant("team", READ_JOBS);
    let team = root.with_token(&token);
    let status =
        |api: Api, query: &str| api.status("GET", &format!("/v1/event/stream?{query}"), "");
    for topic in ["Job", "Evaluation", "Deployment", "Allocation", "Service", "Job&topic=Operator"]
    {
        assert_eq!(status(team, &format!("topic={topic}")), 200, "{topic}");
    }
    for topic in
        ["*:web", "Node", "Member", "NodePool", "ACLToken", "Job&topic=Node", "Job&namespace=other"]
    {
        assert_eq!(status(team, &format!("topic={topic}")), 403, "{topic}");
    }
    for (query, cause) in [("topic=job", r#"unknown topic "job""#), ("index=x", "invalid index")] {
        let refusal = root.get(&format!("/v1/event/stream?{query}"));
        assert_eq!(refusal.status, 400);
        assert_contains!(refusal.text, cause);
    }

    root.put("/v1/namespace", &json!({"Name": "other"})).json();
    root.run(&Job::idle("early"));
    root.await_scheduled();
    let mut from_now = root.events(&format!("topic=Job&index={FROM_NOW}"));
    let mut from_far_ahead = root.events("topic=Job&index=99999");
    root.run(&Job::idle("hidden").set("Namespace", "other"));
    root.run(&Job::idle("a:b"));
    let first = |api: Api, query: &str| api.events(query).next().unwrap();
    assert_eq!(headline(&from_now.next().unwrap()), "JobRegistered a:b");
    assert_eq!(headline(&from_far_ahead.next().unwrap()), "JobRegistered a:b");
    assert_eq!(headline(&first(root, "topic=Job")), "JobRegistered early");
    assert_eq!(headline(&first(root, "topic=Job&namespace=other")), "JobRegistered hidden");
    assert_eq!(first(team, "topic=Evaluation:a:b")["Payload"]["Evaluation"]["JobID"], "a:b");
    let sees_hidden = |api: Api| {
        let seen = api.events("topic=Job&namespace=*").through(is("JobRegistered a:b"));
        seen.iter().any(is("JobRegistered hidden"))
    };
    assert!(sees_hidden(root) && !sees_hidden(team));

    let denied = json!({"Error": "Permission denied"});
    let cli = server.start_drover_as(&token, "events -json -index 1 -topic Job");
    cli.await_stdout(r#""Key":"a:b""#);
    let revoked = team.events("topic=Job:none");
    root.put_policy("team", r#"node { policy = "read" }"#);
    assert_eq!(Vec::from_iter(revoked), std::slice::from_ref(&denied));
    assert_contains!(cli.finish().failed(), "Permission denied", "drover events -index ");

    // A slow machine may need longer than the token has to open the stream.
    for ttl in ["2s", "20s"] {
        let brief = json!({"Type": "management", "ExpirationTTL": ttl});
        let brief = root.with_token(&text(&root.put("/v1/acl/token", &brief).json()["SecretID"]));
        let ended = brief.get("/v1/event/stream?topic=Job:none");
        if ended.status == 200 {
            return assert!(ended.text.trim_end().ends_with(&denied.to_string()), "{}", ended.text);
        }
    }
    panic!("no token lived to open a stream");
}

#[test]
fn a_reader_resumes_on_any_server_or_is_told_of_the_gap() {
    let short_log = "server {\n raft_snapshot_threshold = 20\n raft_trailing_logs = 5\n}";
    let mut cluster = Cluster::with(3, &format!("{short_log}\n{QUICK_AUTOPILOT}"));
    let api = cluster[cluster.leader()].api();
    let [restarted, wiped] = cluster.followers()[..] else { panic!("two followers") };
    let from = api.run(&Job::idle("first"))["JobModifyIndex"].as_u64().unwrap();
    let story = |api: Api| {
        let query = format!("topic=Job&topic=Evaluation&index={from}");
        api.events(&query).through(is("JobRegistered last"))
    };
    api.run(&Job::idle("last"));
    let told = story(api);
    assert_eq!(headline(&told[0]), "JobRegistered first");
    assert_eq!(story(cluster[wiped].api()), told);
    assert_eq!(story(cluster[restarted].api()), told);

    let elected = |event: &Value| event["Type"] == "LeaderElected";
    let members = cluster[restarted].api().events("topic=Member&index=1").through(elected);
    assert!(cluster[restarted].terminate().success());
    cluster[restarted].start();
    assert_eq!(story(cluster[restarted].api()), told);
    assert_eq!(cluster[restarted].api().events("topic=Member&index=1").through(elected), members);

    api.run(&Job::idle("back"));
    cluster[restarted].api().await_jobs(&["back"]);

    cluster[wiped].kill();
    cluster[wiped].wipe();
    (0..30).for_each(|number| drop(api.run(&Job::idle(&format!("filler-{number}")))));
    until("the log to be compacted", || api.raft_stat("last_snapshot_index") > from + 10);
    cluster[wiped].start();
    cluster[wiped].api().await_jobs(&["filler-29"]);
    let mut events = cluster[wiped].api().events(&format!("topic=Job&index={from}"));
    let gap = events.next().unwrap();
    assert_eq!([&gap["Gap"]["From"], &gap["Gap"]["To"]], [&json!(from), &gap["Index"]], "{gap}");
    api.run(&Job::idle("after"));
    let rest = events.through(is("JobRegistered after"));
    let next = gap["Index"].as_u64().unwrap() + 1;
    let on_leader =
        api.events(&format!("topic=Job&index={next}")).through(is("JobRegistered after"));
    assert_eq!(rest, on_leader);

    let cli = cluster[wiped].cli(Program::Drover, &["events", "-index", "1", "-topic", "Job"]);
    cli.await_stdout("after");
    cluster[wiped].kill();
    assert_contains!(cli.finish().failed(), "no longer has the events of indexes 1 to ");
}

#[test]
fn a_reader_is_told_of_a_restore_and_where_to_go_on_before_any_event() {
    let mut cluster = Cluster::start(1);
    let api = cluster[0].api();
    cluster[0].drover(&["operator", "snapshot", "save", "empty.snap"]).ok();
    let from = api.run(&Job::idle("undone"))["JobModifyIndex"].as_u64().unwrap();
    let query = format!("topic=Job&index={from}");
    let mut live = api.events(&query);
    cluster[0].drover(&["operator", "snapshot", "restore", "empty.snap"]).ok();
    let after = api.run(&Job::idle("after"))["JobModifyIndex"].as_u64().unwrap();
    let told = live.through(is("JobRegistered after"));
    assert_eq!(headline(&told[0]), "JobRegistered undone");
    assert_eq!(told.iter().filter(|line| line["Gap"]["Topic"] == "*").count(), 1, "{told:?}");

    drop(live);
    let streams = || api.metrics().get("drover_events_streams");
    until("the stream to close", || streams() == 0.0);
    let quiet = cluster[0].cli(Program::Drover, &["events", "-topic", "Job:missed"]);
    until("the stream to open", || streams() == 1.0);
    api.run(&Job::idle("other"));
    cluster[0].kill();
    let said = quiet.finish().failed();
    let (_, index) = said.trim_end().split_once("drover events -index ").expect(&said);
    assert!(index.parse::<u64>().unwrap() > after, "{said}");

    cluster[0].start();
    cluster.leader();
    api.run(&Job::idle("missed"));
    let resumed = api.events(&format!("topic=Job:missed&index={index}")).next().unwrap();
    assert_eq!(headline(&resumed), "JobRegistered missed");
    assert_eq!(api.events(&query).through(is("JobRegistered after")), told);
}

#[test]
fn a_reader_that_never_reads_holds_nobody_up_and_a_large_index_comes_in_parts() {
    let cluster = Cluster::start(1);
    let api = cluster[0].api();
    let mut stuck = TcpStream::connect(cluster[0].address().http).unwrap();
    stuck.write_all(b"GET /v1/event/stream?index=1 HTTP/1.1\r\nHost: drover\r\n\r\n").unwrap();
    let streams = || api.metrics().get("drover_events_streams");
    until("the stream to open", || streams() == 1.0);

    // Far more than its socket holds.
    let filler = json!({"filler": "x".repeat(512 << 10)});
    (0..16)
        .for_each(|n| drop(api.run(&Job::idle(&format!("large-{n}")).set("Meta", filler.clone()))));
    let _node = SimNode::ready("n1", &cluster[0]);
    let count = 300;
    api.run(
        &Job::batch("many")
            .count(count)
            .task("Resources", json!({"CPU": 1, "MemoryMB": 10}))
            .group("EphemeralDisk", json!({"SizeMB": 110})),
    );

    let (mut placed, mut parts) = (BTreeSet::new(), 0);
    for mut line in api.stream("/v1/event/stream?topic=Allocation:many&index=1").skip(1) {
        parts += usize::from(line["More"] == true);
        let events = line.get_mut("Events").map(Value::take).into_iter().flat_map(items);
        events.for_each(|event| assert!(placed.insert(text(&event["Key"])), "twice: {event}"));
        if placed.len() == count {
            break;
        }
    }
    assert!(parts > 0);
    drop(stuck);
    until("the streams to close", || streams() == 0.0);
}

#[test]
fn a_stopped_job_has_an_event_beside_that_of_its_evaluation_and_a_purged_one_has_none() {
    let cluster = Cluster::start(1);
    let api = cluster[0].api();
    api.run(&Job::idle("web"));
    api.await_scheduled();
    let mut events = api.events(&format!("topic=Job&topic=Evaluation&index={FROM_NOW}"));
    for (path, expected) in [("web", vec!["EvaluationUpdated web"]), ("web?purge=true", vec![])] {
        let eval = text(&api.delete(&format!("/v1/job/{path}")).json()["EvalID"]);
        let mut seen = events.through(is(&format!("EvaluationUpdated {eval}")));
        let index = seen.pop().unwrap()["Index"].take();
        seen.retain(|event| event["Payload"]["Job"]["ModifyIndex"] == index);
        assert_eq!(Vec::from_iter(seen.iter().map(headline)), expected);
    }
}
