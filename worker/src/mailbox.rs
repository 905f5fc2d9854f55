//! Messages to an allocation's runner from its background work, such as checks and hooks.

use drover_model::{ChangeScript, TaskEvent};
use drover_rpc::methods::client::CheckResult;
use nix::sys::signal::Signal;
use tokio::sync::mpsc;

/// How many messages may queue for one runner. Further senders wait.
const MAX_MESSAGES: usize = 8;

pub enum Message {
    /// An event to record for every task that is not dead.
    Event(TaskEvent),
    /// The predecessors have stopped, and any sticky disk has arrived.
    PredecessorsDone,
    /// `is_fault` says whether it counts towards `check_restart`.
    Checked {
        result: CheckResult,
        is_fault: bool,
    },
    Task(String, TaskMessage),
}

pub enum TaskMessage {
    Event(TaskEvent),
    /// Every hook is prepared, so the task may start.
    HooksDone,
    /// A hook has failed. This fails the task only if it is still waiting to start.
    HookFailed(String),
    /// A hook has failed, and another try may cure that.
    Retry(TaskEvent),
    /// A template or an identity has changed. It holds the reason, and the block's `change_mode`.
    Changed(&'static str, ChangeAction),
    /// The event says why the task is to fail.
    Abort(TaskEvent),
}

#[derive(Clone, Debug, PartialEq)]
pub enum ChangeAction {
    Restart,
    Signal(Signal),
    Script(ChangeScript),
}

#[derive(Clone)]
pub struct Mailbox(mpsc::Sender<Box<Message>>);

impl Mailbox {
    pub fn channel() -> (Self, mpsc::Receiver<Box<Message>>) {
        let (sender, receiver) = mpsc::channel(MAX_MESSAGES);
        (Self(sender), receiver)
    }

    pub async fn send(&self, message: Message) {
        // Sending fails only if the runner has returned, which also aborts the sender.
        let _ = self.0.send(Box::new(message)).await;
    }
}
