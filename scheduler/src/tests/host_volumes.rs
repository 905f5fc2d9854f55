use drover_storage::HostVolumeCommand;

use super::*;
use crate::collect::Thresholds;
use crate::{Blocked, InFlight, PlanCheck, jobs_to_wake, node_for_host_volume, schedule};

const SINGLE_WRITER: &str = "single-node-single-writer";

impl Cluster {
    /// Gives a node a volume named `data`, which it has yet to report.
    fn add_volume(&mut self, node: &str, changes: Value) -> HostVolumeId {
        let id = HostVolumeId::from_bits(self.state.index().into());
        let modes = json!([{"AccessMode": "single-node-writer"}, {"AccessMode": SINGLE_WRITER}]);
        let volume = json!({
            "ID": id, "Name": "data", "Namespace": "default", "NodeID": self.node_id(node),
            "HostPath": "/data", "RequestedCapabilities": modes,
        });
        let volume = from_json(merged(volume, changes)).unwrap();
        self.change_volume(HostVolumeCommand::Add(volume)).unwrap();
        id
    }

    fn report_volume(&mut self, node: &str, id: HostVolumeId) {
        self.node(node, json!({"HostVolumes": {"data": {"ID": id, "Path": "/data"}}}));
    }

    fn with_volumes(nodes: &str) -> Self {
        let mut cluster = Self::of(nodes);
        for node in nodes.split(' ') {
            let id = cluster.add_volume(node, json!({}));
            cluster.report_volume(node, id);
        }
        cluster
    }

    fn change_volume(&mut self, command: HostVolumeCommand) -> Result<(), String> {
        self.try_apply(Command::HostVolume(command)).map(drop)
    }

    fn volume_of(&self, alloc: &str) -> HostVolumeId {
        self.alloc(alloc).host_volume_mounts[0].volume
    }

    fn claims(&self, job: &str) -> Vec<VolumeClaimId> {
        self.state.job_volume_claims(&key(job)).map(|claim| claim.id).collect()
    }

    /// What `job explain` holds against each node.
    fn obstacles(&self, job: &str) -> String {
        let explanation = crate::explain(&self.state, self.state.job(&key(job)).unwrap());
        Vec::from_iter(explanation.groups[0].closest.iter().map(|it| it.lacks.join("; ")))
            .join("\n")
    }
}

fn using(request: Value) -> Value {
    json!({"Group": {"Volumes": {"v": merged(json!({"Type": "host", "Source": "data"}), request)}}})
}

fn single_writer() -> Value {
    using(json!({"AccessMode": SINGLE_WRITER}))
}

fn sticky(count: u32) -> Value {
    merged(using(json!({"AccessMode": SINGLE_WRITER, "Sticky": true})), json!({"Count": count}))
}

fn release(job: Value, number: u32) -> Value {
    merged(job, json!({"Meta": {"release": number.to_string()}}))
}

#[test]
fn a_volume_must_be_ready_in_the_namespace_and_have_the_modes() {
    let any = || json!({});
    let reads = json!({"RequestedCapabilities": [{"AccessMode": "single-node-reader-only"}]});
    let lacks_modes = "has host volume data without the modes asked for";
    for (volume, request, obstacle) in [
        (any(), any(), ""),
        (json!({"Namespace": "team"}), any(), "lacks host volume data"),
        (json!({"HostPath": ""}), any(), "has host volume data pending"),
        (any(), json!({"AttachmentMode": "block-device"}), lacks_modes),
        (any(), json!({"ReadOnly": true}), lacks_modes),
        (reads.clone(), json!({"ReadOnly": true}), ""),
        (reads, json!({"AccessMode": "single-node-reader-only"}), lacks_modes),
    ] {
        let mut cluster = Cluster::of("a");
        cluster.apply(Command::PutNamespaces(vec![from_json(json!({"Name": "team"})).unwrap()]));
        let id = cluster.add_volume("a", volume);
        cluster.report_volume("a", id);
        cluster.run("db", using(request.clone()));
        assert_eq!(cluster.obstacles("db"), obstacle, "{request}");
        assert_eq!(cluster.live("db").len(), usize::from(obstacle.is_empty()), "{request}");
    }
}

