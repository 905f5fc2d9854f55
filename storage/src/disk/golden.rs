//! Pins the disk format: `golden/format-N.txt` is a whole database, with every kind of entry and
//! row. Each line has a column family, a key and a value, percent-encoded.
//!
//! After adding a field, a command or a row, run `UPDATE_GOLDEN=1 cargo test -p drover-storage`.
//! That refuses to lose what a file already has. Any other change needs a new `EntryVersion`.

use std::collections::BTreeSet;
use std::fs;

use drover_model::from_json;
use openraft::storage::{RaftLogStorage, RaftLogStorageExt};
use openraft::type_config::alias::VoteOf;
use openraft::{EntryPayload, StoredMembership, Vote};
use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, percent_encode};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::tests::{log_id, log_of, open};
use super::*;
use crate::testing::id;
use crate::{Command, Entry, LogId, RaftTypes, Restores};

const ESCAPED: &AsciiSet = &CONTROLS.add(b' ').add(b'%');
const UUID: &str = "01234567-89ab-cdef-0123-456789abcdef";
const OTHER_UUID: &str = "11234567-89ab-cdef-0123-456789abcdef";
const TIME: &str = "2024-05-06T07:08:09.5Z";

fn node() -> Value {
    let devices = json!({"Instances": [{}], "Attributes": {"a": {"Int": 1}}});
    let processors = json!({"Topology": {"Cores": [{"ID": 1}]}});
    json!({
        "ID": UUID, "SecretID": UUID, "Status": "ready", "Drivers": {"d": {"UpdateTime": TIME}},
        "HostVolumes": {"v": {}}, "HostNetworks": {"n": {}}, "Events": [{"Timestamp": TIME}],
        "DrainStrategy": {"Deadline": -1}, "LastDrain": {"Status": "complete"},
        "NodeResources": {"NodeNetworks": [{"Addresses": [{}]}], "Processors": processors, "Devices": [devices]},
    })
}

fn job() -> Value {
    let task = json!({"Config": {"args": [1.5]}, "Lifecycle": {}, "Resources": {"Devices": [{}]}, "Services": [{"Tags": ["a"]}]});
    json!({
        "ID": "web", "Namespace": "team", "Type": "batch", "JobModifyIndex": 3, "Unknown": true,
        "Periodic": {}, "ParameterizedJob": {}, "Payload": "eA==",
        "Constraints": [{}], "Affinities": [{"Weight": -5}], "Spreads": [{"SpreadTarget": [{}]}],
        "TaskGroups": [{
            "Tasks": [task], "Networks": [{"DynamicPorts": [{"To": -1}]}], "Volumes": {"v": {}},
            "ReschedulePolicy": {}, "Update": {}, "Migrate": {}, "Disconnect": {},
        }],
    })
}

fn alloc() -> Value {
    let task = json!({"Cpu": {"ReservedCores": [1]}, "Devices": [{"DeviceIDs": ["d"]}]});
    json!({
        "ID": UUID, "NodeID": UUID, "JobID": "web", "ClientStatus": "running",
        "PreemptedAllocations": [UUID], "PreemptedByAllocation": UUID,
        "AllocatedResources": {"Tasks": {"t": task}, "Shared": {"Ports": [{"Value": 80}]}},
        "Metrics": {"ScoreMetaData": [{"NormScore": 0.5}]}, "DeploymentStatus": {"Healthy": true},
        "TaskStates": {"t": {"Events": [{"KillReason": "x"}]}}, "RescheduleTracker": {"Events": [{}]},
    })
}

fn policy() -> Value {
    let rule = |grant| json!({"pattern": "a*", "grants": [grant]});
    json!({
        "source": {"Name": "p", "Rules": "text", "JobACL": {"JobID": "web"}},
        "rules": {
            "namespaces": [rule("read-job")], "node": "write", "operations": ["snapshot-save"],
            "variables": [{"namespace": "*", "path": rule("list")}],
        },
    })
}

fn token() -> Value {
    json!({"AccessorID": UUID, "SecretID": UUID, "Roles": [{"ID": UUID}], "ExpirationTime": TIME})
}

fn quota() -> Value {
    let resources =
        json!({"CPU": -1, "Devices": [{"Name": "gpu"}], "NodePools": [{"NodePool": "p"}]});
    json!({"spec": {"Name": "q", "Limits": [{"RegionLimit": resources}]}, "region": "global"})
}

