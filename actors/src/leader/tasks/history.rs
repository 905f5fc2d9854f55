//! Keeps the history within its bounds. They are the leader's, so every server forgets the same.

use std::time::Duration;

use drover_config::ServerConfig;
use drover_model::{Span, Timestamp};
use drover_rpc::Error;
use drover_storage::{Command, Topic};

use super::{LeaderTask, Wake};
use crate::Term;

#[derive(Clone, Copy)]
pub struct HistoryTrimmer {
    max_age: Span,
    max_bytes: u64,
}

impl HistoryTrimmer {
    pub fn new(config: &ServerConfig) -> Self {
        let max_bytes = u64::from(config.history_mb) << 20;
        Self { max_age: config.history_max_age.into(), max_bytes }
    }
}

impl LeaderTask for HistoryTrimmer {
    const NAME: &str = "history_trimmer";
    const PACE: Duration = Duration::from_secs(1);

    async fn run(&mut self, term: &Term) -> Result<Wake, Error> {
        let (Self { max_age, max_bytes }, store) = (*self, term.store());
        while let Some(until) =
            store.state().history_to_forget(Timestamp::now(), max_age, max_bytes)
        {
            term.commit(Command::ForgetHistory(until)).await?;
        }
        let expiry = store.state().history_periods(..).next().map(|oldest| oldest.last + max_age);
        Ok(Wake::on(Topic::HistoryPeriods).or_at(expiry))
    }
}
