use std::sync::Arc;

use drover_storage::{CsiCommand, RestoreStep};

use super::*;
use crate::drain::WaitReason;
use crate::{Blocked, InFlight, jobs_to_wake, schedule};

const SINGLE: &str = "single-node-writer";

/// A node with a healthy monolith. `changes` is laid over its `NodeInfo`.
fn with_plugin(changes: Value) -> Value {
    let instance = json!({"Healthy": true, "RequiresControllerPlugin": true});
    let node = merged(instance.clone(), json!({"NodeInfo": merged(json!({"ID": "n"}), changes)}));
    json!({"CSINodePlugins": {"disks": node}, "CSIControllerPlugins": {"disks": instance}})
}

fn cluster_of(nodes: &str) -> Cluster {
    let mut cluster = Cluster::of("");
    nodes.split(' ').for_each(|name| cluster.node(name, with_plugin(json!({}))));
    cluster
}

fn mounting(changes: Value) -> Value {
    let volume = json!({"Type": "csi", "Source": "data", "AccessMode": SINGLE, "AttachmentMode": "file-system"});
    json!({"Group": {"Volumes": {"v": merged(volume, changes)}}})
}

fn volume_key(id: &str) -> CsiVolumeKey {
    CsiVolumeKey::new(&"default".into(), id)
}

impl Cluster {
    fn csi(&mut self, command: CsiCommand) -> Result<(), String> {
        self.try_apply(Command::Csi(command)).map(drop)
    }

    fn csi_volume(&mut self, id: &str, mode: &str, changes: Value) {
        let capability = json!({"AccessMode": mode, "AttachmentMode": "file-system"});
        let volume = json!({"ID": id, "Namespace": "default", "PluginID": "disks", "RequestedCapabilities": [capability]});
        self.csi(CsiCommand::PutVolume(from_json(merged(volume, changes)).unwrap())).unwrap();
    }

    fn claim_data(&mut self, alloc: AllocId) -> Result<(), String> {
        let key = (volume_key("data"), alloc);
        self.csi(CsiCommand::Claim { key, attached_to: Some("n".to_owned()) })
    }

    /// Starts a job of one allocation, which claims `data`.
    fn start_holder(&mut self, id: &str) -> AllocId {
        self.start(id, mounting(json!({})));
        let alloc = self.live(id)[0].id;
        self.claim_data(alloc).unwrap();
        alloc
    }

    fn release_due_claims(&mut self) {
        for key in Vec::from_iter(self.state.due_csi_claims().map(|claim| claim.key())) {
            self.csi(CsiCommand::MarkUnmounted(key.clone())).unwrap();
            self.csi(CsiCommand::Release(key)).unwrap();
        }
    }

    /// What the leader remembers of a job that cannot be placed.
    fn block(&mut self, id: &str, changes: Value) -> Blocked {
        let eval = self.submit(id, changes);
        let eval = self.state.eval(eval).unwrap();
        let scheduled =
            schedule(&self.state, &InFlight::default(), eval, self.now, self.state.index());
        self.commit(scheduled.plan);
        assert_eq!(self.queued(id), 1);
        scheduled.blocked
    }

    fn wakes(&self, id: &str, blocked: &Blocked) -> bool {
        !jobs_to_wake(&self.state, [(&key(id), blocked)].into_iter()).is_empty()
    }

    fn explained(&self, id: &str) -> String {
        json!(crate::explain(&self.state, self.state.job(&key(id)).unwrap())).to_string()
    }
}

#[test]
fn each_reason_that_a_volume_cannot_be_mounted_is_reported() {
    let zone = |name: &str| json!({"Segments": {"zone": name}});
    let unhealthy = |role: &str| json!({role: {"disks": {"Healthy": false}}});
    let in_b = with_plugin(json!({"AccessibleTopology": zone("b")}));
    let plain = || with_plugin(json!({}));
    for (node, mode, volume, expected) in [
        (plain(), SINGLE, json!({"Namespace": "other"}), "missing CSI Volume data"),
        (json!({}), SINGLE, json!({}), "CSI plugin disks is missing"),
        (merged(plain(), unhealthy("CSINodePlugins")), SINGLE, json!({}), "is unhealthy"),
        (merged(plain(), unhealthy("CSIControllerPlugins")), SINGLE, json!({}), "is unschedulable"),
        (in_b, SINGLE, json!({"Topologies": [zone("a")]}), "topology"),
        (plain(), "multi-node-reader-only", json!({}), "is read-only"),
    ] {
        let mut cluster = cluster_of("a");
        cluster.apply(Command::PutNamespaces(vec![from_json(json!({"Name": "other"})).unwrap()]));
        cluster.csi_volume("data", mode, volume);
        cluster.node("a", node);
        let eval = json!(cluster.run("db", mounting(json!({})))).to_string();
        assert!(eval.contains(expected) && cluster.live("db").is_empty(), "{expected}: {eval}");
    }
}

