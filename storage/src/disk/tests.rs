//! What survives a restart, and what is refused.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use drover_model::{ClusterId, ServerId};
use openraft::storage::{RaftLogReader, RaftLogStorage, RaftLogStorageExt};
use openraft::{EntryPayload, Membership, Vote};
use serde_json::json;
use tempfile::TempDir;

use super::*;
use crate::testing::{id, job, key, node, proposal, register, stop};
use crate::{Command, Entry, LogId, Machine, Peer, RaftTypes, Refusal, Topic};

pub(super) fn log_id(index: u64) -> LogId {
    openraft::testing::log_id::<RaftTypes>(1, id(1), index)
}

/// A log that founds a cluster of the servers `s1` to `s3`, and then has these commands.
pub(super) fn log_of(commands: impl IntoIterator<Item = Command>) -> Vec<Entry> {
    let peer = |n| Peer { name: format!("s{n}"), address: Some(([10, 0, 0, n], 4647).into()) };
    let servers = BTreeMap::from([1, 2, 3].map(|n| (id::<ServerId>(n.into()), peer(n))));
    let voters = BTreeSet::from_iter(servers.keys().copied());
    let founding = EntryPayload::Membership(Membership::new(vec![voters], servers).unwrap());
    let commands =
        commands.into_iter().zip(2..).map(|(c, n)| EntryPayload::Normal(proposal(n, c).into()));
    let payloads = [founding, EntryPayload::Blank].into_iter().chain(commands);
    payloads.zip(0..).map(|(payload, index)| Entry { log_id: log_id(index), payload }).collect()
}

fn history() -> Vec<Entry> {
    log_of([
        Command::RegisterNode(node(1, json!({}))),
        Command::RegisterNode(node(2, json!({}))),
        register("web", json!({"Unknown": {"Kept": [1.5, "x"]}})),
        Command::DeregisterNodes(vec![id(2)]),
        stop("none", false),
        register("api", json!({})),
    ])
}

/// Opens the database once the thread of the last `LogStore` has let go of it.
pub(super) fn open(directory: &TempDir) -> Disk {
    for _ in 0..3_000 {
        match Disk::open(directory.path()) {
            Err(DiskError::InUse(_)) => std::thread::sleep(Duration::from_millis(10)),
            opened => return opened.unwrap(),
        }
    }
    panic!("the database stays open");
}

pub(super) fn contents(state: &State) -> (Position, Vec<Row>) {
    (state.position().clone(), state.rows().collect())
}

fn indexes(entries: Vec<Entry>) -> Vec<u64> {
    entries.iter().map(|entry| entry.log_id.index).collect()
}

#[test]
fn a_restart_loads_the_same_state_however_the_log_was_batched() {
    let mut states = Vec::new();
    for batch in [1, 3, 100] {
        let directory = TempDir::new().unwrap();
        let mut machine = Machine::load(open(&directory)).unwrap();
        let outcomes: Vec<_> =
            history().chunks(batch).flat_map(|e| machine.apply(e.to_vec()).unwrap().0).collect();
        assert_eq!(outcomes[6], Err(Refusal::JobNotFound));
        let before = machine.state().clone();
        drop(machine);

        let after = open(&directory).read_state().unwrap();
        assert_eq!(contents(&after), contents(&before));
        assert_eq!((after.index(), after.node_count()), (8, 1));
        // The removal left no row, so only the index at loading keeps this from going back.
        assert!(after.index_of(&Topic::Nodes) >= before.index_of(&Topic::Nodes));
        states.push(contents(&after));
    }
    assert!(states.iter().all(|state| *state == states[0]));
}

#[test]
fn an_installed_snapshot_replaces_every_row() {
    let directory = TempDir::new().unwrap();
    let mut machine = Machine::load(open(&directory)).unwrap();
    machine.apply(history()).unwrap();
    let mut snapshot = State::at(Position { applied: Some(log_id(50)), ..Position::default() });
    snapshot.load(Row::Node(node(7, json!({}))));
    machine.install(snapshot.clone()).unwrap();
    assert_eq!(contents(machine.state()), contents(&snapshot));
    drop(machine);
    assert_eq!(contents(&open(&directory).read_state().unwrap()), contents(&snapshot));
}

