use std::sync::Arc;

use drover_storage::{DrainChange, EntryVersion, MoveStep, RestoreStep};

use super::quota::limit;
use super::*;
use crate::collect::Thresholds;
use crate::drain::WaitReason;
use crate::rebalance::{OutOfTime, plan, review};

impl Cluster {
    /// The plan for every job.
    pub fn rebalance_plan(&self) -> RebalancePlan {
        let jobs = self.state.job_records(..).filter_map(|record| self.state.job(&record.key));
        plan(&self.state, &Vec::from_iter(jobs.map(|job| &**job)), self.now, &|| Ok(())).unwrap()
    }

    pub fn start_rebalance(&mut self) -> RebalancePlan {
        let plan = self.rebalance_plan();
        self.apply(Command::StartRebalances(plan.jobs.clone()));
        plan
    }

    /// Reviews rebalances once, and acts on the result.
    pub fn review_moves(&mut self) -> Vec<MoveStep> {
        let steps = review(&self.state, Timestamp::NEVER, self.now).steps;
        if !steps.is_empty() {
            self.apply(Command::StepMoves(steps.clone()));
        }
        steps
    }

    pub fn finish_rebalance(&mut self) {
        for _ in 0..PATIENCE {
            self.settle();
            if self.review_moves().is_empty() {
                return;
            }
        }
        panic!("the rebalance does not come to rest");
    }

    fn begin_moves(&mut self) {
        self.review_moves();
        self.schedule();
    }

    fn rebalance(&self) -> Arc<Rebalance> {
        self.state.rebalance(&key("web")).unwrap().clone()
    }

    /// The status of the rebalance of `web`, and those of its moves.
    fn outcome(&self) -> String {
        let rebalance = self.rebalance();
        let moves = Vec::from_iter(rebalance.moves.iter().map(|it| it.status.as_str()));
        format!("{}: {}", rebalance.status, moves.join(" "))
    }

    fn planned(&self) -> String {
        let plan = self.rebalance_plan();
        let moves = plan.jobs.iter().flat_map(|job| &job.moves);
        let mut moves =
            Vec::from_iter(moves.map(|it| format!("{}>{}", it.from_node_name, it.to_node_name)));
        moves.sort();
        moves.join(" ")
    }

    fn serving(&self) -> usize {
        self.live("web").iter().filter(|alloc| alloc.is_available(JobType::Service)).count()
    }

    fn add_nodes(&mut self, names: &str) {
        names.split_whitespace().for_each(|name| self.node(name, json!({})));
        self.settle();
    }

    fn cancel_rebalance(&mut self) {
        self.apply(Command::CancelRebalances(vec![key("web")]));
    }

    fn judge_unhealthy(&mut self, id: AllocId) {
        let deployment_status = Some(Health { healthy: Some(false), ..Health::default() });
        let client_status = ClientStatus::Running;
        let report = AllocReport { id, client_status, deployment_status, ..Default::default() };
        self.apply(Command::ReportAllocs(vec![report]));
    }
}

/// `web` runs on node `a` alone, and the `others` have joined since.
fn crowded(web: Value, others: &str) -> Cluster {
    let mut cluster = Cluster::of("a");
    cluster.start("web", web);
    cluster.add_nodes(others);
    cluster
}

/// The first of two moves has a replacement that is starting. Gives that one's node as well.
fn in_mid_move(changes: Value) -> (Cluster, String) {
    let mut cluster = crowded(merged(json!({"Count": 3}), changes), "b c");
    cluster.start_rebalance();
    cluster.begin_moves();
    assert_eq!(cluster.outcome(), "running: starting waiting");
    let target = cluster.rebalance().moves[0].to_node_name.clone();
    (cluster, target)
}

fn on(node: &str) -> Value {
    constraint("${node.unique.name}", "=", node)
}

fn prefers(node: &str) -> Value {
    let affinity =
        json!({"LTarget": "${node.unique.name}", "Operand": "=", "RTarget": node, "Weight": 100});
    json!({"Affinities": [affinity]})
}