fn auth_method() -> Value {
    let assertion = json!({"KeySource": "private_key", "PrivateKey": {"PemKey": "k"}});
    json!({
        "Name": "sso", "Type": "OIDC", "TokenLocality": "global", "MaxTokenTTL": 9, "CreateTime": TIME,
        "Config": {"OIDCClientSecret": "s", "OIDCClientAssertion": assertion, "ClockSkewLeeway": -1},
    })
}

/// New kinds go at the end, here and in `rows`.
pub(super) fn entries(version: EntryVersion) -> Vec<Entry> {
    let key = json!({"namespace": "team", "id": "web"});
    let placement = json!({"alloc": {}, "replaces": {"lost": true}});
    let commands = [
        json!({"RegisterNode": {}}),
        json!({"SetNodeStatus": {"node": UUID, "status": "down"}}),
        json!({"ExpireNode": UUID}),
        json!({"DeregisterNodes": [UUID]}),
        json!({"SetDrain": {"node": UUID, "strategy": {}}}),
        json!({"FinishDrain": {"node": UUID, "started_at": TIME, "deadline_reached": true}}),
        json!({"SetEligibility": {"node": UUID, "eligibility": "ineligible"}}),
        json!({"EvaluateNode": UUID}),
        json!({"RecordNodeEvents": {UUID: [{}]}}),
        json!({"RegisterJob": {"job": {}, "enforce_index": 3}}),
        json!({"StopJob": {"job": key, "purge": true, "no_shutdown_delay": false}}),
        json!({"EvaluateJob": {"job": key, "force_reschedule": true}}),
        json!({"ApplyPlans": [{"placements": [placement], "followups": [[UUID, UUID]]}]}),
        json!({"ReportAllocs": [{}]}),
        json!({"MigrateAllocs": {"allocs": [], "trigger": "node-drain", "no_shutdown_delay": true}}),
        json!({"RegisterServices": [{}]}),
        json!({"DeregisterService": {"namespace": "team", "id": "s"}}),
        json!({"PutNamespaces": [{}]}),
        json!({"DeleteNamespaces": ["team"]}),
        json!({"SetSchedulerConfig": {"config": {}}}),
        json!({"SetLongestTtl": 9}),
        json!({"Collect": {"jobs": [[key, 3]]}}),
        json!({"DispatchJob": {"job": key, "arguments": {"Payload": "eA=="}, "suffix": "1"}}),
        json!({"LaunchJobs": [{"job": key, "due": 9}]}),
        json!({"ForceLaunch": key}),
        json!({"PutNodePools": [{}]}),
        json!({"DeleteNodePools": ["gpu"]}),
        json!({"Acl": {"Bootstrap": {"token": {}, "reset_index": 3}}}),
        json!({"Acl": {"PutPolicies": [{}]}}),
        json!({"Acl": {"DeletePolicies": ["p"]}}),
        json!({"Acl": {"CreateRole": {}}}),
        json!({"Acl": {"UpdateRole": {}}}),
        json!({"Acl": {"DeleteRoles": [UUID]}}),
        json!({"Acl": {"CreateToken": {}}}),
        json!({"Acl": {"UpdateToken": {}}}),
        json!({"Acl": {"DeleteTokens": [UUID]}}),
        json!({"Acl": {"Replicate": {"put": [{"Role": {}}], "remove": [{"Token": UUID}]}}}),
        json!({"ChangeKeyring": {"Add": {"key": {}, "rekey": true}}}),
        json!({"ChangeKeyring": {"Activate": UUID}}),
        json!({"ChangeKeyring": {"Reseal": [{}]}}),
        json!({"ChangeKeyring": {"FinishRekeying": UUID}}),
        json!({"ChangeKeyring": {"Remove": {"key": UUID, "force": true}}}),
        json!({"WriteVariable": {"key": {}, "check_index": 3, "change": {"Put": {"items": {}}}}}),
        json!({"WriteVariable": {"key": {}, "holder": UUID, "change": "Unlock"}}),
        json!({"WriteVariable": {"key": {}, "change": "Delete"}}),
        json!({"AddVaultAccessors": [{}]}),
        json!({"RemoveVaultAccessors": ["a"]}),
        json!({"ChangeVersion": {"job": key, "version": 1, "change": {"Tag": {"Name": "a"}}}}),
        json!({"ScaleJob": {"job": key, "group": "g", "event": {"Count": 2}}}),
        json!({"SteerDeployment": [UUID, {"Promote": ["g"]}]}),
        json!({"ExpireDeployments": [UUID]}),
        json!({"HandOverAllocs": [UUID]}),
        json!({"Restore": {"Begin": {"index": 3}}}),
        json!({"Restore": {"Rows": [{"LongestTtl": 9}]}}),
        json!({"Restore": "Finish"}),
        json!({"Restore": "Abandon"}),
        json!({"RegisterJob": {"job": {}, "source": {"Source": "text"}}}),
        json!({"DeleteEvals": [UUID]}),
        json!({"Upgrade": 2}),
        json!({"RegisterJob": {"job": {}, "preserve": {"counts": true}}}),
        json!({"ChangeVersion": {"job": key, "version": 1, "change": "Untag", "seen": {"job_modify_index": 3}}}),
        json!({"ChangeKeyring": {"Rewrap": [[UUID, {"Bytes": "k", "Wrapped": true}]]}}),
        json!({"HostVolume": {"Add": {"ID": UUID}}}),
        json!({"HostVolume": {"Update": {"ID": UUID}}}),
        json!({"HostVolume": {"SetDeleting": {"id": UUID, "deleting": true}}}),
        json!({"HostVolume": {"Remove": UUID}}),
        json!({"HostVolume": {"ReleaseClaim": UUID}}),
        json!({"Trust": {"SetAuthority": {"authority": {}, "replaces": UUID}}}),
        json!({"Trust": {"RetirePrevious": UUID}}),
        json!({"Trust": {"AddToken": {"token": {}, "pins": UUID}}}),
        json!({"Trust": {"Admit": {"token": UUID, "machines": [{}], "replaced": []}}}),
        json!({"Trust": {"UpdateMachine": {}}}),
        json!({"Trust": {"Remove": {"tokens": [UUID], "machines": [["server", UUID]]}}}),
        json!({"Csi": {"PutVolume": {}}}),
        json!({"Csi": {"RemoveVolume": {"volume": key, "force": true}}}),
        json!({"Csi": {"Claim": {"key": [key, UUID], "attached_to": "n"}}}),
        json!({"Csi": {"MarkUnmounted": [key, UUID]}}),
        json!({"Csi": {"Release": [key, UUID]}}),
        json!({"Quota": {"Put": [quota()]}}),
        json!({"Quota": {"Delete": ["q"]}}),
        json!({"PutNamespaces": [{"Quota": "q", "Capabilities": {"EnabledTaskDrivers": ["exec"]}, "NodePoolConfiguration": {"Allowed": []}}]}),
        json!({"PutNodePools": [{"SchedulerConfiguration": {"SchedulerAlgorithm": "spread"}, "NodeIdentityTTL": 9, "Replicated": true}]}),
        json!({"Acl": {"PutAuthMethod": {"method": {}, "seen": 3}}}),
        json!({"Acl": {"DeleteAuthMethods": ["sso"]}}),
        json!({"Acl": {"PutBindingRule": {"rule": {}, "seen": 3}}}),
        json!({"Acl": {"DeleteBindingRules": [UUID]}}),
        json!({"Acl": {"CreateToken": {"AuthMethod": "sso"}}}),
        json!({"Acl": {"Replicate": {"put": [], "remove": [{"AuthMethod": "sso"}]}}}),
        json!({"Guarded": [{"LastDrain": {"node": UUID, "updated_at": TIME}}, {"EvaluateNode": UUID}]}),
        json!({"Guarded": [{"JobVersion": {"job": key, "job_modify_index": 3}}, {"ForceLaunch": key}]}),
        json!({"SetAutopilotConfig": {"config": {"MinQuorum": 3}, "enforce_index": 0}}),
        json!({"RegisterServices": [{"Health": "passing"}]}),
        json!({"SetServiceHealth": [{"namespace": "team", "id": "s", "seen": 3, "health": "failing"}]}),
        json!({"ReleaseStops": {"allocs": [UUID], "seen": 3}}),
        json!({"AddStderr": [{"tasks": {"t": "text"}, "error": "why"}]}),
        json!({"ForgetHistory": 9}),
        json!({"StartRebalances": [{"Moves": [{}]}]}),
        json!({"StepMoves": [{"job": key, "create_index": 3, "name": "web.g[1]", "stage": 1, "seen": "waiting", "action": {"Skip": "why"}}]}),
        json!({"CancelRebalances": [key]}),
        json!({"Guarded": [{"Acl": {"key": {"Token": UUID}, "modify_index": 3}}, {"EvaluateNode": UUID}]}),
    ];
    let commands = commands.map(|command| from_json::<Command>(command).unwrap());
    log_of(commands.into_iter().filter(|command| command.since() <= version))
}

