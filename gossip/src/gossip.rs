//! One server's part in gossip: its state, its timers and its own comings and goings.

mod calls;
mod keys;
mod reports;

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::time::Instant;

use drover_model::{ClusterId, ServerId};
use rand::rngs::SmallRng;
use rand::seq::IteratorRandom;
use rand::{RngExt, SeedableRng};

use self::calls::{Call, Purpose};
use crate::bootstrap::{Action, Bootstrap};
use crate::detector::{Detector, Identity};
use crate::record::{Intent, Record, Version};
use crate::roster::{Roster, relist};
use crate::wire::{Message, Packet, RequestBody};
use crate::{
    Change, Error, KeyReport, Keyring, Member, Output, Profile, RequestId, SavedState, Settings,
    Status,
};

/// See the [crate's documentation](crate) for how to drive it.
pub struct Gossip {
    local: Record,
    listed: Option<Member>,
    phase: Phase,
    /// Where this server was before its restart. A peer may have taken that address in exchange.
    former_address: Option<SocketAddr>,
    settings: Settings,
    keyring: Keyring,
    detector: Detector,
    roster: Roster,
    bootstrap: Bootstrap,
    calls: BTreeMap<RequestId, Call>,
    key_reports: BTreeMap<RequestId, KeyReport>,
    /// When each member was last asked for news, while that is too recent to ask again.
    asked: BTreeMap<ServerId, Instant>,
    next_retry: Instant,
    next_sync: Instant,
    next_generation_raise: Instant,
    last_request_id: u64,
    unsaved: bool,
    rng: SmallRng,
    outputs: Vec<Output>,
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Running,
    Leaving { until: Instant },
    Left,
}

impl Gossip {
    /// Starts with the remembered peers listed as failed, and tries to reach them.
    ///
    /// `keyring` is used only if `saved` holds none, since keys may have been rotated. `seed` must
    /// be random at each start: cluster IDs come from it.
    pub fn new(
        profile: Profile,
        saved: SavedState,
        keyring: Keyring,
        settings: Settings,
        seed: u64,
        now: Instant,
    ) -> Result<Self, Error> {
        profile.check()?;
        let mut rng = SmallRng::seed_from_u64(seed);
        let version = Version { generation: saved.generation.saturating_add(1), edit: 0 };
        let local = Record { profile, version, intent: Intent::Stay };
        let mut roster = Roster::default();
        for peer in saved.peers.iter().filter(|peer| peer.id() != local.id()) {
            roster.insert(peer, now);
        }
        let mut gossip = Self {
            listed: None,
            phase: Phase::Running,
            former_address: saved.address,
            keyring: if saved.keyring.is_empty() { keyring } else { saved.keyring },
            detector: Detector::new(Identity::of(&local), &settings, rng.random(), now),
            roster,
            bootstrap: Bootstrap::new(saved.promise, rng.random(), now),
            calls: BTreeMap::new(),
            key_reports: BTreeMap::new(),
            asked: BTreeMap::new(),
            next_retry: now,
            next_sync: now + settings.sync_interval,
            next_generation_raise: now,
            last_request_id: 0,
            unsaved: true,
            outputs: Vec::new(),
            local,
            settings,
            rng,
        };
        gossip.process_changes(now);
        Ok(gossip)
    }

    pub fn local(&self) -> &Profile {
        &self.local.profile
    }

    /// This server, then the others by ID.
    pub fn members(&self) -> impl Iterator<Item = &Member> {
        self.listed.iter().chain(self.roster.members())
    }

    /// The key that it sends under, if gossip is encrypted.
    pub fn primary_key(&self) -> Option<&crate::Key> {
        self.keyring.primary()
    }

    pub fn drain(&mut self) -> Vec<Output> {
        std::mem::take(&mut self.outputs)
    }

    /// None once this server has left.
    pub fn next_deadline(&self) -> Option<Instant> {
        let of_phase = match self.phase {
            Phase::Running => self.bootstrap.next_deadline(),
            Phase::Leaving { until } => Some(until),
            Phase::Left => return None,
        };
        let optional = [of_phase, self.detector.next_deadline(), self.roster.next_deadline()];
        optional.into_iter().flatten().chain([self.next_retry, self.next_sync]).min()
    }

    pub fn tick(&mut self, now: Instant) {
        if self.phase == Phase::Left {
            return;
        }
        self.detector.tick(now);
        if self.next_retry <= now {
            self.next_retry = now + self.settings.retry_interval;
            self.reconnect_failed();
            self.sync_unknown(now);
        }
        if self.next_sync <= now {
            self.next_sync = now + self.settings.sync_interval;
            if let Some(peer) = self.roster.reachable().choose(&mut self.rng) {
                self.request_sync(peer.id, peer.gossip_address, now);
            }
        }
        self.process_changes(now);
    }

