use super::*;
use crate::{KeyChange, VariableChange, VariableWrite};

fn add_key(number: u64, publish_time: Timestamp, rekey: bool) -> Command {
    let key = Box::new(RootKey { id: id(number), publish_time, ..RootKey::default() });
    Command::ChangeKeyring(KeyChange::Add { key, rekey })
}

fn rotate(number: u64) -> Command {
    add_key(number, Timestamp::NEVER, false)
}

fn remove_key(number: u64, force: bool) -> Command {
    Command::ChangeKeyring(KeyChange::Remove { key: id(number), force })
}

fn path() -> VariableKey {
    VariableKey { namespace: "default".into(), path: "db".into() }
}

fn sealed(key: u64, text: &str) -> Option<Sealed> {
    Some(Sealed { key: id(key), bytes: text.as_bytes().to_vec().into() })
}

fn write(check_index: Option<Index>, holder: Option<u64>, change: VariableChange) -> Command {
    Command::WriteVariable(VariableWrite {
        key: path(),
        check_index,
        holder: holder.map(id),
        change,
    })
}

fn put(key: u64, text: &str) -> VariableChange {
    VariableChange::Put { items: sealed(key, text), lock: None }
}

fn acquire(lock: u64) -> Command {
    let lock = Some(Lock { id: id(lock), ..Lock::default() });
    write(None, None, VariableChange::Put { items: None, lock })
}

impl World {
    fn key_states(&self) -> Vec<&'static str> {
        self.state.root_keys().map(|key| key.state.as_str()).collect()
    }

    fn variable(&self) -> SealedVariable {
        SealedVariable::clone(self.state.variable(&path()).unwrap())
    }
}

#[test]
fn one_key_is_active_and_a_prepublished_one_waits() {
    let mut world = World::new();
    world.apply(rotate(1));
    world.apply(add_key(2, Timestamp(i64::MAX), false));
    assert_eq!(world.key_states(), ["active", "prepublished"]);
    world.apply(Command::ChangeKeyring(KeyChange::Activate(id(2))));
    world.apply(Command::ChangeKeyring(KeyChange::Activate(id(1))));
    assert_eq!(world.key_states(), ["inactive", "active"]);
}

#[test]
fn a_key_stays_while_it_is_needed() {
    let mut world = World::new();
    world.apply(rotate(1));
    world.apply(write(None, None, put(1, "old")));
    assert_eq!(world.try_apply(remove_key(1, true)), Err(Refusal::KeyIsActive));
    world.apply(add_key(2, Timestamp::NEVER, true));
    assert_eq!(world.try_apply(remove_key(1, true)), Err(Refusal::KeySealsVariables));
    assert_eq!(world.try_apply(write(None, None, put(1, "late"))), Err(Refusal::KeyRotated));

    let finish = Command::ChangeKeyring(KeyChange::FinishRekeying(id(1)));
    world.apply(finish.clone());
    assert_eq!(world.key_states(), ["rekeying", "active"]);
    let resealed = SealedVariable { items: sealed(2, "old"), ..world.variable() };
    world.apply(Command::ChangeKeyring(KeyChange::Reseal(vec![resealed.clone()])));
    assert_eq!(world.variable(), resealed);
    world.apply(finish);
    assert_eq!(world.key_states(), ["inactive", "active"]);

    world.run("newer", json!({}), 2, 1);
    assert_eq!(world.try_apply(remove_key(1, false)), Err(Refusal::KeySignedLiveWork));
    world.clone().apply(remove_key(1, true));
    world.apply(report(1, ClientStatus::Complete));
    world.apply(remove_key(1, false));
    assert_eq!(world.key_states(), ["active"]);
}

#[test]
fn resealing_never_undoes_a_write() {
    let mut world = World::new();
    world.apply(rotate(1));
    world.apply(write(None, None, put(1, "old")));
    let read = world.variable();
    world.apply(write(None, None, put(1, "new")));
    world.apply(Command::ChangeKeyring(KeyChange::Reseal(vec![read])));
    assert_eq!(world.variable().items, sealed(1, "new"));
}

#[test]
fn check_and_set_takes_zero_for_absent() {
    let mut world = World::new();
    world.apply(rotate(1));
    let changed = Err(Refusal::VariableChanged);
    assert_eq!(world.try_apply(write(Some(5), None, put(1, "a"))), changed);
    let first = world.apply(write(Some(0), None, put(1, "a"))).index;
    assert_eq!(world.try_apply(write(Some(0), None, put(1, "b"))), changed);
    let second = world.apply(write(Some(first), None, put(1, "b"))).index;
    assert_eq!(world.variable().meta.create_index, first);
    assert_eq!(world.try_apply(write(Some(first), None, VariableChange::Delete)), changed);
    world.apply(write(Some(second), None, VariableChange::Delete));
    assert_eq!(world.state.variable(&path()), None);
}

#[test]
fn only_the_holder_changes_a_locked_variable() {
    let mut world = World::new();
    world.apply(rotate(1));
    world.apply(write(None, None, put(1, "kept")));
    world.apply(acquire(7));
    assert_eq!(world.variable().items, sealed(1, "kept"));
    for command in [
        acquire(8),
        write(None, None, put(1, "x")),
        write(None, None, VariableChange::Delete),
        write(None, Some(8), VariableChange::Unlock),
    ] {
        assert_eq!(world.try_apply(command), Err(Refusal::VariableLocked));
    }
    world.apply(write(None, Some(7), put(1, "held")));
    assert_eq!(world.state.locks().count(), 1);
    world.apply(write(None, Some(7), VariableChange::Unlock));
    assert_eq!((world.variable().items, world.state.locks().count()), (sealed(1, "held"), 0));
    assert_eq!(world.try_apply(write(None, Some(7), put(1, "x"))), Err(Refusal::VariableLocked));
}

#[test]
fn a_variable_needs_its_namespace() {
    let mut world = World::new();
    world.apply(rotate(1));
    let key = VariableKey { namespace: "team".into(), ..path() };
    let write = VariableWrite { key, check_index: None, holder: None, change: put(1, "a") };
    let write = Command::WriteVariable(write);
    assert_eq!(world.try_apply(write.clone()), Err(Refusal::NamespaceNotFound));
    world.add_namespace("team");
    world.apply(write);
    let refused = world.try_apply(Command::DeleteNamespaces(vec!["team".into()]));
    assert_eq!(refused, Err(Refusal::NamespaceHasVariables("team".into())));
}

#[test]
fn vault_tokens_end_with_their_allocation_or_its_node() {
    let world = World::new();
    assert!(world.state.may_use_vault(id(1)) && !world.state.may_use_vault(AllocId::default()));
    for command in [
        report(1, ClientStatus::Failed),
        Command::ExpireNode(id(1)),
        Command::DeregisterNodes(vec![id(1)]),
    ] {
        let mut world = world.clone();
        world.apply(command);
        assert!(!world.state.may_use_vault(id(1)));
    }
}