#[test]
fn each_slot_goes_where_its_own_volume_is_and_a_node_takes_only_so_many() {
    let mut cluster = Cluster::of("");
    for (name, slot) in [("a", 1), ("b", 0)] {
        let zone = json!({"Segments": {"zone": name}});
        cluster.node(name, with_plugin(json!({"AccessibleTopology": zone, "MaxVolumes": 1})));
        cluster.csi_volume(&format!("data[{slot}]"), SINGLE, json!({"Topologies": [zone]}));
    }
    let job = merged(mounting(json!({"PerAlloc": true})), json!({"Count": 2}));
    cluster.start("db", job.clone());
    assert_eq!(["db.g[0]", "db.g[1]"].map(|it| cluster.alloc(it).node_name.clone()), ["b", "a"]);

    cluster.csi_volume("data", SINGLE, json!({}));
    cluster.run("more", mounting(json!({})));
    assert!(cluster.explained("more").contains("has all the volumes that CSI plugin disks allows"));
    cluster.start("db", merged(job, json!({"Task": {"Env": {"V": "2"}}})));
    assert_eq!(cluster.current("db"), 2, "a volume that the node has already does not count");
}

#[test]
fn a_job_wakes_when_its_volume_is_made_or_released_and_for_no_other() {
    let mut cluster = cluster_of("a b");
    let blocked = cluster.block("db", mounting(json!({})));
    cluster.csi_volume("other", SINGLE, json!({}));
    assert!(!cluster.wakes("db", &blocked));
    cluster.csi_volume("data", SINGLE, json!({}));
    assert!(cluster.wakes("db", &blocked));
    let holder = cluster.start_holder("db");

    let blocked = cluster.block("rival", mounting(json!({})));
    let held = format!("which job db holds with allocation {holder:.8} on");
    assert!(cluster.explained("rival").contains(&held));
    cluster.stop("db", false);
    cluster.settle();
    assert!(cluster.explained("rival").contains("until that node has unmounted it"));
    assert!(!cluster.wakes("rival", &blocked));
    cluster.release_due_claims();
    assert!(cluster.wakes("rival", &blocked));
}

#[test]
fn a_second_id_for_the_same_storage_gives_no_second_writer() {
    let mut cluster = cluster_of("a b");
    cluster.csi_volume("data", SINGLE, json!({"ExternalID": "disk"}));
    cluster.csi_volume("alias", SINGLE, json!({"ExternalID": "disk"}));
    cluster.start_holder("db");
    let blocked = cluster.block("rival", mounting(json!({"Source": "alias"})));
    cluster.stop("db", false);
    cluster.settle();
    cluster.release_due_claims();
    assert!(cluster.wakes("rival", &blocked));
}

#[test]
fn a_system_job_is_evaluated_when_its_volume_can_be_mounted() {
    let mut cluster = cluster_of("a");
    cluster.start("agent", merged(mounting(json!({})), json!({"Type": "system"})));
    cluster.csi_volume("data", SINGLE, json!({}));
    cluster.schedule();
    assert_eq!(cluster.nodes("agent"), "a");
}

#[test]
fn a_replacement_is_placed_and_gets_the_claim_only_after_each_step_of_the_release() {
    let mut cluster = cluster_of("a b");
    cluster.csi_volume("data", SINGLE, json!({}));
    let old = cluster.start_holder("db");
    cluster.claim_data(old).expect("a claim can be repeated");
    cluster.run("db", merged(mounting(json!({})), json!({"Task": {"Env": {"V": "2"}}})));
    let (new, claim) = (cluster.live("db")[0].id, (volume_key("data"), old));
    assert!(cluster.explained("db").contains("db.g[0] waits for CSI volume data, which job db"));

    cluster.csi(CsiCommand::Release(claim.clone())).unwrap();
    assert_eq!(cluster.state.due_csi_claims().count(), 0, "it is only told to stop");
    let remove = |force| CsiCommand::RemoveVolume { volume: volume_key("data"), force };
    assert!(cluster.csi(remove(true)).unwrap_err().starts_with("volume in use"));
    cluster.report(old, ClientStatus::Complete);
    for step in [CsiCommand::MarkUnmounted(claim.clone()), CsiCommand::Release(claim)] {
        assert!(cluster.claim_data(new).unwrap_err().starts_with("volume max claims reached"));
        assert!(cluster.csi(remove(false)).is_err());
        cluster.csi(step.clone()).and_then(|()| cluster.csi(step)).unwrap();
    }
    assert!(cluster.claim_data(old).unwrap_err().contains("has ended"));
    let volume = cluster.state.csi_volume(&volume_key("data")).unwrap();
    assert_eq!((volume.is_claimed(), volume.access_mode.known()), (false, None));
    cluster.claim_data(new).unwrap();
}

