use drover_storage::QuotaCommand;

use super::blocked::{Broker, batch, finish};
use super::namespace_limits::put_namespace;
use super::*;
use crate::{PlanCheck, WaitingJob, yields_to};

/// Sets the quota `q`, and gives it to the default namespace.
pub fn limit(cluster: &mut Cluster, resources: Value) {
    let limits = json!([{"Region": "eu", "RegionLimit": {"CPU": -1}}, {"Region": "global", "RegionLimit": resources}]);
    let mut spec: QuotaSpec = from_json(json!({"Name": "q", "Limits": limits})).unwrap();
    spec.admit().unwrap();
    cluster.apply(Command::Quota(QuotaCommand::Put(vec![Quota { spec, region: "global".into() }])));
    put_namespace(cluster, "default", json!({"Quota": "q"}));
}

pub fn used(state: &drover_storage::State) -> QuotaResources {
    let usage = state.quota_usage(state.quota(&"q".into()).unwrap());
    usage.used.into_values().next().unwrap().region_limit
}

fn limit_memory(cluster: &mut Cluster, mb: i64) {
    limit(cluster, json!({"MemoryMB": mb}));
}

fn shortfall(cluster: &Cluster, id: &str) -> String {
    let explained = crate::explain(&cluster.state, cluster.state.job(&key(id)).unwrap());
    explained.groups[0].notes.join("; ")
}

#[test]
fn a_job_over_its_quota_is_told_by_how_much_and_runs_when_there_is_room() {
    let events: [Event; 3] = [
        |cluster| limit_memory(cluster, 700),
        |cluster| put_namespace(cluster, "default", json!({})),
        |cluster| finish(cluster, "old.g[0]"),
    ];
    for event in events {
        let (mut cluster, mut broker) = (Cluster::of("a b"), Broker::default());
        cluster.start("old", batch(300));
        limit_memory(&mut cluster, 450);
        let expected = "memory exhausted (700 needed > 450 limit): 250 MB over quota q";
        let web = job("web", json!({"Count": 4}));
        let plan = crate::dry_run(&cluster.state, web, cluster.now, 0).unwrap();
        assert_eq!(plan.failed_groups["g"].quota_exhausted, [expected]);

        cluster.submit("web", json!({"Count": 4}));
        broker.schedule(&mut cluster);
        assert_eq!((cluster.live("web").len(), cluster.queued("web")), (1, 3));
        assert_eq!(&*cluster.open_evals("web")[0].quota_limit_reached, "q");
        assert_eq!(shortfall(&cluster, "web"), expected);
        // A job that has placed something is looked at once more.
        cluster.node("c", json!({}));
        broker.schedule(&mut cluster);
        cluster.node("d", json!({}));
        assert_eq!(broker.woken_ids(&cluster), "");
        event(&mut cluster);
        broker.schedule(&mut cluster);
        assert_eq!(cluster.live("web").len(), 4);
    }
}

#[test]
fn each_resource_is_limited() {
    let gpu = json!({"Devices": [{"Name": "gpu"}]});
    for (quota, asked, placed, why) in [
        (json!({"CPU": 250}), json!({}), 2, "cpu exhausted (300 needed > 250 limit): 50 MHz over"),
        (json!({"CPU": 300}), json!({"Cores": 1}), 1, "cpu exhausted (750 needed > 300 limit)"),
        (
            json!({"Cores": 2}),
            json!({"Cores": 1}),
            2,
            "cores exhausted (3 needed > 2 limit): 1 over",
        ),
        (json!({"Cores": -1}), json!({}), 3, ""),
        (json!({"MemoryMaxMB": 250}), json!({}), 2, "memory_max exhausted (300 needed"),
        (json!({"MemoryMaxMB": 250}), json!({"MemoryMaxMB": 200}), 1, "memory_max exhausted (600"),
        (json!({"MemoryMaxMB": 250}), json!({"MemoryMaxMB": -1}), 0, "memory_max exhausted"),
        (json!({"MemoryMaxMB": -1}), json!({}), 3, ""),
        (json!({"MemoryMaxMB": -1}), json!({"MemoryMaxMB": 200}), 0, "memory_max exhausted"),
        (
            json!({"Devices": [{"Name": "gpu", "Count": 1}]}),
            gpu.clone(),
            1,
            "device gpu exhausted (3",
        ),
        (json!({"Devices": [{"Name": "acme/gpu/x"}]}), gpu, 2, "device acme/gpu/x exhausted (1"),
    ] {
        let mut cluster = Cluster::of("");
        cluster.configure(json!({"MemoryOversubscriptionEnabled": true}));
        for (name, model) in [("a", "x"), ("b", "y")] {
            let cpu = json!({"TotalCpuCores": 4, "ReservableCpuCores": [0, 1]});
            let devices = json!([gpus(model, "1 2", json!({}))]);
            cluster.node(name, json!({"NodeResources": {"Cpu": cpu, "Devices": devices}}));
        }
        limit(&mut cluster, quota.clone());
        cluster.start("web", merged(resources(asked), json!({"Count": 3})));
        let said = shortfall(&cluster, "web");
        assert_eq!(cluster.live("web").len(), placed, "{quota}");
        assert!(said.starts_with(why) && said.is_empty() == why.is_empty(), "{quota}: {said}");
    }
}

