//! `Browse.*`: Drover's own. The web page's lists, which are searched, counted and cut on the server.

use std::collections::BTreeMap;
use std::sync::Arc;

use drover_model::{
    AccessorId, AclPolicy, AclRole, AclToken, AllocId, ClientStatus, Deployment, Evaluation,
    JobHealth, JobId, Namespace, NodeId, PolicyName, QuotaName, RoleId, ServiceName,
    ServiceRegistration, Timestamp, VariableMeta,
};
use serde::{Deserialize, Serialize};

use super::alloc::AllocStub;
use super::job::JobStub;
use super::{csi_volume, host_volume, messages, methods};

methods! {
    Read "Browse.Nodes": Nodes => NodeListing;
    Read "Browse.NodeMap": GetNodeMap => NodeMap;
    Read "Browse.Jobs": Jobs => Listing<JobRow>;
    Read "Browse.FindJob": FindJob => Listing<JobRow>;
    Read "Browse.Allocs": Allocs => Listing<AllocRow>;
    Read "Browse.Deployments": Deployments => Listing<Arc<Deployment>>;
    Read "Browse.Evals": Evals => Listing<Arc<Evaluation>>;
    Read "Browse.Variables": Variables => Listing<VariableMeta>;
    Read "Browse.Services": Services => Listing<ServiceRow>;
    Read "Browse.Instances": Instances => Listing<InstanceRow>;
    Read "Browse.HostVolumes": HostVolumes => Listing<HostVolumeRow>;
    Read "Browse.CSIVolumes": CsiVolumes => Listing<csi_volume::VolumeStub>;
    Read "Browse.Quotas": Quotas => Listing<QuotaRow>;
    Read "Browse.Tokens": Tokens => Listing<TokenRow>;
    Read "Browse.Policies": Policies => Listing<AclPolicy>;
    Read "Browse.Roles": Roles => Listing<Arc<AclRole>>;
}

messages! {
    /// Which rows are wanted. Each field that is unset lets all through.
    Selection {
        /// Words, each of which starts the row's ID or is part of one of its names.
        search: String,
        /// Several are joined by commas, and their rows then come in that order.
        state: String,
        /// Counts from 0. One beyond the last stands for the last.
        page: usize,
    }

    Nodes { sieve: Selection, #[serde(rename = "NodeID")] node_id: NodeId }

    Jobs { sieve: Selection, #[serde(rename = "ParentID")] parent_id: JobId }

    Allocs {
        sieve: Selection,
        #[serde(rename = "JobID")] job_id: JobId,
        #[serde(rename = "NodeID")] node_id: NodeId,
    }

    Deployments { sieve: Selection, #[serde(rename = "JobID")] job_id: JobId }

    Evals { sieve: Selection, #[serde(rename = "JobID")] job_id: JobId }

    Variables { sieve: Selection }

    Services { sieve: Selection }

    /// Those of a job if one is named, and otherwise those of a service.
    Instances { sieve: Selection, service_name: ServiceName, #[serde(rename = "JobID")] job_id: JobId }

    HostVolumes { sieve: Selection }

    CsiVolumes { sieve: Selection }

    Quotas { sieve: Selection }

    Tokens {
        sieve: Selection,
        #[serde(rename = "ID")] id: AccessorId,
        /// A token may have it through a role.
        policy: PolicyName,
        role: RoleId,
    }

    /// Only one that is asked for by its name comes with its rules.
    Policies { sieve: Selection, #[serde(rename = "ID")] id: PolicyName }

    Roles { sieve: Selection, #[serde(rename = "ID")] id: RoleId, policy: PolicyName }

    ServiceRow {
        name: ServiceName,
        namespace: Namespace,
        state: String,
        /// How many instances have each health.
        health: BTreeMap<String, usize>,
        instances: usize,
        handed_out: usize,
        /// The first few of those that register it.
        jobs: Vec<JobId>,
    }

    InstanceRow { instance: Arc<ServiceRegistration>, state: String, node_name: String }

    HostVolumeRow {
        volume: host_volume::VolumeStub,
        /// Empty for a caller who may not read nodes.
        node_name: String,
        holders: usize,
        claims: usize,
    }

    QuotaRow {
        name: QuotaName,
        description: String,
        state: String,
        namespaces: Vec<Namespace>,
        lines: Vec<QuotaUseRow>,
    }

    QuotaUseRow { node_pool: String, resource: String, unit: String, used: i64, limit: i64 }

    TokenRow { token: AclToken, state: String, is_own: bool }

    /// Looks for this very ID in each namespace that the request covers.
    FindJob { #[serde(rename = "JobID")] job_id: JobId }

    JobRow { job: JobStub, health: JobHealth, next_launch: Option<Timestamp> }

    AllocRow {
        alloc: AllocStub,
        /// Its client status, or `restarting` while it keeps failing.
        state: String,
        restarts: u64,
    }

    NodeListing {
        #[serde(flatten)] listing: Listing<NodeRow>,
        /// Of the nodes that the search finds, other than those that are down or disconnected.
        load: Load,
        /// The same for each node pool.
        pools: BTreeMap<String, Load>,
        /// If one node is asked for: its live allocations that the caller may not read.
        hidden_allocs: usize,
    }

    NodeRow {
        #[serde(rename = "ID")] id: NodeId,
        name: String,
        state: String,
        datacenter: String,
        node_pool: String,
        node_class: String,
        load: Load,
    }

    /// What is given to allocations, beside what there is to give.
    Load {
        allocs: u64,
        #[serde(rename = "CPU")] cpu_mhz: Share,
        #[serde(rename = "Memory")] memory_mb: Share,
    }

    Share { used: i64, total: i64 }

    GetNodeMap { sieve: Selection }

    NodeMap {
        #[serde(flatten)] listing: Listing<Holder>,
        /// The nodes of all the listing's pages, in its order.
        zones: Vec<Zone>,
    }

    /// The nodes of one datacenter and pool. Each list has an item for each, which keeps it short.
    Zone {
        datacenter: String,
        node_pool: String,
        names: Vec<String>,
        states: Vec<String>,
        /// The percentage that is allocated.
        #[serde(rename = "CPU")] cpu: Vec<i64>,
        memory: Vec<i64>,
    }

    Holder {
        node: NodeRow,
        /// The largest of those that the caller may read.
        allocs: Vec<HeldAlloc>,
    }

    HeldAlloc {
        #[serde(rename = "ID")] id: AllocId,
        #[serde(rename = "JobID")] job_id: JobId,
        namespace: Namespace,
        client_status: ClientStatus,
        #[serde(rename = "CPU")] cpu_mhz: i64,
        #[serde(rename = "Memory")] memory_mb: i64,
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Listing<T: Default> {
    /// How many rows the search finds in each state.
    pub counts: BTreeMap<String, usize>,
    /// How many of them are in the state that was asked for.
    pub matching: usize,
    pub page: usize,
    pub per_page: usize,
    pub rows: Vec<T>,
}
