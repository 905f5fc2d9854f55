//! Key operations across all live members.

use std::time::Instant;

use super::{Gossip, Purpose};
use crate::wire::RequestBody;
use crate::{Error, KeyOperation, Keyring, Output, RequestId};

impl Gossip {
    /// Applies `operation` here and on each live member of every region. Ends in
    /// [`Output::Keys`]. What fails here is not tried elsewhere.
    pub fn manage_keys(
        &mut self,
        operation: KeyOperation,
        now: Instant,
    ) -> Result<RequestId, Error> {
        let keyring = self.keyring.after(&operation)?;
        let request_id = self.request_id();
        // The requests go out under the old key, so a member that lacks the new one can say so.
        for peer in self.roster.reachable().cloned().collect::<Vec<_>>() {
            let purpose = Purpose::Keys { operation: request_id, member: peer.full_name() };
            let body = RequestBody::Keys(operation.clone());
            self.call(Some(peer.id), peer.gossip_address, body, purpose);
        }
        self.adopt_keys(keyring.clone());
        self.process_changes(now);
        self.count_keys(request_id, self.local().full_name(), Ok(keyring));
        Ok(request_id)
    }

    pub(super) fn adopt_keys(&mut self, keyring: Keyring) {
        self.unsaved |= keyring != self.keyring;
        self.keyring = keyring;
    }

    pub(super) fn count_keys(
        &mut self,
        request_id: RequestId,
        member: String,
        outcome: Result<Keyring, Error>,
    ) {
        let mut report = self.key_reports.remove(&request_id).unwrap_or_default();
        report.add(member, outcome);
        if self.awaits(|p| matches!(p, Purpose::Keys { operation, .. } if *operation == request_id))
        {
            self.key_reports.insert(request_id, report);
        } else {
            self.outputs.push(Output::Keys { request_id, report });
        }
    }
}