/// A row of each table that `version` has.
pub(super) fn rows(version: EntryVersion) -> Vec<Row> {
    let key = json!({"namespace": "team", "id": "web"});
    let since_v1 = vec![
        json!({"Node": node()}),
        json!({"Job": {"key": key, "absent": {"g": {"Queued": 2}}}}),
        json!({"JobVersion": job()}),
        json!({"Alloc": alloc()}),
        json!({"Eval": {"ID": UUID, "Status": "blocked", "WaitUntil": TIME}}),
        json!({"Service": {"ID": "s", "Namespace": "team"}}),
        json!({"Namespace": {"Name": "team"}}),
        json!({"SchedulerConfig": {"PauseEvalBroker": true}}),
        json!({"LongestTtl": 9}),
        json!({"NodePool": {"Name": "gpu"}}),
        json!({"Acl": {"Policy": policy()}}),
        json!({"Acl": {"Role": {"ID": UUID, "Policies": [{"Name": "p"}]}}}),
        json!({"Acl": {"Token": token()}}),
        json!({"Acl": {"Bootstrap": 3}}),
        json!({"RootKey": {"ID": UUID, "State": "active", "Secret": {"Bytes": "k"}}}),
        json!({"Variable": {"Meta": {"Path": "p", "Lock": {"TTL": 9}}, "Items": {"Bytes": "x"}}}),
        json!({"VaultAccessor": {"Accessor": "a", "AllocID": UUID}}),
        json!({"Deployment": {"ID": UUID, "TaskGroups": {"g": {"RequireProgressBy": TIME}}}}),
        json!({"Scaling": {"job": key, "policies": [{}], "events": {"g": [{}]}}}),
        json!({"Submission": {"job": key, "source": {"VariableFlags": {"a": "b"}}}}),
    ];
    let since_v2 = vec![
        json!({"HostVolume": {"ID": UUID, "RequestedCapabilities": [{}], "Deleting": true}}),
        json!({"HostVolumeClaim": {"ID": UUID, "AllocName": "web.g[1]"}}),
        json!({"Alloc": {"ID": OTHER_UUID, "HostVolumeMounts": [{"VolumeID": UUID}]}}),
        json!({"Authority": {"ID": UUID, "Key": "k", "Previous": "p"}}),
        json!({"JoinToken": {"ID": UUID, "Role": "server", "Expiry": 9}}),
        json!({"Machine": {"ID": UUID, "Role": "server", "Addresses": {"HTTP": "a:1"}}}),
        json!({"CsiPlugin": {"ID": "p", "ControllerRequired": true}}),
        json!({"CsiVolume": {"ID": "v", "RequestedCapabilities": [{}], "Topologies": [{}], "Secrets": {"a": "b"}}}),
        json!({"CsiClaim": {"Volume": key, "AllocID": UUID, "AttachedTo": "n", "State": "unmounted"}}),
        json!({"Service": {"ID": "t", "Health": "leaving", "Withheld": true, "HasCanaryTags": true}}),
        json!({"Alloc": {"ID": "00000000-0000-0000-0000-00000000005e", "StopHeld": true}}),
        json!({"Quota": quota()}),
        json!({"AutopilotConfig": {"LastContactThreshold": "1s", "MinQuorum": 3}}),
        json!({"Acl": {"AuthMethod": auth_method()}}),
        json!({"Acl": {"BindingRule": {"ID": UUID, "AuthMethod": "sso", "BindType": "role"}}}),
        json!({"Job": {"key": {"namespace": "team", "id": "held"}, "gate": {"stage": "Run", "run": "r"}}}),
        json!({"History": {"Run": {"Outcome": "lost", "Tasks": {"t": {"ExitCode": 3, "Events": [{}]}}}}}),
        json!({"History": {"Run": {"EndTime": 1, "ParentID": "cron", "ParentVersion": 2}}}),
        json!({"History": {"Stderr": {"tasks": {"t": "text"}}}}),
        json!({"HistoryPeriod": {"first": 3, "last": 9, "bytes": 7}}),
        json!({"AwaitedStderr": {"end_time": 9, "alloc": UUID}}),
        json!({"Rebalance": {"JobID": "web", "Status": "running", "Moves": [{"AllocID": UUID, "Status": "starting"}]}}),
    ];
    let known = [since_v1, since_v2].into_iter().take(u32::from(version) as usize).flatten();
    known.map(|row| from_json(row).unwrap()).collect()
}

