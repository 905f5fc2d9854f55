//! One message that is too long, too deep, too numerous or has a hole in it.

use std::fs;
use std::io::{Read, Write};

use drover_rpc::Options;
use drover_rpc::methods::job::List;
use drover_tests::{
    Api, Cluster, Config, Job, ROOT_TOKEN, Rpc, SimNode, assert_contains, eventually, items, query,
};
use serde_json::{Value, json};

use super::{MEMORY, assert_unharmed, capped};
use crate::ports::{CALLS, call, connect, read_until_closed};

const LEVELS: usize = 200_000;
const TWO_BILLION: usize = 2_000_000_000;

#[track_caller]
fn refusal(api: Api, path: &str, body: &str) -> String {
    let response = api.request("PUT", path, body).unwrap();
    assert_eq!(response.status, 400, "{:.200}", response.text);
    assert!(response.text.len() < 20_000, "{:.200}", response.text);
    response.text
}

#[track_caller]
fn job_refusal(api: Api, job: &Job) -> String {
    refusal(api, "/v1/jobs", &job.request().to_string())
}

#[test]
fn a_length_declared_as_2_gib_is_refused_before_any_of_it_comes() {
    let server = capped(Cluster::start(1));
    let address = server.address();
    let two_gib = (2_u32 << 30).to_be_bytes();

    let (text, bytes, extension, list, map) = (0xdb, 0xc6, 0xc9, 0xdd, 0xdf);
    for marker in [text, bytes, extension, list, map] {
        let mut stream = connect(address.rpc);
        stream.write_all(&[CALLS]).unwrap();
        let body = [&[marker][..], &two_gib].concat();
        assert_contains!(call(&mut stream, "Job.Register", &body).unwrap_err(), "than the limit");
        read_until_closed(stream);
    }

    // Where no reply can be addressed: a call's header, a stream's, a server's, a frame of yamux,
    // and an exchange of gossip.
    let starts: [(_, &[u8]); 5] = [
        (address.rpc, b"\x01\xdb"),
        (address.rpc, b"\x05\xdb"),
        (address.rpc, b"D\xdb"),
        (address.rpc, b"\x06\0\0\0\x01\0\0\0\x01"),
        (address.gossip, b""),
    ];
    for (port, start) in starts {
        let mut stream = connect(port);
        stream.write_all(&[start, &two_gib].concat()).unwrap();
        read_until_closed(stream);
    }

    let (mut stream, mut answer) = (connect(address.http), [0; 1000]);
    write!(stream, "PUT /v1/jobs HTTP/1.1\r\nHost: a\r\nContent-Length: 2147483648\r\n\r\n")
        .unwrap();
    let length = stream.read(&mut answer).unwrap();
    let answer = String::from_utf8_lossy(&answer[..length]);
    assert_contains!(answer, "HTTP/1.1 400", "the body is over 16777216 bytes");
    assert_unharmed(&server);
}

