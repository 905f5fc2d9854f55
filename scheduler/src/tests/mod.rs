//! Cases for the whole crate. Each drives a [`Cluster`] with real commands.

mod change;
mod check;
mod cluster;
mod collect;
mod drain;
mod failure;
mod feasibility;
mod outcome;
mod placement;
mod properties;
mod system;

use drover_model::*;
use drover_storage::Command;
use serde_json::{Value, json};

use self::cluster::*;
