//! What the journal gives back, and how it says that it has lost something.

use serde_json::json;
use tempfile::TempDir;

use super::*;
use crate::disk::tests::{log_id, log_of, open};
use crate::testing::{id, node, register, stop};
use crate::{Command, Entry, Machine, Position};

fn applied(directory: &TempDir, log: &[Entry], batch: usize) -> (Disk, Machine) {
    let disk = open(directory);
    let mut machine = Machine::load(disk.clone()).unwrap();
    log.chunks(batch).for_each(|entries| drop(machine.apply(entries.to_vec()).unwrap()));
    (disk, machine)
}

/// A line for each change and each gap, from the first index on.
fn story(disk: &Disk, state: &State) -> Vec<String> {
    let (mut position, mut lines) = (JournalPosition::at(1), Vec::new());
    while position.index <= state.index() {
        let index = position.index;
        match disk.read_journal(&mut position, state.index(), state, |_| true).unwrap() {
            JournalRead::Gap => lines.push(format!("gap {index} to {}", position.index - 1)),
            JournalRead::Page(changes) => lines.extend(changes.iter().map(|change| {
                let version = change.job.as_ref().map(|job| format!(" v{}", job.version));
                let removed = if change.removed { " removed" } else { "" };
                let JournalEvent { topic, kind, .. } = change;
                format!("{index} {topic} {kind}{}{removed}", version.unwrap_or_default())
            })),
        }
    }
    lines
}

#[test]
fn every_server_tells_the_same_story_however_it_batched_the_log() {
    let log = log_of([
        Command::RegisterNode(node(1, json!({}))),
        register("web", json!({})),
        stop("none", false),
        stop("web", false),
        stop("web", true),
        Command::ExpireNode(id(1)),
        Command::DeregisterNodes(vec![id(1)]),
    ]);
    let expected = [
        "3 Node NodeRegistration",
        "4 Job JobRegistered v0",
        "4 Evaluation JobRegistered",
        "6 Job JobDeregistered v1",
        "6 Evaluation JobDeregistered",
        "7 Job JobDeregistered v1 removed",
        "7 Evaluation JobDeregistered",
        "8 Node NodeStreamEvent",
        "9 Node NodeDeregistration removed",
    ];
    for batch in [1, 100] {
        let directory = TempDir::new().unwrap();
        drop(applied(&directory, &log, batch));
        let (disk, restarted) = applied(&directory, &[], 1);
        assert_eq!(story(&disk, restarted.state()), expected);
    }
}

#[test]
fn a_large_entry_is_read_a_page_at_a_time() {
    let large = json!({"Meta": {"filler": "x".repeat(PAGE_BYTES / 2)}});
    let nodes = (1..=5).map(|number| Command::RegisterNode(node(number, large.clone())));
    let log = log_of(nodes.chain([Command::DeregisterNodes((1..=5).map(id).collect())]));
    let directory = TempDir::new().unwrap();
    let (disk, machine) = applied(&directory, &log, 100);
    let mut position = JournalPosition::at(8);
    for (count, then) in [(2, 8), (2, 8), (1, 9)] {
        let read = disk.read_journal(&mut position, 8, machine.state(), |_| true).unwrap();
        assert!(matches!(read, JournalRead::Page(changes) if changes.len() == count));
        assert_eq!(position.index, then);
    }
}

#[test]
fn a_snapshot_and_a_raised_offset_leave_gaps() {
    let directory = TempDir::new().unwrap();
    let register = || Command::RegisterNode(node(1, json!({})));
    let (disk, mut machine) = applied(&directory, &log_of([register()]), 100);
    let ahead = Position { applied: Some(log_id(8)), index_offset: 1000, ..Position::default() };
    machine.install(State::at(ahead)).unwrap();
    assert_eq!(story(&disk, machine.state())[1..], ["gap 4 to 1009"]);

    machine.apply([Entry { log_id: log_id(9), ..log_of([register()]).remove(2) }]).unwrap();
    let told = story(&disk, machine.state());
    assert_eq!(told, ["3 Node NodeRegistration", "gap 4 to 1009", "1010 Node NodeRegistration"]);
}

#[test]
fn the_oldest_pages_go_once_the_bound_is_reached() {
    const BOUND: u64 = 512 << 10;
    let directory = TempDir::new().unwrap();
    let (disk, mut machine) = applied(&directory, &[], 1);
    disk.bound_journal(BOUND).unwrap();
    let noise = |n: u64| (n << 10..(n + 1) << 10).map(|n| n.wrapping_mul(0x9e37_79b9_7f4a_7c15));
    let meta = |n| json!({"Meta": {"noise": format!("{:x?}", Vec::from_iter(noise(n)))}});
    for entry in log_of((1..=100).map(|n| Command::RegisterNode(node(n, meta(n))))) {
        machine.apply([entry]).unwrap();
    }
    disk.db.flush_cf(disk.family(JOURNAL)).unwrap();
    disk.db.wait_for_compact(&Default::default()).unwrap();

    assert!(disk.db.get_column_family_metadata_cf(disk.family(JOURNAL)).size <= BOUND);
    let told = story(&disk, machine.state());
    let kept = told.len() - 1;
    assert!(kept > 0);
    assert_eq!(told[0], format!("gap 1 to {}", 102 - kept));
    assert_eq!(told[kept], "102 Node NodeRegistration");
}

#[test]
fn the_format_is_as_pinned() {
    assert_eq!(JournalPosition { index: 258, page: 3 }.key(), *b"\0\0\0\0\0\0\x01\x02\0\0\0\x03");
    let row = JournalRow(EventTopic::Node, EventType::NodeDrain, false, b"row".to_vec().into());
    let page = encode(&Page { rows: vec![row], more: true, at: Timestamp(9) }).unwrap();
    let untimed = b"\x82\xa4rows\x91\x94\xa4Node\xa9NodeDrain\xc2\xc4\x03row\xa4more\xc3";
    assert_eq!(page, [b"\x83", &untimed[1..], b"\xa2at\x09"].concat());
    assert_eq!(decode::<Page>(untimed).unwrap().at, Timestamp::NEVER);
}