#[tokio::test]
async fn the_log_keeps_its_vote_truncation_and_purge_across_a_restart() {
    let directory = TempDir::new().unwrap();
    let vote = Vote::new_committed(3, id(2));
    let mut log = LogStore::start(open(&directory));
    log.save_vote(&vote).await.unwrap();
    log.blocking_append(history()).await.unwrap();
    log.truncate_after(Some(log_id(5))).await.unwrap();
    log.purge(log_id(2)).await.unwrap();
    drop(log);

    let mut disk = open(&directory);
    let mut log = LogStore::start(disk.clone());
    assert_eq!(disk.read_vote().await.unwrap(), Some(vote));
    assert_eq!(disk.try_get_log_entries(..).await.unwrap(), history()[3..=5]);
    assert_eq!(indexes(disk.try_get_log_entries(4..5).await.unwrap()), [4]);

    log.purge(log_id(9)).await.unwrap();
    let state = log.get_log_state().await.unwrap();
    assert_eq!([state.last_purged_log_id, state.last_log_id], [Some(log_id(9)); 2]);
}

#[tokio::test]
async fn a_read_for_replication_is_bounded_but_never_empty() {
    let directory = TempDir::new().unwrap();
    let mut disk = open(&directory);
    let large = job("large", json!({"Filler": "x".repeat(2 << 20)}));
    let large = Command::RegisterJob {
        job: large,
        source: None,
        enforce_index: None,
        eval_priority: None,
        preserve: None,
    };
    let entries = log_of([large.clone(), large]);
    LogStore::start(disk.clone()).blocking_append(entries).await.unwrap();
    assert_eq!(indexes(disk.limited_get_log_entries(0, 9).await.unwrap()), [0, 1, 2]);
    assert_eq!(indexes(disk.limited_get_log_entries(3, 9).await.unwrap()), [3]);
}

#[tokio::test]
async fn recovery_keeps_the_whole_log_and_jumps_ahead_alone() {
    let directory = TempDir::new().unwrap();
    let disk = open(&directory);
    disk.set_local(LocalKey::ServerId, &id::<ServerId>(2)).unwrap();
    disk.set_local(LocalKey::Founders, &[1, 2, 3]).unwrap();
    assert!(Recovery::prepare(disk.clone()).unwrap().is_none());
    LogStore::start(disk.clone()).blocking_append(history()).await.unwrap();
    Machine::load(disk.clone()).unwrap().apply(history().drain(..5)).unwrap();

    let recovery = Recovery::prepare(disk.clone()).unwrap().unwrap();
    assert_eq!((recovery.unapplied, recovery.other_servers()), (3, vec!["s1", "s3"]));
    assert_eq!(disk.read_state().unwrap().index(), 5, "preparing writes nothing");
    recovery.commit(id(7), drover_model::Timestamp::NEVER).unwrap();
    drop(disk);

    let disk = open(&directory);
    let state = disk.read_state().unwrap();
    assert!(state.job(&key("api")).is_some() && state.node(id(2)).is_none());
    assert!(state.index_of(&Topic::NodeAllocs(id(1))) > 1 << 32);
    assert_eq!(Vec::from_iter(state.position().membership.voter_ids()), [id(2)]);
    assert_eq!(disk.local::<ClusterId>(LocalKey::ClusterId).unwrap(), Some(id(7)));
    assert_eq!(disk.local::<Vec<u8>>(LocalKey::Founders).unwrap(), None);
    // With no log left, a joining server gets a snapshot, and the index offset with it.
    let log = LogStore::start(disk).get_log_state().await.unwrap();
    assert_eq!([log.last_purged_log_id, log.last_log_id], [Some(log_id(7)); 2]);
}

#[test]
fn a_directory_in_use_is_refused() {
    let directory = TempDir::new().unwrap();
    let _first = open(&directory);
    let error = Disk::open(directory.path()).err().unwrap();
    assert!(matches!(&error, DiskError::InUse(path) if path == directory.path()), "{error}");
}

