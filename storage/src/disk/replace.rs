//! Puts a whole state in place of the stored one.

use std::mem::take;
use std::sync::atomic::Ordering::Relaxed;

use rocksdb::WriteBatch;

use super::{ALL_ROWS, Disk, DiskError, FLIPPED, POSITION, encode};
use crate::{Position, State};

/// One batch for all would take twice the state's own memory.
const PART_BYTES: usize = 1 << 20;

impl Disk {
    /// The rows go to the spare family in parts, and the families then swap roles in one batch
    /// with `beside`. So a crash leaves the old state or the new.
    pub(crate) fn replace_state(
        &self,
        state: &State,
        beside: impl FnOnce(&mut WriteBatch) -> Result<(), DiskError>,
    ) -> Result<(), DiskError> {
        self.fit_buffers(state)?;
        let (old, new): (Position, _) = (self.get(POSITION)?.unwrap_or_default(), state.position());
        let [live, spare] = self.row_families(&old);
        // A restore that is under way has its rows there, which the old state needs.
        let spare_is_free = old.restores.incoming.is_none();

        let mut batch = WriteBatch::default();
        batch.delete_range_cf(spare, ALL_ROWS.start, ALL_ROWS.end);
        for row in state.rows() {
            self.stage_row(&mut batch, spare, &row.key(), Some(&row))?;
            if spare_is_free && batch.size_in_bytes() >= PART_BYTES {
                self.db.write(take(&mut batch))?;
            }
        }
        batch.delete_range_cf(live, ALL_ROWS.start, ALL_ROWS.end);
        self.stage_rows(
            &mut batch,
            live,
            new,
            state.incoming_rows().map(|row| (row.key(), Some(row))),
        )?;
        let swaps_anyway = old.restores.count % 2 != new.restores.count % 2;
        let flipped = self.flipped.load(Relaxed) == swaps_anyway;
        batch.put(FLIPPED, encode(&flipped)?);
        self.stage_format(&mut batch, new.version)?;
        self.stage_history_copy(&mut batch, state)?;
        beside(&mut batch)?;
        self.db.write(batch)?;
        self.flipped.store(flipped, Relaxed);
        self.sync()?;
        if new.restores.incoming.is_none() {
            self.free(live)?;
        }
        Ok(())
    }
}