fn position(version: EntryVersion) -> Position {
    let EntryPayload::Membership(members) = entries(version).remove(0).payload else {
        unreachable!("a log starts with its members")
    };
    let membership = StoredMembership::new(Some(log_id(0)), members);
    let restores = Restores { count: 2, last: 3, incoming: Some(1 << 40) };
    let digest = (version >= EntryVersion::V2).then(|| from_json(json!(7)).unwrap());
    let applied = Some(log_id(4));
    Position { applied, membership, index_offset: 1 << 32, restores, version, digest }
}

async fn write_sample(disk: &Disk, version: EntryVersion) {
    let mut log = LogStore::start(disk.clone());
    log.save_vote(&Vote::new_committed(1, id(1))).await.unwrap();
    log.purge(log_id(0)).await.unwrap();
    log.blocking_append(entries(version)).await.unwrap();
    let rows = rows(version).into_iter().map(|row| (row.key(), Some(row))).collect();
    disk.write_changes(&position(version), vec![Effects { rows, ..Effects::default() }]).unwrap();
    for key in [LocalKey::ServerId, LocalKey::ClusterId, LocalKey::Founders, LocalKey::Gossip] {
        disk.set_local(key, &"its owner's").unwrap();
    }
}

fn dump(disk: &Disk) -> String {
    let mut text = String::new();
    for family in ["default", LOG, STATE] {
        for item in disk.db.iterator_cf(disk.family(family), IteratorMode::Start) {
            let (key, value) = item.unwrap();
            let [key, value] = [&key, &value].map(|bytes| percent_encode(bytes, ESCAPED));
            text += &format!("{family} {key} {value}\n");
        }
    }
    text
}