#[test]
fn a_newer_format_is_refused_and_no_file_changes() {
    let (directory, newer) = (TempDir::new().unwrap(), u32::from(EntryVersion::LATEST) + 1);
    let disk = open(&directory);
    disk.put_synced(FORMAT, &newer).unwrap();
    let db = disk.db.clone();
    drop(disk);
    Arc::into_inner(db).unwrap().create_cf("future", &rocksdb::Options::default()).unwrap();
    let files = || {
        let paths = std::fs::read_dir(&directory).unwrap().map(|file| file.unwrap().path());
        BTreeMap::from_iter(paths.map(|path| (path.clone(), std::fs::read(path).unwrap())))
    };
    for has_note in [true, false] {
        if !has_note {
            std::fs::write(directory.path().join(synced::FILE), "").unwrap();
        }
        let before = files();
        let error = Disk::open(directory.path()).err().unwrap();
        assert!(matches!(error, DiskError::TooNew { found, .. } if found == newer), "{error}");
        assert!(files() == before, "a file has changed");
    }
}

#[tokio::test]
async fn the_format_rises_only_when_something_newer_is_stored() {
    let mut entries = log_of([register("web", json!({})), Command::Upgrade(EntryVersion::V2)]);
    let (upgrade, directories) = (entries.split_off(3), [(); 2].map(|()| TempDir::new().unwrap()));
    let [by_log, by_snapshot] = directories.each_ref().map(open);
    let format = |disk: &Disk| disk.get::<u32>(FORMAT).unwrap().unwrap();
    let mut log = LogStore::start(by_log.clone());
    log.blocking_append(entries.clone()).await.unwrap();
    assert_eq!([format(&by_log), format(&by_snapshot)], [1, 1]);

    log.blocking_append(upgrade.clone()).await.unwrap();
    let mut machine = Machine::load(by_log.clone()).unwrap();
    machine.apply([entries, upgrade].concat()).unwrap();
    Machine::load(by_snapshot.clone()).unwrap().install(machine.state().clone()).unwrap();
    assert_eq!([format(&by_log), format(&by_snapshot)], [2, 2]);
}

#[test]
fn replicas_have_one_digest_unless_they_differed_before_the_upgrade_or_after_it() {
    let digest = |jobs: [&str; 2], batch: usize| {
        let [before, after] = jobs.map(|name| register(name, json!({})));
        let log = log_of([before, Command::Upgrade(EntryVersion::V2), after, stop("a", false)]);
        let directory = TempDir::new().unwrap();
        for entries in log.chunks(batch) {
            Machine::load(open(&directory)).unwrap().apply(entries.to_vec()).unwrap();
        }
        Machine::load(open(&directory)).unwrap().digests().up_to(u64::MAX).unwrap()
    };
    let usual = digest(["a", "b"], 100);
    assert_eq!(usual, digest(["a", "b"], 1));
    assert_ne!(usual, digest(["a", "c"], 100));
    assert_ne!(digest(["c", "b"], 100), digest(["d", "b"], 100));
}

#[test]
fn a_damaged_row_is_an_error() {
    let directory = TempDir::new().unwrap();
    let disk = open(&directory);
    disk.db.put_cf(disk.family(STATE), "key", b"\x81\xa4Node").unwrap();
    assert!(matches!(Machine::load(disk), Err(DiskError::Unreadable(_))));
}

#[test]
fn rocksdbs_own_files_do_not_grow_with_its_age() {
    const FLUSHES: u32 = 1_500;
    let directory = TempDir::new().unwrap();
    let disk = open(&directory);
    for count in 1..=FLUSHES {
        disk.put_synced("count", &count).unwrap();
        disk.db.flush().unwrap();
    }
    drop(disk);
    let files = std::fs::read_dir(&directory).unwrap().map(Result::unwrap);
    let files = BTreeMap::from_iter(files.map(|it| (it.file_name(), it.metadata().unwrap().len())));
    let total = files.values().sum::<u64>() as usize;
    assert!(total < 4 * tuning::MAX_BOOKKEEPING_BYTES, "{files:?}");
    assert_eq!(open(&directory).get("count").unwrap(), Some(FLUSHES));
}
