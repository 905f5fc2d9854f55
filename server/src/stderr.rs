//! Fetches the end of each failed task's standard error from its node, for the history.
//!
//! The state lists the runs that wait for it, so a new leader carries on where the last one stopped.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use actix_rt::ArbiterHandle;
use drover_actors::{LeaderTask, Term, Wake};
use drover_model::{Allocation, RunKey, RunStderr};
use drover_rpc::methods::client::StreamLogs;
use drover_rpc::{Body, Error, ErrorKind, Limits, StreamFrame};
use drover_storage::{Command, Topic};
use futures::future::join_all;
use tokio::time::{Instant, timeout};

use crate::Core;
use crate::relay::{self, methods};

/// A stock client writes a task's output to its log a moment later.
const FIRST_PAUSE: Duration = Duration::from_millis(300);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
const FETCH_TIMEOUT: Duration = Duration::from_secs(5);
/// How long one leader tries. After an election, a node needs some of it to connect again.
const PATIENCE: Duration = Duration::from_mins(5);
const RUNS_AT_ONCE: usize = 64;
/// When more fail together, the others wait for their turn.
const MAX_TRACKED_RUNS: usize = 4096;
const MAX_TASKS: usize = 8;
const MAX_ERROR_BYTES: usize = 512;

pub async fn run(core: Arc<Core>, thread: ArbiterHandle) {
    while let Some(leader) = core.leadership.established().await {
        let fetcher = StderrFetcher { core: core.clone(), attempts: BTreeMap::new() };
        leader.term().run_task(&thread, fetcher);
        leader.deposed().await;
    }
}

#[derive(Clone)]
struct StderrFetcher {
    core: Arc<Core>,
    attempts: BTreeMap<RunKey, Attempts>,
}

#[derive(Clone, Copy)]
struct Attempts {
    since: Instant,
    next: Instant,
}

impl LeaderTask for StderrFetcher {
    const NAME: &str = "stderr_fetcher";

    async fn run(&mut self, term: &Term) -> Result<Wake, Error> {
        let mut fetched = Vec::new();
        let due = self.due();
        for (stderr, may_recover) in join_all(due.into_iter().map(|run| self.fetch(run))).await {
            match self.attempts.get_mut(&stderr.run) {
                Some(Attempts { since, next }) if may_recover && since.elapsed() < PATIENCE => {
                    *next = Instant::now() + since.elapsed().min(LONGEST_PAUSE);
                }
                _ => fetched.push(stderr),
            }
        }
        if !fetched.is_empty() {
            term.commit(Command::AddStderr(fetched)).await?;
        }
        let next = self.attempts.values().map(|attempts| attempts.next - Instant::now()).min();
        Ok(Wake::on(Topic::AwaitedStderr).or_after(next.unwrap_or(Duration::MAX)))
    }
}

impl StderrFetcher {
    fn due(&mut self) -> Vec<RunKey> {
        let (state, now) = (self.core.ungated_state(), Instant::now());
        self.attempts.retain(|run, _| state.awaits_stderr(run.alloc) == Some(*run));
        for run in state.awaited_stderr(..).take(MAX_TRACKED_RUNS) {
            self.attempts.entry(*run).or_insert(Attempts { since: now, next: now + FIRST_PAUSE });
        }
        let due = self.attempts.iter().filter(|(_, attempts)| attempts.next <= now);
        due.map(|(run, _)| *run).take(RUNS_AT_ONCE).collect()
    }

    /// Gives what it could get, and whether another attempt may get more.
    async fn fetch(&self, run: RunKey) -> (RunStderr, bool) {
        let mut stderr = RunStderr { run, ..RunStderr::default() };
        let silent = |_| Err(Error::unavailable("the node did not answer"));
        let filled = timeout(FETCH_TIMEOUT, self.fill(&mut stderr)).await.unwrap_or_else(silent);
        let (error, may_recover) = match filled {
            Ok(missing) => (missing.unwrap_or_default(), false),
            Err(error) => (error.to_string(), true),
        };
        stderr.error = error[..error.floor_char_boundary(MAX_ERROR_BYTES)].to_owned();
        (stderr, may_recover)
    }

    /// Gives the reason if anything is missing for good.
    async fn fill(&self, stderr: &mut RunStderr) -> Result<Option<String>, Error> {
        let bytes = self.core.config.server.history_stderr_kb as usize * 1024;
        let state = self.core.ungated_state();
        let alloc = match state.alloc(stderr.run.alloc).cloned() {
            _ if bytes == 0 => return Ok(Some("server.history_stderr_kb is 0".to_owned())),
            None => return Ok(Some("the allocation was collected first".to_owned())),
            Some(alloc) if state.node(alloc.node_id).is_none_or(|it| it.status.is_silent()) => {
                return Ok(Some("its node is gone".to_owned()));
            }
            Some(alloc) => alloc,
        };
        drop(state);
        let mut missing = None;
        for task in Vec::from_iter(alloc.failed_tasks().take(MAX_TASKS)) {
            match self.read_end(&alloc, task, bytes).await? {
                Ok(text) => _ = stderr.tasks.insert(task.to_owned(), text),
                Err(gone) => missing = Some(gone.to_string()),
            }
        }
        Ok(missing)
    }

    /// The inner error is the node's word that it has no such log.
    async fn read_end(
        &self,
        alloc: &Allocation,
        task: &str,
        bytes: usize,
    ) -> Result<Result<String, Error>, Error> {
        let request = Body::encode(&StreamLogs {
            alloc_id: alloc.id,
            task: task.to_owned(),
            log_type: "stderr".to_owned(),
            origin: "end".to_owned(),
            offset: bytes as i64,
            follow: false,
            plain_text: true,
        });
        let mut wire = relay::open_own(&self.core, methods::LOGS, alloc, request).await?;
        let mut end = Vec::new();
        while let Some(frame) = wire.read(Limits::REQUEST).await? {
            match StreamFrame::decode(&frame) {
                Ok(payload) => end.extend(payload),
                // A server on the way says the same of a node that it has just lost.
                Err(error) if error.kind == ErrorKind::NotFound && !is_no_path(&error) => {
                    return Ok(Err(error));
                }
                Err(error) => return Err(error),
            }
            end.drain(..end.len().saturating_sub(bytes));
        }
        Ok(Ok(String::from_utf8_lossy(&end).into_owned()))
    }
}

fn is_no_path(error: &Error) -> bool {
    error.message.contains(&drover_rpc::NoPath::Node.to_string())
}
