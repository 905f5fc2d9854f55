//! Puts a new entry version in force once every member of Raft knows it.

use std::collections::BTreeMap;

use drover_model::ServerId;
use drover_rpc::Error;
use drover_storage::{Command, EntryVersion};

use super::term::Term;
use crate::consensus::Report;

/// `reports` has every other member. One that gave none may run any build.
pub(super) async fn review(
    term: &Term,
    reports: &BTreeMap<ServerId, Option<Report>>,
) -> Result<(), Error> {
    let (current, latest) = (term.store().state().version(), u32::from(EntryVersion::LATEST));
    let knows = |report: &Option<Report>| report.as_ref().map_or(current.into(), |it| it.knows);
    let common = reports.values().map(knows).fold(latest, u32::min);
    if let Some(version) = EntryVersion::try_from(common).ok().filter(|it| *it > current) {
        term.commit(Command::Upgrade(version)).await?;
        tracing::info!(%version, "every server knows a new entry version, which is now in force");
    }

    let servers = term.consensus.status().servers;
    let older = reports.iter().filter(|(_, report)| knows(report) < latest);
    let mut names = Vec::from_iter(older.filter_map(|(id, _)| Some(&*servers.get(id)?.peer.name)));
    names.sort_unstable();
    let (names, mut known) = (names.join(", "), term.older_servers.lock());
    if *known != names && !names.is_empty() {
        tracing::info!(servers = names, "entry version {latest} waits for older or silent servers");
    }
    *known = names;
    Ok(())
}
