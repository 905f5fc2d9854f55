//! The rows of a snapshot that is being restored.

use std::sync::Arc;

use drover_model::{Allocation, Index};

use super::State;
use crate::Row;

impl State {
    /// Forgets any rows that have gathered, and makes room for those to be restored at `index`.
    pub(crate) fn expect_restore(&mut self, index: Option<Index>) {
        self.position.restores.incoming = index;
        self.incoming = index.map(|_| Arc::default());
    }

    /// Those that have gathered so far. They are no part of [`State::rows`].
    pub fn incoming_rows(&self) -> impl Iterator<Item = Row> + '_ {
        self.incoming.iter().flat_map(|incoming| incoming.rows())
    }

    pub fn load_incoming(&mut self, row: Row) {
        if let Some(incoming) = &mut self.incoming {
            Arc::make_mut(incoming).load(row);
        }
    }

    /// Puts the gathered rows in place of the present ones, and gives those.
    pub(crate) fn change_over(&mut self) -> Option<Self> {
        let (index, incoming) = self.position.restores.incoming.take().zip(self.incoming.take())?;
        let mut position = self.position.clone();
        position.index_offset += index.saturating_sub(position.index());
        position.restores.count += 1;
        position.restores.last = position.index();
        let (loaded_at, history_copy) = (position.index(), self.history_copy);
        let new = Self { loaded_at, history_copy, position, ..Arc::unwrap_or_clone(incoming) };
        Some(std::mem::replace(self, new))
    }

    /// Whether all that is known of a live allocation comes from a snapshot.
    pub fn is_unheard_since_restore(&self, alloc: &Allocation) -> bool {
        // A restore under version 1 sets no mark.
        (alloc.awaits_report || alloc.modify_index == self.position.restores.last)
            && !alloc.is_terminal()
    }
}
