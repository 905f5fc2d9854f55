//! The people and programs that use the cluster while it suffers.

pub mod jobs;
pub mod variables;