#[test]
fn a_plan_has_the_fewest_moves_and_a_second_one_has_none() {
    let spread = json!({"Spreads": [{"Attribute": "${node.unique.name}", "Weight": 100}]});
    let targets = json!([{"Value": "a", "Percent": 25}, {"Value": "b", "Percent": 75}]);
    let shares = json!({"Spreads": [{"Attribute": "${node.unique.name}", "Weight": 100, "SpreadTarget": targets}]});
    for (count, changes, others, moves, reason) in [
        (3, json!({}), "b", "a>b", "job-anti-affinity"),
        (3, json!({}), "b c", "a>b a>c", "job-anti-affinity"),
        (3, json!({"Task": memory(330)}), "b", "a>b", "job-anti-affinity"),
        (2, json!({}), "b", "a>b", "job-anti-affinity"),
        (9, spread, "b c", "a>b a>b a>b a>c a>c a>c", "allocation-spread"),
        (4, shares, "b c", "a>b a>b a>b", "allocation-spread"),
        (1, prefers("c"), "b c", "a>c", "node-affinity"),
    ] {
        let mut cluster = crowded(merged(json!({"Count": count}), changes), others);
        assert_eq!(cluster.planned(), moves);
        let plan = cluster.start_rebalance();
        assert!(plan.jobs[0].moves.iter().all(|it| it.reason == reason), "{plan:#?}");
        cluster.finish_rebalance();
        assert_eq!(cluster.rebalance().status, RebalanceStatus::Complete);
        assert_eq!(cluster.nodes("web").matches('a').count(), count - plan.jobs[0].moves.len());
        assert_eq!(cluster.rebalance_plan(), RebalancePlan::default());
        cluster.assert_settled("web");
    }
}

#[test]
fn three_small_instances_leave_a_node_that_others_have_nearly_filled() {
    let mut cluster = Cluster::of("a");
    let sized = |size| json!({"Task": {"Resources": {"CPU": size, "MemoryMB": size}}});
    cluster.start("big", merged(sized(960), on("a")));
    cluster.start("web", merged(sized(10), json!({"Count": 3})));
    cluster.add_nodes("b");
    assert_eq!(cluster.planned(), "a>b");
}

#[test]
fn the_algorithm_packs_or_spreads_jobs_but_never_gathers_a_group() {
    let big =
        |node| merged(on(node), json!({"Task": {"Resources": {"CPU": 700, "MemoryMB": 700}}}));
    let mut cluster = crowded(json!({}), "b");
    assert_eq!(cluster.planned(), "");
    cluster.start("big", big("b"));
    assert_eq!(cluster.planned(), "a>b");
    cluster.start_rebalance();
    cluster.finish_rebalance();
    cluster.configure(json!({"SchedulerAlgorithm": "spread"}));
    assert_eq!(cluster.planned(), "b>a");

    let mut cluster = Cluster::of("a b c d e f");
    let tiny = json!({"Task": {"Resources": {"CPU": 10, "MemoryMB": 10}}});
    cluster.start("web", merged(tiny, json!({"Count": 6})));
    assert_eq!(cluster.nodes("web"), "a b c d e f");
    cluster.start("big", big("b"));
    assert_eq!(cluster.planned(), "");
}

#[test]
fn a_move_starts_before_it_stops_and_keeps_to_max_parallel() {
    for max_parallel in [1, 2] {
        let migrate = json!({"Migrate": {"MaxParallel": max_parallel}});
        let mut cluster = crowded(json!({"Count": 3, "Group": migrate}), "b c");
        cluster.start_rebalance();
        for _ in 0..2 / max_parallel {
            cluster.begin_moves();
            assert_eq!(cluster.review_moves(), []);
            assert_eq!((cluster.serving(), cluster.live("web").len()), (3, 3 + max_parallel));
            cluster.assert_settled("web");
            cluster.obey();
            cluster.schedule();
            assert_eq!((cluster.serving(), cluster.live("web").len()), (3, 3));
        }
        assert!(
            cluster.outcome().starts_with("running: ") && cluster.outcome().ends_with("stopping")
        );
        cluster.obey();
        assert_eq!((&*cluster.outcome(), &*cluster.nodes("web")), ("complete: done done", "a b c"));
    }
}

