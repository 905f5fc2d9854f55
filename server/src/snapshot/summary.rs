//! What a snapshot holds.

use std::collections::BTreeMap;
use std::fs::File;
use std::sync::Arc;

use drover_model::{ClusterId, Index, Region, RootKey};
use drover_storage::{EntryVersion, KeyFile, Row, Snapshot, SnapshotError, SnapshotHeader};
use serde::Serialize;

const BATCH_BYTES: usize = 64 << 10;

/// It shows no secret.
#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct SnapshotSummary {
    /// RFC 3339.
    pub taken_at: String,
    pub index: Index,
    pub region: Region,
    #[serde(rename = "ClusterID")]
    pub cluster: ClusterId,
    pub server: String,
    pub build: String,
    pub format_version: EntryVersion,
    pub size: u64,
    #[serde(rename = "SHA256")]
    pub sha256: String,
    /// Whether a key file encrypts any part of it.
    pub needs_key_file: bool,
    /// Whether that takes in tokens, nodes' secrets and jobs.
    pub encrypted: bool,
    pub redacted: bool,
    pub counts: BTreeMap<String, u64>,
    #[serde(skip)]
    pub(super) root_keys: Vec<Arc<RootKey>>,
}

impl SnapshotSummary {
    /// Fails unless every row can be read. With no `keys`, the encrypted ones are only counted.
    pub fn read(file: &File, keys: Option<KeyFile>) -> Result<Self, SnapshotError> {
        let snapshot = Snapshot::open(file)?;
        let (mut counts, mut snapshot) = match keys {
            Some(keys) => (BTreeMap::new(), snapshot.with_key_file(keys)),
            None => (snapshot.header.encrypted.clone(), snapshot),
        };
        let mut root_keys = Vec::new();
        while let rows = snapshot.next_rows(BATCH_BYTES)?
            && !rows.is_empty()
        {
            for row in rows {
                let count: &mut u64 = counts.entry(row.kind().to_owned()).or_default();
                *count = count.saturating_add(1);
                if let Row::RootKey(key) = row {
                    root_keys.push(key);
                }
            }
        }
        let SnapshotHeader { index, taken_at, region, cluster, server, build, redacted, encrypted } =
            snapshot.header;
        let encrypted = !encrypted.is_empty();
        Ok(Self {
            taken_at: taken_at.to_the_second().to_string(),
            index,
            region,
            cluster,
            server,
            build,
            format_version: snapshot.version,
            size: snapshot.checksum.length,
            sha256: snapshot.checksum.sha256.iter().map(|byte| format!("{byte:02x}")).collect(),
            needs_key_file: encrypted || root_keys.iter().any(|key| key.secret.wrapped),
            encrypted,
            redacted,
            counts,
            root_keys,
        })
    }
}