#[test]
fn a_claim_needs_a_job_that_asks_for_the_volume_and_outlasts_a_node_that_is_waited_for() {
    let mut cluster = cluster_of("a");
    cluster.csi_volume("data", SINGLE, json!({}));
    cluster.start("web", json!({}));
    assert!(cluster.claim_data(cluster.live("web")[0].id).unwrap_err().contains("denied"));

    let patient = json!({"Group": {"Disconnect": {"LostAfter": Span::hours(1)}}});
    cluster.start("db", merged(mounting(json!({})), patient));
    cluster.claim_data(cluster.live("db")[0].id).unwrap();
    cluster.set_status("a", NodeStatus::Down);
    cluster.schedule();
    assert_eq!(cluster.state.due_csi_claims().count(), 0);
    cluster.wait(Span::hours(2));
    cluster.collect(Default::default());
    let due = Vec::from_iter(cluster.state.due_csi_claims().map(|it| it.attached_to.clone()));
    assert_eq!((cluster.state.node_count(), due), (0, vec![Some("n".to_owned())]));
}

#[test]
fn a_restore_keeps_the_claims_that_stood_before_it() {
    let mut cluster = cluster_of("a b");
    cluster.csi_volume("data", SINGLE, json!({}));
    let first = cluster.start_holder("db");
    let (index, rows) = (cluster.state.index(), Vec::from_iter(cluster.state.rows()));
    cluster.stop("db", true);
    cluster.settle();
    cluster.release_due_claims();
    let second = cluster.start_holder("other");

    for step in [RestoreStep::Begin { index }, RestoreStep::Rows(rows), RestoreStep::Finish] {
        cluster.apply(Command::Restore(step));
    }
    assert_eq!(Vec::from_iter(cluster.state.due_csi_claims().map(|it| it.alloc_id)), [second]);
    assert!(cluster.claim_data(first).is_err());
    cluster.release_due_claims();
    cluster.claim_data(first).unwrap();
}

#[test]
fn a_restore_does_not_revive_an_allocation_whose_volume_was_taken_away() {
    let mut cluster = cluster_of("a");
    cluster.csi_volume("data", SINGLE, json!({}));
    let holder = cluster.start_holder("db");
    let (index, rows) = (cluster.state.index(), Vec::from_iter(cluster.state.rows()));
    cluster.set_status("a", NodeStatus::Down);
    cluster.schedule();
    cluster.release_due_claims();

    for step in [RestoreStep::Begin { index }, RestoreStep::Rows(rows), RestoreStep::Finish] {
        cluster.apply(Command::Restore(step));
    }
    cluster.schedule();
    assert!(cluster.why_stopped(holder).contains("lost its volume"));
    cluster.claim_data(cluster.live("db")[0].id).unwrap();
}

fn plugin_job(kind: &str) -> Value {
    json!({"Type": kind, "Task": {"CSIPluginConfig": {"ID": "disks", "Type": "monolith"}}})
}

#[test]
fn a_plugin_is_listed_while_a_job_a_node_or_a_volume_needs_it() {
    let mut cluster = Cluster::of("a b");
    let counts = |cluster: &Cluster| {
        let plugin = cluster.state.csi_plugin(&"disks".into()).map(Arc::as_ref);
        plugin.map(|it| (it.nodes_healthy, it.nodes_expected, it.controller_required))
    };
    cluster.start("plugin", plugin_job("system"));
    assert_eq!(counts(&cluster), Some((0, 2, false)));
    cluster.node("a", with_plugin(json!({})));
    assert_eq!(counts(&cluster), Some((1, 2, true)));
    cluster.csi_volume("data", SINGLE, json!({}));
    cluster.stop("plugin", true);
    assert_eq!(counts(&cluster), Some((1, 1, true)));
    cluster.set_status("a", NodeStatus::Down);
    assert_eq!(counts(&cluster), Some((0, 0, true)));
    cluster.csi(CsiCommand::RemoveVolume { volume: volume_key("data"), force: false }).unwrap();
    assert_eq!(counts(&cluster), None);
}

#[test]
fn a_drain_stops_plugins_once_the_volumes_are_released_or_soon_after_its_deadline() {
    for (kind, deadline, is_released) in
        [("service", 0, true), ("system", 0, true), ("system", -1, true), ("system", -1, false)]
    {
        let mut cluster = cluster_of("a");
        cluster.start("plugin", plugin_job(kind));
        cluster.csi_volume("data", SINGLE, json!({}));
        cluster.start_holder("db");
        cluster.drain("a", json!({"Deadline": deadline}));
        cluster.settle();
        let waiting = Vec::from_iter(cluster.review_drains().waiting.iter().map(|it| it.reason));
        assert_eq!((cluster.live("db").len(), waiting), (0, vec![WaitReason::PluginsLast]));

        if is_released {
            cluster.release_due_claims()
        } else {
            cluster.pass(Span::mins(2))
        }
        cluster.settle();
        assert_eq!((cluster.live("plugin").len(), cluster.state.draining_nodes().count()), (0, 0));
    }
}