#[test]
fn work_that_is_tied_to_its_node_or_is_no_service_stays_and_says_why() {
    let group = |group: Value| json!({"Group": group});
    let host = |volume: Value| {
        group(json!({"Volumes": {"v": merged(json!({"Type": "host", "Source": "v"}), volume)}}))
    };
    for (changes, reason) in [
        (group(json!({"EphemeralDisk": {"Sticky": true}})), "Its ephemeral disk"),
        (group(json!({"EphemeralDisk": {"Migrate": true}})), "Its ephemeral disk"),
        (host(json!({})), "Its volume \"v\""),
        (group(json!({"Disconnect": {"Replace": false}})), "Its disconnect block"),
        (json!({"Meta": {"drover_migrate": "stop-first"}}), "It has drover_migrate"),
        (group(json!({"Migrate": {"MaxParallel": 0}})), "Its group has 0 moving"),
        (json!({"Type": "batch"}), "Only a service"),
        (json!({"Type": "system", "Count": 1}), "Only a service"),
        (host(json!({"ReadOnly": true})), ""),
    ] {
        let (mut cluster, node) = (Cluster::of(""), json!({"HostVolumes": {"v": {"Name": "v"}}}));
        cluster.node("a", node.clone());
        cluster.start("web", merged(json!({"Count": 3}), changes));
        cluster.node("b", node);
        cluster.settle();
        let plan = cluster.rebalance_plan();
        let said = String::from_iter(plan.kept.iter().map(|kept| &*kept.reason));
        assert!(said.starts_with(reason), "{said}");
        assert_eq!(
            [plan.jobs.len(), plan.kept.len()],
            if reason.is_empty() { [1, 0] } else { [0, 1] }
        );
    }
}

#[test]
fn a_csi_volume_lets_a_group_move_only_if_two_can_use_it() {
    for (mode, per_alloc, may_move) in [
        ("single-node-writer", false, false),
        ("multi-node-single-writer", false, false),
        ("multi-node-multi-writer", true, false),
        ("multi-node-multi-writer", false, true),
    ] {
        let volume = json!({"Type": "csi", "Source": "v", "AccessMode": mode, "AttachmentMode": "file-system", "PerAlloc": per_alloc});
        let job = job("web", json!({"Group": {"Volumes": {"v": volume}}}));
        assert_eq!(job.check_movable(&job.task_groups[0]).is_ok(), may_move, "{mode}");
    }
}

#[test]
fn a_replacement_needs_what_any_placement_needs_beside_its_original() {
    let mut cluster = crowded(merged(prefers("b"), static_port(80)), "b");
    assert_eq!(cluster.planned(), "a>b");
    cluster.start("rival", merged(on("b"), static_port(80)));
    assert_eq!(cluster.planned(), "");

    let apart = merged(prefers("b"), constraint("", "distinct_hosts", "true"));
    let mut cluster = Cluster::of("a c");
    cluster.start("web", merged(apart, json!({"Count": 2})));
    cluster.add_nodes("b");
    cluster.start_rebalance();
    cluster.finish_rebalance();
    assert_eq!(
        (&*cluster.outcome(), cluster.nodes("web").matches('b').count()),
        ("complete: done", 1)
    );

    let by_datacenter = constraint("${node.datacenter}", "distinct_property", "1");
    assert_eq!(crowded(merged(prefers("b"), by_datacenter), "b").planned(), "");
}

#[test]
fn moves_take_turns_with_the_room_in_a_quota() {
    let mut cluster = Cluster::of("a");
    ["api", "web"].iter().for_each(|id| cluster.start(id, json!({"Count": 2})));
    cluster.add_nodes("b");
    limit(&mut cluster, json!({"MemoryMB": 400}));
    let plan = cluster.rebalance_plan();
    assert!(plan.jobs.is_empty() && plan.kept[0].reason.contains("quota"), "{plan:?}");

    limit(&mut cluster, json!({"MemoryMB": 500}));
    cluster.start_rebalance();
    cluster.begin_moves();
    assert!(cluster.rebalance().moves[0].description.contains("share of the quota"));
    cluster.finish_rebalance();
    assert_eq!([cluster.nodes("api"), cluster.nodes("web")], ["a b", "a b"]);
}

#[test]
fn a_move_waits_for_the_room_that_another_frees() {
    let mut cluster = crowded(merged(prefers("b"), json!({"Task": memory(600)})), "");
    cluster.set_eligibility("a", Eligibility::Ineligible);
    cluster.add_nodes("b");
    cluster.start("worker", merged(prefers("c"), json!({"Task": memory(600)})));
    assert_eq!(cluster.planned(), "");
    cluster.add_nodes("c");
    cluster.start_rebalance();
    cluster.begin_moves();
    let waiting = &cluster.rebalance().moves[0];
    assert!(waiting.stage == 1 && waiting.description.contains("earlier stage"), "{waiting:?}");
    cluster.finish_rebalance();
    assert_eq!([cluster.nodes("web"), cluster.nodes("worker")], ["b", "c"]);
}

