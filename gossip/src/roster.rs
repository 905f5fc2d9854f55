//! The other members: their records, joined with the failure detector's view.

use std::collections::BTreeMap;
use std::time::Instant;

use drover_model::ServerId;

use crate::detector::{Detector, is_up};
use crate::record::{Intent, Record};
use crate::{Change, Member, MemberEvent, Profile, Role, Settings, Status};

/// Across all regions. Records beyond it are ignored.
pub(crate) const MAX_MEMBERS: usize = 1024;

#[derive(Default)]
pub(crate) struct Roster {
    entries: BTreeMap<ServerId, Entry>,
}

/// An entry may be unlisted: it then only keeps the same news from being taken as new.
struct Entry {
    record: Record,
    presence: Presence,
    listed: Option<Member>,
    /// Not a server, or of another cluster of this region.
    excluded: bool,
}

#[derive(Clone, Copy)]
enum Presence {
    Up,
    /// Declared down, and being asked directly.
    Confirming {
        until: Instant,
    },
    Down {
        since: Instant,
    },
}

/// What a review found.
#[derive(Default)]
pub(crate) struct Review {
    pub events: Vec<MemberEvent>,
    pub confirming: Vec<Profile>,
}

impl Roster {
    pub fn record(&self, id: ServerId) -> Option<&Record> {
        self.entries.get(&id).map(|entry| &entry.record)
    }

    pub fn members(&self) -> impl Iterator<Item = &Member> {
        self.entries.values().filter_map(|entry| entry.listed.as_ref())
    }

    /// The members that still answer.
    pub fn reachable(&self) -> impl Iterator<Item = &Profile> {
        self.members().filter(|member| member.status.is_up()).map(|member| &member.profile)
    }

    /// The records to pass on and to remember, which include those of pruned members.
    pub fn records(&self) -> impl Iterator<Item = &Record> {
        self.entries.values().filter(|entry| !entry.excluded).map(|entry| &entry.record)
    }

    /// Keeps `record` if it is news, and says whether it is.
    pub fn insert(&mut self, record: &Record, now: Instant) -> bool {
        if let Some(entry) = self.entries.get_mut(&record.id()) {
            let news = record.supersedes(&entry.record);
            if news {
                entry.record = record.clone();
            }
            return news;
        }
        if self.entries.len() >= MAX_MEMBERS {
            tracing::warn!(member = ?record.profile.full_name(), "the member list is full");
            return false;
        }
        let presence = Presence::Down { since: now };
        let entry = Entry { record: record.clone(), presence, listed: None, excluded: false };
        self.entries.insert(record.id(), entry);
        true
    }

    /// When the next member that is being confirmed runs out of time.
    pub fn next_deadline(&self) -> Option<Instant> {
        let deadline = |entry: &Entry| match entry.presence {
            Presence::Confirming { until } => Some(until),
            _ => None,
        };
        self.entries.values().filter_map(deadline).min()
    }

    /// Brings the list in line with the records, the detector and the time.
    pub fn review(
        &mut self,
        local: &Profile,
        detector: &Detector,
        settings: &Settings,
        now: Instant,
    ) -> Review {
        let mut review = Review::default();
        let running: BTreeMap<ServerId, u64> = detector
            .swim_members()
            .filter(|swim_member| is_up(swim_member))
            .map(|swim_member| (swim_member.id().id, swim_member.id().generation))
            .collect();
        self.entries.retain(|id, entry| {
            entry.update_excluded(local);
            entry.observe(running.get(id).copied(), settings, now, &mut review);
            let expired = entry.is_expired(settings, now);
            let status = entry.record.status(!matches!(entry.presence, Presence::Down { .. }));
            let pruned = status == Status::Left && entry.record.intent == Intent::Prune;
            if !(entry.excluded || pruned && entry.listed.is_none()) {
                review.events.extend(relist(&mut entry.listed, &entry.record.profile, status));
            }
            if entry.excluded || pruned || expired {
                let reap = |member| MemberEvent { change: Change::Reap, member };
                review.events.extend(entry.listed.take().map(reap));
            }
            !expired
        });
        review
    }
}

impl Entry {
    fn update_excluded(&mut self, local: &Profile) {
        let profile = &self.record.profile;
        let objection = match profile.role {
            Role::Server => local.check_cluster_of(profile).err().map(|error| error.to_string()),
            Role::Other => Some("it is not a server".to_owned()),
        };
        if let Some(reason) = objection.as_ref().filter(|_| !self.excluded) {
            tracing::warn!(member = ?profile.full_name(), ?reason, "ignoring a member");
        }
        self.excluded = objection.is_some();
    }

    /// `running` is the generation in which the detector sees the member up.
    fn observe(
        &mut self,
        running: Option<u64>,
        settings: &Settings,
        now: Instant,
        review: &mut Review,
    ) {
        let unexpected = self.record.intent == Intent::Stay && !self.excluded;
        self.presence = match (self.presence, running) {
            // It restarted, and the old record would list it with the wrong address or intent.
            (down @ Presence::Down { .. }, Some(run)) if run > self.record.version.generation => {
                down
            }
            (_, Some(_)) => Presence::Up,
            (Presence::Up, None) if unexpected => {
                review.confirming.push(self.record.profile.clone());
                Presence::Confirming { until: now + settings.confirm_for }
            }
            (confirming @ Presence::Confirming { until }, None) if unexpected && now < until => {
                confirming
            }
            (down @ Presence::Down { .. }, None) => down,
            (_, None) => Presence::Down { since: now },
        };
    }

    fn is_expired(&self, settings: &Settings, now: Instant) -> bool {
        let limit = match self.record.intent {
            Intent::Stay => settings.reap_failed_after,
            Intent::Leave | Intent::Prune => settings.reap_left_after,
        };
        matches!(self.presence, Presence::Down { since } if now - since >= limit)
    }
}

/// Updates a listing, and gives the event for that if anything changed.
pub(crate) fn relist(
    listed: &mut Option<Member>,
    profile: &Profile,
    status: Status,
) -> Option<MemberEvent> {
    if listed.as_ref().is_some_and(|member| member.status == status && member.profile == *profile) {
        return None;
    }
    let member = Member { profile: profile.clone(), status };
    let before = listed.replace(member.clone()).map(|member| member.status);
    Some(MemberEvent { change: Change::between(before, status), member })
}
