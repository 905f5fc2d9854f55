use drover_model::{ClusterId, Region, ServerId};

use crate::keyring::MAX_KEYS;
use crate::wire::VERSION;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("malformed gossip message: {0}")]
    Malformed(String),
    #[error("a gossip message of {size} bytes exceeds the limit of {limit}")]
    TooLarge { size: usize, limit: usize },
    #[error(
        "the peer speaks gossip version {0}, and this server only version {VERSION}: upgrade it"
    )]
    NewerVersion(u8),
    #[error("the peer's gossip is not encrypted, but this server has a gossip key")]
    NotEncrypted,
    #[error(
        "the peer's gossip is encrypted, but this server has no gossip key: set server.encrypt"
    )]
    Encrypted,
    #[error("no installed gossip key can decrypt the peer's message")]
    WrongKey,
    #[error(
        "{peer} belongs to cluster {theirs} and this server to cluster {ours}: \
         two clusters of region {region} never merge"
    )]
    OtherCluster { peer: String, region: Region, ours: ClusterId, theirs: ClusterId },
    #[error("the address is this server's own")]
    OwnAddress,
    #[error("{peer} has this server's ID {id}: is one data directory a copy of the other?")]
    SameId { peer: String, id: ServerId },
    #[error("the address belongs to another server than {0}")]
    OtherServer(ServerId),
    #[error("the server has left the cluster")]
    Left,
    #[error("the peer refused: {0}")]
    Refused(String),
    #[error("no answer: {0}")]
    NoAnswer(String),
    #[error("a server's {field} must be at most {limit} bytes long")]
    TooLong { field: &'static str, limit: usize },
    #[error("no member is named {0:?}")]
    NoSuchMember(String),
    #[error("a gossip key must be base64")]
    KeyEncoding,
    #[error("a gossip key must be 16, 24 or 32 bytes long, not {0}")]
    KeyLength(usize),
    #[error("gossip encryption is not enabled")]
    EncryptionOff,
    #[error("the key is not installed")]
    KeyNotInstalled,
    #[error("the key is in use and cannot be removed")]
    KeyInUse,
    #[error("the keyring already holds {MAX_KEYS} keys")]
    KeyringFull,
}

impl Error {
    pub(crate) fn malformed(cause: impl ToString) -> Self {
        Self::Malformed(cause.to_string())
    }
}
