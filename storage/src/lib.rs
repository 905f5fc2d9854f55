//! The replicated state, the commands that change it, and its home in RocksDB.
//!
//! Nothing here reads a clock or draws a random number: a command carries its time and its seed,
//! so every replica reaches the same state. This crate is internal to Drover and has no stable
//! interface.

mod apply;
mod command;
mod digest;
mod disk;
mod event;
mod key_file;
mod ledger;
mod machine;
mod position;
mod precondition;
mod proposal;
mod raft;
mod refusal;
mod secrecy;
mod state;
#[cfg(test)]
mod testing;
mod version;

pub use apply::{Command, CsiCommand, CsiRefusal, HostVolumeCommand, HostVolumeRefusal, KeyChange};
pub use apply::{MoveAction, MoveStep};
pub use command::*;
pub use digest::{Digest, Digests};
pub use disk::snapshot::{
    Snapshot, SnapshotChecksum, SnapshotError, SnapshotHeader, write_snapshot,
};
pub use disk::{
    Disk, DiskError, History, HistoryReceiver, JournalEvent, JournalPosition, JournalRead,
    ListedRun, LocalKey, LogStore, Recovery, Repair,
};
pub use event::{EventPayload, EventSubject};
pub use key_file::{KeyFile, KeyFileError, MissingKey};
pub use ledger::{Ledger, QuotaShare, Rejection, RejectionReason};
pub use machine::Machine;
pub use position::*;
pub use precondition::Precondition;
pub use proposal::Proposal;
pub use raft::*;
pub use refusal::{Refusal, RefusalKind};
pub use state::*;
pub use version::EntryVersion;
