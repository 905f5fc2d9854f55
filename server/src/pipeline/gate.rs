//! The read gate. No read is answered from a state older than its caller has already seen.

use std::sync::Arc;
use std::time::Duration;

use drover_model::Span;
use drover_rpc::{Answer, Error, ErrorKind, Meta};
use drover_storage::{State, Topic};
use tokio::time::{sleep, timeout};

use super::Call;

const DEFAULT_WAIT: Duration = Duration::from_mins(5);
const MAX_WAIT: Duration = Duration::from_mins(10);
/// How long a quorum may take to confirm its leader.
const CONFIRMATION_TIMEOUT: Duration = Duration::from_secs(5);

impl Call<'_> {
    /// Answers with what `look` sees, once `topic` is newer than the caller's index or the wait is
    /// over.
    pub async fn read<T>(
        &self,
        topic: Topic,
        look: impl FnOnce(&State) -> Result<T, Error>,
    ) -> Result<Answer<T>, Error> {
        self.catch_up().await?;
        if self.options.min_query_index > 0 {
            self.block_on(&topic).await?;
        }
        let state = self.state().await?;
        let consensus = &self.core.consensus;
        let meta = Meta {
            // The state is at least this new, even if the topic last changed earlier.
            index: state.index_of(&topic).max(self.options.min_query_index),
            known_leader: consensus.leader().is_some(),
            last_contact: consensus.last_contact().map_or(Span::ZERO, Span::from),
            next_token: String::new(),
        };
        Ok(Answer { meta, value: look(&state)? })
    }

    /// A state as new as the caller demands, without waiting for any change.
    pub async fn state(&self) -> Result<Arc<State>, Error> {
        self.catch_up().await?;
        if !self.options.allow_stale {
            let confirmed = timeout(CONFIRMATION_TIMEOUT, self.core.consensus.confirm_leadership());
            Box::pin(confirmed).await.map_err(|_| Error::no_leader())??;
        }
        let state = self.core.consensus.store().state();
        self.renew(&state)?;
        Ok(state)
    }

    pub(super) fn longest_wait(&self) -> Duration {
        let asked = self.options.max_query_time;
        if asked > Span::ZERO { asked.to_std().min(MAX_WAIT) } else { DEFAULT_WAIT }
    }

    async fn catch_up(&self) -> Result<(), Error> {
        let (consensus, asked) = (&self.core.consensus, self.options.min_query_index);
        let is_whole = || consensus.is_restored() || self.leader().is_ok();
        if is_whole() && consensus.store().state().index() >= asked {
            return Ok(());
        }
        let caught_up = async {
            consensus.store().reaches(asked).await;
            while !is_whole() {
                sleep(Duration::from_millis(20)).await;
            }
        };
        Box::pin(timeout(self.hold(), caught_up)).await.map_err(|_| {
            let at = consensus.store().state().index();
            let reason = if is_whole() {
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
            match self.pass().filter(|pass| pass.is_revocable()) {
                Some(pass) => Box::pin(pass.revoked(self.core.consensus.store().clone())).await,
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
