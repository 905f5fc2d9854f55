//! Key operations across all live members.

use std::time::Instant;

use super::{Gossip, Purpose};
use crate::wire::RequestBody;
use crate::{Error, KeyOperation, Keyring, Output, Ticket};

impl Gossip {
    /// Applies `operation` here and on each live member of every region. Ends in
    /// [`Output::Keys`]. What fails here is not tried elsewhere.
    pub fn manage_keys(&mut self, operation: KeyOperation, now: Instant) -> Result<Ticket, Error> {
        let keyring = self.keyring.after(&operation)?;
        let ticket = self.ticket();
        // The requests go out under the old key, so a member that lacks the new one can say so.
        for peer in self.roster.reachable().cloned().collect::<Vec<_>>() {
            let purpose = Purpose::Keys { operation: ticket, member: peer.full_name() };
            let body = RequestBody::Keys(operation.clone());
            self.call(Some(peer.id), peer.gossip_address, body, purpose);
        }
        self.adopt_keys(keyring.clone());
        self.settle(now);
        self.count_keys(ticket, self.local().full_name(), Ok(keyring));
        Ok(ticket)
    }

    pub(super) fn adopt_keys(&mut self, keyring: Keyring) {
        self.unsaved |= keyring != self.keyring;
        self.keyring = keyring;
    }

    pub(super) fn count_keys(
        &mut self,
        ticket: Ticket,
        member: String,
        outcome: Result<Keyring, Error>,
    ) {
        let mut report = self.key_reports.remove(&ticket).unwrap_or_default();
        report.add(member, outcome);
        if self.awaits(|p| matches!(p, Purpose::Keys { operation, .. } if *operation == ticket)) {
            self.key_reports.insert(ticket, report);
        } else {
            self.outputs.push(Output::Keys { ticket, report });
        }
    }
}
