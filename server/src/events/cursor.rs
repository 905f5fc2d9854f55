//! A reader's position in the journal and in the members' history, from which it renders lines.

use std::collections::VecDeque;
use std::io::Write;

use drover_actors::{MemberHistory, MembershipEvent};
use drover_model::{Caller, Index};
use drover_rpc::Error;
use drover_storage::{Disk, EventTopic, JournalPosition, JournalRead, State};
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
    position: JournalPosition,
    /// A gap that ends before this index is not reported, since the reader did not ask for it.
    report_gaps_from: Index,
    /// The index of the last page read, and what is left of that page.
    page: (Index, VecDeque<Event>),
    /// The number of the next membership event.
    member: u64,
    /// The last index that is wanted, once that is known.
    pub end: Option<Index>,
}

impl Cursor {
    pub fn new(disk: Disk, filter: Filter, start: Start, history: &MemberHistory) -> Self {
        let (first, report_gaps_from) = match start {
            Start::At(index) => (index, index),
            Start::Recent { next, indexes } => (next.saturating_sub(indexes).max(1), next),
            Start::Now { next } => (next, next),
        };
        // An event with the previous index may have come after the reader's last line.
        let passed = history.iter().take_while(|event| event.index + 1 < first).last();
        let member = match start {
            Start::Now { .. } => history.back().map_or(0, |last| last.number + 1),
            Start::Recent { .. } if passed.is_none() => history.front().map_or(0, |it| it.number),
            _ => passed.map_or(0, |passed| passed.number + 1),
        };
        Self {
            disk,
            filter,
            position: JournalPosition::at(first),
            report_gaps_from,
            page: Default::default(),
            member,
            end: None,
        }
    }

    pub fn filter(&self) -> &Filter {
        &self.filter
    }

    pub fn next_index(&self) -> Index {
        self.position.index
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
        let applied = self.end.map_or(applied, |end| end.min(applied));
        let follows_members = self.filter.has(EventTopic::Member);
        let mut bytes = 0;
        for _ in 0..STEPS_PER_TURN {
            let member = history.iter().find(|it| follows_members && it.number >= self.member);
            // A member's event goes between two indexes, and never inside one.
            let last = member.map_or(applied, |member| member.index.min(applied)).max(self.page.0);
            let line = if !self.page.1.is_empty() {
                let (index, events) = &mut self.page;
                Some(line(*index, events, self.position.index == *index)?)
            } else if self.filter.needs_journal() && self.position.index <= last {
                self.read_page(last, state, caller)?
            } else if let Some(member) = member {
                self.render_member_event(member, caller)?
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

    /// Reads the next page of the journal. It returns a line only if it finds a gap.
    fn read_page(&mut self, last: Index, state: &State, caller: &Caller) -> Rendered {
        let (index, filter) = (self.position.index, &self.filter);
        let read = self.disk.read_journal(&mut self.position, last, state, |it| filter.has(it));
        match read.map_err(Error::failed)? {
            JournalRead::Gap => {
                let (from, to) = (index.max(self.report_gaps_from), self.position.index - 1);
                Ok((from <= to).then(|| gap("*", from, to)))
            }
            JournalRead::Page(changes) => {
                let events = changes.into_iter().filter_map(|it| Event::from_journal(index, it));
                let mut events = Vec::from_iter(events.filter(|it| filter.matches(it, caller)));
                events.sort_by(|a, b| (a.topic, &a.key).cmp(&(b.topic, &b.key)));
                self.page = (index, events.into());
                Ok(None)
            }
        }
    }

    fn render_member_event(&mut self, member: &MembershipEvent, caller: &Caller) -> Rendered {
        let index = member.index.max(self.position.index - 1);
        if self.member < member.number {
            self.member = member.number;
            return Ok(Some(gap(
                EventTopic::Member.as_str(),
                self.report_gaps_from.min(index),
                index,
            )));
        }
        self.member += 1;
        self.report_gaps_from = self.report_gaps_from.max(index);
        let event = Some(Event::from_member(index, member));
        let event = event.filter(|event| self.filter.matches(event, caller));
        event.map(|event| line(index, &mut [event].into(), false)).transpose()
    }
}

type Rendered = Result<Option<Vec<u8>>, Error>;

/// Takes as many events as fit. `has_more` says that the index has others beyond these.
fn line(index: Index, events: &mut VecDeque<Event>, has_more: bool) -> Result<Vec<u8>, Error> {
    let mut line = Vec::new();
    write!(line, r#"{{"Index":{index},"Events":["#)?;
    while let Some(event) = events.pop_front() {
        serde_json::to_writer(&mut line, &event).map_err(Error::failed)?;
        if events.is_empty() || line.len() >= LINE_BYTES {
            break;
        }
        line.push(b',');
    }
    let end = if has_more || !events.is_empty() { r#"],"More":true}"# } else { "]}" };
    line.extend(end.as_bytes());
    Ok(line)
}

/// A gap is not sent as an event, so a stock reader ignores it.
fn gap(topic: &str, from: Index, to: Index) -> Vec<u8> {
    let gap = json!({ "Topic": topic, "From": from, "To": to });
    json!({ "Index": to, "Events": [], "Gap": gap }).to_string().into()
}
