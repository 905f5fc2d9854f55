//! What a hook implements, and what it has to work with.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use drover_model::{ChangeMode, ChangeScript, MaybeKeyword, Task, TaskEvent};
use drover_rpc::Options;
use futures::future::BoxFuture;
use tokio::sync::watch;
use tokio::time::{Instant, sleep};

use crate::alloc_dir::Ownership;
use crate::assignment::Assignment;
use crate::context::NodeContext;
use crate::desired::DesiredWatch;
use crate::env::{Environment, Variables};
use crate::integrations::Vault;
use crate::mailbox::{ChangeAction, Mailbox, Message, TaskMessage};
use crate::process::parse_signal;
use crate::runtime::{AbortOnDrop, blocking};
use crate::{event, files};

/// The pause before the files of a running task are written again, after a failure.
pub const REWRITE_PAUSE: Duration = Duration::from_secs(10);
/// The longest template or environment file that is read.
pub const MAX_FILE: u64 = 8 << 20;

/// What [`TaskHook::prepare`] gives: the work that keeps its result up to date, if there is any, or
/// the reason for its failure.
pub type Preparing<'a> = BoxFuture<'a, Result<Option<AbortOnDrop>, String>>;

pub trait TaskHook: Sync {
    fn is_needed(&self, task: &Task) -> bool;

    /// Runs before the task starts. It runs again, without `is_starting`, under each later agent.
    fn prepare<'a>(&self, hook: &'a Arc<HookContext>) -> Preparing<'a>;

    /// Reads back from disk what the hook adds to the task's environment. It may block.
    fn variables(&self, _: &NodeContext, _: &Assignment, _: &Task) -> Result<Variables, String> {
        Ok(Variables::new())
    }

    /// Runs once the allocation has finished, and again under each later agent, whether or not
    /// `prepare` ran. Files in the task's directory stay, for operators to read. It may block.
    fn undo(&self, _: &NodeContext, _: &Assignment, _: &Task) -> io::Result<()> {
        Ok(())
    }
}

pub struct HookContext {
    pub ctx: Arc<NodeContext>,
    pub desired: DesiredWatch,
    pub task: Task,
    pub mailbox: Mailbox,
    /// The task is waiting to start, so every file is written whether or not it has changed.
    pub is_starting: bool,
    /// With the task's token, once it has one.
    pub vault: watch::Sender<Option<Vault>>,
}

/// Makes a path relative to the allocation's directory. One from outside it is taken as relative to
/// the task's, but for a container's `/alloc`.
pub fn resolve_path(alloc_dir: &Path, task: &Task, path: &str) -> PathBuf {
    if task.is_contained() && Path::new(path).starts_with("/alloc") {
        return path.trim_start_matches('/').into();
    }
    match Path::new(path).strip_prefix(alloc_dir) {
        Ok(inside) => inside.to_owned(),
        Err(_) => Path::new(&task.name).join(path.trim_start_matches('/')),
    }
}

pub fn change_action(
    mode: &MaybeKeyword<ChangeMode>,
    signal: &str,
    script: Option<&ChangeScript>,
) -> Result<Option<ChangeAction>, String> {
    Ok(match mode.known().unwrap_or_default() {
        ChangeMode::Noop => None,
        ChangeMode::Restart => Some(ChangeAction::Restart),
        ChangeMode::Signal => Some(ChangeAction::Signal(parse_signal(signal)?)),
        ChangeMode::Script => Some(ChangeAction::Script(script.cloned().unwrap_or_default())),
    })
}

impl HookContext {
    pub fn environment(&self) -> Environment {
        let assignment = self.desired.assignment();
        // There are none until their own hook has run.
        let secrets = super::secrets::saved(&self.ctx, &assignment, &self.task).unwrap_or_default();
        self.ctx.environment(&assignment, Some(&self.task), secrets)
    }

    /// The options for a call in the task's name. An empty namespace is the job's.
    pub fn options(&self, namespace: &str) -> Options {
        let assignment = self.desired.assignment();
        let token = assignment.signed_identities.get(&self.task.name);
        Options {
            // Never the node's secret, which would let a job read more than its own share.
            auth_token: token.cloned().unwrap_or_default(),
            namespace: if namespace.is_empty() {
                assignment.namespace.clone()
            } else {
                namespace.into()
            },
            ..self.ctx.options()
        }
    }

    pub fn ownership(&self, mode: u32) -> Ownership {
        Ownership::of_task(&self.task, mode)
    }

    pub fn read(&self, path: &str) -> Result<String, String> {
        let dir = self.ctx.alloc_dir(self.desired.assignment().id);
        let read = dir.read(&resolve_path(dir.path(), &self.task, path), MAX_FILE);
        read.map_err(|error| format!("cannot read {path}: {error}"))
    }

    pub fn write(&self, path: &str, content: &[u8], ownership: Ownership) -> io::Result<()> {
        let dir = self.ctx.alloc_dir(self.desired.assignment().id);
        let written = dir.write(&resolve_path(dir.path(), &self.task, path), content, ownership);
        written.map_err(|error| files::context(format!("cannot write {path}"), error))
    }

    /// The path of one of this task's records in the state directory.
    pub fn record(&self, kind: &str) -> PathBuf {
        self.ctx.store.task_record(self.desired.assignment().id, &self.task.name, kind)
    }

    pub async fn run_blocking<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Self) -> T + Send + 'static,
    ) -> T {
        let hook = self.clone();
        blocking(move || work(&hook)).await
    }

    /// Runs writes, and repeats them for a while if the disk is full.
    pub async fn retry_writes(
        self: &Arc<Self>,
        writes: impl Fn(&Self) -> io::Result<()> + Send + Sync + 'static,
    ) -> Result<(), String> {
        let (writes, mut full_since) = (Arc::new(writes), None::<Instant>);
        loop {
            let writes = writes.clone();
            let Err(error) = self.run_blocking(move |it| writes(it)).await else { return Ok(()) };
            let has_waited = full_since.is_some_and(|it| it.elapsed() > files::FULL_DISK_TIMEOUT);
            if has_waited || !files::is_disk_full(&error) {
                return Err(error.to_string());
            }
            if full_since.is_none() {
                full_since = Some(Instant::now());
                self.send(TaskMessage::Event(event::waiting_for_disk_space(&error.to_string())))
                    .await;
            }
            sleep(files::WRITE_RETRY).await;
        }
    }

    /// Reports a failure that another try may cure. The task's `restart` policy then decides, and
    /// this run of its hooks is dropped.
    pub async fn fail_for_now<T>(&self, cause: TaskEvent) -> T {
        self.send(TaskMessage::Retry(cause)).await;
        std::future::pending().await
    }

    pub async fn send(&self, message: TaskMessage) {
        self.mailbox.send(Message::Task(self.task.name.clone(), message)).await;
    }
}