#[test]
fn an_allocation_that_is_in_its_own_way_makes_a_detour() {
    for is_lost in [false, true] {
        let wish = |node, weight| json!({"LTarget": "${node.unique.name}", "Operand": "=", "RTarget": node, "Weight": weight});
        let wishes = json!({"Affinities": [wish("b", 100), wish("c", 50)]});
        let mut cluster = crowded(
            merged(wishes, constraint("${node.datacenter}", "distinct_property", "1")),
            "b",
        );
        cluster.node("c", json!({"Datacenter": "dc2"}));
        assert_eq!(cluster.planned(), "a>c c>b");
        cluster.start_rebalance();
        if is_lost {
            cluster.set_status("c", NodeStatus::Down);
        }
        cluster.finish_rebalance();
        let expected =
            if is_lost { ["complete: skipped skipped", "a"] } else { ["complete: done done", "b"] };
        assert_eq!([cluster.outcome(), cluster.nodes("web")], expected);
        assert_eq!(cluster.planned(), "");
    }
}

#[test]
fn whatever_ends_a_move_leaves_the_original_running() {
    type Ending = fn(&mut Cluster, &str);
    let endings: [(Ending, &str); 7] = [
        (|c, _| c.cancel_rebalance(), "cancelled: cancelled cancelled"),
        (|c, _| c.judge_unhealthy(c.pending()), "failed: failed cancelled"),
        (|c, _| c.report(c.pending(), ClientStatus::Failed), "failed: failed cancelled"),
        (|c, _| c.report(c.pending(), ClientStatus::Complete), "failed: failed cancelled"),
        (
            |c, _| {
                c.wait(Span::mins(6));
                c.review_moves();
            },
            "failed: failed cancelled",
        ),
        (|c, target| c.set_status(target, NodeStatus::Down), "running: skipped waiting"),
        (
            |c, target| {
                c.drain(target, json!({}));
                c.review_drains();
            },
            "running: skipped waiting",
        ),
    ];
    let awaited =
        json!({"Disconnect": {"LostAfter": Span::hours(9), "Reconcile": "keep_replacement"}});
    for (ending, expected) in endings {
        for changes in [json!({}), json!({"Group": awaited})] {
            let (mut cluster, target) = in_mid_move(changes);
            let originals = Vec::from_iter(
                cluster.live("web").into_iter().filter(|it| it.node_name == "a").map(|it| it.id),
            );
            ending(&mut cluster, &target);
            cluster.schedule();
            assert_eq!(cluster.outcome(), expected);
            cluster.set_status(&target, NodeStatus::Ready);
            cluster.wait(Span::mins(2));
            cluster.settle();
            assert_eq!(Vec::from_iter(cluster.live("web").iter().map(|it| it.id)), originals);
            assert!(cluster.live("web").iter().all(|it| cluster.state.is_steady(it)));
            assert_eq!(cluster.open_evals("web"), []);
        }
    }
}

#[test]
fn a_target_that_has_filled_up_is_skipped_and_nothing_is_evicted() {
    for is_begun in [false, true] {
        let mut cluster = crowded(json!({"Count": 3, "Priority": 90}), "b");
        cluster.configure(json!({"PreemptionConfig": {"ServiceSchedulerEnabled": true}}));
        cluster.start_rebalance();
        let filler = cluster.submit("filler", merged(on("b"), json!({"Task": memory(950)})));
        let filler = cluster.plan(filler);
        if is_begun {
            cluster.review_moves();
        }
        cluster.commit(filler);
        cluster.finish_rebalance();
        assert_eq!(cluster.outcome(), "complete: skipped");
        assert_eq!([cluster.nodes("web"), cluster.nodes("filler")], ["a a a", "b"]);
        assert_eq!((cluster.queued("web"), cluster.open_evals("web").len()), (0, 0));
    }
}

