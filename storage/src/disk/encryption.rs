//! Encrypts what may hold secrets with the key file, and moves a database to that file's first key.

use std::fs;
use std::sync::Arc;

use rocksdb::{
    BottommostLevelCompaction, CompactOptions, DEFAULT_COLUMN_FAMILY_NAME, IteratorMode,
    SstFileWriter, WriteBatch,
};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::journal::JOURNAL;
use super::{Disk, DiskError, LOG, LocalKey, STATE, STATE_2, decode, encode, tuning};
use crate::raft::command_of;
use crate::{Command, Entry, EntryVersion, KeyFile, Row};

/// Nothing, encrypted with the key that encrypts all else.
const KEY_CHECK: &str = "key-check";
const JOURNAL_COPY: &str = "journal.draft";
const BATCH_BYTES: usize = 1 << 20;

impl KeyFile {
    pub(super) fn encode(&self, value: &impl Serialize, hide: bool) -> Result<Vec<u8>, DiskError> {
        encode(value).map(|bytes| if hide { self.encrypt(bytes) } else { bytes })
    }

    pub(super) fn encode_row(&self, row: &Row) -> Result<Vec<u8>, DiskError> {
        self.encode(row, row.may_hold_secrets())
    }

    pub(super) fn encode_entry(&self, entry: &Entry) -> Result<Vec<u8>, DiskError> {
        self.encode(entry, command_of(entry).is_some_and(Command::may_hold_secrets))
    }

    pub(super) fn decode<T: DeserializeOwned>(&self, stored: &[u8]) -> Result<T, DiskError> {
        decode(self.decrypt(stored)?.as_deref().unwrap_or(stored))
    }

    /// The same bytes under the first key, if they are encrypted or should be.
    fn encrypt_again<T: DeserializeOwned>(
        &self,
        stored: &[u8],
        should_be: impl Fn(&T) -> bool,
    ) -> Result<Option<Vec<u8>>, DiskError> {
        let plain = match self.decrypt(stored)? {
            None => should_be(&decode(stored)?).then(|| stored.to_vec()),
            plain => plain,
        };
        Ok(plain.map(|plain| self.encrypt(plain)))
    }

    pub(super) fn encrypt_row_again(&self, stored: &[u8]) -> Result<Option<Vec<u8>>, DiskError> {
        self.encrypt_again(stored, Row::may_hold_secrets)
    }
}

impl Disk {
    /// Fails if the database is encrypted with a key that is not in the file.
    pub fn with_key_file(self, keys: KeyFile) -> Result<Self, DiskError> {
        self.db.get_pinned(KEY_CHECK)?.map(|check| keys.decrypt(&check)).transpose()?;
        Ok(Self { keys, ..self })
    }

    pub fn key_file(&self) -> &KeyFile {
        &self.keys
    }

    /// Whether anything may be stored in the clear or under a key other than the file's first.
    pub fn needs_encrypting(&self) -> Result<bool, DiskError> {
        Ok(!self.keys.is_empty() && self.db.get(KEY_CHECK)? != Some(self.keys.encrypt(Vec::new())))
    }

    /// Rewrites the database under the first key, and leaves no file with what it held before.
    /// After a crash it starts over. Nothing else may be using the database.
    pub fn encrypt(mut self) -> Result<Self, DiskError> {
        let mut batch = WriteBatch::default();
        self.stage_format(&mut batch, EntryVersion::V2)?;
        self.db.write(batch)?;

        let gossip = LocalKey::Gossip.name();
        if let Some(stored) = self.db.get(gossip)? {
            self.db
                .put(gossip, self.keys.encrypt(self.keys.decrypt(&stored)?.unwrap_or(stored)))?;
        }
        let hides = |entry: &Entry| command_of(entry).is_some_and(Command::may_hold_secrets);
        self.rewrite(LOG, |stored| self.keys.encrypt_again(stored, hides))?;
        self.rewrite(STATE, |stored| self.keys.encrypt_row_again(stored))?;
        self.rewrite(STATE_2, |stored| self.keys.encrypt_row_again(stored))?;
        self.encrypt_history()?;
        self.replace_journal()?;

        let mut every_file = CompactOptions::default();
        every_file.set_bottommost_level_compaction(BottommostLevelCompaction::Force);
        for family in [DEFAULT_COLUMN_FAMILY_NAME, LOG, STATE, STATE_2].map(|it| self.family(it)) {
            self.db.flush_cf(family)?;
            self.db.compact_range_cf_opt(family, None::<&[u8]>, None::<&[u8]>, &every_file);
        }
        self.db.put(KEY_CHECK, self.keys.encrypt(Vec::new()))?;
        self.sync()?;
        Ok(self)
    }

    fn rewrite(
        &self,
        family: &str,
        new_value: impl Fn(&[u8]) -> Result<Option<Vec<u8>>, DiskError>,
    ) -> Result<(), DiskError> {
        let (family, mut batch) = (self.family(family), WriteBatch::default());
        for item in self.db.iterator_cf(family, IteratorMode::Start) {
            let (key, stored) = item?;
            if let Some(value) = new_value(&stored)? {
                batch.put_cf(family, key, value);
            }
            if batch.size_in_bytes() >= BATCH_BYTES {
                self.db.write(std::mem::take(&mut batch))?;
            }
        }
        Ok(self.db.write(batch)?)
    }

    /// RocksDB never rewrites the journal's files, so it gets a new family. A crash in between
    /// leaves a gap, as trimming does.
    fn replace_journal(&mut self) -> Result<(), DiskError> {
        let (options, path) = (tuning::family_options(JOURNAL), self.db.path().join(JOURNAL_COPY));
        let (mut copy, mut is_empty) = (SstFileWriter::create(&options), true);
        copy.open(&path)?;
        for item in self.db.iterator_cf(self.family(JOURNAL), IteratorMode::Start) {
            let (key, page) = item?;
            copy.put(key, self.encrypt_page_again(&page)?)?;
            is_empty = false;
        }
        if !is_empty {
            copy.finish()?;
        }
        let db = Arc::get_mut(&mut self.db).expect("nothing else uses the database yet");
        db.drop_cf(JOURNAL)?;
        db.create_cf(JOURNAL, &options)?;
        if !is_empty {
            self.db.ingest_external_file_cf(self.family(JOURNAL), vec![&path])?;
        }
        fs::remove_file(&path).map_err(|error| DiskError::of_file(&path, &error))
    }
}
