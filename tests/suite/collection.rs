//! Garbage collection.

use std::time::Duration;

use drover_model::ClientStatus;
use drover_tests::{Api, Cluster, Job, SimNode, throughout, until, woken};
use serde_json::json;

#[test]
fn each_kind_of_garbage_is_kept_for_its_own_threshold() {
    let mut cluster = Cluster::with(1, r#"server { job_gc_interval = "200ms" }"#);
    let (api, (_node, mut garbage)) = (cluster[0].api(), litter(&cluster));
    for (setting, taken) in [
        ("node_gc_threshold", 1),
        ("eval_gc_threshold", 2),
        ("batch_eval_gc_threshold", 1),
        ("job_gc_threshold", 2),
    ] {
        throughout(Duration::from_millis(600), || assert_eq!(present(api, &garbage), garbage));
        cluster[0].kill();
        cluster[0].reconfigure(|config| config.hcl(format!(r#"server {{ {setting} = "1s" }}"#)));
        cluster[0].start();
        cluster.leader();
        let kept = garbage.split_off(taken);
        until(&format!("{setting} to take {garbage:?}"), || present(api, &garbage).is_empty());
        garbage = kept;
    }
    assert_eq!(api.column("/v1/allocations", "ClientStatus"), ["running"; 2]);
}

#[test]
fn system_gc_takes_all_that_is_over_and_tells_the_node() {
    let cluster = Cluster::start(2);
    let follower = &cluster[cluster.followers()[0]];
    let (api, (node, garbage)) = (follower.api(), litter(&cluster));
    assert_eq!(present(api, &garbage), garbage);

    let index = node.allocs(0).unwrap().meta.index;
    woken(|| node.allocs(index).unwrap(), || follower.nomad(&["system", "gc"]).ok());
    assert!(present(api, &garbage).is_empty());
    assert_eq!(node.allocs(0).unwrap().value.len(), 2);
    assert_eq!(api.column("/v1/jobs", "ID"), ["long", "web"]);
    assert_eq!(api.column("/v1/nodes", "Name"), ["n1"]);
}

/// Leaves one allocation each of `web` and `long` live, and gives the paths of what is over: a
/// node, a service's evaluation and allocation, a batch allocation, and two jobs.
fn litter(cluster: &Cluster) -> (SimNode, Vec<String>) {
    let api = cluster[0].api();
    let mut gone = SimNode::ready("gone", &cluster[0]);
    gone.go_down(api);
    let node = SimNode::ready("n1", &cluster[0]);
    let finish = |job: &str| {
        let alloc = api.await_alloc(job, "pending");
        node.report(alloc.parse().unwrap(), ClientStatus::Complete).unwrap();
        alloc
    };
    let eval = api.run(&Job::service("web"))["EvalID"].take();
    let service = finish("web");
    api.run(&Job::batch("long"));
    let batch = finish("long");
    api.run(&Job::batch("long").set("Meta", json!({"run": "2"})));
    api.run(&Job::batch("done"));
    finish("done");
    api.run(&Job::idle("stopped"));
    api.delete("/v1/job/stopped").json();
    api.await_scheduled();
    // An allocation is kept while its successor may still be copying its disk.
    for job in ["web", "long"] {
        node.report_healthy(api.await_alloc(job, "pending").parse().unwrap());
    }
    let garbage = vec![
        format!("node/{}", gone.id()),
        format!("evaluation/{}", eval.as_str().unwrap()),
        format!("allocation/{service}"),
        format!("allocation/{batch}"),
        "job/done".to_owned(),
        "job/stopped".to_owned(),
    ];
    (node, garbage)
}

#[track_caller]
fn present(api: Api, paths: &[String]) -> Vec<String> {
    paths.iter().filter(|path| api.get(&format!("/v1/{path}")).status != 404).cloned().collect()
}