/// Decodes each line of a dump, and checks that it says what the sample says under that key.
fn assert_still_read(pinned: &str, sample: &Disk) {
    fn same<T: DeserializeOwned + PartialEq>(old: &[u8], new: &[u8]) -> bool {
        decode::<T>(old).is_ok_and(|old| old == decode(new).unwrap())
    }
    for line in pinned.lines() {
        let [family, key, old] = line.split(' ').collect::<Vec<_>>()[..] else { panic!("{line}") };
        let [bytes, old] = [key, old].map(|text| Vec::from_iter(percent_decode_str(text)));
        let new = sample.db.get_cf(sample.family(family), bytes).unwrap();
        let is_read = new.is_some_and(|new| match (family, key) {
            (LOG, _) => same::<Entry>(&old, &new),
            (STATE, _) => same::<Row>(&old, &new),
            (_, POSITION) => same::<Position>(&old, &new),
            (_, "purged") => same::<LogId>(&old, &new),
            (_, "vote") => same::<VoteOf<RaftTypes>>(&old, &new),
            _ => old == new,
        });
        assert!(is_read, "existing data would be misread: {line}");
    }
}

#[tokio::test]
async fn each_format_is_as_pinned() {
    for version in 1..=EntryVersion::LATEST.into() {
        assert_pinned(version.try_into().unwrap()).await;
    }
}

#[test]
fn every_table_has_a_sample() {
    // Serde lists the variants when it is given another.
    let unknown = serde_json::from_value::<Row>(json!("")).unwrap_err().to_string();
    let tables = unknown.split_once("expected one of").unwrap().1.split(',').count();
    let sampled = BTreeSet::from_iter(rows(EntryVersion::LATEST).iter().map(Row::topic));
    assert_eq!(sampled.len(), tables, "add a row of the new table to `rows`");
}

async fn assert_pinned(version: EntryVersion) {
    let directory = TempDir::new().unwrap();
    let disk = open(&directory);
    write_sample(&disk, version).await;
    let written = dump(&disk);

    let path = format!("{}/golden/format-{version}.txt", env!("CARGO_MANIFEST_DIR"));
    let pinned = fs::read_to_string(&path).unwrap_or_default();
    assert_still_read(&pinned, &disk);
    if std::env::var_os("UPDATE_GOLDEN").is_some() {
        return fs::write(path, written).unwrap();
    }
    let pinned = BTreeSet::from_iter(pinned.lines());
    let changed = Vec::from_iter(written.lines().filter(|line| !pinned.contains(line)));
    assert!(changed.is_empty(), "rerun with UPDATE_GOLDEN=1 if these are meant: {changed:#?}");
}
