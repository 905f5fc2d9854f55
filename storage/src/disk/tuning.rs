//! RocksDB's settings for a database that is written all the time, and read once at start-up.

use rocksdb::{
    BlockBasedOptions, Cache, DBCompactionStyle, DBCompressionType, DEFAULT_COLUMN_FAMILY_NAME,
    Options,
};

use super::journal::{self, JOURNAL};
use super::{Disk, DiskError, LOG, STATE, STATE_2};
use crate::State;

/// A family's buffer grows with the state. A small cluster then holds little memory, and a large
/// one does not merge many small files.
const BUFFER_BYTES_PER_ROW: u64 = 32;
const MIN_BUFFER_BYTES: u64 = 1 << 20;
const MAX_BUFFER_BYTES: u64 = 16 << 20;
/// Writes wait only when this many of a family's buffers are still on their way to disk.
const BUFFERS: i32 = 6;
/// How many of a family's files are merged at a time.
const MERGED_FILES: i32 = 8;
/// Where RocksDB starts a new info log and a new manifest. Left alone, the first grows for ever,
/// and the second to 1 GiB, though a sync may have to read it.
pub(super) const MAX_BOOKKEEPING_BYTES: usize = 256 << 10;
/// All the memory that reading the history may hold, the indexes of its files included.
const HISTORY_CACHE_BYTES: usize = 2 << 20;
const HISTORY_FILE_BYTES: u64 = 4 << 20;
/// How many of the history's buffers may wait to be merged before writes are slowed down.
const HISTORY_BACKLOG: i32 = 128;

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Sizes {
    buffer: u64,
    journal: u64,
}

impl Default for Sizes {
    fn default() -> Self {
        Self { buffer: MIN_BUFFER_BYTES, journal: journal::UNBOUNDED }
    }
}

pub(super) fn options() -> Options {
    let mut tables = BlockBasedOptions::default();
    tables.disable_cache();
    tables.set_block_size(32 << 10);
    let mut options = Options::default();
    options.set_block_based_table_factory(&tables);
    options.set_compression_type(DBCompressionType::Lz4);
    options.set_write_buffer_size(MIN_BUFFER_BYTES as usize);
    options.set_max_write_buffer_number(BUFFERS);
    options.set_max_total_wal_size(4 * MAX_BUFFER_BYTES);
    // Each new file would grow a buffer of 1 MiB afresh, and fault in all its pages.
    options.set_writable_file_max_buffer_size(64 << 10);
    options.set_keep_log_file_num(2);
    options.set_max_log_file_size(MAX_BOOKKEEPING_BYTES);
    options.set_max_manifest_file_size(MAX_BOOKKEEPING_BYTES);
    options
}

pub(super) fn family_options(name: &str) -> Options {
    let mut options = options();
    match name {
        JOURNAL => {
            journal::keep_in_order(&mut options);
            options.set_level_zero_file_num_compaction_trigger(MERGED_FILES);
        }
        // Keys are random, so levels would rewrite each row many times over.
        STATE | STATE_2 => {
            options.set_compaction_style(DBCompactionStyle::Universal);
            options.set_level_zero_file_num_compaction_trigger(MERGED_FILES);
        }
        DEFAULT_COLUMN_FAMILY_NAME => fit_history(&mut options),
        _ => {}
    }
    options
}

/// The history is large, and is read a few rows at a time.
fn fit_history(options: &mut Options) {
    let mut tables = BlockBasedOptions::default();
    tables.set_block_cache(&Cache::new_lru_cache(HISTORY_CACHE_BYTES));
    tables.set_cache_index_and_filter_blocks(true);
    tables.set_block_size(16 << 10);
    options.set_block_based_table_factory(&tables);
    // Every buffer overlaps the whole of the first level, so that is kept small.
    options.set_target_file_size_base(HISTORY_FILE_BYTES);
    options.set_max_bytes_for_level_base(HISTORY_FILE_BYTES);
    options.set_level_zero_slowdown_writes_trigger(HISTORY_BACKLOG);
    options.set_level_zero_stop_writes_trigger(2 * HISTORY_BACKLOG);
}

impl Disk {
    /// Sets how much of the disk the journal may take, once compressed.
    pub fn bound_journal(&self, bytes: u64) -> Result<(), DiskError> {
        self.resize(|sizes| sizes.journal = bytes)
    }

    pub(crate) fn fit_buffers(&self, state: &State) -> Result<(), DiskError> {
        let wanted = (state.size() as u64 * BUFFER_BYTES_PER_ROW).next_power_of_two();
        self.resize(|sizes| sizes.buffer = wanted.clamp(sizes.buffer, MAX_BUFFER_BYTES))
    }

    fn resize(&self, change: impl FnOnce(&mut Sizes)) -> Result<(), DiskError> {
        let mut sizes = self.sizes.lock();
        let before = *sizes;
        change(&mut sizes);
        if sizes.buffer != before.buffer {
            let buffer = [("write_buffer_size", &*sizes.buffer.to_string())];
            for name in [LOG, STATE, STATE_2] {
                self.db.set_options_cf(self.family(name), &buffer)?;
            }
        }
        if *sizes != before {
            // A whole file goes at a time, and all the buffers that wait may be flushed into one.
            let part = sizes.journal / (BUFFERS as u64 + 2);
            let (buffer, merged) = (sizes.buffer.min(part).to_string(), part.to_string());
            // Small files are merged, since each is held open.
            let files =
                format!("{{max_table_files_size={};allow_compaction=true;}}", sizes.journal);
            let options = [
                ("write_buffer_size", &*buffer),
                ("max_compaction_bytes", &*merged),
                ("compaction_options_fifo", &*files),
            ];
            self.db.set_options_cf(self.family(JOURNAL), &options)?;
        }
        Ok(())
    }
}
