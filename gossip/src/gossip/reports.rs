//! Datagrams, and what is made of reports however they arrive.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use drover_model::ServerId;
use foca::State;
use rand::seq::SliceRandom;

use super::{Gossip, Phase, Purpose};
use crate::detector::{FANOUT, Identity, SwimMember, is_up};
use crate::record::{Record, Report};
use crate::roster::MAX_MEMBERS;
use crate::wire::{Message, Packet};
use crate::{Error, Status};

/// The least time between two requests for news to one member.
const MIN_SYNC_INTERVAL: Duration = Duration::from_secs(1);
/// Keeps two servers with one ID from raising their generations at the speed of the network.
const GENERATION_RAISE_INTERVAL: Duration = Duration::from_secs(5);

impl Gossip {
    /// Takes a datagram. An error says why it was dropped, and harms nothing.
    pub fn receive(&mut self, packet: &[u8], now: Instant) -> Result<(), Error> {
        if self.phase == Phase::Left {
            return Ok(());
        }
        let outcome = Packet::decode(packet, &self.keyring).and_then(|p| self.handle(p, now));
        self.process_changes(now);
        outcome
    }

    fn handle(&mut self, packet: Packet, now: Instant) -> Result<(), Error> {
        match packet {
            Packet::Swim { from, version, data } => {
                let known = self.roster.record(from).map(|record| record.version);
                if known.is_some() || self.detector.swim_members().len() < MAX_MEMBERS {
                    self.detector.receive(&data, now)?;
                }
                if known < Some(version)
                    && let Some(swim_member) = self.detector.swim_member(from)
                {
                    self.request_sync(from, swim_member.id().address, now);
                }
            }
            Packet::News(report) => self.merge_report(report, now)?,
            Packet::Reconnect { from, name } => {
                // The address may have passed to a server that has nothing to do with the sender.
                let peer = &from.record.profile;
                let related =
                    name == self.local().full_name() || self.roster.record(peer.id).is_some();
                if related && self.local().check_cluster_of(peer).is_ok() {
                    self.request_sync(peer.id, peer.gossip_address, now);
                }
            }
        }
        Ok(())
    }

    /// Takes in a report, and passes it on if it is news.
    pub(super) fn merge_report(&mut self, report: Report, now: Instant) -> Result<(), Error> {
        let Report { record, swim_member } = report;
        record.profile.check()?;
        let swim_member = swim_member.filter(|swim_member| swim_member.id().id == record.id());
        if record.id() == self.local.id() {
            self.refute(&record, swim_member, now);
            return Ok(());
        }
        // That a member is down is not taken on trust: the sender may have been cut off itself.
        // And a dead member that is unknown here may have been reaped already.
        let up = swim_member.filter(is_up);
        if up.is_none() && self.roster.record(record.id()).is_none() {
            return Ok(());
        }
        let news = self.roster.insert(&record, now);
        self.unsaved |= news;
        if self.local().check_cluster_of(&record.profile).is_err() {
            return Ok(());
        }
        if let Some(up) = up.filter(|_| self.roster.record(record.id()).is_some()) {
            self.detector.apply(SwimMember::new(*up.id(), up.incarnation(), State::Alive), now);
        }
        if news {
            self.broadcast(self.report_on(&record), FANOUT.get());
        }
        Ok(())
    }

    /// Corrects what others hold about this server.
    fn refute(&mut self, held: &Record, swim_member: Option<SwimMember>, now: Instant) {
        let seen = swim_member.as_ref().map(|swim_member| *swim_member.id());
        let same_version = held.version == self.local.version;
        if held.version > self.local.version
            || same_version && held.profile != self.local.profile
            || seen > Some(self.detector.identity())
        {
            let highest = held.version.generation.max(seen.map_or(0, |seen| seen.generation));
            return self.raise_generation(highest, now);
        }
        if same_version && held.intent > self.local.intent && self.phase == Phase::Running {
            self.publish_local();
        }
        if let Some(swim_member) = swim_member.filter(|_| seen == Some(self.detector.identity())) {
            self.detector.apply(swim_member, now);
        }
    }

    fn raise_generation(&mut self, generation: u64, now: Instant) {
        if now < self.next_generation_raise {
            return;
        }
        tracing::warn!(
            "others know a later run of this server: its data directory is restored or shared"
        );
        self.next_generation_raise = now + GENERATION_RAISE_INTERVAL;
        self.local.version.generation = generation.saturating_add(1);
        self.detector.change_identity(Identity::of(&self.local), now);
        self.unsaved = true;
        self.publish_local();
    }

    pub(super) fn publish_local(&mut self) {
        self.local.version.edit += 1;
        self.broadcast(self.own_report(), usize::MAX);
    }

    /// Sends news to at most `count` random members.
    pub(super) fn broadcast(&mut self, report: Report, count: usize) {
        let mut peers: Vec<_> = self.roster.reachable().map(|peer| peer.gossip_address).collect();
        peers.shuffle(&mut self.rng);
        let packet = Packet::News(report);
        for to in peers.into_iter().take(count) {
            self.send(to, &packet);
        }
    }

    pub(super) fn own_report(&self) -> Report {
        let swim_member = Some(SwimMember::alive(self.detector.identity()));
        Report { record: self.local.clone(), swim_member }
    }

    pub(super) fn report_on(&self, record: &Record) -> Report {
        Report {
            record: record.clone(),
            swim_member: self.detector.swim_member(record.id()).cloned(),
        }
    }

    pub(super) fn reconnect_failed(&mut self) {
        let own = self.local().gossip_address;
        let mut packets = Vec::new();
        for member in self.roster.members().filter(|member| member.status == Status::Failed) {
            let last_known = Some(member.profile.gossip_address).filter(|&address| address != own);
            if let Some(to) = last_known.or(self.former_address)
                && to != own
                && self.roster.reachable().all(|peer| peer.gossip_address != to)
            {
                packets
                    .push((to, Packet::Reconnect { from: self.own_report(), name: member.name() }));
            }
        }
        for (to, packet) in packets {
            self.send(to, &packet);
        }
    }

    /// Asks for the records of those that only the detector has heard of.
    pub(super) fn sync_unknown(&mut self, now: Instant) {
        let known = |id| self.roster.record(id).map(|record| record.version.generation);
        let unknown: Vec<Identity> = (self.detector.swim_members())
            .filter(|swim_member| is_up(swim_member))
            .map(|swim_member| *swim_member.id())
            .filter(|identity| known(identity.id) < Some(identity.generation))
            .collect();
        for identity in unknown {
            self.request_sync(identity.id, identity.address, now);
        }
    }

    pub(super) fn request_sync(&mut self, peer: ServerId, address: SocketAddr, now: Instant) {
        self.asked.retain(|_, at| now < *at + MIN_SYNC_INTERVAL);
        if peer != self.local.id() && !self.asked.contains_key(&peer) && self.has_room_for_calls() {
            self.asked.insert(peer, now);
            self.sync(Some(peer), address, Purpose::Sync);
        }
    }
}
