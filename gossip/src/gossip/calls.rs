//! Requests and replies over TCP.

use std::net::SocketAddr;
use std::time::Instant;

use drover_model::ServerId;

use super::{Gossip, Phase};
use crate::bootstrap::BootstrapRequest;
use crate::detector::SwimMember;
use crate::record::Report;
use crate::wire::{Message, Reply, ReplyBody, Request, RequestBody};
use crate::{Error, Output, Profile, RequestId};

/// With this many calls open, requests for news are put off. Other calls number a few per member.
const MAX_OPEN_CALLS: usize = 64;

pub(super) struct Call {
    to: Option<ServerId>,
    purpose: Purpose,
}

pub(super) enum Purpose {
    Join,
    Sync,
    Leave,
    Keys { operation: RequestId, member: String },
    Bootstrap { peer: ServerId, question: BootstrapRequest },
}

impl Gossip {
    /// Exchanges all state with the server at `address`. Ends in [`Output::Joined`].
    ///
    /// A list of addresses may well hold this server's own, which gives [`Error::OwnAddress`].
    pub fn join(&mut self, address: SocketAddr) -> RequestId {
        self.sync(None, address, Purpose::Join)
    }

    /// Answers any TCP request. The reply is to be sent even if there is an error, which says why
    /// the request was refused.
    pub fn answer(&mut self, request: &[u8], now: Instant) -> (Vec<u8>, Option<Error>) {
        let body = Request::decode(request, &self.keyring).and_then(|r| self.serve(r, now));
        self.process_changes(now);
        // The caller is this server too, and reports that itself.
        let error = body.as_ref().err().filter(|&error| *error != Error::OwnAddress).cloned();
        let reply = Reply { from: self.own_report(), body: body.map_err(|e| e.to_string()) };
        (reply.encode(&self.keyring), error)
    }

    /// Takes the reply to an [`Output::Call`], or the reason why there is none.
    pub fn complete(
        &mut self,
        request_id: RequestId,
        reply: Result<Vec<u8>, String>,
        now: Instant,
    ) {
        let Some(Call { to, purpose }) = self.calls.remove(&request_id) else { return };
        let reply = reply.map_err(Error::NoAnswer).and_then(|reply| self.read(&reply, to, now));
        match purpose {
            Purpose::Join => {
                let result = self.finish_sync(reply, now);
                self.review(now);
                self.outputs.push(Output::Joined { request_id, result });
            }
            Purpose::Sync | Purpose::Leave => {
                if let Err(error) = self.finish_sync(reply, now) {
                    tracing::debug!(peer = ?to, %error, "could not compare members");
                }
            }
            Purpose::Keys { operation, member } => {
                let keys = reply.and_then(|(_, body)| match body {
                    ReplyBody::Keys(keyring) => Ok(keyring),
                    _ => Err(unexpected_reply()),
                });
                self.count_keys(operation, member, keys);
            }
            Purpose::Bootstrap { peer, question } => {
                let answer = reply.and_then(|(_, body)| match body {
                    ReplyBody::Bootstrap(answer) => Ok(answer),
                    _ => Err(unexpected_reply()),
                });
                self.bootstrap.on_reply(peer, &question, answer.ok(), now);
            }
        }
        self.process_changes(now);
    }

    fn serve(&mut self, request: Request, now: Instant) -> Result<ReplyBody, Error> {
        let peer = self.check_call(request.from.clone(), request.to, self.local.id(), now)?;
        match request.body {
            RequestBody::Sync(reports) => {
                self.merge(reports, now)?;
                Ok(ReplyBody::Sync(self.reports()))
            }
            RequestBody::Keys(operation) => {
                self.adopt_keys(self.keyring.after(&operation)?);
                Ok(ReplyBody::Keys(self.keyring.clone()))
            }
            RequestBody::Bootstrap(question) => {
                // The asker may be news, and reason enough to drop a proposal of this server's own.
                self.process_changes(now);
                let (local, members) = (&self.local.profile, self.roster.members());
                let before = self.bootstrap.promise().cloned();
                let answer = self.bootstrap.answer(&peer, &question, local, members, now);
                self.unsaved |= self.bootstrap.promise() != before.as_ref();
                Ok(ReplyBody::Bootstrap(answer))
            }
        }
    }

