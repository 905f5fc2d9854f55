//! Follows the result of one read, by blocking queries.

use std::time::Duration;

use drover_model::{Index, Span};
use drover_rpc::{Error, Method, Options};
use tokio::time::Instant;

use super::retry::Backoff;
use super::servers::{CALL_TIMEOUT, Servers};

pub const QUERY_WAIT: Span = Span::mins(5);
/// Servers add up to a sixteenth to the wait. A dead one is found sooner, by the heartbeat.
pub const QUERY_TIMEOUT: Duration = Duration::from_secs(330);
/// Keeps a busy table, or a server that does not block, from causing a busy loop.
pub const SHORTEST_TURN: Duration = Duration::from_millis(100);

#[derive(Default)]
pub struct BlockingQuery {
    index: Index,
    last_asked: Option<Instant>,
    failure: Option<Error>,
    backoff: Backoff,
}

impl BlockingQuery {
    /// Returns the first result at once, and after that waits for a change. It backs off after
    /// errors.
    pub async fn next<M: Method>(
        &mut self,
        servers: &Servers,
        options: Options,
        args: &M,
    ) -> Result<M::Reply, Error> {
        if let Some(error) = self.failure.take() {
            self.backoff.pause(&format!("call {}", M::NAME), &error).await;
        } else if let Some(asked) = self.last_asked {
            tokio::time::sleep_until(asked + SHORTEST_TURN).await;
        }
        self.last_asked = Some(Instant::now());
        // With no index to hold a server to, only the leader can be trusted.
        let allow_stale = self.index > 0;
        let options = Options {
            min_query_index: self.index,
            max_query_time: QUERY_WAIT,
            allow_stale,
            ..options
        };
        let limit = if allow_stale { QUERY_TIMEOUT } else { 2 * CALL_TIMEOUT };
        let answer = servers.call_for_task(&options, args, limit).await;
        match &answer {
            Ok(answer) => {
                self.index = answer.meta.index.max(1);
                self.backoff.reset();
            }
            Err(error) => (self.index, self.failure) = (0, Some(error.clone())),
        }
        answer.map(|answer| answer.value)
    }
}
