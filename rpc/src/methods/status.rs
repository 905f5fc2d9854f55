//! `Status.*`, `Region.*` and `ACL.WhoAmI`

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr};

use drover_model::{AllocId, JobId, Namespace, NodeId, Region, Span};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use serde_bytes::ByteBuf;

use super::acl::OwnToken;
use super::{messages, methods};
use crate::Empty;

methods! {
    Status "Status.Ping": Ping => Empty;
    Status "Status.Leader": Leader => String;
    Status "Status.Peers": Peers => Vec<String>;
    Status "Status.Members": Members => MemberList;
    Status "Status.HasNodeConn": HasNodeConnection => NodeConnection;
    Read "Status.CommittedIndex": CommittedIndex => Empty;
    Status "Region.List": Regions => Vec<Region>;
    Status "ACL.WhoAmI": WhoAmI => Caller;
}

messages! {
    Ping {}

    Leader {}

    Peers {}

    Members {}

    MemberList {
        server_name: String,
        server_region: Region,
        #[serde(rename = "ServerDC")] server_datacenter: String,
        members: Vec<Member>,
    }

    Member {
        name: String,
        addr: GoIp,
        port: u16,
        status: String,
        tags: BTreeMap<String, String>,
    }

    HasNodeConnection { #[serde(rename = "NodeID")] node_id: NodeId }

    NodeConnection { connected: bool, silent_for: Span }

    /// Drover's own: how far a follower must catch up in order to know all that the leader does.
    CommittedIndex {}

    Regions {}

    WhoAmI {}

    Caller { identity: Identity }

    Identity { #[serde(rename = "ACLToken")] token: Option<OwnToken>, claims: Option<TaskClaims> }

    TaskClaims {
        namespace: Namespace,
        #[serde(rename = "JobID")] job_id: JobId,
        #[serde(rename = "AllocationID")] alloc_id: AllocId,
        task_name: String,
    }
}

/// An address as Go writes it: text in JSON, and 4 or 16 bytes in MessagePack.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct GoIp(pub IpAddr);

impl Default for GoIp {
    fn default() -> Self {
        Self(Ipv4Addr::UNSPECIFIED.into())
    }
}

impl Serialize for GoIp {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            ip if to.is_human_readable() => ip.serialize(to),
            IpAddr::V4(ip) => to.serialize_bytes(&ip.octets()),
            IpAddr::V6(ip) => to.serialize_bytes(&ip.octets()),
        }
    }
}

impl<'de> Deserialize<'de> for GoIp {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        if from.is_human_readable() {
            return IpAddr::deserialize(from).map(Self);
        }
        let bytes = ByteBuf::deserialize(from)?;
        let ip = <[u8; 4]>::try_from(&bytes[..]).map(IpAddr::from);
        let ip = ip.or_else(|_| <[u8; 16]>::try_from(&bytes[..]).map(IpAddr::from));
        let ip = ip.map_err(|_| de::Error::invalid_length(bytes.len(), &"4 or 16 bytes"))?;
        Ok(Self(ip.to_canonical()))
    }
}
