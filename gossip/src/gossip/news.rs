//! Datagrams, and what is made of reports however they arrive.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use drover_model::ServerId;
use foca::State;
use rand::seq::SliceRandom;

use super::{Gossip, Phase, Purpose};
use crate::detector::{FANOUT, Identity, Sighting, is_up};
use crate::record::{Record, Report};
use crate::roster::MAX_MEMBERS;
use crate::wire::{Message, Packet};
use crate::{Error, Status};

/// The least time between two requests for news to one member.
const ASK_INTERVAL: Duration = Duration::from_secs(1);
/// Keeps two servers with one ID from outbidding each other at the speed of the network.
const OUTBID_INTERVAL: Duration = Duration::from_secs(5);

impl Gossip {
    /// Takes a datagram. An error says why it was dropped, and harms nothing.
    pub fn receive(&mut self, packet: &[u8], now: Instant) -> Result<(), Error> {
        if self.phase == Phase::Left {
            return Ok(());
        }
        let outcome = Packet::decode(packet, &self.keyring).and_then(|p| self.handle(p, now));
        self.settle(now);
        outcome
    }

    fn handle(&mut self, packet: Packet, now: Instant) -> Result<(), Error> {
        match packet {
            Packet::Swim { from, version, data } => {
                let known = self.roster.record(from).map(|record| record.version);
                if known.is_some() || self.detector.sightings().len() < MAX_MEMBERS {
                    self.detector.receive(&data, now)?;
                }
                if known < Some(version)
                    && let Some(sighting) = self.detector.sighting(from)
                {
                    self.ask_for_news(from, sighting.id().address, now);
                }
            }
            Packet::News(report) => self.learn(report, now)?,
            Packet::Knock { from, name } => {
                // The address may have passed to a server that has nothing to do with the sender.
                let peer = &from.record.profile;
                let related =
                    name == self.local().full_name() || self.roster.record(peer.id).is_some();
                if related && self.local().check_cluster_of(peer).is_ok() {
                    self.ask_for_news(peer.id, peer.gossip_address, now);
                }
            }
        }
        Ok(())
    }

    /// Takes in a report, and passes it on if it is news.
    pub(super) fn learn(&mut self, report: Report, now: Instant) -> Result<(), Error> {
        let Report { record, sighting } = report;
        record.profile.check()?;
        let sighting = sighting.filter(|sighting| sighting.id().id == record.id());
        if record.id() == self.local.id() {
            self.refute(&record, sighting, now);
            return Ok(());
        }
        // That a member is down is not taken on trust: the sender may have been cut off itself.
        // And a dead member that is unknown here may have been reaped already.
        let up = sighting.filter(is_up);
        if up.is_none() && self.roster.record(record.id()).is_none() {
            return Ok(());
        }
        let news = self.roster.insert(&record, now);
        self.unsaved |= news;
        if self.local().check_cluster_of(&record.profile).is_err() {
            return Ok(());
        }
        if let Some(up) = up.filter(|_| self.roster.record(record.id()).is_some()) {
            self.detector.apply(Sighting::new(*up.id(), up.incarnation(), State::Alive), now);
        }
        if news {
            self.tell(self.report_on(&record), FANOUT.get());
        }
        Ok(())
    }

    /// Corrects what others hold about this server.
    fn refute(&mut self, held: &Record, sighting: Option<Sighting>, now: Instant) {
        let seen = sighting.as_ref().map(|sighting| *sighting.id());
        let same_version = held.version == self.local.version;
        if held.version > self.local.version
            || same_version && held.profile != self.local.profile
            || seen > Some(self.detector.identity())
        {
            let highest = held.version.generation.max(seen.map_or(0, |seen| seen.generation));
            return self.outbid(highest, now);
        }
        if same_version && held.intent > self.local.intent && self.phase == Phase::Running {
            self.publish_local();
        }
        if let Some(sighting) = sighting.filter(|_| seen == Some(self.detector.identity())) {
            self.detector.apply(sighting, now);
        }
    }

    fn outbid(&mut self, generation: u64, now: Instant) {
        if now < self.next_outbid {
            return;
        }
        tracing::warn!(
            "others know a later run of this server: its data directory is restored or shared"
        );
        self.next_outbid = now + OUTBID_INTERVAL;
        self.local.version.generation = generation.saturating_add(1);
        self.detector.assume(Identity::of(&self.local), now);
        self.unsaved = true;
        self.publish_local();
    }

    pub(super) fn publish_local(&mut self) {
        self.local.version.edit += 1;
        self.tell(self.own_report(), usize::MAX);
    }

    /// Sends news to at most `count` random members.
    pub(super) fn tell(&mut self, report: Report, count: usize) {
        let mut peers: Vec<_> = self.roster.reachable().map(|peer| peer.gossip_address).collect();
        peers.shuffle(&mut self.rng);
        let packet = Packet::News(report);
        for to in peers.into_iter().take(count) {
            self.send(to, &packet);
        }
    }

    pub(super) fn own_report(&self) -> Report {
        let sighting = Some(Sighting::alive(self.detector.identity()));
        Report { record: self.local.clone(), sighting }
    }

    pub(super) fn report_on(&self, record: &Record) -> Report {
        Report { record: record.clone(), sighting: self.detector.sighting(record.id()).cloned() }
    }

    pub(super) fn knock_on_failed(&mut self) {
        let own = self.local().gossip_address;
        let mut knocks = Vec::new();
        for member in self.roster.members().filter(|member| member.status == Status::Failed) {
            let last_known = Some(member.profile.gossip_address).filter(|&address| address != own);
            if let Some(to) = last_known.or(self.former_address)
                && to != own
                && self.roster.reachable().all(|peer| peer.gossip_address != to)
            {
                knocks.push((to, Packet::Knock { from: self.own_report(), name: member.name() }));
            }
        }
        for (to, knock) in knocks {
            self.send(to, &knock);
        }
    }

    /// Asks for the records of those that only the detector has heard of.
    pub(super) fn ask_strangers(&mut self, now: Instant) {
        let known = |id| self.roster.record(id).map(|record| record.version.generation);
        let strangers: Vec<Identity> = (self.detector.sightings())
            .filter(|sighting| is_up(sighting))
            .map(|sighting| *sighting.id())
            .filter(|identity| known(identity.id) < Some(identity.generation))
            .collect();
        for stranger in strangers {
            self.ask_for_news(stranger.id, stranger.address, now);
        }
    }

    pub(super) fn ask_for_news(&mut self, peer: ServerId, address: SocketAddr, now: Instant) {
        self.asked.retain(|_, at| now < *at + ASK_INTERVAL);
        if peer != self.local.id() && !self.asked.contains_key(&peer) && self.has_room_for_calls() {
            self.asked.insert(peer, now);
            self.sync(Some(peer), address, Purpose::Sync);
        }
    }
}
