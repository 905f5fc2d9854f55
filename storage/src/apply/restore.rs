//! Replaces the state with a snapshot's.
//!
//! The rows come through the log, a few at a time, and gather beside the state where no reader sees
//! them. One last command then swaps the two, so every server changes over at the same index.

use std::sync::Arc;

use drover_model::{Allocation, ClientStatus, Index, KeyState, RootKey, ServiceRegistration};

use super::Txn;
use crate::disk::HistoryChange;
use crate::position::{INDEX_JUMP, clock_index, index_far_above};
use crate::{DeploymentAction, EntryVersion, Refusal, RestoreStep, Row, State};

impl Txn<'_> {
    pub(super) fn restore(&mut self, step: RestoreStep) -> Result<(), Refusal> {
        match step {
            RestoreStep::Begin { index } => {
                let known = self.index.max(index);
                self.expect_restore(Some(match self.version {
                    EntryVersion::V1 => (known + INDEX_JUMP).max(clock_index(self.now)),
                    EntryVersion::V2 => index_far_above(known, self.now),
                }));
            }
            RestoreStep::Rows(rows) => self.gather(rows)?,
            RestoreStep::Finish => self.change_over()?,
            RestoreStep::Abandon => self.expect_restore(None),
        }
        Ok(())
    }

    fn expect_restore(&mut self, index: Option<Index>) {
        self.state.expect_restore(index);
        self.change_incoming_history(HistoryChange::ForgetAll);
    }

    fn gather(&mut self, rows: Vec<Row>) -> Result<(), Refusal> {
        let index = self.state.position.restores.incoming.ok_or(Refusal::NoRestore)?;
        // The machines hold certificates of the present CA, whichever the snapshot has.
        let keeps_trust = self.state.authority().is_some();
        for mut row in rows.into_iter().filter(|row| !(keeps_trust && row.is_about_trust())) {
            if let Row::History(row) = row {
                self.change_incoming_history(HistoryChange::Put(row));
                continue;
            }
            if let Row::Alloc(alloc) = &mut row
                && !alloc.client_status.is_terminal()
            {
                renew(Arc::make_mut(alloc), index, self.version);
            }
            self.changes.rows.insert(row.key(), Some(row.clone()));
            self.state.load_incoming(row);
        }
        Ok(())
    }

    fn change_over(&mut self) -> Result<(), Refusal> {
        let old = self.state.change_over().ok_or(Refusal::NoRestore)?;
        self.index = self.state.index();
        self.change_generation(old.history_generation(), HistoryChange::ForgetAll);
        self.keep_promises_of(&old);
        // Their deadlines passed while the file lay on a shelf, and a failure may revert the job.
        for id in Vec::from_iter(self.state.running_deployments().map(|running| running.id)) {
            self.steer_deployment(id, DeploymentAction::Resume)?;
        }
        self.fail_steps_in_doubt();
        self.cancel_restored_moves();
        Ok(())
    }

    /// What the replaced state has handed out is still in use.
    fn keep_promises_of(&mut self, old: &State) {
        self.put(Row::LongestTtl(old.longest_ttl().max(self.state.longest_ttl())));
        for key in old.root_keys().filter(|key| key.state != KeyState::Prepublished) {
            if self.state.root_key(key.id).is_none() {
                self.put(Row::RootKey(Arc::new(RootKey {
                    state: KeyState::Inactive,
                    retire_time: self.now,
                    retire_index: self.index,
                    modify_index: self.index,
                    ..RootKey::clone(key)
                })));
            }
        }
        old.vault_accessors().for_each(|token| self.put(Row::VaultAccessor(token.clone())));
        old.trust_rows().for_each(|row| self.put(row));
        if self.version >= EntryVersion::V2 {
            self.keep_services_of(old);
            self.review_restored_services(old);
            self.keep_csi_claims_of(old);
        }
    }

    /// A client registers a service once, and may have done so after the snapshot was taken.
    fn keep_services_of(&mut self, old: &State) {
        for service in old.services() {
            if self.state.alloc(service.alloc_id).is_some_and(|alloc| !alloc.is_terminal()) {
                let service = ServiceRegistration::clone(service);
                let service = ServiceRegistration { modify_index: self.index, ..service };
                self.put(Row::Service(Arc::new(service)));
            }
        }
    }
}

/// Has the allocation's client fetch it again, though it may know a later version.
fn renew(alloc: &mut Allocation, index: Index, version: EntryVersion) {
    (alloc.modify_index, alloc.alloc_modify_index) = (index, index);
    if alloc.is_terminal() {
        give_up(alloc);
        "alloc was stopping when the snapshot was taken".clone_into(&mut alloc.client_description);
    } else {
        alloc.awaits_report = version >= EntryVersion::V2;
    }
}

/// For a restored allocation that is to stop. It may have ended since the snapshot was taken, and
/// a client does not say so twice, so it would hold its room for ever.
pub(super) fn give_up(alloc: &mut Allocation) {
    (alloc.client_status, alloc.awaits_report, alloc.stop_held) =
        (ClientStatus::Lost, false, false);
}
