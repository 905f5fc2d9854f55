//! Runs a [`LeaderTask`] for a term: paces it, retries it, survives its panics and keeps its status.

use std::fmt;
use std::time::Duration;

use actix_rt::ArbiterHandle;
use drover_model::Timestamp;
use tokio::time::{sleep, timeout};

use super::{Change, LeaderTask, Wake};
use crate::Term;
use crate::threads::catch_panic;

/// The pause after a failure doubles from the first of these up to the second.
const RETRY_PAUSES: [Duration; 2] = [Duration::from_millis(100), Duration::from_secs(10)];

#[derive(Clone, Debug, Default)]
pub struct TaskStatus {
    last_success: Option<Timestamp>,
    /// How many rounds in a row have failed, and why the last one did.
    pub failures: u32,
    error: String,
}

impl fmt::Display for TaskStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.failures, self.last_success) {
            (0, None) => f.write_str("waiting"),
            (0, Some(at)) => write!(f, "ok at {}", at.to_the_second()),
            (count, _) => write!(f, "failed {count} times: {}", self.error),
        }
    }
}

impl TaskStatus {
    /// Gives the pause before the next try.
    fn fail(&mut self, task: &str, error: String) -> Duration {
        if self.failures == 0 || self.error != error {
            tracing::warn!(task, error, "a leader's task failed; trying again");
        }
        let [first, longest] = RETRY_PAUSES;
        let pause = first.saturating_mul(2_u32.saturating_pow(self.failures)).min(longest);
        (self.failures, self.error) = (self.failures.saturating_add(1), error);
        pause
    }
}

impl Term {
    /// Runs the task until the term ends.
    pub fn run_task<T: LeaderTask>(&self, thread: &ArbiterHandle, task: T) {
        self.tasks.lock().insert(T::NAME, TaskStatus::default());
        self.spawn(thread, self.clone().run_rounds(task));
    }

    async fn run_rounds<T: LeaderTask>(self, fresh: T) {
        let (store, mut task, mut status) = (self.store(), fresh.clone(), TaskStatus::default());
        sleep(task.delay()).await;
        loop {
            let seen = store.state().index();
            let outcome = match catch_panic(task.run(&self)).await {
                Some(outcome) => outcome.map_err(|error| error.to_string()),
                None => {
                    task = fresh.clone();
                    Err("it panicked; the leader's log has the details".to_owned())
                }
            };
            let Wake { change, timeout: longest } = match outcome {
                Ok(wake) => {
                    status =
                        TaskStatus { last_success: Some(Timestamp::now()), ..Default::default() };
                    wake
                }
                Err(error) => Wake::after(status.fail(T::NAME, error)),
            };
            self.tasks.lock().insert(T::NAME, status.clone());
            // The pace counts towards the wait, so that it does not make a deadline late.
            let paced = sleep(T::PACE);
            match change {
                Change::None => sleep(longest).await,
                Change::Any => drop(timeout(longest, store.reaches(seen + 1)).await),
                Change::Of(topic) => drop(timeout(longest, store.changes(&topic, seen)).await),
            }
            paced.await;
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;
    use std::sync::Arc;

    use drover_config::ServerConfig;
    use drover_model::{ClusterId, Span};
    use drover_rpc::{Error, Tcp};
    use drover_storage::{Command, Disk, Peer};
    use tokio::sync::mpsc;

    use super::*;
    use crate::consensus::Founders;
    use crate::{Consensus, Directory, Identity, Threads};

    /// Tells how many rounds this value has had, and the status that the round before left.
    #[derive(Clone)]
    struct Flaky {
        rounds: u32,
        told: mpsc::UnboundedSender<(u32, String)>,
    }

    impl LeaderTask for Flaky {
        const NAME: &str = "flaky";

        async fn run(&mut self, term: &Term) -> Result<Wake, Error> {
            self.rounds += 1;
            let status = term.tasks.lock()[Self::NAME].clone();
            self.told.send((self.rounds, status.to_string())).unwrap();
            match (status.last_success, status.failures) {
                (None, 0) => panic!("a bug"),
                (None, 1) => Err(Error::failed("an outage")),
                _ => Ok(Wake::ON_ANY_CHANGE),
            }
        }
    }

    async fn lone_term(threads: &Threads, disk: Disk) -> Term {
        let identity = Arc::new(Identity::load(disk, "global".into()).unwrap());
        let (voters, config) =
            (BTreeMap::from([(identity.id, Peer::default())]), ServerConfig::default());
        let start =
            Consensus::start(threads, identity, Directory::default(), Arc::new(Tcp), &config);
        let consensus = start.await.unwrap();
        consensus.found(Founders { cluster: ClusterId::random(), voters }).await.unwrap();
        let leader_id = consensus.leader_id_is(|leader_id| leader_id.is_some()).await.unwrap();
        Term::new(consensus, leader_id)
    }

    #[test]
    fn a_task_outlives_a_panic_on_a_core_thread_and_an_error_and_ends_with_its_term() {
        let directory = tempfile::tempdir().unwrap();
        actix_rt::System::new().block_on(async {
            let threads = Threads::start(1);
            let term = lone_term(&threads, Disk::open(directory.path()).unwrap()).await;
            let (told, mut heard) = mpsc::unbounded_channel();
            term.run_task(&threads.leader, Flaky { rounds: 0, told });
            for (rounds, status) in
                [(1, "waiting"), (1, "1 times: it panicked"), (2, "2 times: an outage")]
            {
                let round = heard.recv().await.unwrap();
                assert!(round.0 == rounds && round.1.contains(status), "{round:?}");
            }
            term.commit(Command::SetLongestTtl(Span::ZERO)).await.unwrap();
            assert!(heard.recv().await.unwrap().1.starts_with("ok at "));
            term.end().await;
            while heard.recv().await.is_some() {}
            term.consensus.shutdown().await;
        });
    }
}
