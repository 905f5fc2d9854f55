use super::*;
use crate::TrustCommand::*;
use crate::TrustRefusal::*;

fn set_authority(number: u64, replaces: Option<u64>) -> Command {
    let authority = Box::new(Authority { id: id(number), ..Authority::default() });
    Command::Trust(SetAuthority { authority, replaces: replaces.map(id) })
}

fn add_token(number: u64, pins: u64) -> Command {
    let token = JoinToken { id: id(number), ..JoinToken::default() };
    Command::Trust(AddToken { token, pins: id(pins) })
}

fn machine(number: u64) -> Machine {
    Machine { id: id(number), ..Machine::default() }
}

fn admit(token: u64, number: u64) -> Command {
    Command::Trust(Admit {
        token: id(token),
        machines: vec![machine(number)],
        replaced: Vec::new(),
    })
}

fn remove_machine(number: u64) -> Command {
    Command::Trust(Remove { tokens: Vec::new(), machines: vec![machine(number).key()] })
}

fn founded() -> World {
    let mut world = World::new();
    for command in [set_authority(1, None), add_token(1, 1), admit(1, 1)] {
        world.apply(command);
    }
    world
}

#[test]
fn a_command_that_a_new_ca_or_a_removal_has_overtaken_is_refused() {
    let mut world = founded();
    world.apply(set_authority(2, Some(1)));
    world.apply(remove_machine(1));
    for (command, expected) in [
        (set_authority(3, Some(1)), AuthorityChanged),
        (Command::Trust(RetirePrevious(id(1))), AuthorityChanged),
        (add_token(2, 1), AuthorityChanged),
        (admit(1, 2), UnknownToken),
        (Command::Trust(UpdateMachine(machine(1))), UnknownMachine),
    ] {
        assert_eq!(world.try_apply(command).unwrap_err(), expected.into());
    }
}

#[test]
fn a_restore_brings_back_no_old_ca_token_or_machine() {
    let mut world = founded();
    let snapshot = world.state.clone();
    for command in [set_authority(2, Some(1)), add_token(2, 2), admit(2, 2), remove_machine(1)] {
        world.apply(command);
    }
    let rows = |state: &State| Vec::from_iter(state.trust_rows());
    let present = rows(&world.state);
    world.restore(&snapshot);
    assert_eq!(rows(&world.state), present);

    let mut without_a_ca = World::new();
    without_a_ca.restore(&snapshot);
    assert_eq!(rows(&without_a_ca.state), rows(&snapshot));
}