#[test]
fn a_volume_that_becomes_ready_wakes_the_jobs_that_lack_it() {
    let mut cluster = Cluster::of("a");
    let id = cluster.add_volume("a", json!({"HostPath": ""}));
    cluster.report_volume("a", id);
    cluster.start("agent", merged(using(json!({})), json!({"Type": "system"})));
    let eval = cluster.submit("db", using(json!({})));
    let eval = cluster.state.eval(eval).unwrap();
    let scheduled = schedule(&cluster.state, &InFlight::default(), eval, cluster.now, 0);
    cluster.commit(scheduled.plan);
    let woken = |cluster: &Cluster, blocked: &Blocked| {
        jobs_to_wake(&cluster.state, [(&key("db"), blocked)].into_iter()).len()
    };
    assert_eq!(woken(&cluster, &scheduled.blocked), 0);

    let volume = HostVolume::clone(cluster.state.host_volume(id).unwrap());
    let made = HostVolume { host_path: "/data".into(), ..volume };
    cluster.change_volume(HostVolumeCommand::Update(made.into())).unwrap();
    assert_eq!(woken(&cluster, &scheduled.blocked), 1);
    cluster.settle();
    assert_eq!([cluster.nodes("db"), cluster.nodes("agent")], ["a", "a"]);
}

#[test]
fn a_volumes_state_follows_its_node() {
    use HostVolumeState::*;
    let mut cluster = Cluster::of("a");
    let (id, node) = (cluster.add_volume("a", json!({})), cluster.node_id("a"));
    let state = |cluster: &Cluster| cluster.state.host_volume(id).unwrap().state;
    assert_eq!(state(&cluster), Pending);
    cluster.report_volume("a", id);
    assert_eq!(state(&cluster), Ready);
    cluster.set_status("a", NodeStatus::Down);
    assert_eq!(state(&cluster), Unavailable);
    cluster.set_status("a", NodeStatus::Ready);
    assert_eq!(state(&cluster), Ready);
    cluster.node("a", json!({}));
    assert_eq!(state(&cluster), Unavailable);
    cluster.report_volume("a", id);
    cluster.apply(Command::DeregisterNodes(vec![node]));
    assert_eq!(state(&cluster), Unavailable);
}

#[test]
fn a_volume_that_was_taken_for_static_stays_so() {
    let mut cluster = Cluster::of("");
    cluster.node("a", json!({"HostVolumes": {"data": {"Path": "/data"}}}));
    cluster.report_volume("a", HostVolumeId::MAX);
    cluster.start("db", using(json!({})));
    assert_eq!(cluster.nodes("db"), "a");
}

#[test]
fn a_single_writer_shares_its_volume_with_readers_alone() {
    let reader = || using(json!({"AccessMode": SINGLE_WRITER, "ReadOnly": true}));
    let writer = || using(json!({}));
    for (first, second, both_run) in [
        (writer(), writer(), true),
        (single_writer(), reader(), true),
        (reader(), single_writer(), true),
        (single_writer(), single_writer(), false),
        (single_writer(), writer(), false),
        (writer(), single_writer(), false),
        (writer(), merged(single_writer(), json!({"Type": "system"})), false),
    ] {
        let mut cluster = Cluster::with_volumes("a");
        cluster.start("first", first);
        cluster.start("second", second);
        assert_eq!(cluster.live("second").len(), usize::from(both_run));
        assert_eq!(
            cluster.obstacles("second").contains("writer on host volume data: first.g[0]"),
            !both_run
        );

        // A writer counts until its client has stopped it.
        cluster.stop("first", false);
        cluster.schedule();
        assert_eq!(cluster.live("second").len(), usize::from(both_run));
        cluster.settle();
        assert_eq!(cluster.nodes("second"), "a");
    }
}

#[test]
fn a_single_writer_is_replaced_on_its_own_volume_through_quick_updates() {
    let mut cluster = Cluster::with_volumes("a");
    cluster.start("db", single_writer());
    for number in 1..=3 {
        cluster.run("db", release(single_writer(), number));
        assert_eq!(cluster.current("db"), 1);
    }
}