#[test]
fn nesting_200_000_levels_deep_is_refused_in_every_language() {
    let server = capped(Cluster::secured(1, ""));
    let api = server.root();

    for level in [&[0x91][..], b"\x81\xa1a"] {
        let mut stream = connect(server.address().rpc);
        stream.write_all(&[CALLS]).unwrap();
        let refusal = call(&mut stream, "Job.Register", &level.repeat(LEVELS)).unwrap_err();
        assert_contains!(refusal, "nested deeper than the limit of 64 levels");
    }

    for level in ["[", r#"{"a":"#] {
        assert_contains!(refusal(api, "/v1/jobs", &level.repeat(LEVELS)), "the limit of");
        assert_contains!(refusal(api, "/v1/jobs", &level.repeat(200)), "recursion limit");
    }

    let parse = |body: Value| refusal(api, "/v1/jobs/parse", &body.to_string());
    assert_contains!(parse(json!({"JobHCL": "a {\n".repeat(LEVELS)})), "nesting depth");
    for level in ["[", "(", "!", "f(", "\"${", "[for a in "] {
        let deep = format!("a = {}", level.repeat(LEVELS));
        assert_contains!(parse(json!({"JobHCL": deep})), "nesting depth");
    }
    let variables = format!("a = {}", "[".repeat(LEVELS));
    let job = "variable \"a\" {}\njob \"j\" {}";
    assert_contains!(parse(json!({"JobHCL": job, "Variables": variables})), "nesting depth");

    // Closed, 200,000 levels would be longer than any policy.
    let closed = format!(r#"{{"a": {}{}}}"#, "[".repeat(LEVELS / 2), "]".repeat(LEVELS / 2));
    for rules in [format!("a = {}", "[".repeat(LEVELS)), closed] {
        let policy = json!({"Name": "deep", "Rules": rules});
        let refusal = refusal(api, "/v1/acl/policy/deep", &policy.to_string());
        assert_contains!(refusal, "nested more than 32 levels");
    }

    fs::write(server.dir().join("deep.hcl"), "a {".repeat(LEVELS)).unwrap();
    let checked = server.drover(&["config", "validate", "deep.hcl"]).failed();
    assert_contains!(checked, "nested more than 32 levels");

    let (filter, auth_token) = ("(".repeat(LEVELS), ROOT_TOKEN.to_owned());
    let options = Options { filter, auth_token, ..Options::default() };
    let listed = Rpc::connect(&server).call_with(&options, &List::default());
    assert_contains!(listed.unwrap_err().message, "more than 16384 bytes");
    let listed = api.get(&format!("/v1/jobs?{}", query("filter", &"(".repeat(10_000))));
    assert_contains!(listed.text, "nested more than 32 deep");
    assert_unharmed(&server);
}

#[test]
fn a_template_nested_200_000_levels_deep_fails_its_task_alone() {
    let agent = Config::dev("dev").start();
    let api = agent.api();
    api.await_node("dev", "ready");
    agent.cap_memory(MEMORY);
    let deep = [
        ("blocks", "{{if 1}}".repeat(LEVELS)),
        ("brackets", "{{".to_owned() + &"(".repeat(LEVELS)),
    ];
    for (name, text) in deep {
        let template = json!([{"EmbeddedTmpl": text, "DestPath": "local/a"}]);
        api.run(&Job::batch(name).task("Templates", template));
        let events = eventually("the task to fail", || {
            let allocs = items(api.read(&format!("/v1/job/{name}/allocations"))?);
            let failed = allocs.into_iter().find(|alloc| alloc["ClientStatus"] == "failed")?;
            Some(failed["TaskStates"]["main"]["Events"].to_string())
        });
        assert_contains!(events, "nested more than 64 deep");
    }
    api.run(&Job::batch("plain").script("true"));
    api.await_alloc("plain", "complete");
}

#[test]
fn a_job_of_48_mb_is_refused_even_to_a_caller_who_sends_it_all_before_reading() {
    let server = capped(Cluster::start(1));
    let megabyte = "x".repeat(1_000_000);

    let templates = vec![json!({"EmbeddedTmpl": megabyte, "DestPath": "local/a"}); 48];
    let job = Job::service("large").task("Templates", templates).request();
    let rpc = Rpc::connect(&server);
    let refused = rpc.call_raw("Job.Register", &job).unwrap_err();
    assert_eq!(refused.message, "the message is longer than the limit of 33554432 bytes");
    rpc.call(&List::default()).unwrap();

    let body = format!(r#"{{"Job": {{"Meta": {{"a": "{}"}}}}}}"#, megabyte.repeat(48));
    assert_eq!(refusal(server.api(), "/v1/jobs", &body), "the body is over 16777216 bytes");

    let (mut stream, mut answer) = (connect(server.address().http), String::new());
    let head =
        "PUT /v1/jobs HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\nConnection: close";
    write!(stream, "{head}\r\n\r\n{:x}\r\n{body}\r\n0\r\n\r\n", body.len()).unwrap();
    stream.read_to_string(&mut answer).unwrap();
    assert_contains!(answer, "HTTP/1.1 400", "the body is over");
    assert_unharmed(&server);
}

#[test]
fn a_count_of_two_billion_is_refused_or_costs_nothing() {
    let server = capped(Cluster::start(1));
    let (api, node) = (server.api(), SimNode::ready("n1", &server));
    let job = Job::service("web");

    assert_contains!(job_refusal(api, &job.clone().count(TWO_BILLION)), "2000000000 > 50000");
    let plan = job.clone().count(TWO_BILLION).request().to_string();
    assert_contains!(refusal(api, "/v1/job/web/plan", &plan), "2000000000 > 50000");
    let canaries = job.clone().group("Update", json!({"Canary": TWO_BILLION}));
    assert_contains!(job_refusal(api, &canaries), "canaries", "2000000000 > 50000");
    let hcl = json!({"JobHCL": format!("job \"j\" {{ datacenters = range({TWO_BILLION}) }}")});
    assert_contains!(refusal(api, "/v1/jobs/parse", &hcl.to_string()), "1024");

    api.run(&Job::batch("batch").count(0));
    let scale = json!({"Count": TWO_BILLION, "Target": {"Group": "main"}}).to_string();
    assert_contains!(refusal(api, "/v1/job/batch/scale", &scale), "2000000000 > 50000");
    assert_eq!(items(api.get(&format!("/v1/jobs?per_page={TWO_BILLION}")).json()).len(), 1);

    let cores = job.clone().task("Resources", json!({"Cores": TWO_BILLION}));
    assert_contains!(job_refusal(api, &cores), "Cores must be a whole number from 0 to 65535");

    // No node has so many, so it waits.
    let devices = json!({"Devices": [{"Name": "gpu", "Count": TWO_BILLION}]});
    api.run(&Job::service("devices").task("Resources", devices));
    api.await_blocked("devices");
    let eager = json!({"MaxParallel": TWO_BILLION});
    api.run(&job.group("Update", eager.clone()).group("Migrate", eager));
    node.await_allocs(1);
    assert_unharmed(&server);
}

#[test]
fn a_small_job_that_would_multiply_into_gigabytes_is_refused() {
    let server = capped(Cluster::start(1));
    let (api, rpc) = (server.api(), Rpc::connect(&server));
    let with_groups = |count| Job::service("many").set("TaskGroups", vec![json!({}); count]);

    // Three bytes become a group with all its defaults.
    let empty_groups = format!(r#"{{"Job": {{"TaskGroups": [{}{{}}]}}}}"#, "{},".repeat(5_000_000));
    assert_contains!(refusal(api, "/v1/jobs", &empty_groups), "the limit of 2000000 values");
    assert_contains!(job_refusal(api, &with_groups(100_000)), "the limit is 20000");
    for (count, reason) in
        [(200_000, "the limit of 2000000 values"), (21_000, "the limit is 20000")]
    {
        let refused = rpc.call_raw("Job.Register", &with_groups(count).request()).unwrap_err();
        assert_contains!(refused.message, reason);
    }

    // Each group inherits the job's policy, and each allocation has its group's network.
    let long = "x".repeat(1 << 20);
    let inherited = with_groups(10_000).set("Update", json!({"HealthCheck": long}));
    assert_contains!(job_refusal(api, &inherited), "HealthCheck must be text of at most 512 bytes");
    let network = json!([{"DNS": {"Options": [long]}}]);
    let copied = Job::service("many").count(10_000).group("Networks", network);
    assert_contains!(job_refusal(api, &copied), "other than ports must have at most 16384 bytes");

    // Each allocation also notes the constraints that other nodes failed.
    let _node = SimNode::ready("n1", &server);
    let constraint = json!([{"LTarget": "${node.class}", "Operand": "=", "RTarget": long}]);
    api.run(&Job::service("choosy").set("Constraints", constraint));
    api.await_blocked("choosy");
    assert!(api.get("/v1/job/choosy/evaluations").text.len() < 10_000);
    assert_unharmed(&server);
}

#[test]
fn a_nil_in_a_list_is_refused_with_its_place() {
    let server = capped(Cluster::secured(1, ""));
    let (api, node) = (server.root(), SimNode::ready("n1", &server));
    let (job, nil) = (Job::service("web"), json!([null]));

    for (job, place) in [
        (job.clone().set("TaskGroups", nil.clone()), "TaskGroups[0]"),
        (job.clone().set("Datacenters", nil.clone()), "Datacenters[0]"),
        (job.clone().group("Tasks", nil.clone()), "Tasks[0]"),
        (job.clone().group("Networks", json!([{"DynamicPorts": nil}])), "DynamicPorts[0]"),
        (job.clone().task("Templates", nil.clone()), "Templates[0]"),
        (job.task("Services", json!([{"Checks": nil}])), "Checks[0]"),
    ] {
        assert_contains!(job_refusal(api, &job), place);
        let mut request = job.request();
        request["AuthToken"] = ROOT_TOKEN.into();
        assert_contains!(node.rpc.call_raw("Job.Register", &request).unwrap_err().message, place);
    }
    for (method, field) in [
        ("Node.UpdateAlloc", "Alloc"),
        ("Node.BatchDeregister", "NodeIDs"),
        ("Alloc.GetAllocs", "AllocIDs"),
        ("ServiceRegistration.Upsert", "Services"),
        ("ACL.UpsertPolicies", "Policies"),
        ("ACL.UpsertTokens", "Tokens"),
    ] {
        let request = json!({field: nil, "AuthToken": ROOT_TOKEN});
        let refused = node.rpc.call_raw(method, &request).unwrap_err();
        assert_contains!(refused.message, &format!("{field}[0]"));
    }
    assert_unharmed(&server);
}
