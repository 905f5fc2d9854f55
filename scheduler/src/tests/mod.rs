//! Cases for the whole crate. Each drives a [`Cluster`] with real commands.

mod canary;
mod change;
mod check;
mod cluster;
mod collect;
mod deployment;
mod disconnect;
mod drain;
mod dry_run;
mod failure;
mod feasibility;
mod outcome;
mod placement;
mod properties;
mod rollouts;
mod system;

use drover_model::*;
use drover_storage::Command;
use serde_json::{Value, json};

use self::cluster::*;
