use super::*;
use crate::PlanCheck;

fn preempting(nodes: &str) -> Cluster {
    let mut cluster = Cluster::of(nodes);
    cluster.configure(json!({"PreemptionConfig": {"ServiceSchedulerEnabled": true}}));
    cluster
}

fn sized(priority: i32, mb: u32) -> Value {
    json!({"Priority": priority, "Task": memory(mb)})
}

fn evicted(cluster: &Cluster) -> String {
    let evicted = cluster.state.allocs(..).filter(|a| a.desired_status == DesiredStatus::Evict);
    let mut jobs = Vec::from_iter(evicted.map(|alloc| &*alloc.job_id));
    jobs.sort();
    jobs.join(" ")
}

#[test]
fn only_the_least_important_and_only_as_many_as_needed_are_evicted() {
    let with = |more: Value| merged(sized(10, 100), more);
    let core = || resources(json!({"Cores": 1}));
    let gpu = || resources(json!({"Devices": [{"Name": "gpu"}]}));
    // The residents are named a, b, c and so on.
    for (residents, asked, victims) in [
        (vec![sized(10, 500)], sized(50, 500), ""),
        (vec![sized(40, 1000)], sized(50, 100), "a"),
        (vec![sized(41, 1000)], sized(50, 100), "waits"),
        (vec![sized(10, 500), sized(90, 500)], sized(50, 600), "waits"),
        (vec![sized(30, 500), sized(10, 250), sized(20, 250)], sized(50, 500), "b c"),
        (vec![sized(30, 800), sized(10, 200)], sized(50, 500), "a"),
        (vec![sized(10, 100), sized(10, 100), sized(10, 200), sized(10, 600)], sized(50, 200), "c"),
        (vec![sized(10, 600), sized(10, 400)], merged(sized(50, 200), json!({"Count": 2})), "b"),
        (vec![sized(5, 100), with(static_port(80))], static_port(80), "b"),
        (vec![sized(5, 100), with(core())], core(), "b"),
        (vec![sized(5, 100), with(gpu())], gpu(), "b"),
        (vec![sized(10, 1000)], constraint("a", "=", "b"), "waits"),
    ] {
        let mut cluster = preempting("");
        let cpu = json!({"TotalCpuCores": 4, "ReservableCpuCores": [0]});
        cluster.node(
            "n",
            json!({"NodeResources": {"Cpu": cpu, "Devices": [gpus("x", "1", json!({}))]}}),
        );
        for (resident, name) in residents.iter().zip('a'..) {
            cluster.start(&name.to_string(), resident.clone());
        }
        cluster.start("web", asked.clone());
        let waits = if cluster.queued("web") > 0 { "waits" } else { "" };
        assert_eq!(evicted(&cluster) + waits, victims, "{residents:?} {asked}");
    }
}

#[test]
fn each_type_of_job_has_its_own_switch() {
    let kinds = [
        ("service", "Service"),
        ("batch", "Batch"),
        ("system", "System"),
        ("sysbatch", "SysBatch"),
    ];
    for (kind, _) in kinds {
        for (enabled, switch) in kinds {
            let mut cluster = Cluster::of("a");
            cluster.start("low", sized(10, 1000));
            cluster.start("high", json!({"Type": kind}));
            cluster.configure(
                json!({"PreemptionConfig": {format!("{switch}SchedulerEnabled"): true}}),
            );
            cluster.settle();
            assert_eq!(
                cluster.live("high").len(),
                usize::from(kind == enabled),
                "{kind} {enabled}"
            );
        }
    }
}

#[test]
fn free_room_comes_first_and_then_the_node_with_the_least_to_lose() {
    let mut cluster = preempting("a b c");
    for (id, priority) in [("mid", 30), ("low", 10)] {
        cluster.start(id, sized(priority, 1000));
    }
    for (count, expected) in [(1, ""), (2, "low"), (3, "low mid")] {
        cluster.start("web", merged(sized(50, 1000), json!({"Count": count})));
        assert_eq!(evicted(&cluster), expected);
    }
}

#[test]
fn a_victim_names_its_evictor_and_is_placed_again_when_there_is_room() {
    for kind in ["service", "batch"] {
        let mut cluster = preempting("a");
        cluster.start("low", merged(sized(10, 1000), json!({"Type": kind})));
        let victim = cluster.alloc("low.g[0]").id;
        cluster.start("web", json!({}));
        let (evictor, victim) =
            (cluster.alloc("web.g[0]"), cluster.state.alloc(victim).unwrap().clone());
        assert_eq!(evictor.preempted_allocations, [victim.id]);
        assert_eq!(victim.preempted_by_allocation, evictor.id);
        assert_eq!(victim.desired_description, format!("Preempted by alloc ID {}", evictor.id));
        assert!(
            cluster.state.job_evals(&key("low")).any(|e| e.triggered_by == Trigger::Preemption)
        );
        assert_eq!(cluster.queued("low"), 1);
        cluster.node("b", json!({}));
        cluster.settle();
        assert_eq!(cluster.nodes("low"), "b");
    }
}

#[test]
fn nothing_is_evicted_for_room_that_is_being_freed() {
    let mut cluster = preempting("a b");
    cluster.start("low", sized(10, 1000));
    cluster.start("leaving", sized(90, 1000));
    let leaving = cluster.alloc("leaving.g[0]").id;
    cluster.stop("leaving", false);
    cluster.schedule();
    cluster.run("web", sized(50, 1000));
    assert_eq!(evicted(&cluster), "");
    assert_eq!(cluster.alloc("web.g[0]").preempted_allocations, [leaving]);
}

#[test]
fn two_plans_cannot_both_take_one_victims_room() {
    let mut cluster = preempting("a");
    cluster.start("low", sized(10, 1000));
    let evals = ["first", "second"].map(|id| cluster.submit(id, sized(50, 600)));
    let [first, second] = evals.map(|eval| cluster.plan(eval));
    let mut check = PlanCheck::new(&cluster.state);
    assert_eq!((check.admit(first).1.len(), check.admit(second).1.len()), (0, 1));
}

#[test]
fn an_update_evicts_on_its_own_node_though_the_one_before_it_could_not() {
    for (bad, good) in [("a", "b"), ("b", "a")] {
        let mut cluster = preempting("a b");
        let web = |mb| merged(sized(50, mb), json!({"Count": 2, "Update": {"MaxParallel": 0}}));
        cluster.start("web", web(600));
        for (node, priority) in [(bad, 90), (good, 10)] {
            let here = constraint("${node.unique.name}", "=", node);
            cluster.start(node, merged(sized(priority, 400), here));
        }
        cluster.start("web", web(700));
        assert_eq!((evicted(&cluster), cluster.current("web")), (good.to_owned(), 1));
    }
}
