//! Runs a check.

use std::io;
use std::time::Duration;

use drover_discovery::http::settings;
use drover_model::Timestamp;
use drover_rpc::methods::client::{CheckResult, CheckStatus};
use drover_rpc::tls::HttpsClient;
use tokio::io::{AsyncWriteExt, BufReader};
use tokio::net::TcpStream;

use super::resolve::Check;
use crate::http::Head;
use crate::mailbox::{Mailbox, Message};
use crate::runtime::blocking;

/// Servers refuse less than a second. This only keeps a zero from making a busy loop.
pub const SHORTEST_INTERVAL: Duration = Duration::from_millis(50);

#[derive(Clone, PartialEq)]
pub enum Method {
    Connect,
    /// The whole request.
    Http(String),
    Https(SecureRequest),
}

#[derive(Clone, PartialEq)]
pub struct SecureRequest {
    pub method: String,
    pub url: String,
    pub headers: Vec<(String, String)>,
    pub body: String,
    pub skip_verify: bool,
}

/// Runs for ever.
pub async fn repeat(check: Check, method: Method, mailbox: Mailbox) {
    // It is kept, because reading the system's CAs is slow.
    let mut agent = None;
    loop {
        let probed =
            tokio::time::timeout(check.timeout.to_std(), probe(&check, &method, &mut agent)).await;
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
        mailbox.send(Message::Checked { result, is_fault: !passed }).await;
        tokio::time::sleep(check.interval.to_std().max(SHORTEST_INTERVAL)).await;
    }
}

/// Gives the status, for an HTTP check.
async fn probe(
    check: &Check,
    method: &Method,
    agent: &mut Option<ureq::Agent>,
) -> io::Result<Option<u16>> {
    if let Method::Https(request) = method {
        return probe_securely(request.clone(), check.timeout.to_std(), agent).await.map(Some);
    }
    let mut stream = TcpStream::connect(&check.address).await?;
    let Method::Http(request) = method else { return Ok(None) };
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

async fn probe_securely(
    SecureRequest { method, url, headers, body, skip_verify }: SecureRequest,
    timeout: Duration,
    kept: &mut Option<ureq::Agent>,
) -> io::Result<u16> {
    let agent = match kept.clone() {
        Some(agent) => agent,
        None => {
            let client =
                HttpsClient { ca_file: None, ca_dir: None, cert_and_key: None, skip_verify };
            let tls = blocking(move || client.config()).await.map_err(io::Error::other)?;
            kept.insert(settings(timeout, Some(tls)).new_agent()).clone()
        }
    };
    let ask = move || -> Result<u16, ureq::Error> {
        let head = ureq::http::Request::builder().method(&*method).uri(url);
        let head = headers.iter().fold(head, |head, (name, value)| head.header(name, value));
        let head = head.header("Connection", "close");
        let has_body = !body.is_empty() || matches!(&*method, "POST" | "PUT" | "PATCH");
        let reply = if has_body { agent.run(head.body(body)?) } else { agent.run(head.body(())?) };
        Ok(reply?.status().as_u16())
    };
    blocking(ask).await.map_err(io::Error::other)
}
