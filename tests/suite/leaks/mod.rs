//! Secrets that must not reach a node, another task, or whoever has a copy of the servers' data.

mod at_rest;
mod node_calls;
mod task_secrets;