#[test]
fn a_replacement_takes_over_at_once_from_an_original_that_ends() {
    let (mut cluster, target) = in_mid_move(json!({}));
    cluster.report(cluster.rebalance().moves[0].alloc_id, ClientStatus::Failed);
    cluster.settle();
    assert_eq!(cluster.outcome(), "running: skipped waiting");
    assert_eq!(cluster.nodes("web"), format!("a a {target}"));
}

#[test]
fn a_new_version_ends_the_rebalance_and_has_the_whole_budget() {
    let changes: [(Value, usize); 4] = [
        (json!({"Count": 3, "Task": {"Env": {"RELEASE": "2"}}}), 2),
        (json!({"Count": 3, "Task": {"KillTimeout": Span::secs(9)}}), 3),
        (json!({"Count": 5}), 3),
        (json!({"Count": 2}), 2),
    ];
    for (version, serving) in changes {
        let (mut cluster, _) = in_mid_move(json!({}));
        cluster.run("web", version.clone());
        assert_eq!(cluster.outcome(), "cancelled: cancelled cancelled");
        assert_eq!(cluster.serving(), serving);
        assert_eq!(cluster.rebalance_plan().kept[0].reason, "Its deployment has not ended.");
        cluster.settle();
        assert_eq!(
            (cluster.current("web"), cluster.live("web").len()),
            (cluster.serving(), cluster.serving())
        );
        assert_eq!(version["Count"], cluster.serving());
    }
}

#[test]
fn a_version_that_waits_for_another_job_ends_the_rebalance_and_gets_none() {
    let (mut cluster, _) = in_mid_move(json!({}));
    let release = json!({"Env": {"RELEASE": "2"}});
    cluster.start("web", json!({"Count": 3, "Task": release, "Meta": {"drover_after": "db"}}));
    assert_eq!(cluster.outcome(), "cancelled: cancelled cancelled");
    assert_eq!(cluster.nodes("web"), "a a a");
    assert_eq!(
        cluster.rebalance_plan().kept[0].reason,
        "Its latest version waits for another job."
    );
}

#[test]
fn a_rebalance_goes_with_its_job() {
    for purge in [false, true] {
        let (mut cluster, _) = in_mid_move(json!({}));
        cluster.stop("web", purge);
        cluster.settle();
        assert_eq!(
            (cluster.nodes("web"), cluster.state.running_rebalances().count()),
            (String::new(), 0)
        );
        assert_eq!(cluster.state.rebalance(&key("web")).is_none(), purge);
        cluster.collect(Thresholds::default());
        assert_eq!(cluster.state.rebalance(&key("web")), None);
    }
}

#[test]
fn a_drain_and_a_rebalance_share_one_budget_and_the_drain_goes_first() {
    let mut cluster = Cluster::of("a d");
    cluster.start("web", json!({"Count": 6}));
    cluster.add_nodes("b c");
    cluster.start_rebalance();
    cluster.begin_moves();
    let drained = if cluster.rebalance().moves[0].from_node_name == "a" { "d" } else { "a" };
    cluster.drain(drained, json!({}));
    let review = cluster.review_drains();
    assert_eq!(review.migrate, []);
    assert_eq!(
        review.waiting[0].reason,
        WaitReason::MaxParallel { max_parallel: 1, unavailable: 1 }
    );

    for _ in 0..20 {
        cluster.obey();
        cluster.review_moves();
        cluster.review_drains();
        cluster.schedule();
        assert!(cluster.serving() >= 5 && cluster.live("web").len() - cluster.serving() <= 1);
    }
    assert!(!cluster.rebalance().is_running() && !cluster.nodes("web").contains(drained));
}

#[test]
fn a_drain_that_begins_during_a_review_keeps_the_move_back() {
    let mut cluster = crowded(json!({"Count": 3}), "b");
    cluster.start_rebalance();
    let steps = review(&cluster.state, Timestamp::NEVER, cluster.now).steps;
    cluster.drain("a", json!({}));
    cluster.apply(Command::StepMoves(steps));
    assert_eq!(cluster.outcome(), "running: waiting");
}

#[test]
fn cancelling_a_drain_leaves_a_move_from_its_node_alone() {
    let (mut cluster, _) = in_mid_move(json!({}));
    cluster.drain("a", json!({}));
    let node = cluster.node_id("a");
    cluster.apply(Command::SetDrain(DrainChange {
        node,
        mark_eligible: true,
        ..Default::default()
    }));
    cluster.finish_rebalance();
    assert_eq!(cluster.outcome(), "complete: done done");
}

