//! Cases for the whole crate. Each drives a [`Cluster`] with real commands.

mod backoff;
mod blocked;
mod canary;
mod change;
mod check;
mod children;
mod cluster;
mod collect;
mod contention;
mod csi;
mod deployment;
mod disconnect;
mod drain;
mod dry_run;
mod explain;
mod failure;
mod feasibility;
mod hardware;
mod host_volumes;
mod namespace_limits;
mod order;
mod outcome;
mod placement;
mod pools;
mod precedence;
mod preempt;
mod properties;
mod quota;
mod quota_properties;
mod rebalance;
mod rebalance_properties;
mod rollouts;
mod scaling;
mod system;

use drover_model::*;
use drover_storage::Command;
use serde_json::{Value, json};

use self::cluster::*;
