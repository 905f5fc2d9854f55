//! Tasks' Vault tokens. Each is in the state before its client has it, and until Vault has revoked
//! it, so neither an election nor an outage of Vault loses one.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use drover_identity::{MAX_CALLS_AT_ONCE, TokenRequest, Vault};
use drover_model::{AllocId, VaultAccessor};
use drover_rpc::{Error, ErrorKind};
use drover_storage::{Command, Topic};
use futures::{StreamExt, stream};

use super::{LeaderTask, Wake};
use crate::Term;

/// How many revocations are forgotten in one command.
const BATCH: usize = 256;

/// Makes all the tokens or none, and gives each task's wrapping.
pub async fn derive(
    term: Term,
    vault: Vault,
    alloc_id: AllocId,
    orders: Vec<TokenRequest>,
) -> Result<BTreeMap<String, String>, Error> {
    let failed = &AtomicBool::new(false);
    let vault = &vault;
    let attempts = stream::iter(orders).map(|order| async move {
        if failed.load(Ordering::Relaxed) {
            return None;
        }
        let made = vault.create(&order).await;
        failed.fetch_or(made.is_err(), Ordering::Relaxed);
        Some(made.map(|wrapped| (order.task, wrapped)))
    });
    let attempts: Vec<_> = attempts.buffer_unordered(MAX_CALLS_AT_ONCE).collect().await;

    let (mut wrappings, mut made, mut outcome) = (BTreeMap::new(), Vec::new(), Ok(()));
    for attempt in attempts.into_iter().flatten() {
        match attempt {
            Ok((task, wrapped)) => {
                wrappings.insert(task, wrapped.token);
                made.push(wrapped.wrapped_accessor);
            }
            Err(error) => outcome = Err(error),
        }
    }
    if outcome.is_ok() {
        // The client may try again, but the pipeline must not, or it would flood Vault.
        let recorded = record(&term, made.clone(), alloc_id).await;
        outcome = recorded.map_err(|error| Error::new(ErrorKind::Interrupted, error));
    }
    if outcome.is_err() {
        abandon(&term, vault, made).await;
    }
    outcome.map(|()| wrappings)
}

async fn record(term: &Term, accessors: Vec<String>, alloc_id: AllocId) -> Result<(), Error> {
    let rows = accessors.into_iter().map(|accessor| VaultAccessor { accessor, alloc_id });
    term.commit(Command::AddVaultAccessors(rows.collect())).await.map(drop)
}

/// Revokes tokens that no task will get, and leaves to the revoker those that it cannot.
async fn abandon(term: &Term, vault: &Vault, mut accessors: Vec<String>) {
    let (revoked, _) = revoke(vault, accessors.clone()).await;
    accessors.retain(|accessor| !revoked.contains(accessor));
    let count = accessors.len();
    if count > 0
        && let Err(error) = record(term, accessors, AllocId::default()).await
    {
        tracing::warn!(%error, count, "Vault tokens that nobody was given are left to expire");
    }
}

/// Gives those that are revoked, and why not all are.
async fn revoke(vault: &Vault, accessors: Vec<String>) -> (Vec<String>, Result<(), Error>) {
    let revocations = stream::iter(accessors)
        .map(|accessor| async move { vault.revoke(&accessor).await.map(|()| accessor) });
    let mut revocations = revocations.buffer_unordered(MAX_CALLS_AT_ONCE);
    let (mut revoked, mut outcome) = (Vec::new(), Ok(()));
    while let Some(result) = revocations.next().await {
        match result {
            Ok(accessor) => revoked.push(accessor),
            // The rest would only wait for the same outage.
            Err(error) if error.kind == ErrorKind::Interrupted => return (revoked, Err(error)),
            Err(error) => outcome = Err(error),
        }
    }
    (revoked, outcome)
}

/// Revokes the tokens of allocations that have ended, or whose node is down or gone.
#[derive(Clone)]
pub struct Revoker(pub Vault);

impl LeaderTask for Revoker {
    const NAME: &str = "vault_revoker";
    const PACE: Duration = Duration::from_millis(500);

    async fn run(&mut self, term: &Term) -> Result<Wake, Error> {
        let state = term.store().state();
        if state.vault_accessors().next().is_none() {
            return Ok(Wake::on(Topic::VaultAccessors));
        }
        let due = state.vault_accessors().filter(|token| !state.may_use_vault(token.alloc_id));
        let due: Vec<_> = due.map(|token| token.accessor.clone()).collect();
        drop(state);
        revoke_and_forget(term, &self.0, &due).await?;
        Ok(Wake::ON_ANY_CHANGE)
    }
}

async fn revoke_and_forget(term: &Term, vault: &Vault, due: &[String]) -> Result<(), Error> {
    let mut outcome = Ok(());
    for batch in due.chunks(BATCH) {
        let (revoked, result) = revoke(vault, batch.to_vec()).await;
        if !revoked.is_empty() {
            term.commit(Command::RemoveVaultAccessors(revoked)).await?;
        }
        match result {
            Err(error) if error.kind == ErrorKind::Interrupted => return Err(error),
            result => outcome = outcome.and(result),
        }
    }
    outcome
}
