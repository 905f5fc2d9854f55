//! Nodes, jobs, allocations and evaluations: their shapes, defaults and rules. No I/O.
//!
//! The structs serialize under Nomad's field names. This crate is internal to Drover and has no
//! stable interface.

mod acl;
mod alloc;
mod claims;
mod deployment;
mod device;
mod diff;
mod eval;
mod event;
mod explanation;
mod fit;
mod id;
mod intake;
mod job;
mod json;
mod keyring;
mod keyword;
mod map;
mod namespace;
mod node;
mod permission;
mod plan;
mod pool;
mod resources;
mod scaling;
mod scheduler_config;
mod service;
mod time;
mod tls;
mod variable;
mod vault;
mod wildcard;

pub use acl::*;
pub use alloc::*;
pub use claims::*;
pub use deployment::*;
pub use device::*;
pub use diff::*;
pub use eval::*;
pub use event::*;
pub use explanation::*;
pub use fit::*;
pub use id::*;
pub use intake::{IdentityDefaults, Integrations, JobProblems, Misfits};
pub use job::*;
pub use json::*;
pub use keyring::*;
pub use keyword::UnknownKeyword;
pub use map::SharedMap;
pub use namespace::*;
pub use node::*;
pub use permission::*;
pub use plan::*;
pub use pool::*;
pub use resources::*;
pub use scaling::*;
pub use scheduler_config::*;
pub use service::*;
pub use time::*;
pub use tls::*;
pub use variable::*;
pub use vault::*;
pub use wildcard::wildcard_match;
