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
