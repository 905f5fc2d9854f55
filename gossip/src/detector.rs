//! Who answers and who does not: foca's SWIM, with its timers.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::net::SocketAddr;
use std::num::{NonZeroU8, NonZeroUsize};
use std::time::{Duration, Instant};

use drover_model::ServerId;
use foca::{Foca, NoCustomBroadcast, Notification, PeriodicParams, PostcardCodec, State, Timer};
use rand::SeedableRng;
use rand::rngs::SmallRng;
use serde::{Deserialize, Serialize};

use crate::record::Record;
use crate::{Error, Settings};

/// How many members are told a piece of news at a time.
pub(crate) const FANOUT: NonZeroUsize = NonZeroUsize::new(3).unwrap();
const TRANSMISSIONS: NonZeroU8 = NonZeroU8::new(10).unwrap();
/// Leaves room for the envelope within a common MTU.
const MAX_SWIM_BYTES: NonZeroUsize = NonZeroUsize::new(1200).unwrap();
/// Long enough for all talk of a dead identity to die down.
const FORGET_DOWN_AFTER: Duration = Duration::from_secs(600);

/// One run of a server. Down is final in SWIM, so a server declared down takes a new identity.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Identity {
    pub id: ServerId,
    pub generation: u64,
    renewal: u64,
    pub address: SocketAddr,
}

impl Identity {
    pub fn of(record: &Record) -> Self {
        let (generation, address) = (record.version.generation, record.profile.gossip_address);
        Self { id: record.id(), generation, renewal: 0, address }
    }
}

impl foca::Identity for Identity {
    /// foca keeps one identity per "address", and a server is known by its ID.
    type Addr = ServerId;

    fn addr(&self) -> ServerId {
        self.id
    }

    fn renew(&self) -> Option<Self> {
        Some(Self { renewal: self.renewal.checked_add(1)?, ..*self })
    }

    fn win_addr_conflict(&self, other: &Self) -> bool {
        self > other
    }
}

pub(crate) type SwimMember = foca::Member<Identity>;

pub(crate) fn is_up(swim_member: &SwimMember) -> bool {
    swim_member.state() != State::Down
}

pub(crate) struct Detector {
    foca: Foca<Identity, PostcardCodec, SmallRng, NoCustomBroadcast>,
    effects: Effects,
}

struct Effects {
    now: Instant,
    timers: BinaryHeap<Reverse<(Instant, Timer<Identity>)>>,
    packets: Vec<(SocketAddr, Vec<u8>)>,
}

impl Effects {
    fn at(&mut self, now: Instant) -> &mut Self {
        self.now = now;
        self
    }
}

impl foca::Runtime<Identity> for Effects {
    /// The roster is compared with foca's whole table after each step, so it can miss nothing.
    fn notify(&mut self, _: Notification<'_, Identity>) {}

    fn send_to(&mut self, to: Identity, data: &[u8]) {
        self.packets.push((to.address, data.to_vec()));
    }

    fn submit_after(&mut self, timer: Timer<Identity>, after: Duration) {
        self.timers.push(Reverse((self.now + after, timer)));
    }
}

impl Detector {
    pub fn new(identity: Identity, settings: &Settings, seed: u64, now: Instant) -> Self {
        let half_probe = settings.probe_interval / 2;
        let config = foca::Config {
            probe_period: settings.probe_interval,
            probe_rtt: half_probe,
            num_indirect_probes: FANOUT,
            max_transmissions: TRANSMISSIONS,
            suspect_to_down_after: settings.suspect_for,
            remove_down_after: Some(FORGET_DOWN_AFTER),
            max_packet_size: MAX_SWIM_BYTES,
            periodic_gossip: Some(PeriodicParams { frequency: half_probe, num_members: FANOUT }),
            // Reconnects and syncs do these jobs. foca would also tell a member that it is down after
            // it refuted the suspicion, and stops announcing once it is alone.
            notify_down_members: false,
            periodic_announce: None,
            periodic_announce_to_down_members: None,
        };
        Self {
            foca: Foca::new(identity, config, SmallRng::seed_from_u64(seed), PostcardCodec),
            effects: Effects { now, timers: BinaryHeap::new(), packets: Vec::new() },
        }
    }

    pub fn identity(&self) -> Identity {
        *self.foca.identity()
    }

    pub fn swim_members(&self) -> impl ExactSizeIterator<Item = &SwimMember> {
        self.foca.iter_membership_state()
    }

    pub fn swim_member(&self, id: ServerId) -> Option<&SwimMember> {
        self.swim_members().find(|swim_member| swim_member.id().id == id)
    }

    pub fn receive(&mut self, data: &[u8], now: Instant) -> Result<(), Error> {
        match self.foca.handle_data(data, self.effects.at(now)) {
            // This server took over the address of a member that it still probes.
            Err(foca::Error::DataFromOurselves) => Ok(()),
            outcome => outcome.map_err(Error::malformed),
        }
    }

    pub fn apply(&mut self, swim_member: SwimMember, now: Instant) {
        log(self.foca.apply_many([swim_member].into_iter(), true, self.effects.at(now)));
    }

    pub fn change_identity(&mut self, identity: Identity, now: Instant) {
        log(self.foca.change_identity(identity, self.effects.at(now)));
    }

    pub fn leave(&mut self, now: Instant) {
        log(self.foca.leave_cluster(self.effects.at(now)));
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        self.effects.timers.peek().map(|Reverse((at, _))| *at)
    }

    pub fn tick(&mut self, now: Instant) {
        while self.next_deadline().is_some_and(|at| at <= now)
            && let Some(Reverse((_, timer))) = self.effects.timers.pop()
        {
            log(self.foca.handle_timer(timer, self.effects.at(now)));
        }
    }

    pub fn take_packets(&mut self) -> Vec<(SocketAddr, Vec<u8>)> {
        std::mem::take(&mut self.effects.packets)
    }
}

/// foca recovers from these errors by itself.
fn log(outcome: Result<(), foca::Error>) {
    if let Err(error) = outcome {
        tracing::debug!(%error, "the failure detector skipped a step");
    }
}
