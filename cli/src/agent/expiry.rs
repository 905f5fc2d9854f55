//! Warns of certificates that are about to expire, or have.

use std::convert::Infallible;
use std::time::Duration;

use drover_model::Timestamp;
use drover_rpc::tls::{CertificateFile, Validity};
use tracing::{error, warn};

use super::parts::Parts;

/// How often a warning is repeated. A clock that is set meanwhile is noticed by then too.
const REPEAT: Duration = Duration::from_hours(1);

pub async fn watch(parts: &Parts) -> Infallible {
    let (never, _) = tokio::join!(
        watch_file(parts, CertificateFile::Own),
        watch_file(parts, CertificateFile::Ca)
    );
    never
}

async fn watch_file(parts: &Parts, file: CertificateFile) -> Infallible {
    while let Some(lifetime) = parts.lifetime(file).await {
        let now = Timestamp::now();
        match lifetime.problem(now) {
            Some(problem) if lifetime.validity(now) == Validity::Expiring => warn!("{problem}"),
            Some(problem) => error!("{problem}"),
            None => {}
        }
        let change = lifetime.next_change(now).map_or(REPEAT, |at| (at - now).to_std());
        tokio::time::sleep(change.min(REPEAT)).await;
    }
    std::future::pending().await
}
