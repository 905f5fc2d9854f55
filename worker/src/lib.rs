//! The built-in worker: a node that runs containers and processes, and speaks RPC like any other client.
//!
//! A module imports only from those below it in this table, and from the single files beside them.
//!
//! | Module | Job |
//! |---|---|
//! | `sync` | Sends heartbeats and reports, and follows the list of this node's allocations |
//! | `endpoints` | Answers calls: files, logs, commands, signals, statistics and sticky disks |
//! | `alloc` | Runs each allocation, by carrying out what `state` decides |
//! | `hooks` | Gives a task what it needs before it starts: payload, identities, secrets, artifacts, templates and image |
//! | `service` | Registers services, and runs their checks |
//! | `disk` | Moves a sticky disk to a replacement, from this node or another |
//! | `state` | Decides what each allocation's tasks do next, without I/O |
//! | `driver` | Prepares, starts, signals and measures tasks |
//! | `process` | Runs a task under a supervisor process, which outlives the agent |
//! | `network` | Gives a group or a container a network of its own |
//! | `connection` | Chooses a server, and calls it |
//!
//! This crate is internal to Drover and has no stable interface.

mod alloc;
mod alloc_dir;
mod assignment;
mod connection;
mod context;
mod desired;
mod disk;
mod driver;
mod endpoints;
mod env;
mod event;
mod files;
mod fingerprint;
mod hooks;
mod host;
mod http;
mod integrations;
mod mailbox;
mod network;
mod process;
mod runtime;
mod service;
mod state;
mod store;
mod sync;
mod task_api;
#[cfg(test)]
mod testing;
#[cfg(test)]
mod tests;
mod tmpfs;
mod tree;
mod volumes;
mod worker;

pub use process::{SUPERVISOR_COMMAND, supervise};
pub use worker::{Status, Tasks, Worker};
