use super::deployment::release;
use super::*;
use crate::dry_run;

#[test]
fn a_dry_run_counts_the_first_step_and_says_what_forces_it() {
    let (in_place, destructive) = ("in-place update", "create/destroy update");
    let env = || json!({"Task": {"Env": {"A": "b"}}});
    for (change, updates, forces, fits) in [
        (json!({}), json!({"ignore": 3}), "", true),
        (json!({"Count": 5}), json!({"create": 2, in_place: 3}), "create", true),
        (json!({"Count": 1}), json!({"destroy": 2, in_place: 1}), "destroy", true),
        (json!({"Count": 12}), json!({"create": 9, in_place: 3}), "create", false),
        (json!({"Task": {"KillTimeout": 9}}), json!({in_place: 3}), in_place, true),
        (env(), json!({destructive: 1, "ignore": 2}), destructive, true),
        (
            merged(env(), json!({"Update": {"Canary": 2}})),
            json!({"canary": 2, "ignore": 3}),
            destructive,
            true,
        ),
        (json!({"Task": memory(2000)}), json!({destructive: 1, "ignore": 3}), destructive, false),
    ] {
        let mut cluster = Cluster::of("a");
        cluster.start("web", release(0, json!({})));
        let job = job("web", merged(release(0, json!({})), change.clone()));
        let run = dry_run(&cluster.state, job, cluster.now, 0).unwrap();

        let group = &run.diff.task_groups[0];
        assert_eq!(json!(group.updates), updates, "{change}");
        let of_fields = group.own.fields.iter().flat_map(|field| &field.annotations);
        let said = String::from_iter(of_fields.chain(&group.tasks[0].annotations).cloned());
        assert_eq!(said.trim_start_matches("forces "), forces, "{change}");
        assert_eq!((run.failed_groups.is_empty(), run.created_evals.is_empty()), (fits, fits));
    }
}

#[test]
fn a_dry_run_covers_more_than_one_plan_holds() {
    let mut cluster = Cluster::of("");
    let (cpu, memory, disk) = ("CpuShares", "MemoryMB", "DiskMB");
    let vast =
        json!({"Cpu": {cpu: 9_000_000}, "Memory": {memory: 9_000_000}, "Disk": {disk: 9_000_000}});
    cluster.node("a", json!({"NodeResources": vast}));
    let count = crate::MAX_PLACEMENTS as u32 + 1;
    let run = dry_run(&cluster.state, job("web", json!({"Count": count})), cluster.now, 0).unwrap();
    assert_eq!((run.updates["g"].place, run.failed_groups.len()), (count, 0));
}

#[test]
fn a_dry_run_names_what_would_be_preempted() {
    let mut cluster = Cluster::of("a");
    cluster.configure(json!({"PreemptionConfig": {"SystemSchedulerEnabled": true}}));
    cluster.start("web", json!({"Task": memory(1000)}));
    let agent = job("agent", json!({"Type": "system", "Priority": 90}));
    let run = dry_run(&cluster.state, agent, cluster.now, 0).unwrap();
    assert_eq!((run.updates["g"].preemptions, run.preempted), (1, cluster.live("web")));
}