#[test]
fn a_plan_loses_a_volume_that_is_taken_or_deleted_meanwhile() {
    let mut cluster = Cluster::with_volumes("a");
    let evals = ["one", "two"].map(|job| cluster.submit(job, single_writer()));
    let plans = evals.map(|eval| cluster.plan(eval));
    let mut check = PlanCheck::new(&cluster.state);
    assert_eq!(plans.clone().map(|plan| check.admit(plan).1.len()), [0, 1]);

    let id = plans[0].placements[0].alloc.host_volume_mounts[0].volume;
    for (deleting, void) in [(true, vec![0, 1]), (false, vec![1])] {
        cluster.change_volume(HostVolumeCommand::SetDeleting { id, deleting }).unwrap();
        assert_eq!(cluster.apply(Command::ApplyPlans(plans.to_vec())).void_plans, void);
    }
}

#[test]
fn each_slot_of_a_sticky_group_returns_to_its_own_data() {
    let events: [Event; 4] = [
        |cluster| cluster.start("db", release(sticky(3), 1)),
        |cluster| {
            cluster.end("db.g[1]", ClientStatus::Failed);
            cluster.wait(Span::mins(1));
        },
        |cluster| {
            cluster.start("db", sticky(1));
            cluster.collect(Thresholds::default());
            cluster.start("db", sticky(3));
        },
        |cluster| {
            cluster.stop("db", false);
            cluster.settle();
            cluster.collect(Thresholds::default());
            cluster.start("db", sticky(3));
        },
    ];
    for event in events {
        let mut cluster = Cluster::with_volumes("a b c d e f g h");
        cluster.start("db", sticky(3));
        let volumes =
            |cluster: &Cluster| [0, 1, 2].map(|n| cluster.volume_of(&format!("db.g[{n}]")));
        let (before, claims, old) =
            (volumes(&cluster), cluster.claims("db"), cluster.alloc("db.g[1]"));
        event(&mut cluster);
        cluster.settle();
        assert_ne!(cluster.alloc("db.g[1]").id, old.id);
        assert_eq!((volumes(&cluster), cluster.claims("db")), (before, claims));
    }
}

#[test]
fn a_sticky_group_waits_for_its_node_until_its_claim_is_deleted() {
    let events: [fn(&mut Cluster, &str); 2] = [
        |cluster, node| cluster.set_status(node, NodeStatus::Down),
        |cluster, node| cluster.drain(node, json!({"Deadline": -1})),
    ];
    for event in events {
        let mut cluster = Cluster::with_volumes("a b");
        cluster.start("db", sticky(1));
        let (home, claim) = (cluster.nodes("db"), cluster.claims("db")[0]);
        event(&mut cluster, &home);
        cluster.settle();
        assert_eq!((cluster.live("db").len(), cluster.queued("db")), (0, 1));
        let obstacles = cluster.obstacles("db");
        assert!(obstacles.contains(&format!("claim {claim} is on host volume data of {home}")));

        let release = Command::HostVolume(HostVolumeCommand::ReleaseClaim(claim));
        assert_eq!(cluster.apply(release).evals.len(), 1);
        cluster.settle();
        assert_eq!(cluster.nodes("db"), if home == "a" { "b" } else { "a" });
        assert_eq!(cluster.claims("db").len(), 1);
    }
}

#[test]
fn a_slot_without_a_claim_takes_up_the_data_that_scaling_down_has_left() {
    let mut cluster = Cluster::with_volumes("a b c d e f g h");
    cluster.start("db", sticky(2));
    let (first, left) = (cluster.alloc("db.g[0]"), cluster.volume_of("db.g[1]"));
    cluster.start("db", sticky(1));
    let claim = first.host_volume_mounts[0].claim;
    cluster.change_volume(HostVolumeCommand::ReleaseClaim(claim)).unwrap();
    cluster.set_status(&first.node_name, NodeStatus::Down);
    cluster.settle();
    assert_eq!((cluster.volume_of("db.g[0]"), cluster.claims("db").len()), (left, 1));
}

#[test]
fn scaling_down_keeps_the_lowest_slots_even_if_they_have_failed() {
    let mut cluster = Cluster::with_volumes("a b c d");
    cluster.start("db", sticky(2));
    let (failed, home) = (cluster.alloc("db.g[0]").id, cluster.volume_of("db.g[0]"));
    cluster.report(failed, ClientStatus::Failed);
    cluster.start("db", sticky(1));
    assert!(cluster.live("db").iter().all(|alloc| alloc.slot() == Slot(0)));
    cluster.stop("db", false);
    cluster.settle();
    cluster.start("db", sticky(1));
    assert_eq!(cluster.volume_of("db.g[0]"), home);
}