    /// Lets this server propose and promise.
    pub fn first_join_pass_ended(&mut self, now: Instant) {
        self.bootstrap.first_join_pass_ended();
        self.process_changes(now);
    }

    /// Tells the others which cluster this server belongs to, and ends its part in bootstrap.
    pub fn set_cluster(&mut self, cluster: ClusterId, now: Instant) {
        if self.local.profile.cluster.replace(cluster) != Some(cluster) {
            self.publish_local();
            self.process_changes(now);
        }
    }

    /// Tells every member that this server leaves. Ends in [`Output::Left`].
    pub fn leave(&mut self, now: Instant) {
        if self.phase != Phase::Running {
            return;
        }
        self.phase = Phase::Leaving { until: now + self.settings.leave_timeout };
        self.local.intent = Intent::Leave;
        self.publish_local();
        for peer in self.roster.reachable().cloned().collect::<Vec<_>>() {
            self.sync(Some(peer.id), peer.gossip_address, Purpose::Leave);
        }
        self.process_changes(now);
    }

    /// Marks the member named `<name>.<region>` as left everywhere; `prune` also takes it off the
    /// list. A member that is running refutes this.
    pub fn force_leave(&mut self, name: &str, prune: bool, now: Instant) -> Result<(), Error> {
        let named: Vec<&Member> = self.members().filter(|member| member.name() == name).collect();
        if named.is_empty() {
            return Err(Error::NoSuchMember(name.to_owned()));
        }
        // A wiped server shares its name with its former self, which is the one that is meant.
        let all_alive = named.iter().all(|member| member.status == Status::Alive);
        let intent = if prune { Intent::Prune } else { Intent::Leave };
        let records: Vec<Record> = named
            .iter()
            .filter(|member| all_alive || member.status != Status::Alive)
            .filter_map(|member| self.roster.record(member.profile.id))
            .map(|record| Record { intent: intent.max(record.intent), ..record.clone() })
            .collect();
        for record in records {
            self.unsaved |= self.roster.insert(&record, now);
            self.broadcast(self.report_on(&record), usize::MAX);
        }
        self.process_changes(now);
        Ok(())
    }

    /// Updates the member list, advances bootstrap and saves. Each entry point ends with it.
    fn process_changes(&mut self, now: Instant) {
        self.review(now);
        let heard = !self.awaits(|purpose| matches!(purpose, Purpose::Leave));
        match self.phase {
            Phase::Running => self.advance_bootstrap(now),
            Phase::Leaving { until } if until <= now || heard => {
                self.phase = Phase::Left;
                self.detector.leave(now);
                self.review(now);
                self.outputs.push(Output::Left);
            }
            Phase::Leaving { .. } | Phase::Left => {}
        }
        if std::mem::take(&mut self.unsaved) {
            self.outputs.push(Output::Save(SavedState {
                generation: self.local.version.generation,
                address: Some(self.local.profile.gossip_address),
                peers: self.roster.records().cloned().collect(),
                keyring: self.keyring.clone(),
                promise: self.bootstrap.promise().cloned(),
            }));
        }
    }

    fn review(&mut self, now: Instant) {
        for (to, data) in self.detector.take_packets() {
            let (from, version) = (self.local.id(), self.local.version);
            self.send(to, &Packet::Swim { from, version, data: data.into() });
        }
        let status = self.local.status(self.phase != Phase::Left);
        let own = relist(&mut self.listed, &self.local.profile, status);
        let review = self.roster.review(&self.local.profile, &self.detector, &self.settings, now);
        self.unsaved |= review.events.iter().any(|event| event.change == Change::Reap);
        self.outputs.extend(own.into_iter().chain(review.events).map(Output::Event));
        for peer in review.confirming {
            self.sync(Some(peer.id), peer.gossip_address, Purpose::Sync);
        }
    }

    fn advance_bootstrap(&mut self, now: Instant) {
        for action in self.bootstrap.advance(&self.local.profile, self.roster.members(), now) {
            match action {
                Action::Ask { peer, address, question } => {
                    let body = RequestBody::Bootstrap(question.clone());
                    self.call(Some(peer), address, body, Purpose::Bootstrap { peer, question });
                }
                Action::Save => self.unsaved = true,
                Action::Wait(reason) => self.outputs.push(Output::Waiting(reason)),
                Action::Bootstrap(new_cluster) => self.outputs.push(Output::Bootstrap(new_cluster)),
            }
        }
    }

    fn send(&mut self, to: SocketAddr, packet: &Packet) {
        self.outputs.push(Output::Send { to, packet: packet.encode(&self.keyring) });
    }

    fn request_id(&mut self) -> RequestId {
        self.last_request_id += 1;
        RequestId(self.last_request_id)
    }
}
