//! What a snapshot holds.

use std::collections::BTreeMap;
use std::fs::File;
use std::sync::Arc;

use drover_model::{ClusterId, Index, Region, RootKey};
use drover_storage::{EntryVersion, Row, Snapshot, SnapshotError, SnapshotHeader};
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
    /// Whether a key file encrypts any of its root keys.
    pub needs_key_file: bool,
    pub counts: BTreeMap<&'static str, u64>,
    #[serde(skip)]
    pub(super) root_keys: Vec<Arc<RootKey>>,
}

impl SnapshotSummary {
    /// Fails unless every row can be read.
    pub fn read(file: &File) -> Result<Self, SnapshotError> {
        let mut snapshot = Snapshot::open(file)?;
        let (mut counts, mut root_keys) = (BTreeMap::new(), Vec::new());
        while let rows = snapshot.next_rows(BATCH_BYTES)?
            && !rows.is_empty()
        {
            for row in rows {
                *counts.entry(row.kind()).or_default() += 1;
                if let Row::RootKey(key) = row {
                    root_keys.push(key);
                }
            }
        }
        let SnapshotHeader { index, taken_at, region, cluster, server, build } = snapshot.header;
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
            needs_key_file: root_keys.iter().any(|key| key.secret.wrapped),
            counts,
            root_keys,
        })
    }
}
