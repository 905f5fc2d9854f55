use super::*;

#[test]
fn a_pool_exists_from_its_first_node_and_cannot_be_deleted_while_in_use() {
    let mut cluster = Cluster::of("a");
    let job = || json!({"NodePool": "gpu"});
    let delete = |cluster: &mut Cluster, name: &str| {
        cluster.try_apply(Command::DeleteNodePools(vec![name.to_owned()])).err().unwrap_or_default()
    };
    let refusal = cluster.try_submit("web", job()).unwrap_err();
    assert_eq!(refusal, r#"job "web" is in nonexistent node pool "gpu""#);
    assert_eq!(delete(&mut cluster, "gpu"), "node pool gpu not found");
    assert_eq!(delete(&mut cluster, "all"), r#"deleting node pool "all" is not allowed"#);

    cluster.node("b", job());
    cluster.start("web", merged(job(), json!({"Count": 2})));
    assert_eq!(cluster.nodes("web"), "b b");
    assert_eq!(delete(&mut cluster, "gpu"), r#"node pool "gpu" has nodes"#);
    cluster.apply(Command::DeregisterNodes(vec![cluster.node_id("b")]));
    cluster.settle();
    assert_eq!(delete(&mut cluster, "gpu"), r#"node pool "gpu" has non-terminal jobs"#);
    cluster.stop("web", false);
    assert_eq!(delete(&mut cluster, "gpu"), "");
    assert_eq!(cluster.state.node_pool("gpu"), None);
}

#[test]
fn an_automatic_revert_does_not_go_back_to_a_pool_that_is_gone() {
    let mut cluster = Cluster::of("a");
    cluster.node("b", json!({"NodePool": "old"}));
    let in_pool = |pool| json!({"NodePool": pool, "Group": {"Update": {"AutoRevert": true}}});
    cluster.start("web", in_pool("old"));
    cluster.run("web", in_pool("default"));
    cluster.apply(Command::DeregisterNodes(vec![cluster.node_id("b")]));
    cluster.apply(Command::DeleteNodePools(vec!["old".into()]));

    let id = cluster.state.current_deployment(&key("web")).unwrap().id;
    cluster.apply(Command::SteerDeployment(id, drover_storage::DeploymentAction::Fail));
    assert_eq!(cluster.state.job(&key("web")).unwrap().node_pool, "default");
    let why = &cluster.state.deployment(id).unwrap().status_description;
    assert!(why.ends_with(r#"version 0 as its node pool "old" no longer exists"#), "{why}");
}

#[test]
fn a_pools_settings_take_the_place_of_the_clusters_for_its_jobs() {
    let mut cluster = Cluster::of("a b");
    ["c", "d"].into_iter().for_each(|name| cluster.node(name, json!({"NodePool": "wide"})));
    let own = json!({"SchedulerAlgorithm": "spread", "MemoryOversubscriptionEnabled": true});
    let pool = from_json(json!({"Name": "wide", "SchedulerConfiguration": own})).unwrap();
    cluster.apply(Command::PutNodePools(vec![pool]));
    for (pool, spreads, max_mb) in [("default", false, 0), ("wide", true, 200)] {
        let [first, second] = ["first", "second"].map(|id| {
            let (id, job) = (format!("{pool}-{id}"), resources(json!({"MemoryMaxMB": 200})));
            cluster.start(&id, merged(job, json!({"NodePool": pool})));
            cluster.live(&id).remove(0)
        });
        assert_eq!(first.node_id != second.node_id, spreads, "{pool}");
        assert_eq!(first.allocated_resources.tasks["t"].memory.max_mb, max_mb, "{pool}");
    }
}
