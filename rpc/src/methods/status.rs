//! `Status.*`, `Region.*` and `ACL.WhoAmI`

use std::collections::BTreeMap;

use drover_model::{AllocId, JobId, Namespace, NodeId, Region, Span};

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
        addr: String,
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
