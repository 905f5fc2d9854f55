use super::*;

const HOUR: Span = Span::hours(1);
/// The longest default of `reschedule.delay`.
const DELAY: Span = Span::secs(30);

/// The job ran on node `a`, which fell silent `DELAY` ago. Node `b` is free.
fn cut_off(kind: &str, disconnect: Value) -> (Cluster, AllocId) {
    let mut cluster = Cluster::of("a");
    cluster.start("web", json!({"Type": kind, "Group": {"Disconnect": disconnect}}));
    let original = cluster.alloc("web.g[0]").id;
    cluster.node("b", json!({}));
    cluster.wait(Span::mins(1));
    cluster.apply(Command::ExpireNode(cluster.node_id("a")));
    cluster.schedule();
    assert_eq!(cluster.state.job_allocs(&key("web")).count(), 1 + usize::from(kind == "system"));
    cluster.wait(DELAY);
    cluster.assert_settled("web");
    (cluster, original)
}

impl Cluster {
    fn statuses(&self, alloc: AllocId) -> (NodeStatus, ClientStatus) {
        let alloc = self.state.alloc(alloc).unwrap();
        (self.state.node(alloc.node_id).unwrap().status, alloc.client_status)
    }

    fn reconnect(&mut self, alloc: AllocId, status: ClientStatus) {
        self.set_status("a", NodeStatus::Ready);
        self.schedule();
        self.report(alloc, status);
        self.schedule();
    }
}

#[test]
fn an_allocation_is_unknown_until_lost_after() {
    for kind in ["service", "batch", "system"] {
        let (mut cluster, original) = cut_off(kind, json!({"LostAfter": HOUR}));
        cluster.settle();
        cluster.wait(Span(HOUR.0 - DELAY.0 - 1));
        assert_eq!(cluster.statuses(original), (NodeStatus::Disconnected, ClientStatus::Unknown));
        assert_eq!(cluster.nodes("web"), "a b", "{kind}");
        cluster.wait(Span(1));
        assert_eq!(cluster.statuses(original), (NodeStatus::Down, ClientStatus::Lost));
        assert_eq!((&*cluster.nodes("web"), cluster.open_evals("web").len()), ("b", 0), "{kind}");
    }
}

#[test]
fn one_of_the_two_stays_when_the_node_returns() {
    let starts: Event = |c| c.obey();
    let waits: Event = |_| {};
    let fails: Event = |c| c.report(c.pending(), ClientStatus::Failed);
    let is_newer: Event = |c| {
        c.start("web", json!({"Meta": {"v": "2"}, "Group": {"Disconnect": {"LostAfter": HOUR}}}));
    };
    for (choice, replacement, reported, expected) in [
        ("keep_original", starts, ClientStatus::Running, "a"),
        ("keep_replacement", starts, ClientStatus::Running, "b"),
        ("longest_running", starts, ClientStatus::Running, "a"),
        ("best_score", starts, ClientStatus::Running, "a"),
        ("best_score", waits, ClientStatus::Running, "a"),
        ("keep_replacement", fails, ClientStatus::Running, "a"),
        ("keep_original", starts, ClientStatus::Failed, "b"),
        ("keep_original", is_newer, ClientStatus::Running, "b"),
    ] {
        let (mut cluster, original) =
            cut_off("service", json!({"LostAfter": HOUR, "Reconcile": choice}));
        replacement(&mut cluster);
        cluster.reconnect(original, reported);
        assert_eq!(cluster.open_evals("web"), [], "{choice}");
        cluster.settle();
        cluster.wait(Span::hours(2));
        cluster.assert_settled("web");
        assert_eq!(cluster.nodes("web"), expected, "{choice} {reported}");
    }
}

#[test]
fn the_better_score_wins() {
    let mut cluster = Cluster::of("a");
    let affinity = json!({"LTarget": "${node.unique.name}", "Operand": "=", "RTarget": "b"});
    let group = json!({"Disconnect": {"LostAfter": HOUR}, "Affinities": [affinity]});
    cluster.start("web", json!({"Group": group}));
    let original = cluster.alloc("web.g[0]").id;
    cluster.node("b", json!({}));
    cluster.set_status("a", NodeStatus::Down);
    cluster.wait(DELAY);
    cluster.settle();
    cluster.reconnect(original, ClientStatus::Running);
    assert_eq!(cluster.nodes("web"), "b");
}

#[test]
fn an_original_that_stayed_is_rescheduled_like_any_other() {
    let (mut cluster, original) = cut_off("service", json!({"LostAfter": HOUR}));
    cluster.reconnect(original, ClientStatus::Running);
    cluster.end("web.g[0]", ClientStatus::Failed);
    assert_eq!(cluster.nodes("web"), "");
    cluster.wait(Span::secs(30));
    assert_eq!(cluster.alloc("web.g[0]").previous_allocation, original);
}

