//! What a leader does for ACLs unasked: it copies the authoritative region's, and forgets tokens
//! that have expired.

use std::sync::Arc;
use std::time::Duration;

use actix_rt::Arbiter;
use drover_actors::{LeaderTask, Term, Wake};
use drover_model::{Index, Region, Span, Timestamp};
use drover_rpc::methods::acl::GetReplica;
use drover_rpc::{Error, Options};
use drover_storage::{AclCommand, Command};

use crate::Core;
use crate::pipeline::{Call, Origin};
use crate::resources::replication_commands;

/// A lost connection that nobody has noticed holds changes back for about twice this.
const WAIT: Span = Span::secs(30);
const MAX_ROWS_AT_ONCE: usize = 256;

/// Starts the tasks in each term that this server leads.
pub async fn run(core: Arc<Core>) {
    while let Some(leader) = core.leadership.established().await {
        leader.term().run_task(&Arbiter::current(), TokenExpiry(core.clone()));
        if let Some(region) = core.config.authority().cloned() {
            let replication = Replication { core: core.clone(), region, seen: 0 };
            leader.term().run_task(&Arbiter::current(), replication);
        }
        leader.deposed().await;
    }
}

#[derive(Clone)]
struct TokenExpiry(Arc<Core>);

impl LeaderTask for TokenExpiry {
    const NAME: &str = "acl_token_expiry";

    fn delay(&self) -> Duration {
        self.0.config.server.job_gc_interval
    }

    async fn run(&mut self, term: &Term) -> Result<Wake, Error> {
        forget_tokens(&self.0, term, self.0.config.acl.acl_token_gc_threshold.into()).await?;
        Ok(Wake::after(self.delay()))
    }
}

/// Removes the tokens that expired `threshold` ago, but for those that another region looks after.
pub async fn forget_tokens(core: &Core, term: &Term, threshold: Span) -> Result<(), Error> {
    let (state, now) = (core.ungated_state(), Timestamp::now());
    let expired: Vec<_> = (state.acl().tokens())
        .filter(|token| !token.global || core.config.authority().is_none())
        .filter(|token| token.expiry().is_some_and(|expiry| expiry + threshold <= now))
        .map(|token| token.accessor)
        .collect();
    for accessors in expired.chunks(MAX_ROWS_AT_ONCE) {
        term.commit(Command::Acl(AclCommand::DeleteTokens(accessors.to_vec()))).await?;
    }
    Ok(())
}

#[derive(Clone)]
struct Replication {
    core: Arc<Core>,
    region: Region,
    seen: Index,
}

impl LeaderTask for Replication {
    const NAME: &str = "acl_replication";
    /// Each round carries the whole set, so a burst of changes should share one.
    const PACE: Duration = Duration::from_millis(250);

    async fn run(&mut self, term: &Term) -> Result<Wake, Error> {
        let missing = || Error::invalid("no ACLs are copied without acl.replication_token");
        let options = Options {
            region: self.region.clone(),
            auth_token: self.core.config.acl.replication_token.ok_or_else(missing)?.to_string(),
            // After a failure it starts afresh, since the region may be a new one with lower indexes.
            min_query_index: std::mem::take(&mut self.seen),
            max_query_time: WAIT,
            ..Options::default()
        };
        let answer = Call::new(&self.core, Origin::Client, options).run(&GetReplica {}).await?;
        let own_region = &self.core.config.region;
        for command in replication_commands(&self.core.ungated_state(), own_region, answer.value) {
            term.commit(command).await?;
        }
        self.seen = answer.meta.index;
        Ok(Wake::NOW)
    }
}
