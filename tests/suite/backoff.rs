//! Work that keeps ending on a stock client is replaced at a bounded pace.

use drover_model::Span;
use drover_tests::{Api, Cluster, Config, Job, SimNode, eventually, items};
use serde_json::json;

/// Waits for a job's third allocation, and checks the time between them.
#[track_caller]
fn assert_backs_off(api: Api, job: &str) {
    let created = eventually(&format!("three allocations of {job}"), || {
        let allocs = items(api.read(&format!("/v1/job/{job}/allocations"))?);
        let mut times = Vec::from_iter(allocs.iter().filter_map(|a| a["CreateTime"].as_i64()));
        times.sort();
        (times.len() >= 3).then_some(times)
    });
    let gaps = [Span(created[1] - created[0]), Span(created[2] - created[1])];
    assert!(gaps[0] >= Span::secs(5) && gaps[1] >= Span::secs(10), "{job}: {gaps:?}");
}

#[test]
fn a_service_without_a_main_task_and_a_failing_system_job_back_off() {
    let cluster = Cluster::start(1);
    let (server, api) = (&cluster[0], cluster[0].api());
    let _client = Config::stock_client("c1", &[server]).start();
    api.await_node("c1", "ready");
    let mut small = SimNode::new("small", server);
    small.node.node_resources.memory.mb = 32;
    small.register().unwrap();
    small.keep_alive();

    api.run(&Job::service("web").script("true").task("Lifecycle", json!({"Hook": "prestart"})));
    let no_restart = json!({"Attempts": 0, "Mode": "fail"});
    api.run(&Job::system("agent").script("exit 1").group("RestartPolicy", no_restart));
    assert_backs_off(api, "web");
    assert_backs_off(api, "agent");
}
