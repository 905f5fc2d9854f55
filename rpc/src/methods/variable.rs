//! `Variables.*`

use drover_model::{LockId, Variable, VariableMeta};
use serde::{Deserialize, Serialize};

use super::{messages, methods};

methods! {
    Write "Variables.Apply": Apply => Applied;
    Write "Variables.RenewLock": RenewLock => Renewed;
    Read "Variables.Read": Read => OneVariable;
    Read "Variables.List": List => Listing;
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Op {
    #[default]
    Set,
    /// Sets it only if its `ModifyIndex` is the stored one.
    Cas,
    Delete,
    DeleteCas,
    LockAcquire,
    LockRelease,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum OpResult {
    #[default]
    Ok,
    Conflict,
    /// The caller may not read what is there.
    ConflictRedacted,
}

messages! {
    Apply { op: Op, var: Option<Variable> }

    Applied { op: Op, result: OpResult, conflict: Option<Variable>, output: Option<Variable> }

    RenewLock { path: String, #[serde(rename = "LockID")] lock_id: LockId }

    Renewed { var_meta: VariableMeta }

    Read { path: String }

    OneVariable { data: Option<Variable> }

    List {}

    Listing { data: Vec<VariableMeta> }
}
