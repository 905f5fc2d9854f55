//! What a task is given before it starts, and kept up to date while it runs: its dispatch payload,
//! its identities and its templates.
//!
//! All of it is on disk, so a task restarts without a server, and under the next agent too.

pub mod change_script;
mod env_file;
mod identity;
mod queries;
mod templates;

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use drover_model::Task;
use tokio::time::{Instant, sleep};

use crate::alloc::{Wishes, build_directories};
use crate::alloc_dir::Ownership;
use crate::assignment::Assignment;
use crate::blocks::{ChangeMode, ChangeScript, TaskBlocks};
use crate::context::Site;
use crate::env::Environment;
use crate::mailbox::{Note, Notes, Reaction, TaskNote};
use crate::process::parse_signal;
use crate::{blocking, event, files};

/// Servers take 16 KiB unless they are configured otherwise.
const MAX_PAYLOAD: usize = 16 << 20;
/// The pause before the files of a running task are written again, after a failure.
const REWRITE_PAUSE: Duration = Duration::from_secs(10);
/// The longest template or environment file that is read.
const MAX_FILE: u64 = 8 << 20;

pub struct Supplier {
    site: Arc<Site>,
    wishes: Wishes,
    task: Task,
    blocks: TaskBlocks,
    notes: Notes,
    /// The task is waiting, so every file is written whether or not it has changed.
    is_awaited: bool,
}

/// Ends when nothing more can change.
pub async fn run(site: Arc<Site>, wishes: Wishes, task: Task, is_awaited: bool, notes: Notes) {
    let name = task.name.clone();
    let supply = async {
        let (blocks, notes) = (TaskBlocks::of(&task)?, notes.clone());
        let supplier = Arc::new(Supplier { site, wishes, task, blocks, notes, is_awaited });
        if is_awaited {
            supplier.store(Supplier::begin).await?;
        }
        let tokens = identity::obtain(&supplier).await?;
        let render = async {
            if let Err(reason) = templates::keep(&supplier).await {
                supplier.tell(TaskNote::Unsupplied(format!("Template failed: {reason}"))).await;
            }
        };
        tokio::join!(render, identity::keep(&supplier, tokens));
        Ok(())
    };
    if let Err(reason) = supply.await {
        notes.send(Note::Task(name, TaskNote::Unsupplied(reason))).await;
    }
}

/// The variables that the task's identities and templates give it. It waits for the disk.
pub fn variables(
    site: &Site,
    assignment: &Assignment,
    task: &Task,
    env: &Environment,
) -> Result<BTreeMap<String, String>, String> {
    let (blocks, dir) = (TaskBlocks::of(task)?, site.alloc_dir(assignment.id));
    let mut variables = identity::variables(site, assignment, task, &blocks)?;
    for template in blocks.templates.iter().filter(|template| template.is_env) {
        let path = place(dir.path(), task, &env.expand(&template.dest_path));
        let text = dir.read(&path, MAX_FILE).map_err(|error| error.to_string());
        let unreadable = |reason| format!("cannot read {} as variables: {reason}", path.display());
        variables.extend(text.and_then(|text| env_file::parse(&text)).map_err(unreadable)?);
    }
    Ok(variables)
}

/// From the allocation's directory. A path that is not already in there starts at the task's.
fn place(alloc_dir: &Path, task: &Task, path: &str) -> PathBuf {
    match Path::new(path).strip_prefix(alloc_dir) {
        Ok(inside) => inside.to_owned(),
        Err(_) => Path::new(&task.name).join(path.trim_start_matches('/')),
    }
}

fn reaction(
    mode: ChangeMode,
    signal: &str,
    script: &ChangeScript,
) -> Result<Option<Reaction>, String> {
    Ok(match mode {
        ChangeMode::Noop => None,
        ChangeMode::Restart => Some(Reaction::Restart),
        ChangeMode::Signal => Some(Reaction::Signal(parse_signal(signal)?)),
        ChangeMode::Script => Some(Reaction::Script(script.clone())),
    })
}

impl Supplier {
    fn begin(&self) -> io::Result<()> {
        let assignment = self.wishes.assignment();
        build_directories(&self.site, &assignment)?;
        let (file, packed) = (&self.blocks.dispatch_payload.file, &assignment.job.payload);
        if file.is_empty() || packed.is_empty() {
            return Ok(());
        }
        let payload = match snap::raw::decompress_len(packed) {
            Ok(..=MAX_PAYLOAD) => snap::raw::Decoder::new().decompress_vec(packed).ok(),
            _ => None,
        };
        let payload = payload
            .ok_or_else(|| io::Error::other("the dispatch payload is damaged or too large"))?;
        self.write(&format!("local/{file}"), &payload, self.ownership(0o644))
    }

    fn environment(&self) -> Environment {
        Environment::of(&self.site, &self.wishes.assignment(), Some(&self.task), BTreeMap::new())
    }

    fn ownership(&self, mode: u32) -> Ownership {
        Ownership::of_user(&self.task.user, mode)
    }

    fn read(&self, path: &str) -> Result<String, String> {
        let dir = self.site.alloc_dir(self.wishes.assignment().id);
        let read = dir.read(&place(dir.path(), &self.task, path), MAX_FILE);
        read.map_err(|error| format!("cannot read {path}: {error}"))
    }

    fn write(&self, path: &str, content: &[u8], ownership: Ownership) -> io::Result<()> {
        let dir = self.site.alloc_dir(self.wishes.assignment().id);
        let written = dir.write(&place(dir.path(), &self.task, path), content, ownership);
        written.map_err(|error| files::context(format!("cannot write {path}"), error))
    }

    /// One of this task's records in the state directory.
    fn record(&self, kind: &str) -> PathBuf {
        self.site.store.task_record(self.wishes.assignment().id, &self.task.name, kind)
    }

    async fn on_disk<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Self) -> T + Send + 'static,
    ) -> T {
        let supplier = self.clone();
        blocking(move || work(&supplier)).await
    }

    /// Runs writes, and repeats them for a while if the disk is full.
    async fn store(
        self: &Arc<Self>,
        writes: impl Fn(&Self) -> io::Result<()> + Send + Sync + 'static,
    ) -> Result<(), String> {
        let (writes, mut full_since) = (Arc::new(writes), None::<Instant>);
        loop {
            let writes = writes.clone();
            let Err(error) = self.on_disk(move |it| writes(it)).await else { return Ok(()) };
            let has_waited = full_since.is_some_and(|it| it.elapsed() > files::FULL_DISK_TIMEOUT);
            if has_waited || !files::is_disk_full(&error) {
                return Err(error.to_string());
            }
            if full_since.is_none() {
                full_since = Some(Instant::now());
                self.tell(TaskNote::News(event::waiting_for_disk_space(&error.to_string()))).await;
            }
            sleep(files::WRITE_RETRY).await;
        }
    }

    async fn tell(&self, note: TaskNote) {
        self.notes.send(Note::Task(self.task.name.clone(), note)).await;
    }
}
