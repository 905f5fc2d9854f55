//! What a leader does for ACLs unasked: it copies the authoritative region's, and forgets tokens
//! that have expired.

use std::sync::Arc;
use std::time::Duration;

use drover_actors::Leader;
use drover_model::{Index, Span, Timestamp};
use drover_rpc::methods::acl::GetReplica;
use drover_rpc::{Error, Options};
use drover_storage::{AclCommand, Command};
use tokio::time::sleep;

use crate::Core;
use crate::pipeline::{Call, Origin};
use crate::resources::replication_commands;

/// Each round carries the whole set, so a burst of changes should share one.
const ROUND_PAUSE: Duration = Duration::from_millis(250);
const RETRY_PAUSE: Duration = Duration::from_secs(2);
/// A lost connection that nobody has noticed holds changes back for about twice this.
const WAIT: Span = Span::secs(30);
const WARN_EVERY: u32 = 30;
const MAX_ROWS_AT_ONCE: usize = 256;

/// Ends with the server.
pub async fn run(core: Arc<Core>) {
    while let Some(leader) = core.leadership.established().await {
        let duties = async { tokio::join!(forget_expired(&core, &leader), follow(&core, &leader)) };
        tokio::select! { _ = duties => {}, () = leader.deposed() => {} }
    }
}

async fn forget_expired(core: &Core, leader: &Leader) {
    loop {
        sleep(core.config.server.job_gc_interval).await;
        let threshold = core.config.acl.acl_token_gc_threshold.into();
        if let Err(error) = forget_tokens(core, leader, threshold).await {
            tracing::warn!(%error, "cannot forget expired ACL tokens");
        }
    }
}

/// Removes the tokens that expired `threshold` ago, but for those that another region looks after.
pub async fn forget_tokens(core: &Core, leader: &Leader, threshold: Span) -> Result<(), Error> {
    let (state, now) = (core.ungated_state(), Timestamp::now());
    let expired: Vec<_> = (state.acl().tokens())
        .filter(|token| !token.global || core.config.authority().is_none())
        .filter(|token| token.expiry().is_some_and(|expiry| expiry + threshold <= now))
        .map(|token| token.accessor)
        .collect();
    for accessors in expired.chunks(MAX_ROWS_AT_ONCE) {
        leader.commit(Command::Acl(AclCommand::DeleteTokens(accessors.to_vec()))).await?;
    }
    Ok(())
}

async fn follow(core: &Core, leader: &Leader) {
    let Some(region) = core.config.authority() else { return };
    let Some(token) = core.config.acl.replication_token else {
        return tracing::warn!(%region, "no ACLs are copied without acl.replication_token");
    };
    let (mut seen, mut failures): (Index, u32) = (0, 0);
    loop {
        let options = Options {
            region: region.clone(),
            auth_token: token.to_string(),
            min_query_index: seen,
            max_query_time: WAIT,
            ..Options::default()
        };
        let round = async {
            let answer = Call::new(core, Origin::Client, options).run(&GetReplica {}).await?;
            for command in replication_commands(&core.ungated_state(), answer.value) {
                leader.commit(command).await?;
            }
            Ok::<_, Error>(answer.meta.index)
        };
        match round.await {
            Ok(index) => (seen, failures) = (index, 0),
            Err(error) => {
                if failures % WARN_EVERY == 0 {
                    tracing::warn!(%error, %region, "cannot copy from the authoritative region");
                }
                // The region may have been founded anew, with lower indexes.
                (seen, failures) = (0, failures.wrapping_add(1));
            }
        }
        sleep(if failures == 0 { ROUND_PAUSE } else { RETRY_PAUSE }).await;
    }
}