#[test]
fn a_move_that_something_else_has_made_needless_is_skipped() {
    let mut cluster = crowded(json!({"Count": 3}), "b");
    cluster.start_rebalance();
    let allocs = vec![cluster.alloc("web.g[0]").id];
    cluster.apply(Command::MigrateAllocs {
        allocs,
        trigger: Trigger::AllocStop,
        no_shutdown_delay: false,
    });
    cluster.finish_rebalance();
    assert_eq!((&*cluster.outcome(), &*cluster.nodes("web")), ("complete: skipped", "a a b"));
}

#[test]
fn a_step_that_is_repeated_after_an_election_does_nothing_and_deadlines_start_again() {
    let mut cluster = crowded(json!({"Count": 3}), "b");
    let plan = cluster.start_rebalance();
    let steps = cluster.review_moves();
    cluster.schedule();
    let before = cluster.rebalance();
    cluster.apply(Command::StepMoves(steps));
    cluster.apply(Command::StartRebalances(plan.jobs));
    assert_eq!(cluster.rebalance(), before);

    cluster.wait(Span::hours(2));
    let review = review(&cluster.state, cluster.now, cluster.now);
    assert_eq!((review.steps, review.next_deadline), (vec![], Some(cluster.now + Span::mins(6))));
}

#[test]
fn a_rebalance_that_stands_still_for_an_hour_fails() {
    let mut cluster = crowded(json!({"Count": 3}), "b");
    cluster.start_rebalance();
    cluster.judge_unhealthy(cluster.alloc("web.g[0]").id);
    assert_eq!([cluster.review_moves().len(), cluster.review_moves().len()], [1, 0]);
    cluster.wait(Span::hours(1));
    cluster.review_moves();
    assert_eq!(cluster.outcome(), "failed: failed");
    assert!(cluster.rebalance().status_description.contains("max_parallel is 1"));
}

#[test]
fn a_restore_finishes_the_move_that_had_begun_and_no_other() {
    let (mut cluster, target) = in_mid_move(json!({}));
    let (index, rows) = (cluster.state.index(), cluster.state.rows().collect());
    for step in [RestoreStep::Begin { index }, RestoreStep::Rows(rows), RestoreStep::Finish] {
        cluster.apply(Command::Restore(step));
    }
    assert_eq!(cluster.outcome(), "running: starting cancelled");
    cluster.finish_rebalance();
    assert_eq!(cluster.outcome(), "cancelled: done cancelled");
    assert_eq!(cluster.nodes("web"), format!("a a {target}"));
}

#[test]
fn no_rebalance_is_stored_under_the_first_format() {
    let commands = [
        Command::StartRebalances(vec![]),
        Command::StepMoves(vec![]),
        Command::CancelRebalances(vec![]),
    ];
    assert!(commands.iter().all(|command| command.since() == EntryVersion::V2));
}

#[test]
fn a_large_job_moves_a_plan_at_a_time_and_planning_can_be_abandoned() {
    let mut cluster = Cluster::of("");
    let huge = json!({"NodeResources": {"Cpu": {"CpuShares": 900_000}, "Memory": {"MemoryMB": 900_000}, "Disk": {"DiskMB": 900_000}}});
    cluster.node("a", huge.clone());
    cluster.start("web", merged(prefers("b"), json!({"Count": 600})));
    cluster.node("b", huge);
    let first = cluster.rebalance_plan();
    assert_eq!((first.jobs[0].moves.len(), first.truncated), (500, true));
    let job = cluster.state.job(&key("web")).unwrap();
    assert_eq!(plan(&cluster.state, &[job], cluster.now, &|| Err(OutOfTime)), Err(OutOfTime));
}

#[test]
fn a_sample_of_a_large_cluster_has_the_node_that_joined_last() {
    let mut cluster = Cluster::of("");
    (0..200).for_each(|number| cluster.node(&format!("n{number}"), json!({})));
    cluster.start("web", prefers("new"));
    // It runs nowhere, but its count makes the sample as small as it gets.
    cluster.submit("vast", merged(on("none"), json!({"Count": 50_000})));
    cluster.node("new", json!({}));
    assert!(cluster.planned().ends_with(">new"));
}