    fn read(
        &mut self,
        reply: &[u8],
        to: Option<ServerId>,
        now: Instant,
    ) -> Result<(Profile, ReplyBody), Error> {
        let Reply { from, body } = Reply::decode(reply, &self.keyring)?;
        let callee = from.record.id();
        // One that refuses does not become a member, but its cluster is worth knowing.
        if let Err(refusal) = &body
            && self.check_peer(&from.record.profile).is_ok()
        {
            return Err(Error::Refused(refusal.clone()));
        }
        let peer = self.check_call(from, to, callee, now)?;
        Ok((peer, body.map_err(Error::Refused)?))
    }

    /// Checks the other end of a call that was `meant` for one server and reached `callee`.
    fn check_call(
        &mut self,
        from: Report,
        meant: Option<ServerId>,
        callee: ServerId,
        now: Instant,
    ) -> Result<Profile, Error> {
        if self.phase == Phase::Left {
            return Err(Error::Left);
        }
        if let Some(meant) = meant.filter(|&meant| meant != callee) {
            return Err(Error::OtherServer(meant));
        }
        let peer = from.record.profile.clone();
        if peer.id != self.local.id() {
            self.merge_report(from, now)?;
        }
        self.check_peer(&peer)?;
        self.mark_predecessors_down(&peer, now);
        Ok(peer)
    }

    fn check_peer(&self, peer: &Profile) -> Result<(), Error> {
        let local = self.local();
        if peer.id != local.id {
            local.check_cluster_of(peer)
        } else if peer.gossip_address == local.gossip_address {
            Err(Error::OwnAddress)
        } else {
            Err(Error::SameId { peer: peer.full_name(), id: peer.id })
        }
    }

    /// A new ID with a known name and address means that the old server was wiped.
    fn mark_predecessors_down(&mut self, peer: &Profile, now: Instant) {
        let replaced: Vec<_> = (self.roster.reachable())
            .filter(|old| old.id != peer.id && old.gossip_address == peer.gossip_address)
            .filter(|old| old.full_name() == peer.full_name())
            .filter_map(|old| self.detector.swim_member(old.id))
            .map(|swim_member| SwimMember::down(*swim_member.id()))
            .collect();
        for swim_member in replaced {
            self.detector.apply(swim_member, now);
        }
    }

    fn reports(&self) -> Vec<Report> {
        self.roster.records().map(|record| self.report_on(record)).collect()
    }

    fn merge(&mut self, mut reports: Vec<Report>, now: Instant) -> Result<(), Error> {
        // This server comes last, so that a refutation goes to the members just learnt of.
        reports.sort_by_key(|report| report.record.id() == self.local.id());
        reports.into_iter().try_for_each(|report| self.merge_report(report, now))
    }

    fn finish_sync(
        &mut self,
        reply: Result<(Profile, ReplyBody), Error>,
        now: Instant,
    ) -> Result<Profile, Error> {
        let (peer, ReplyBody::Sync(reports)) = reply? else { return Err(unexpected_reply()) };
        self.merge(reports, now)?;
        Ok(peer)
    }

    pub(super) fn sync(
        &mut self,
        to: Option<ServerId>,
        address: SocketAddr,
        purpose: Purpose,
    ) -> RequestId {
        self.call(to, address, RequestBody::Sync(self.reports()), purpose)
    }

    pub(super) fn call(
        &mut self,
        to: Option<ServerId>,
        address: SocketAddr,
        body: RequestBody,
        purpose: Purpose,
    ) -> RequestId {
        let request_id = self.request_id();
        let request = Request { from: self.own_report(), to, body }.encode(&self.keyring);
        self.calls.insert(request_id, Call { to, purpose });
        self.outputs.push(Output::Call { request_id, to: address, request });
        request_id
    }

    pub(super) fn has_room_for_calls(&self) -> bool {
        self.calls.len() < MAX_OPEN_CALLS
    }

    pub(super) fn awaits(&self, wanted: impl Fn(&Purpose) -> bool) -> bool {
        self.calls.values().any(|call| wanted(&call.purpose))
    }
}

fn unexpected_reply() -> Error {
    Error::malformed("the reply does not fit the request")
}
