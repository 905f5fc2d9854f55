//! Messages between servers: a marker, the version, whether the rest is sealed, then MessagePack.

use drover_model::ServerId;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use crate::bootstrap::{BootstrapReply, BootstrapRequest};
use crate::record::{Report, Version};
use crate::{Error, KeyOperation, Keyring};

/// The most bytes in a datagram.
pub const MAX_PACKET: usize = 2048;
/// The most bytes in a TCP request or reply.
pub const MAX_MESSAGE: usize = 2 << 20;

/// Fields have names, so adding an optional one needs no new version.
pub(crate) const VERSION: u8 = 1;
const MAX_DEPTH: usize = 24;

pub(crate) trait Message: Serialize + DeserializeOwned {
    /// Keeps one kind of message from being replayed as another.
    const MARKER: u8;
    const LIMIT: usize;

    fn encode(&self, keyring: &Keyring) -> Vec<u8> {
        let header = [Self::MARKER, VERSION, u8::from(!keyring.is_empty())];
        let body = rmp_serde::to_vec_named(self).expect("messages hold only plain data");
        [&header[..], &keyring.seal(&header, body)].concat()
    }

    fn decode(bytes: &[u8], keyring: &Keyring) -> Result<Self, Error> {
        if bytes.len() > Self::LIMIT {
            return Err(Error::TooLarge { size: bytes.len(), limit: Self::LIMIT });
        }
        let unknown = || Error::malformed("the sender is not a Drover server");
        let (header, rest) = bytes.split_first_chunk::<3>().ok_or_else(unknown)?;
        let body = match (*header, keyring.is_empty()) {
            ([marker, ..], _) if marker != Self::MARKER => return Err(unknown()),
            ([_, version, _], _) if version > VERSION => return Err(Error::NewerVersion(version)),
            ([_, VERSION, 0], true) => rest,
            ([_, VERSION, 0], false) => return Err(Error::NotEncrypted),
            ([_, VERSION, 1], true) => return Err(Error::Encrypted),
            ([_, VERSION, 1], false) => &keyring.open(header, rest)?,
            _ => return Err(unknown()),
        };
        let mut reader = rmp_serde::Deserializer::from_read_ref(body);
        reader.set_max_depth(MAX_DEPTH);
        Self::deserialize(&mut reader).map_err(Error::malformed)
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Packet {
    /// The failure detector's traffic. The version shows the receiver whether it missed news.
    Swim { from: ServerId, version: Version, data: ByteBuf },
    /// A record changed.
    News(Report),
    /// Asks a failed member, by name, to get in touch.
    #[serde(rename = "Knock")]
    Reconnect { from: Report, name: String },
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Request {
    pub from: Report,
    /// Unset in a join, which takes whoever is at the address.
    pub to: Option<ServerId>,
    pub body: RequestBody,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum RequestBody {
    Sync(Vec<Report>),
    Keys(KeyOperation),
    Bootstrap(BootstrapRequest),
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Reply {
    pub from: Report,
    pub body: Result<ReplyBody, String>,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum ReplyBody {
    Sync(Vec<Report>),
    Keys(Keyring),
    Bootstrap(BootstrapReply),
}

impl Message for Packet {
    const MARKER: u8 = 0xd0;
    const LIMIT: usize = MAX_PACKET;
}

impl Message for Request {
    const MARKER: u8 = 0xd1;
    const LIMIT: usize = MAX_MESSAGE;
}

impl Message for Reply {
    const MARKER: u8 = 0xd2;
    const LIMIT: usize = MAX_MESSAGE;
}
