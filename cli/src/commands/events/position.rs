//! How far a reader of events has come, so that another server's stream can take over from there.

use std::collections::VecDeque;

use drover_model::{Index, Span, Time, Timestamp};
use serde::Deserialize;
use serde_json::Value;

/// As many as a server keeps.
const MAX_SIGHTINGS: usize = 256;
/// How far apart two servers may see one change in a member.
const GOSSIP_DELAY: Span = Span::secs(30);

#[derive(Default)]
pub struct Position {
    resume_at: Option<Index>,
    /// The latest index with events, how many of them were shown, and how many this stream has had.
    index: Index,
    shown: usize,
    received: usize,
    /// Where and when a reader began that asked for nothing earlier.
    start: Option<(Index, Timestamp)>,
    sightings: VecDeque<Sighting>,
    /// Those that an earlier stream showed, and that this one may show again.
    echoes: Vec<Sighting>,
    has_resumed: bool,
}

/// A `Member` event. Each server has its own, with its own index and time.
#[derive(Clone)]
struct Sighting {
    what: (Value, Value),
    at: Timestamp,
}

impl Position {
    /// `after` is the index that the server says its stream starts after.
    pub fn new(asked: Option<Index>, after: Option<Index>) -> Self {
        let start = after.filter(|_| asked.is_none()).map(|after| (after, Timestamp::now()));
        Self { resume_at: after.map(|after| after + 1).or(asked), start, ..Self::default() }
    }

    /// Where another stream would take over, if that is known.
    pub fn resume_at(&self) -> Option<Index> {
        self.resume_at
    }

    /// Notes the end of a line. With `has_more`, its index has further events.
    pub fn advance(&mut self, index: Index, has_more: bool) {
        self.resume_at = self.resume_at.max(Some(if has_more { index } else { index + 1 }));
    }

    /// Notes that the next events come from a new stream.
    pub fn resume(&mut self) {
        (self.received, self.has_resumed) = (0, true);
        self.echoes = self.sightings.iter().cloned().collect();
    }

    /// Whether an event has yet to be shown. From now on it counts as shown.
    pub fn is_new(&mut self, index: Index, event: &Value) -> bool {
        if event["Topic"] == "Member" {
            return self.is_new_sighting(index, event);
        }
        // Every server has the events of an index in the same order.
        if index != self.index {
            (self.index, self.shown, self.received) = (index, 0, 0);
        }
        self.received += 1;
        let is_new = self.received > self.shown;
        self.shown = self.shown.max(self.received);
        is_new
    }

    fn is_new_sighting(&mut self, index: Index, event: &Value) -> bool {
        let at = Time::deserialize(&event["Payload"]["Time"]).unwrap_or_default().0;
        let sighting = Sighting { what: (event["Type"].clone(), event["Key"].clone()), at };
        let is_same = |old: &Sighting| {
            old.what == sighting.what && old.at.max(at) - old.at.min(at) <= GOSSIP_DELAY
        };
        if let Some(echo) = self.echoes.iter().position(is_same) {
            self.echoes.remove(echo);
            return false;
        }
        if self.has_resumed && self.start.is_some_and(|start| index <= start.0 && at < start.1) {
            return false;
        }
        if self.sightings.len() == MAX_SIGHTINGS {
            self.sightings.pop_front();
        }
        self.sightings.push_back(sighting);
        true
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_index_that_was_cut_short_goes_on_with_its_next_event() {
        let (mut position, job) = (Position::new(None, Some(4)), json!({"Topic": "Job"}));
        assert_eq!(position.resume_at(), Some(5));
        assert_eq!([7, 7].map(|index| position.is_new(index, &job)), [true, true]);
        position.advance(7, true);
        assert_eq!(position.resume_at(), Some(7));
        position.resume();
        assert!(!position.is_new(7, &job));
        position.resume();
        let news = [7, 7, 7, 8].map(|index| position.is_new(index, &job));
        assert_eq!(news, [false, false, true, true]);
    }

    #[test]
    fn what_two_servers_saw_of_a_member_is_shown_once() {
        let (mut position, now) = (Position::new(None, Some(4)), Timestamp::now());
        let seen = |kind: &str, secs| {
            let time = Time(now + Span::secs(secs));
            json!({"Topic": "Member", "Type": kind, "Key": "s3", "Payload": {"Time": time}})
        };
        assert!(position.is_new(5, &seen("MemberFailed", 10)));
        position.resume();
        assert!(!position.is_new(4, &seen("MemberJoined", -9)), "it is from before the start");
        assert!(!position.is_new(6, &seen("MemberFailed", 11)));
        assert!(position.is_new(6, &seen("MemberJoined", 12)));
        assert!(position.is_new(6, &seen("MemberFailed", 20)));
    }
}
