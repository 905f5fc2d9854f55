//! The read gate. No read is answered from a state older than its caller has already seen.
//!
//! The server reads the state in four ways, and each has its own name:
//!
//! | Reading | How new it is | Use it |
//! |---|---|---|
//! | [`Call::gated_state`], and `read`, `scan`, `list` | As the caller demands | To answer a read |
//! | [`Call::state_after`] | It includes the commit | To reply to a write |
//! | [`Call::state_before_commit`] | It may change before the commit | To prepare a command |
//! | [`Core::ungated_state`](crate::Core::ungated_state) | Any age | Where age does no harm |

use std::sync::Arc;
use std::time::Duration;

use drover_model::Span;
use drover_rpc::{Answer, Error, ErrorKind, Meta};
use drover_storage::{Applied, State, Topic};
use tokio::time::{sleep, timeout};

use super::Call;

const DEFAULT_WAIT: Duration = Duration::from_mins(5);
const MAX_WAIT: Duration = Duration::from_mins(10);
/// How long a quorum may take to confirm its leader.
const CONFIRMATION_TIMEOUT: Duration = Duration::from_secs(5);

impl Call<'_> {
    /// Answers with what `query` sees, once `topic` is newer than the caller's index or the wait is
    /// over.
    pub async fn read<T>(
        &self,
        topic: Topic,
        query: impl FnOnce(&State) -> Result<T, Error>,
    ) -> Result<Answer<T>, Error> {
        self.catch_up().await?;
        if self.options.min_query_index > 0 {
            self.block_on(&topic).await?;
        }
        let state = self.gated_state().await?;
        let consensus = &self.core.consensus;
        let meta = Meta {
            // The state is at least this new, even if the topic last changed earlier.
            index: state.index_of(&topic).max(self.options.min_query_index),
            known_leader: consensus.leader().is_some(),
            last_contact: consensus.last_contact().map_or(Span::ZERO, Span::from),
            next_token: String::new(),
        };
        Ok(Answer { meta, value: query(&state)? })
    }

    /// A state as new as the caller demands, without waiting for any change.
    pub async fn gated_state(&self) -> Result<Arc<State>, Error> {
        self.catch_up().await?;
        if !self.options.allow_stale {
            let confirmed = timeout(CONFIRMATION_TIMEOUT, self.core.consensus.confirm_leadership());
            Box::pin(confirmed).await.map_err(|_| Error::no_leader())??;
        }
        let state = self.core.ungated_state();
        self.renew_grant(&state)?;
        Ok(state)
    }

    /// The state from which a command is prepared. Other commands may be applied before that one,
    /// so it must check again whatever it relies on, or name what was seen.
    pub fn state_before_commit(&self) -> Arc<State> {
        self.core.ungated_state()
    }

    /// A state that includes the command that was `applied`, and perhaps later ones.
    pub fn state_after(&self, applied: &Applied) -> Arc<State> {
        let state = self.core.ungated_state();
        debug_assert!(state.index() >= applied.index, "a commit returns once it is published");
        state
    }

    pub(super) fn longest_wait(&self) -> Duration {
        let asked = self.options.max_query_time;
        if asked > Span::ZERO { asked.to_std().min(MAX_WAIT) } else { DEFAULT_WAIT }
    }

    async fn catch_up(&self) -> Result<(), Error> {
        let (consensus, asked) = (&self.core.consensus, self.options.min_query_index);
        let is_complete = || consensus.is_restored() || self.leader().is_ok();
        if is_complete() && self.core.index() >= asked {
            return Ok(());
        }
        let caught_up = async {
            consensus.store().reaches(asked).await;
            while !is_complete() {
                sleep(Duration::from_millis(20)).await;
            }
        };
        Box::pin(timeout(self.hold(), caught_up)).await.map_err(|_| {
            let at = self.core.index();
            let reason = if is_complete() {
                format!("this server is at index {at}, behind the {asked} asked for")
            } else {
                "this server has no state yet".to_owned()
            };
            Error::retry(ErrorKind::Behind, reason)
        })
    }

    async fn block_on(&self, topic: &Topic) -> Result<(), Error> {
        // Queries that began together should not all return together.
        let wait = self.longest_wait().mul_f64(1.0 + rand::random::<f64>() / 16.0);
        let changed = self.core.consensus.store().changes(topic, self.options.min_query_index);
        let leader = if self.options.allow_stale { None } else { Some(self.leader()?) };
        let deposed = async {
            match &leader {
                Some(leader) => leader.deposed().await,
                None => std::future::pending().await,
            }
        };
        let revoked = async {
            match self.grant().filter(|grant| grant.is_revocable()) {
                Some(grant) => Box::pin(grant.revoked(self.core.consensus.store().clone())).await,
                None => std::future::pending().await,
            }
        };
        tokio::select! {
            () = revoked => Err(Error::denied()),
            _ = timeout(wait, changed) => Ok(()),
            () = deposed => Err(Error::no_leader()),
        }
    }
}
