//! What the servers and the agent want of one allocation.

use std::sync::Arc;

use tokio::sync::watch;

use crate::assignment::Assignment;

/// A runner acts only on the latest value, so updates never queue.
#[derive(Clone)]
pub struct DesiredState {
    pub assignment: Arc<Assignment>,
    /// Whether a server has listed the allocation since the worker started.
    pub confirmed: bool,
    pub teardown: Teardown,
}

/// How far the agent wants the allocation torn down, whatever the servers say. It only ever rises.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Teardown {
    None,
    Halt,
    /// Delete the finished allocation's files, and remember that it ran.
    Collect,
    /// Stop the tasks, and then delete the files and every record.
    Remove,
}

/// Follows the latest version of an allocation.
#[derive(Clone)]
pub struct DesiredWatch(pub watch::Receiver<DesiredState>);

impl DesiredWatch {
    pub fn assignment(&self) -> Arc<Assignment> {
        self.0.borrow().assignment.clone()
    }

    pub async fn changed(&mut self) {
        if self.0.changed().await.is_err() {
            std::future::pending().await
        }
    }
}