#[test]
fn without_replace_there_is_never_a_second_copy() {
    let endings: [(Event, &str); 4] = [
        (|c| c.reconnect(c.alloc("web.g[0]").id, ClientStatus::Running), "a"),
        (|c| c.stop("web", false), ""),
        (|c| drop(c.apply(Command::DeregisterNodes(vec![c.node_id("a")]))), "b"),
        (
            |c| {
                let (allocs, trigger) = (vec![c.alloc("web.g[0]").id], Trigger::AllocStop);
                c.apply(Command::MigrateAllocs { allocs, trigger, no_shutdown_delay: false });
            },
            "b",
        ),
    ];
    for (ending, expected) in endings {
        let (mut cluster, original) = cut_off("service", json!({"Replace": false}));
        cluster.wait(Span::hours(99));
        cluster.evaluate("web", true);
        cluster.settle();
        assert_eq!(cluster.nodes("web"), "a");
        ending(&mut cluster);
        cluster.settle();
        assert_eq!(cluster.nodes("web"), expected);
        assert_eq!(cluster.state.alloc(original).unwrap().holds_resources(), expected == "a");
    }
}

#[test]
fn a_replacement_waits_until_the_client_has_stopped_its_copy() {
    let (mut cluster, original) = cut_off("service", json!({"StopOnClientAfter": HOUR}));
    assert_eq!(cluster.statuses(original), (NodeStatus::Down, ClientStatus::Lost));
    cluster.wait(Span(HOUR.0 - DELAY.0 - 1));
    assert_eq!(cluster.nodes("web"), "");
    cluster.wait(Span(1));
    assert_eq!(cluster.alloc("web.g[0]").previous_allocation, original);
}

#[test]
fn a_system_allocation_takes_up_its_node_again() {
    let (mut cluster, original) = cut_off("system", json!({"LostAfter": HOUR}));
    cluster.reconnect(original, ClientStatus::Running);
    cluster.wait(Span::hours(2));
    assert_eq!((&*cluster.nodes("web"), cluster.live("web")[0].id), ("a b", original));
}

#[test]
fn a_node_that_returns_is_not_given_the_replacement_of_what_it_runs() {
    // In each case no replacement runs, and `a` is the only node left for one.
    let histories: [Event; 3] = [
        |c| c.wait(DELAY),
        |c| {
            c.node("b", json!({}));
            c.wait(DELAY);
            c.apply(Command::DeregisterNodes(vec![c.node_id("b")]));
        },
        |c| {
            c.node("b", json!({}));
            c.wait(DELAY);
            c.report(c.pending(), ClientStatus::Failed);
            c.set_eligibility("b", Eligibility::Ineligible);
            c.wait(DELAY);
        },
    ];
    for history in histories {
        for choice in ["best_score", "keep_replacement"] {
            let mut cluster = Cluster::of("a");
            let disconnect = json!({"LostAfter": HOUR, "Reconcile": choice});
            cluster.start("web", json!({"Group": {"Disconnect": disconnect}}));
            let original = cluster.alloc("web.g[0]").id;
            cluster.set_status("a", NodeStatus::Down);
            history(&mut cluster);
            cluster.schedule();
            cluster.reconnect(original, ClientStatus::Running);
            cluster.wait(Span::hours(2));
            assert_eq!(cluster.state.node_allocs(cluster.node_id("a")).count(), 1, "{choice}");
            assert_eq!((&*cluster.nodes("web"), cluster.live("web")[0].id), ("a", original));
            assert_eq!(cluster.open_evals("web"), []);
        }
    }
}

#[test]
fn a_node_that_returns_and_never_reports_loses_the_allocation() {
    let mut cluster = Cluster::of("a");
    cluster.start("web", json!({"Group": {"Disconnect": {"LostAfter": HOUR}}}));
    let original = cluster.alloc("web.g[0]").id;
    cluster.set_status("a", NodeStatus::Down);
    cluster.wait(DELAY);
    cluster.set_status("a", NodeStatus::Ready);
    cluster.schedule();
    cluster.wait(HOUR);
    assert_eq!(cluster.statuses(original), (NodeStatus::Ready, ClientStatus::Lost));
    assert_eq!(cluster.alloc("web.g[0]").previous_allocation, original);
}

#[test]
fn a_promotion_gives_up_an_irreplaceable_allocation_in_its_canarys_slot() {
    let release = |version: &str| {
        let group = json!({"Disconnect": {"Replace": false}});
        json!({"Meta": {"v": version}, "Update": {"Canary": 1}, "Group": group})
    };
    let mut cluster = Cluster::of("a");
    cluster.start("web", release("0"));
    let original = cluster.alloc("web.g[0]").id;
    cluster.node("b", json!({}));
    cluster.set_eligibility("a", Eligibility::Ineligible);
    cluster.start("web", release("1"));
    cluster.apply(Command::ExpireNode(cluster.node_id("a")));
    cluster.settle();
    assert_eq!(cluster.nodes("web"), "a b");
    cluster.steer(drover_storage::DeploymentAction::Promote(None)).unwrap();
    cluster.settle();
    assert_eq!(cluster.nodes("web"), "b");
    assert_eq!(cluster.statuses(original).1, ClientStatus::Lost);
}
