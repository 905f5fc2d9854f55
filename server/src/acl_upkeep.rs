//! What a leader does for ACLs unasked: it copies the authoritative region's, and forgets tokens
//! that have expired.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use drover_actors::Leader;
use drover_model::{Index, NamespaceInfo, Span, Timestamp};
use drover_rpc::methods::acl::{GetReplica, Replica};
use drover_rpc::{Error, Options};
use drover_storage::{AclCommand, AclRow, Command, State};
use tokio::time::sleep;

use crate::pipeline::{Call, Core, Origin};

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
    let (state, now) = (core.consensus.store().state(), Timestamp::now());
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
            for command in changes(&core.consensus.store().state(), answer.value) {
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

/// What makes `state` like the replica. Indexes differ between regions, and do not count.
fn changes(
    state: &State,
    Replica { policies, roles, tokens, namespaces }: Replica,
) -> Vec<Command> {
    let is_copied = |row: &AclRow| match row {
        AclRow::Token(token) => token.global,
        row => !matches!(row, AclRow::Bootstrap(_)),
    };
    let own = state.acl_rows().filter(is_copied);
    let mut own: BTreeMap<_, _> = own.map(|row| (row.key(), row.stamped(0, 0))).collect();
    let theirs = (policies.into_iter().map(AclRow::Policy))
        .chain(roles.into_iter().map(AclRow::Role))
        .chain(tokens.into_iter().map(AclRow::Token))
        .map(|row| row.stamped(0, 0));
    let put: Vec<_> = theirs.filter(|row| own.remove(&row.key()).as_ref() != Some(row)).collect();
    let remove: Vec<_> = own.into_keys().collect();
    let mut commands = Vec::new();
    // One command, since half of a change may allow what neither the old nor the new rules do.
    if !(put.is_empty() && remove.is_empty()) {
        commands.push(Command::Acl(AclCommand::Replicate { put, remove }));
    }

    let differs = |info: &&Arc<NamespaceInfo>| {
        let own = state.namespace(&info.name);
        own.is_none_or(|own| own.description != info.description || own.meta != info.meta)
    };
    let put: Vec<_> = namespaces.iter().filter(differs).map(|info| (**info).clone()).collect();
    commands.extend((!put.is_empty()).then_some(Command::PutNamespaces(put)));
    // One that still has live jobs or variables here stays until they are gone.
    let gone = state.namespaces().map(|info| &info.name).filter(|name| {
        !namespaces.iter().any(|info| info.name == **name)
            && state.job_alive_in(name).is_none()
            && !state.has_variables_in(name)
    });
    commands.extend(gone.map(|name| Command::DeleteNamespaces(vec![name.clone()])));
    commands
}
