//! Keeps the certificates of an agent fresh, if `cluster init` or `cluster join` has set it up.

use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use drover_config::AgentConfig;
use drover_model::Timestamp;
use drover_server::OwnAuthority;
use tokio::sync::{mpsc, oneshot};
use tracing::{info, warn};

use crate::enrolment::{CERT_FILE, Enrolment, Reload};

/// A server signs its own certificate if no leader has, and only this share of its life is left.
const SIGN_OWN_AT_PERCENT: i64 = 33;
/// This is also how soon a worker hears of a new CA.
const LONGEST_PAUSE: Duration = Duration::from_mins(1);
const RETRY_PAUSE: Duration = Duration::from_secs(10);
const SHORTEST_PAUSE: Duration = Duration::from_millis(500);

/// Asks the agent to reread its certificates, and takes the outcome.
pub type ReloadRequest = oneshot::Sender<Result<()>>;

/// Names the remedy for a data directory that was emptied of what `cluster join` put there.
pub fn require_certificate(config: &AgentConfig) -> Result<()> {
    let own = config.data_dir.as_ref().map(|dir| dir.join(CERT_FILE));
    ensure!(
        own.is_none_or(|path| config.tls.cert_file.as_ref() != Some(&path) || path.exists()),
        "this machine's certificate is gone from its data directory: run `drover cluster join` \
         with a new token"
    );
    Ok(())
}

/// Has a server join the others that it last heard of, which it needs to while it has no data.
pub fn with_peers(mut config: AgentConfig) -> AgentConfig {
    // A record that cannot be read is reported once the agent runs.
    let enrolment = config.data_dir.as_deref().and_then(|dir| Enrolment::load(dir).ok()?);
    config.server.server_join.retry_join.extend(enrolment.iter().flat_map(Enrolment::peers));
    config
}

/// It has a thread of its own, since it waits for the disk and the network.
pub fn start(
    config: &AgentConfig,
    own: Option<OwnAuthority>,
) -> Result<mpsc::Receiver<ReloadRequest>> {
    let (requests, receiver) = mpsc::channel(1);
    let Some(data_dir) = config.data_dir.clone() else { return Ok(receiver) };
    // A record that cannot be read is reported by each round, and stops no agent.
    if matches!(Enrolment::load(&data_dir), Ok(None)) {
        return Ok(receiver);
    }
    let config = config.clone();
    thread::Builder::new().name("renewal".to_owned()).spawn(move || {
        let reload = || {
            let (request, outcome) = oneshot::channel();
            requests.blocking_send(request).ok().context("the agent is stopping")?;
            outcome.blocking_recv().context("the agent is stopping")?
        };
        let (mut pause, mut last_failure) = (LONGEST_PAUSE, String::new());
        while !requests.is_closed() {
            let authority = || own.as_ref().and_then(OwnAuthority::id);
            let before = authority();
            let failure = match round(&data_dir, &config, own.as_ref(), &reload, &mut pause) {
                Ok(()) => String::new(),
                Err(failure) => format!("{failure:#}"),
            };
            if !failure.is_empty() && failure != last_failure {
                warn!("cannot keep the certificate fresh: {failure}");
            }
            // A server sees a new CA in its own state, and machines that join will expect it.
            let end =
                Instant::now() + if failure.is_empty() { pause } else { pause.min(RETRY_PAUSE) };
            while Instant::now() < end && authority() == before {
                thread::sleep(SHORTEST_PAUSE);
            }
            last_failure = failure;
        }
    })?;
    Ok(receiver)
}

/// Sets `pause` to suit the certificate's life, even if it then fails.
fn round(
    data_dir: &Path,
    config: &AgentConfig,
    own: Option<&OwnAuthority>,
    reload: Reload,
    pause: &mut Duration,
) -> Result<()> {
    let mut enrolment = Enrolment::load(data_dir)?.context("its files have been removed")?;
    *pause = (enrolment.certificate.life().to_std() / 10).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
    if let Some(own) = own {
        enrolment.follow(config);
        if enrolment.certificate.is_within_last(SIGN_OWN_AT_PERCENT, Timestamp::now()) {
            match enrolment.renew_by(|applicant| own.certify(applicant), reload) {
                Ok(()) => info!("signed a new certificate for this server"),
                // It may have no state yet, and then the others can still sign one.
                Err(error) => warn!("cannot sign this server's certificate here: {error:#}"),
            }
        }
    }
    if enrolment.renew(reload)? {
        info!(expiry = %enrolment.certificate.expiry, "renewed the certificates");
    }
    Ok(())
}
