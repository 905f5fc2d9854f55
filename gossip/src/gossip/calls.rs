//! Requests and replies over TCP.

use std::net::SocketAddr;
use std::time::Instant;

use drover_model::ServerId;

use super::{Gossip, Phase};
use crate::bootstrap::Question;
use crate::detector::Sighting;
use crate::record::Report;
use crate::wire::{Message, Reply, ReplyBody, Request, RequestBody};
use crate::{Error, Output, Profile, Ticket};

/// With this many calls open, requests for news are put off. Other calls number a few per member.
const MAX_OPEN_CALLS: usize = 64;

pub(super) struct Call {
    to: Option<ServerId>,
    purpose: Purpose,
}

pub(super) enum Purpose {
    Join,
    Sync,
    Farewell,
    Keys { operation: Ticket, member: String },
    Bootstrap { peer: ServerId, question: Question },
}

impl Gossip {
    /// Exchanges all state with the server at `address`. Ends in [`Output::Joined`].
    ///
    /// A list of addresses may well hold this server's own, which gives [`Error::OwnAddress`].
    pub fn join(&mut self, address: SocketAddr) -> Ticket {
        self.sync(None, address, Purpose::Join)
    }

    /// Answers any TCP request. The reply is to be sent even if there is an error, which says why
    /// the request was refused.
    pub fn answer(&mut self, request: &[u8], now: Instant) -> (Vec<u8>, Option<Error>) {
        let body = Request::decode(request, &self.keyring).and_then(|r| self.serve(r, now));
        self.settle(now);
        // The caller is this server too, and reports that itself.
        let error = body.as_ref().err().filter(|&error| *error != Error::OwnAddress).cloned();
        let reply = Reply { from: self.own_report(), body: body.map_err(|e| e.to_string()) };
        (reply.encode(&self.keyring), error)
    }

    /// Takes the reply to an [`Output::Call`], or the reason why there is none.
    pub fn complete(&mut self, ticket: Ticket, reply: Result<Vec<u8>, String>, now: Instant) {
        let Some(Call { to, purpose }) = self.calls.remove(&ticket) else { return };
        let reply = reply.map_err(Error::NoAnswer).and_then(|reply| self.read(&reply, to, now));
        match purpose {
            Purpose::Join => {
                let result = self.finish_sync(reply, now);
                self.review(now);
                self.outputs.push(Output::Joined { ticket, result });
            }
            Purpose::Sync | Purpose::Farewell => {
                if let Err(error) = self.finish_sync(reply, now) {
                    tracing::debug!(peer = ?to, %error, "could not compare members");
                }
            }
            Purpose::Keys { operation, member } => {
                let keys = reply.and_then(|(_, body)| match body {
                    ReplyBody::Keys(keyring) => Ok(keyring),
                    _ => Err(beside_the_point()),
                });
                self.count_keys(operation, member, keys);
            }
            Purpose::Bootstrap { peer, question } => {
                let answer = reply.and_then(|(_, body)| match body {
                    ReplyBody::Bootstrap(answer) => Ok(answer),
                    _ => Err(beside_the_point()),
                });
                self.bootstrap.hear(peer, &question, answer.ok(), now);
            }
        }
        self.settle(now);
    }

    fn serve(&mut self, request: Request, now: Instant) -> Result<ReplyBody, Error> {
        let peer = self.meet(request.from.clone(), request.to, self.local.id(), now)?;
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
                self.settle(now);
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
        let peer = self.meet(from, to, callee, now)?;
        Ok((peer, body.map_err(Error::Refused)?))
    }

    /// Checks the other end of a call that was `meant` for one server and reached `callee`.
    fn meet(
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
            self.learn(from, now)?;
        }
        self.check_peer(&peer)?;
        self.doubt_predecessors(&peer, now);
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

    /// A server under another's name and address is that server, wiped.
    fn doubt_predecessors(&mut self, peer: &Profile, now: Instant) {
        let replaced: Vec<_> = (self.roster.reachable())
            .filter(|old| old.id != peer.id && old.gossip_address == peer.gossip_address)
            .filter(|old| old.full_name() == peer.full_name())
            .filter_map(|old| self.detector.sighting(old.id))
            .map(|sighting| Sighting::down(*sighting.id()))
            .collect();
        for sighting in replaced {
            self.detector.apply(sighting, now);
        }
    }

    fn reports(&self) -> Vec<Report> {
        self.roster.records().map(|record| self.report_on(record)).collect()
    }

    fn merge(&mut self, mut reports: Vec<Report>, now: Instant) -> Result<(), Error> {
        // This server comes last, so that a refutation goes to the members just learnt of.
        reports.sort_by_key(|report| report.record.id() == self.local.id());
        reports.into_iter().try_for_each(|report| self.learn(report, now))
    }

    fn finish_sync(
        &mut self,
        reply: Result<(Profile, ReplyBody), Error>,
        now: Instant,
    ) -> Result<Profile, Error> {
        let (peer, ReplyBody::Sync(reports)) = reply? else { return Err(beside_the_point()) };
        self.merge(reports, now)?;
        Ok(peer)
    }

    pub(super) fn sync(
        &mut self,
        to: Option<ServerId>,
        address: SocketAddr,
        purpose: Purpose,
    ) -> Ticket {
        self.call(to, address, RequestBody::Sync(self.reports()), purpose)
    }

    pub(super) fn call(
        &mut self,
        to: Option<ServerId>,
        address: SocketAddr,
        body: RequestBody,
        purpose: Purpose,
    ) -> Ticket {
        let ticket = self.ticket();
        let request = Request { from: self.own_report(), to, body }.encode(&self.keyring);
        self.calls.insert(ticket, Call { to, purpose });
        self.outputs.push(Output::Call { ticket, to: address, request });
        ticket
    }

    pub(super) fn has_room_for_calls(&self) -> bool {
        self.calls.len() < MAX_OPEN_CALLS
    }

    pub(super) fn awaits(&self, wanted: impl Fn(&Purpose) -> bool) -> bool {
        self.calls.values().any(|call| wanted(&call.purpose))
    }
}

fn beside_the_point() -> Error {
    Error::malformed("the reply does not fit the request")
}