#[test]
fn a_pools_limit_counts_what_runs_on_its_nodes() {
    let (mut cluster, mut broker) = (Cluster::of("a"), Broker::default());
    cluster.node("b", json!({"NodePool": "gpu"}));
    limit(&mut cluster, json!({"NodePools": [{"NodePool": "gpu", "MemoryMB": 500}]}));
    cluster.submit("web", json!({"NodePool": "all", "Count": 4, "Task": memory(400)}));
    broker.schedule(&mut cluster);
    assert_eq!(cluster.nodes("web"), "a a b");
    assert!(shortfall(&cluster, "web").ends_with("300 MB over quota q in node pool gpu"));
    cluster.node("b", json!({}));
    broker.schedule(&mut cluster);
    assert_eq!(cluster.nodes("web"), "a a b b");
    assert_eq!(used(&cluster.state).node_pools[0].memory_mb, 0);
}

#[test]
fn a_system_job_waits_only_for_the_nodes_that_it_belongs_on() {
    let mut cluster = Cluster::of("a b c d");
    limit_memory(&mut cluster, 100);
    let job = merged(json!({"Type": "system"}), constraint("${node.unique.name}", "!=", "d"));
    cluster.start("agent", job);
    assert_eq!((cluster.live("agent").len(), cluster.queued("agent")), (1, 2));
}

#[test]
fn under_a_lowered_quota_work_goes_on_moves_and_shrinks_but_does_not_grow() {
    let mut cluster = Cluster::of("a");
    let web = |mb| json!({"Count": 3, "Task": memory(mb)});
    cluster.start("web", web(300));
    limit_memory(&mut cluster, 100);
    cluster.assert_settled("web");
    cluster.node("b", json!({}));
    cluster.drain("a", json!({}));
    cluster.settle();
    assert_eq!(cluster.nodes("web"), "b b b");
    cluster.start("web", web(200));
    assert_eq!((cluster.current("web"), used(&cluster.state).memory_mb), (3, 600));
    cluster.start("web", web(201));
    assert_eq!((cluster.current("web"), cluster.live("web").len()), (0, 3));
}

#[test]
fn a_share_is_free_for_other_work_only_once_its_allocation_has_ended() {
    let mut cluster = Cluster::of("a");
    limit_memory(&mut cluster, 100);
    cluster.start("old", json!({}));
    cluster.stop("old", false);
    cluster.run("new", json!({}));
    assert_eq!(cluster.queued("new"), 1);
    cluster.settle();
    assert_eq!(cluster.live("new").len(), 1);
}

#[test]
fn a_group_that_grows_waits_for_another_that_shrinks_to_stop() {
    let mut cluster = Cluster::of("a");
    limit_memory(&mut cluster, 100);
    let submit = |cluster: &mut Cluster, sizes: [u32; 2]| {
        let [mut job, other] = [("a", sizes[0]), ("b", sizes[1])].map(|(name, mb)| {
            Job::clone(&job("web", json!({"Group": {"Name": name}, "Task": memory(mb)})))
        });
        job.task_groups.extend(other.task_groups);
        let (job, source, preserve) = (job.into(), None, None);
        let (enforce_index, eval_priority) = (None, None);
        let applied = cluster.apply(Command::RegisterJob {
            job,
            source,
            enforce_index,
            eval_priority,
            preserve,
        });
        let eval = cluster.state.eval(applied.evals[0]).unwrap();
        let (state, in_flight) = (&cluster.state, crate::InFlight::default());
        let plan = crate::schedule(state, &in_flight, eval, cluster.now, state.index()).plan;
        cluster.commit(plan);
    };
    submit(&mut cluster, [90, 10]);
    cluster.settle();
    submit(&mut cluster, [10, 90]);
    assert_eq!(used(&cluster.state).memory_mb, 20);
    cluster.settle();
    assert_eq!((cluster.current("web"), used(&cluster.state).memory_mb), (2, 100));
}

