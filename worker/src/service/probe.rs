//! Runs a check.

use std::io;
use std::time::Duration;

use drover_model::Timestamp;
use drover_rpc::methods::client::{CheckResult, CheckStatus};
use tokio::io::{AsyncWriteExt, BufReader};
use tokio::net::TcpStream;

use super::resolve::Check;
use crate::http::Head;
use crate::mailbox::{Mailbox, Message};

/// Servers refuse less than a second. This only keeps a zero from making a busy loop.
const SHORTEST_INTERVAL: Duration = Duration::from_millis(50);

/// Runs for ever.
pub async fn repeat(check: Check, mailbox: Mailbox) {
    loop {
        let probed = tokio::time::timeout(check.timeout.to_std(), probe(&check)).await;
        let (passed, status_code, output) = match probed {
            Ok(Ok(None)) => (true, 0, "tcp ok".to_owned()),
            // A redirect is not followed, since it could lead anywhere.
            Ok(Ok(Some(code @ ..400))) => (true, code, "http ok".to_owned()),
            Ok(Ok(Some(code))) => (false, code, format!("http status {code}")),
            Ok(Err(error)) => (false, 0, format!("{}: {error}", check.address)),
            Err(_) => (false, 0, format!("{}: no answer in {}", check.address, check.timeout)),
        };
        let result = CheckResult {
            status: if passed { CheckStatus::Success } else { CheckStatus::Failure },
            status_code,
            output: format!("nomad: {output}"),
            timestamp: Timestamp::now().unix_secs(),
            ..check.pending.clone()
        };
        mailbox.send(Message::Checked(result)).await;
        tokio::time::sleep(check.interval.to_std().max(SHORTEST_INTERVAL)).await;
    }
}

/// Gives the status, for an HTTP check.
async fn probe(check: &Check) -> io::Result<Option<u16>> {
    let mut stream = TcpStream::connect(&check.address).await?;
    let Some(request) = &check.request else { return Ok(None) };
    stream.write_all(request.as_bytes()).await?;
    let mut stream = BufReader::new(stream);
    loop {
        // A status in the hundreds is followed by the real one.
        if let status @ 200.. = Head::read(&mut stream).await?.status()? {
            // Hanging up on an unread body would put a broken pipe in the task's log.
            tokio::spawn(tokio::time::timeout(check.timeout.to_std(), async move {
                tokio::io::copy_buf(&mut stream, &mut tokio::io::sink()).await
            }));
            return Ok(Some(status));
        }
    }
}
