//! A reader's place in the journal and in the members' history, and the lines that lie ahead of it.

use std::collections::VecDeque;
use std::io::Write;

use drover_actors::{MemberHistory, MembershipEvent};
use drover_model::{Caller, Index};
use drover_rpc::Error;
use drover_storage::{Bookmark, Disk, EventTopic, Passage, State};
use serde_json::json;

use super::event::Event;
use super::filter::Filter;

/// A line ends with the event that takes it past this, and so does a turn at rendering.
const LINE_BYTES: usize = 256 << 10;
/// A turn ends after this many pages too, however little of them was wanted.
const STEPS_PER_TURN: usize = 256;

/// `next` is the first index that the server has yet to apply.
pub(super) enum Start {
    At(Index),
    /// Whatever there is of the last few indexes.
    Recent {
        next: Index,
        indexes: u64,
    },
    Now {
        next: Index,
    },
}

pub(super) struct Cursor {
    disk: Disk,
    filter: Filter,
    bookmark: Bookmark,
    /// A gap that ends before this index is no loss to the reader.
    owed_from: Index,
    /// The index of the last page read, and what is left of that page.
    page: (Index, VecDeque<Event>),
    /// The number of the next membership event.
    member: u64,
}

impl Cursor {
    pub fn new(disk: Disk, filter: Filter, start: Start, history: &MemberHistory) -> Self {
        let (first, owed_from) = match start {
            Start::At(index) => (index, index),
            Start::Recent { next, indexes } => (next.saturating_sub(indexes).max(1), next),
            Start::Now { next } => (next, next),
        };
        // One that has the index before may have come after the reader's last line.
        let passed = history.iter().take_while(|event| event.index + 1 < first).last();
        let member = match start {
            Start::Now { .. } => history.back().map_or(0, |last| last.number + 1),
            Start::Recent { .. } if passed.is_none() => history.front().map_or(0, |it| it.number),
            _ => passed.map_or(0, |passed| passed.number + 1),
        };
        Self {
            disk,
            filter,
            bookmark: Bookmark::at(first),
            owed_from,
            page: Default::default(),
            member,
        }
    }

    pub fn filter(&self) -> &Filter {
        &self.filter
    }

    pub fn next_index(&self) -> Index {
        self.bookmark.index
    }

    /// Renders a turn's worth of lines, and says whether that was all there is.
    pub fn advance(
        &mut self,
        state: &State,
        history: &MemberHistory,
        caller: &Caller,
        lines: &mut VecDeque<Vec<u8>>,
    ) -> Result<bool, Error> {
        let applied = state.position().applied.map_or(0, |_| state.index());
        let follows_members = self.filter.has(EventTopic::Member);
        let mut bytes = 0;
        for _ in 0..STEPS_PER_TURN {
            let member = history.iter().find(|it| follows_members && it.number >= self.member);
            // A member's event goes between two indexes, and never inside one.
            let last = member.map_or(applied, |member| member.index.min(applied)).max(self.page.0);
            let line = if !self.page.1.is_empty() {
                let (index, events) = &mut self.page;
                Some(line(*index, events, self.bookmark.index == *index)?)
            } else if self.filter.needs_journal() && self.bookmark.index <= last {
                self.turn_page(last, state, caller)?
            } else if let Some(member) = member {
                self.tell_of(member, caller)?
            } else {
                return Ok(true);
            };
            bytes += line.as_ref().map_or(0, Vec::len);
            lines.extend(line);
            if bytes >= LINE_BYTES {
                break;
            }
        }
        Ok(false)
    }

    /// Gives a line only for a gap.
    fn turn_page(&mut self, last: Index, state: &State, caller: &Caller) -> Rendered {
        let (index, filter) = (self.bookmark.index, &self.filter);
        let read = self.disk.read_journal(&mut self.bookmark, last, state, |it| filter.has(it));
        match read.map_err(Error::failed)? {
            Passage::Gap => {
                let (from, to) = (index.max(self.owed_from), self.bookmark.index - 1);
                Ok((from <= to).then(|| gap("*", from, to)))
            }
            Passage::Page(changes) => {
                let events = changes.into_iter().filter_map(|it| Event::of_change(index, it));
                let mut events = Vec::from_iter(events.filter(|it| filter.admits(it, caller)));
                events.sort_by(|a, b| (a.topic, &a.key).cmp(&(b.topic, &b.key)));
                self.page = (index, events.into());
                Ok(None)
            }
        }
    }

    fn tell_of(&mut self, member: &MembershipEvent, caller: &Caller) -> Rendered {
        let index = member.index.max(self.bookmark.index - 1);
        if self.member < member.number {
            self.member = member.number;
            return Ok(Some(gap(EventTopic::Member.as_str(), self.owed_from.min(index), index)));
        }
        self.member += 1;
        self.owed_from = self.owed_from.max(index);
        let event = Some(Event::of_member(index, member));
        let event = event.filter(|event| self.filter.admits(event, caller));
        event.map(|event| line(index, &mut [event].into(), false)).transpose()
    }
}

type Rendered = Result<Option<Vec<u8>>, Error>;

/// Takes as many events as fit. `goes_on` says that the index has others beyond these.
fn line(index: Index, events: &mut VecDeque<Event>, goes_on: bool) -> Result<Vec<u8>, Error> {
    let mut line = Vec::new();
    write!(line, r#"{{"Index":{index},"Events":["#)?;
    while let Some(event) = events.pop_front() {
        serde_json::to_writer(&mut line, &event).map_err(Error::failed)?;
        if events.is_empty() || line.len() >= LINE_BYTES {
            break;
        }
        line.push(b',');
    }
    let end = if goes_on || !events.is_empty() { r#"],"More":true}"# } else { "]}" };
    line.extend(end.as_bytes());
    Ok(line)
}

/// It is no event, so that a stock reader finds nothing in it to trip over.
fn gap(topic: &str, from: Index, to: Index) -> Vec<u8> {
    let gap = json!({ "Topic": topic, "From": from, "To": to });
    json!({ "Index": to, "Events": [], "Gap": gap }).to_string().into()
}
