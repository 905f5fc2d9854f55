//! What a caller saw when it decided on a change, and so requires to be still true.

use drover_model::{Index, JobKey, NodeId, Time};
use serde::{Deserialize, Serialize};

use crate::{AclKey, Refusal, State};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Precondition {
    /// No drain of the node has begun, changed or ended since `updated_at`, which is zero if it
    /// never had one.
    LastDrain { node: NodeId, updated_at: Time },
    /// This is the job's current version.
    JobVersion { job: JobKey, job_modify_index: Index },
    /// This policy, role or token was last changed at this index, which is zero if it does not exist.
    Acl { key: AclKey, modify_index: Index },
}

impl Precondition {
    pub fn check(&self, state: &State) -> Result<(), Refusal> {
        match self {
            Self::LastDrain { node, updated_at } => {
                let last = state.node(*node).ok_or(Refusal::NodeNotFound)?.last_drain.as_ref();
                let holds = last.map(|it| it.updated_at).unwrap_or_default() == *updated_at;
                holds.then_some(()).ok_or(Refusal::DrainChanged)
            }
            Self::JobVersion { job, job_modify_index } => {
                let current = state.job_record(job).map(|it| it.job_modify_index);
                (current == Some(*job_modify_index)).then_some(()).ok_or(Refusal::JobReplaced)
            }
            Self::Acl { key, modify_index } => {
                let current = state.acl().modify_index(key).unwrap_or_default();
                (current == *modify_index).then_some(()).ok_or(Refusal::AclChanged)
            }
        }
    }
}
