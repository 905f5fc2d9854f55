use drover_storage::{DeploymentAction, Launch, VersionChange};

use super::*;

pub fn put_namespace(cluster: &mut Cluster, name: &str, settings: Value) {
    let namespace = from_json(merged(json!({"Name": name}), settings)).unwrap();
    cluster.apply(Command::PutNamespaces(vec![namespace]));
}

fn cap_priority(cluster: &mut Cluster, most: &str) {
    put_namespace(cluster, "default", json!({"Meta": {MAX_PRIORITY_META: most}}));
}

fn scale(count: u32) -> Command {
    let event = ScalingEvent { count: Some(count), ..ScalingEvent::default() };
    Command::ScaleJob { job: key("web"), group: "g".into(), event, enforce_index: None }
}

fn dispatch(priority: i32) -> Command {
    let arguments = Arguments { priority, ..Arguments::default() };
    Command::DispatchJob { job: key("tool"), arguments, suffix: priority.to_string() }
}

#[test]
fn a_limit_closes_every_way_to_new_work_and_stops_nothing() {
    let mut cluster = Cluster::of("a");
    cluster.start("web", json!({"Count": 1}));
    cluster.start("web", json!({"Count": 3}));
    cluster.start("idle", json!({}));
    cluster.stop("idle", false);
    cluster.try_submit("tool", json!({"Type": "batch", "ParameterizedJob": {}})).unwrap();
    let hourly = json!({"Enabled": true, "SpecType": "cron", "Spec": "@hourly"});
    cluster.try_submit("cron", json!({"Type": "batch", "Periodic": hourly})).unwrap();
    cap_priority(&mut cluster, "40");

    let revert = |id| Command::ChangeVersion {
        job: key(id),
        version: 0,
        change: VersionChange::Revert { from: None },
        seen: None,
    };
    let expected = r#"used priority 50 is not allowed in namespace "default", by its meta.drover_max_priority = 40"#;
    assert_eq!(cluster.try_submit("new", json!({})).unwrap_err(), expected);
    for command in [
        scale(4),
        revert("web"),
        revert("idle"),
        dispatch(0),
        Command::ForceLaunch(key("cron")),
        Command::EvaluateJob { job: key("web"), force_reschedule: true },
    ] {
        assert_eq!(cluster.try_apply(command.clone()).unwrap_err(), expected, "{command:?}");
    }
    let launch = |cluster: &mut Cluster| {
        cluster.pass(Span::hours(1));
        cluster.apply(Command::LaunchJobs(vec![Launch { job: key("cron"), due: cluster.now }]));
        cluster.state.child_summary(&key("cron")).pending
    };
    assert_eq!(launch(&mut cluster), 0);
    let notes = crate::explain(&cluster.state, cluster.state.job(&key("cron")).unwrap()).notes;
    assert!(notes.last().unwrap().ends_with(expected), "{notes:?}");

    cluster.settle();
    assert_eq!(cluster.live("web").len(), 3);
    cluster.apply(scale(2));
    cluster.apply(dispatch(40));
    cap_priority(&mut cluster, "50");
    assert!(cluster.try_apply(dispatch(51)).unwrap_err().starts_with("used priority 51"));
    assert_eq!(launch(&mut cluster), 1);
}

#[test]
fn an_automatic_revert_does_not_go_back_to_what_is_no_longer_admitted() {
    let mut cluster = Cluster::of("a");
    let at = |priority: i32| {
        let update = json!({"Update": {"AutoRevert": true}});
        json!({"Priority": priority, "Meta": {"v": priority.to_string()}, "Group": update})
    };
    cluster.start("web", at(90));
    cap_priority(&mut cluster, "50");
    cluster.run("web", at(50));
    let id = cluster.state.current_deployment(&key("web")).unwrap().id;
    cluster.apply(Command::SteerDeployment(id, DeploymentAction::Fail));
    assert_eq!(cluster.state.job(&key("web")).unwrap().priority, 50);
    let why = &cluster.state.deployment(id).unwrap().status_description;
    assert!(why.contains("not rolling back to stable job version 0: used priority 90"), "{why}");
}
