//! Tells nodes of the stops that were held back while callers left the allocations' services.

use std::collections::BTreeMap;
use std::time::Duration;

use drover_model::{AllocId, Index};
use drover_rpc::Error;
use drover_storage::{Command, Topic};
use tokio::time::Instant;

use super::{LeaderTask, Wake};
use crate::Term;

const MAX_RELEASES_PER_COMMAND: usize = 4096;

/// A new leader starts each wait afresh, since callers could not read the registry without one.
#[derive(Clone, Default)]
pub struct StopReleaser {
    /// When each allocation's instances were first seen as they are, which the index stands for.
    waiting_since: BTreeMap<(AllocId, Index), Instant>,
}

impl LeaderTask for StopReleaser {
    const NAME: &str = "stop_releaser";
    const PACE: Duration = Duration::from_millis(100);

    async fn run(&mut self, term: &Term) -> Result<Wake, Error> {
        let (state, now) = (term.store().state(), Instant::now());
        let earlier = std::mem::take(&mut self.waiting_since);
        let (mut due, mut wake) = (Vec::new(), Wake::on(Topic::Services));
        for alloc in state.held_stops() {
            let key = (alloc.id, state.services_changed(alloc));
            let since = earlier.get(&key).copied().unwrap_or(now);
            self.waiting_since.insert(key, since);
            match state.hold_time(alloc).to_std().saturating_sub(now - since) {
                Duration::ZERO => due.push(alloc.id),
                left => wake = wake.or_after(left),
            }
        }
        for allocs in due.chunks(MAX_RELEASES_PER_COMMAND) {
            term.commit(Command::ReleaseStops { allocs: allocs.to_vec(), seen: state.index() })
                .await?;
        }
        Ok(wake)
    }
}