#[test]
fn plans_for_two_namespaces_cannot_both_take_the_last_of_their_quota() {
    let mut cluster = Cluster::of("a b");
    limit_memory(&mut cluster, 150);
    put_namespace(&mut cluster, "other", json!({"Quota": "q"}));
    let evals = ["default", "other"].map(|it| cluster.submit("web", json!({"Namespace": it})));
    let plans = evals.map(|eval| cluster.plan(eval));
    let mut check = PlanCheck::new(&cluster.state);
    assert_eq!(plans.clone().map(|plan| check.admit(plan).1.len()), [0, 1]);
    assert_eq!(cluster.apply(Command::ApplyPlans(plans.into())).void_plans, [1]);
    let refusal = cluster.try_apply(Command::Quota(QuotaCommand::Delete(vec!["q".into()])));
    assert_eq!(refusal.unwrap_err(), r#"quota "q" is in use by namespace "default""#);
}

#[test]
fn freed_quota_goes_to_the_jobs_that_wait_in_their_order() {
    let (mut cluster, mut broker) = (Cluster::of("a b c"), Broker::default());
    limit_memory(&mut cluster, 200);
    cluster.start("old", batch(200));
    for (id, mb) in [("a-large", 300), ("b", 100), ("c", 100), ("d", 100)] {
        cluster.submit(id, batch(mb));
    }
    broker.schedule(&mut cluster);
    let blocked_at = Some(cluster.state.index());
    finish(&mut cluster, "old.g[0]");
    assert_eq!(broker.woken_ids(&cluster), "b c");

    let newcomer = cluster.submit("newcomer", batch(200));
    let waiting = [key("a-large"), key("b")];
    let ahead = waiting.iter().map(|job| WaitingJob { job, priority: 50, blocked_at });
    assert_eq!(yields_to(&cluster.state, &cluster.plan(newcomer), 50, ahead), Some(&key("b")));
}

#[test]
fn a_job_keeps_its_turn_when_its_quota_is_lifted() {
    let mut cluster = Cluster::of("a");
    limit_memory(&mut cluster, 100);
    cluster.start("first", batch(700));
    let blocked_at = Some(cluster.state.index());
    put_namespace(&mut cluster, "default", json!({}));

    let newcomer = cluster.submit("newcomer", batch(400));
    let first = key("first");
    let ahead = [WaitingJob { job: &first, priority: 50, blocked_at }].into_iter();
    assert_eq!(yields_to(&cluster.state, &cluster.plan(newcomer), 50, ahead), Some(&first));
}

#[test]
fn host_volumes_count_for_the_most_that_they_may_take() {
    use drover_storage::HostVolumeCommand::{Add, Remove, Update};
    let mut cluster = Cluster::of("a");
    let node = cluster.node_id("a");
    let volume = |n: u128, field: &str, bytes: i64| {
        let id = HostVolumeId::from_bits(n);
        from_json(
            json!({"ID": id, "Name": id, "Namespace": "default", "NodeID": node, field: bytes}),
        )
        .unwrap()
    };
    let refusal = |cluster: &mut Cluster, command| {
        cluster.try_apply(Command::HostVolume(command)).err().unwrap_or_default()
    };
    assert_eq!(refusal(&mut cluster, Add(volume(1, "CapacityBytes", 6 << 20))), "");
    limit(&mut cluster, json!({"Storage": {"HostVolumesMB": 10}}));
    let over = "host_volumes exhausted (11 needed > 10 limit): 1 MB over quota q";
    assert_eq!(refusal(&mut cluster, Add(volume(2, "RequestedCapacityMaxBytes", 5 << 20))), over);
    assert_ne!(refusal(&mut cluster, Add(volume(2, "CapacityBytes", i64::MAX))), "");
    assert_eq!(refusal(&mut cluster, Add(volume(2, "RequestedCapacityMinBytes", 4 << 20))), "");
    assert_eq!(refusal(&mut cluster, Update(volume(2, "CapacityBytes", 5 << 20))), over);
    assert_eq!(refusal(&mut cluster, Remove(HostVolumeId::from_bits(1))), "");
    assert_eq!(used(&cluster.state).storage.host_volumes_mb, 4);
    limit(&mut cluster, json!({"Storage": {"HostVolumesMB": -1}}));
    assert_ne!(refusal(&mut cluster, Add(volume(3, "CapacityBytes", 0))), "");
}
