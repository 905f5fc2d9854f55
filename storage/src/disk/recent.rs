//! The log's newest entries, which are read back at once to be sent and applied.

use std::collections::VecDeque;
use std::ops::Range;

use crate::Entry;

const MAX_ENTRIES: usize = 256;
const MAX_BYTES: usize = 2 << 20;

/// Consecutive entries, each with its size on disk.
#[derive(Default)]
pub(super) struct RecentEntries {
    entries: VecDeque<(Entry, usize)>,
    bytes: usize,
}

impl RecentEntries {
    pub fn push(&mut self, entry: Entry, bytes: usize) {
        if self.entries.back().is_some_and(|(last, _)| last.log_id.index + 1 != entry.log_id.index)
        {
            *self = Self::default();
        }
        self.entries.push_back((entry, bytes));
        self.bytes += bytes;
        while (self.entries.len() > MAX_ENTRIES || self.bytes > MAX_BYTES)
            && let Some((_, bytes)) = self.entries.pop_front()
        {
            self.bytes -= bytes;
        }
    }

    /// `None` unless the range starts here. It stops after the entry that reaches `max_bytes`.
    pub fn read(&self, indexes: Range<u64>, max_bytes: usize) -> Option<Vec<Entry>> {
        let skipped = indexes.start.checked_sub(self.entries.front()?.0.log_id.index)?;
        let (mut found, mut bytes) = (Vec::new(), 0);
        for (entry, size) in self.entries.iter().skip(skipped.try_into().ok()?) {
            if entry.log_id.index >= indexes.end || bytes >= max_bytes {
                break;
            }
            bytes += size;
            found.push(entry.clone());
        }
        Some(found)
    }
}
