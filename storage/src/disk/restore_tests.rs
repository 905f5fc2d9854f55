//! A restore is all or nothing, wherever the log is cut and whenever the server restarts.

use drover_model::{Span, from_json};
use serde_json::json;
use tempfile::TempDir;

use super::tests::{contents, log_of, open};
use crate::RestoreStep::{Abandon, Begin, Finish, Rows};
use crate::testing::{id, key, node, register};
use crate::{Command, Entry, KeyChange, Machine, Refusal, Row, State, Topic};

const OF_SNAPSHOT: u64 = 1 << 60;

fn nodes(numbers: std::ops::Range<u64>) -> Command {
    Command::Restore(Rows(numbers.map(|number| Row::Node(node(number, json!({})))).collect()))
}

/// An abandoned restore and two whole ones, with other writes among their steps.
fn history() -> Vec<Entry> {
    let root_key = from_json(json!({"ID": id::<drover_model::KeyId>(9)})).unwrap();
    log_of([
        Command::RegisterNode(node(1, json!({}))),
        Command::ChangeKeyring(KeyChange::Add { key: root_key, rekey: false }),
        Command::SetLongestTtl(Span::secs(99)),
        Command::Restore(Begin { index: 5 }),
        nodes(10..12),
        Command::Restore(Abandon),
        Command::Restore(Finish),
        Command::Restore(Begin { index: OF_SNAPSHOT }),
        nodes(20..22),
        register("during", json!({})),
        nodes(22..23),
        Command::Restore(Finish),
        register("after", json!({})),
        Command::Restore(Begin { index: 5 }),
        nodes(30..34),
        Command::Restore(Finish),
    ])
}

fn all_of(state: &State) -> impl PartialEq + std::fmt::Debug + use<> {
    (contents(state), Vec::from_iter(state.incoming_rows()))
}

#[test]
fn readers_see_the_old_rows_or_the_new_ones_and_a_restart_changes_nothing() {
    let directory = TempDir::new().unwrap();
    let (mut states, mut outcomes) = (Vec::<State>::new(), Vec::new());
    for entry in history() {
        let mut machine = Machine::load(open(&directory)).unwrap();
        states.last().inspect(|last| assert_eq!(all_of(machine.state()), all_of(last)));
        outcomes.extend(machine.apply([entry]).unwrap().0);
        states.push(machine.state().clone());
    }
    let counts = Vec::from_iter(states.iter().map(State::node_count));
    assert_eq!(counts, [0, 0, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 3, 3, 3, 3, 4]);
    assert_eq!(outcomes[8], Err(Refusal::NoRestore));

    let (before, restored, last) = (&states[12], &states[13], &states[17]);
    assert!(before.job(&key("during")).is_some() && restored.job(&key("during")).is_none());
    assert_eq!(restored.position().membership, before.position().membership);
    assert!(restored.index_of(&Topic::Variables) >= OF_SNAPSHOT + (1 << 32));
    assert_eq!(outcomes[13].as_ref().unwrap().index, restored.index());
    assert!(last.index() >= restored.index() + (1 << 32));
    assert!(last.root_key(id(9)).is_some() && last.active_key().is_none());
    assert_eq!(last.longest_ttl(), Span::secs(99));

    // In one batch, and on a server that is sent the state halfway through.
    for sent in [0, 11] {
        let directory = TempDir::new().unwrap();
        let mut machine = Machine::load(open(&directory)).unwrap();
        machine.install(states[sent].clone()).unwrap();
        drop(machine);
        Machine::load(open(&directory)).unwrap().apply(history().drain(sent + 1..15)).unwrap();
        assert_eq!(all_of(&open(&directory).read_state().unwrap()), all_of(&states[14]));
    }
}

#[test]
fn any_state_replaces_any_other_whichever_family_holds_it() {
    let (directory, mut state) = (TempDir::new().unwrap(), State::at(Default::default()));
    let states = Vec::from_iter(history().into_iter().map(|entry| {
        let _ = state.apply_entry(entry, &mut Default::default());
        state.clone()
    }));
    // With an even or an odd count of restores, and with one under way or not.
    for at in [2, 2, 11, 13, 16, 16, 17, 14, 2, 16, 11, 17] {
        Machine::load(open(&directory)).unwrap().install(states[at].clone()).unwrap();
        assert_eq!(all_of(&open(&directory).read_state().unwrap()), all_of(&states[at]), "{at}");
    }
}

#[test]
fn a_replacement_that_fails_after_many_parts_leaves_the_old_state() {
    let directory = TempDir::new().unwrap();
    let mut machine = Machine::load(open(&directory)).unwrap();
    machine.apply(history().drain(..3)).unwrap();
    let old = machine.state().clone();
    drop(machine);

    let mut large = State::at(Default::default());
    let padded = json!({"Meta": {"pad": "x".repeat(300_000)}});
    (10..20).for_each(|number| large.load(Row::Node(node(number, padded.clone()))));
    let fail = |_: &mut _| Err(crate::DiskError::Damaged(String::new()));
    open(&directory).replace_state(&large, fail).unwrap_err();
    assert_eq!(all_of(&open(&directory).read_state().unwrap()), all_of(&old));

    Machine::load(open(&directory)).unwrap().install(old.clone()).unwrap();
    assert_eq!(all_of(&open(&directory).read_state().unwrap()), all_of(&old), "parts came back");
}
