//! No replacement loops without a delay.

use super::deployment::updating;
use super::*;

/// Ends each allocation of `web` as soon as it is placed. Returns the seconds between placements.
fn crash_loop(cluster: &mut Cluster, status: ClientStatus, rounds: usize) -> Vec<i64> {
    let round = |_| {
        let (ended, start) = (cluster.end("web.g[0]", status), cluster.now);
        if cluster.live("web").is_empty() {
            let due = cluster.open_evals("web").iter().map(|eval| eval.wait_until.0).max();
            cluster.wait(due.unwrap() - start);
        }
        let waited = (cluster.now - start).0 / Span::secs(1).0;
        assert!(waited == 0 || cluster.alloc("web.g[0]").previous_allocation == ended);
        waited
    };
    (0..rounds).map(round).collect()
}

#[test]
fn work_that_should_go_on_and_keeps_completing_backs_off() {
    let no_retries = json!({"Group": {"ReschedulePolicy": {"Attempts": 0, "Unlimited": false}}});
    for job in [json!({}), no_retries, json!({"Type": "system"})] {
        let mut cluster = Cluster::of("a");
        cluster.start("web", job.clone());
        let delays = crash_loop(&mut cluster, ClientStatus::Complete, 9);
        assert_eq!(delays, [5, 10, 20, 40, 80, 160, 300, 300, 300], "{job}");

        cluster.obey();
        cluster.wait(Span::mins(10));
        assert_eq!(crash_loop(&mut cluster, ClientStatus::Complete, 3), [0, 5, 10], "{job}");
    }
}

#[test]
fn a_failing_system_job_backs_off_while_it_waits_for_another_node() {
    let mut cluster = Cluster::of("a");
    cluster.node("small", json!({"NodeResources": {"Memory": {"MemoryMB": 50}}}));
    cluster.start("web", json!({"Type": "system"}));
    assert_eq!(crash_loop(&mut cluster, ClientStatus::Failed, 4), [5, 10, 20, 40]);
    assert_eq!(cluster.queued("web"), 1);
}

#[test]
fn an_operator_need_not_wait_for_the_back_off() {
    let remedies: [(&str, ClientStatus, Event); 3] = [
        ("system", ClientStatus::Failed, |c| _ = c.evaluate("web", true)),
        ("system", ClientStatus::Failed, |c| {
            c.submit("web", json!({"Type": "system", "Priority": 60}));
        }),
        ("service", ClientStatus::Complete, |c| _ = c.submit("web", json!({"Priority": 60}))),
    ];
    for (kind, status, remedy) in remedies {
        let mut cluster = Cluster::of("a");
        cluster.start("web", json!({"Type": kind}));
        cluster.end("web.g[0]", status);
        cluster.evaluate("web", false);
        cluster.schedule();
        cluster.collect(Default::default());
        cluster.assert_settled("web");
        assert_eq!(cluster.nodes("web"), "", "{kind}");
        remedy(&mut cluster);
        cluster.schedule();
        assert_eq!((&*cluster.nodes("web"), cluster.open_evals("web").len()), ("a", 0), "{kind}");
    }
}

#[test]
fn a_version_that_backs_off_takes_its_update_no_further() {
    let mut service = updating(json!({}));
    let mut system = Cluster::of("a b c");
    let version = |v| json!({"Type": "system", "Meta": {"v": v}, "Update": {"MaxParallel": 1}});
    system.start("web", version("0"));
    system.run("web", version("1"));
    for cluster in [&mut service, &mut system] {
        cluster.report(cluster.pending(), ClientStatus::Complete);
        cluster.schedule();
        assert_eq!((&*cluster.releases(), cluster.progress()[0]), ("0 0", 3));
        cluster.wait(Span::secs(5));
        assert_eq!(cluster.releases(), "0 0 1");
    }
}

#[test]
fn a_client_whose_clock_is_behind_does_not_shorten_the_delay() {
    let mut cluster = Cluster::of("a");
    cluster.start("web", json!({}));
    let report = json!({
        "ID": cluster.alloc("web.g[0]").id,
        "ClientStatus": "failed",
        "TaskStates": {"t": {"FinishedAt": Time(cluster.now + Span::hours(-2))}},
    });
    cluster.apply(Command::ReportAllocs(vec![from_json(report).unwrap()]));
    cluster.schedule();
    assert_eq!(cluster.nodes("web"), "");
    cluster.wait(Span::secs(30));
    assert_eq!(cluster.nodes("web"), "a");
}

#[test]
fn a_delay_grows_from_the_policy_that_is_in_force() {
    let off = json!({"Attempts": 0, "Unlimited": false, "Delay": 0});
    let mut cluster = Cluster::of("a");
    cluster.start("web", json!({"Group": {"ReschedulePolicy": off}}));
    cluster.end("web.g[0]", ClientStatus::Failed);
    cluster.evaluate("web", true);
    cluster.settle();
    cluster.start("web", json!({}));
    assert_eq!(crash_loop(&mut cluster, ClientStatus::Failed, 2), [30, 60]);
}
