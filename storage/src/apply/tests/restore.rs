use super::*;
use crate::RestoreStep::{Begin, Finish, Rows};

impl World {
    pub(super) fn restore(&mut self, snapshot: &State) {
        for step in [Begin { index: snapshot.index() }, Rows(snapshot.rows().collect()), Finish] {
            self.state.apply_next(proposal(self.state.index(), Command::Restore(step))).unwrap();
        }
    }

    fn just_restored(version: EntryVersion) -> Self {
        let mut world = Self::new();
        world.state.position.version = version;
        world.restore(&world.state.clone());
        world
    }
}

#[test]
fn a_restored_allocation_is_unheard_of_until_its_client_reports_it() {
    for (version, expected) in [(EntryVersion::V1, false), (EntryVersion::V2, true)] {
        let mut world = World::just_restored(version);
        world.commit(Plan { in_place: vec![id(1)], ..world.plan("web") });
        assert_eq!(world.state.is_unheard_since_restore(&world.alloc(1)), expected);
        let reported = world.apply(report(1, ClientStatus::Running)).index;
        assert!(!world.state.is_unheard_since_restore(&world.alloc(1)));
        assert_eq!(world.alloc(1).alloc_modify_index == reported, expected);
    }
}

#[test]
fn a_restored_allocation_that_is_stopped_before_its_report_holds_no_room() {
    for (version, is_reported, expected) in [
        (EntryVersion::V1, false, ClientStatus::Running),
        (EntryVersion::V2, false, ClientStatus::Lost),
        (EntryVersion::V2, true, ClientStatus::Running),
    ] {
        let mut world = World::just_restored(version);
        if is_reported {
            world.apply(report(1, ClientStatus::Running));
        }
        world.commit(world.stopping("web", 1, false));
        assert_eq!(world.alloc(1).client_status, expected, "{version} {is_reported}");
    }
}

#[test]
fn a_restore_keeps_the_services_that_its_allocations_have_registered_since() {
    for (version, expected) in [(EntryVersion::V1, vec![]), (EntryVersion::V2, vec![id(1)])] {
        let mut world = World::new();
        world.state.position.version = version;
        let snapshot = world.state.clone();
        world.commit(world.placing("web", 2, 2));
        world.apply(Command::RegisterServices(vec![instance("old", 1), instance("new", 2)]));
        world.restore(&snapshot);
        let owners: Vec<AllocId> = world.state.services().map(|it| it.alloc_id).collect();
        assert_eq!(owners, expected);
    }
}