#[test]
fn a_renamed_group_keeps_its_data_and_a_claimed_volume_its_path() {
    let mut cluster = Cluster::with_volumes("a b c d e f g h");
    cluster.start("db", sticky(2));
    let before = ["db.g[0]", "db.g[1]"].map(|alloc| cluster.volume_of(alloc));
    cluster.start("db", merged(sticky(2), json!({"Group": {"Name": "h"}})));
    cluster.settle();
    assert_eq!(["db.h[0]", "db.h[1]"].map(|alloc| cluster.volume_of(alloc)), before);
    assert_eq!(cluster.claims("db").len(), 2);

    cluster.stop("db", false);
    cluster.settle();
    let mut moved = HostVolume::clone(cluster.state.host_volume(before[0]).unwrap());
    moved.host_path = "/empty".to_owned();
    let refusal = cluster.change_volume(HostVolumeCommand::Update(moved.into())).unwrap_err();
    assert!(refusal.contains("has the data of db.h[0]"), "{refusal}");
}

#[test]
fn a_canary_runs_on_the_data_of_its_slot() {
    let mut cluster = Cluster::with_volumes("a b c d");
    let job = merged(using(json!({"Sticky": true})), json!({"Group": {"Update": {"Canary": 1}}}));
    cluster.start("db", job.clone());
    let home = cluster.nodes("db");
    cluster.start("db", release(job, 1));
    assert_eq!(cluster.nodes("db"), format!("{home} {home}"));
}

#[test]
fn a_volume_cannot_be_deleted_while_it_is_mounted_or_claimed() {
    let mut cluster = Cluster::with_volumes("a");
    cluster.start("db", sticky(1));
    let id = cluster.volume_of("db.g[0]");
    let delete = |cluster: &mut Cluster| {
        cluster.change_volume(HostVolumeCommand::SetDeleting { id, deleting: true })
    };
    assert!(delete(&mut cluster).unwrap_err().contains("in use by allocations"));
    let update = HostVolumeCommand::Update(cluster.state.host_volume(id).unwrap().clone());
    assert!(cluster.change_volume(update).unwrap_err().contains("in use by allocations"));
    cluster.stop("db", false);
    cluster.settle();
    assert!(delete(&mut cluster).unwrap_err().contains("has the data of db.g[0]"));
    cluster.stop("db", true);
    assert_eq!(delete(&mut cluster), Ok(()));
}

#[test]
fn an_allocation_that_outlasts_a_purge_has_its_claim_again() {
    let mut cluster = Cluster::with_volumes("a b");
    cluster.start("db", sticky(1));
    let claims = cluster.claims("db");
    cluster.stop("db", true);
    assert_eq!(cluster.claims("db"), []);
    cluster.start("db", sticky(1));
    assert_eq!(cluster.claims("db"), claims);
}

#[test]
fn a_new_volume_goes_to_a_node_that_has_the_plugin_and_lacks_the_name() {
    let mut cluster = Cluster::of("plain");
    let plugin = || json!({"Attributes": {"plugins.host_volume.mkdir.version": "1"}});
    cluster.node("taken", merged(plugin(), json!({"HostVolumes": {"data": {}}})));
    cluster.node("closed", merged(plugin(), json!({"SchedulingEligibility": "ineligible"})));
    cluster.node("free", merged(plugin(), json!({"NodePool": "disks"})));
    let place = |changes: Value| {
        let volume = from_json(merged(json!({"Name": "data", "PluginID": "mkdir"}), changes));
        let node = node_for_host_volume(&cluster.state, &volume.unwrap());
        node.map_or_else(|why| why.to_string(), |node| node.name.clone())
    };
    assert_eq!(place(json!({})), "free");
    let counts = "1 take no work, 1 lack the plugin, 0 fail a constraint, and 1 have";
    assert!(place(json!({"NodePool": "default"})).contains(counts));
    assert!(place(constraint("${meta.rack}", "=", "1")).contains("2 fail a constraint"));
}
