//! How the tasks that work for a runner, such as its checks and templates, tell it things.

use drover_model::TaskEvent;
use drover_rpc::methods::client::CheckResult;
use nix::sys::signal::Signal;
use tokio::sync::mpsc;
use tokio::task::JoinHandle;

use crate::blocks::ChangeScript;

/// Notes that may wait for one runner. Further senders wait their turn.
const MAX_NOTES: usize = 8;

pub enum Note {
    /// For the events of every task that is not dead.
    News(TaskEvent),
    /// The predecessors have stopped, and what they leave has arrived.
    Cleared,
    Checked(CheckResult),
    Task(String, TaskNote),
}

pub enum TaskNote {
    News(TaskEvent),
    /// Its files are written.
    Supplied,
    /// Why they cannot be. That fails a task which is waiting for them, and no other.
    Unsupplied(String),
    /// What has changed, and what its job asks for then.
    Changed(&'static str, Reaction),
    /// The event says why the task is to fail.
    Abort(TaskEvent),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Reaction {
    Restart,
    Signal(Signal),
    Script(ChangeScript),
}

#[derive(Clone)]
pub struct Notes(mpsc::Sender<Box<Note>>);

impl Notes {
    pub fn channel() -> (Self, mpsc::Receiver<Box<Note>>) {
        let (sender, receiver) = mpsc::channel(MAX_NOTES);
        (Self(sender), receiver)
    }

    pub async fn send(&self, note: Note) {
        // A runner that has gone is about to end its helpers too.
        let _ = self.0.send(Box::new(note)).await;
    }
}

/// A spawned task that ends when this is dropped.
pub struct Helper(JoinHandle<()>);

impl Helper {
    pub fn spawn(work: impl Future<Output = ()> + Send + 'static) -> Self {
        Self(tokio::spawn(work))
    }

    pub fn is_finished(&self) -> bool {
        self.0.is_finished()
    }
}

impl Drop for Helper {
    fn drop(&mut self) {
        self.0.abort();
    }
}
