//! `exec=`: a command that prints addresses.
//!
//! No error quotes its arguments or its output, since either may hold a secret.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use tokio::io::AsyncReadExt;
use tokio::process::Command;
use tokio::time::timeout;

const TIMEOUT: Duration = Duration::from_secs(30);
const MAX_OUTPUT_BYTES: u64 = 64 << 10;

#[derive(Debug, thiserror::Error)]
pub enum ExecError {
    #[error("cannot run it: {0}")]
    Io(#[from] io::Error),
    #[error("it did not end within {TIMEOUT:?}")]
    Slow,
    #[error("it printed more than {MAX_OUTPUT_BYTES} bytes")]
    Long,
    #[error("it ended with {0}")]
    Status(ExitStatus),
    #[error("it printed something other than IP addresses, with or without ports")]
    Output,
}

pub async fn addresses(program: &str, arguments: &[String]) -> Result<Vec<String>, ExecError> {
    let output = timeout(TIMEOUT, run(program, arguments)).await.map_err(|_| ExecError::Slow)??;
    let read = |word: &str| {
        let is_address = word.parse::<IpAddr>().is_ok() || word.parse::<SocketAddr>().is_ok();
        is_address.then(|| word.to_owned()).ok_or(ExecError::Output)
    };
    output.split_whitespace().map(read).collect()
}

async fn run(program: &str, arguments: &[String]) -> Result<String, ExecError> {
    let mut command = Command::new(program);
    command.args(arguments).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null());
    let mut child = command.kill_on_drop(true).spawn()?;
    let mut stdout = child.stdout.take().expect("a pipe").take(MAX_OUTPUT_BYTES + 1);
    let mut output = Vec::new();
    stdout.read_to_end(&mut output).await?;
    if stdout.limit() == 0 {
        return Err(ExecError::Long);
    }
    match child.wait().await? {
        status if status.success() => String::from_utf8(output).map_err(|_| ExecError::Output),
        status => Err(ExecError::Status(status)),
    }
}

#[cfg(test)]
mod tests {
    use crate::discover;

    #[tokio::test]
    async fn a_command_gives_addresses_or_a_failure_that_quotes_nothing() {
        let entries = [
            "exec=echo 10.0.0.1 [::1]:9",
            "exec=echo hunter2",
            "exec=false hunter2",
            "exec=true",
            "exec=yes",
            "exec=/nonexistent hunter2",
        ];
        let found = discover(&entries.map(|entry| entry.parse().unwrap())).await;
        assert_eq!(found.addresses, ["10.0.0.1", "[::1]:9"]);
        let expected =
            ["other than IP", "exit status: 1", "no addresses", "more than", "cannot run"];
        assert_eq!(found.failures.len(), expected.len());
        for (failure, part) in found.failures.iter().zip(expected) {
            assert!(failure.contains(part) && !failure.contains("hunter2"), "{failure}");
        }
    }
}
