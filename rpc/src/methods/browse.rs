//! `Browse.*`: Drover's own. The web page's lists, which are searched, counted and cut on the server.

use std::collections::BTreeMap;
use std::sync::Arc;

use drover_model::{Deployment, Evaluation, JobId, NodeId};
use serde::{Deserialize, Serialize};

use super::alloc::AllocStub;
use super::job::JobStub;
use super::{messages, methods};

methods! {
    Read "Browse.Nodes": Nodes => NodeListing;
    Read "Browse.Jobs": Jobs => Listing<JobStub>;
    Read "Browse.Allocs": Allocs => Listing<AllocStub>;
    Read "Browse.Deployments": Deployments => Listing<Arc<Deployment>>;
    Read "Browse.Evals": Evals => Listing<Arc<Evaluation>>;
}

messages! {
    /// Which rows are wanted. Each field that is unset lets all through.
    Selection {
        /// Words, each of which starts the row's ID or is part of one of its names.
        search: String,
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

    NodeListing {
        #[serde(flatten)] listing: Listing<NodeRow>,
        /// Of the nodes that the search finds, other than those that are down or disconnected.
        load: Load,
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
