//! Tells an allocation what Consul makes of a check, and runs the scripts that Consul cannot.

use std::sync::Arc;

use drover_discovery::CheckState;
use drover_model::ServiceCheck;
use drover_rpc::methods::client::{CheckResult, CheckStatus};
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::time::{sleep, timeout};

use crate::context::NodeContext;
use crate::env::Environment;
use crate::mailbox::{Mailbox, Message};
use crate::process::{ExecProcess, LaunchSpec};
use crate::runtime::blocking;
use crate::service::probe::SHORTEST_INTERVAL;
use crate::service::resolve::Check;

/// Of each of a script's two outputs.
const MAX_OUTPUT: u64 = 2 << 10;

/// Describes how to run a command line in the task of that name. It blocks.
pub type Exec = Arc<dyn Fn(&str, &[String]) -> Result<LaunchSpec, String> + Send + Sync>;

#[derive(Clone, PartialEq)]
pub struct Judging {
    warning_is_healthy: bool,
    /// The task, and the command line.
    script: Option<(String, Vec<String>)>,
}

impl Judging {
    pub fn new(env: &Environment, check: &ServiceCheck, task: &str) -> Self {
        let line = std::iter::once(&check.command).chain(&check.args).map(|it| env.expand(it));
        Self {
            warning_is_healthy: check.on_update == "ignore_warnings",
            script: (check.kind.eq_ignore_ascii_case("script"))
                .then(|| (task.to_owned(), line.collect())),
        }
    }

    /// Also says whether it counts towards `check_restart`. A check that Consul has not run, or
    /// cannot be asked about, is no reason for a restart.
    fn judge(&self, state: Option<&CheckState>, ignore_warnings: bool) -> (CheckStatus, bool) {
        match state.map(|state| (&*state.status, &*state.output)) {
            None | Some(("critical", "")) => (CheckStatus::Pending, false),
            Some(("passing", _)) => (CheckStatus::Success, false),
            Some(("warning", _)) if self.warning_is_healthy => {
                (CheckStatus::Success, !ignore_warnings)
            }
            Some(("warning", _)) => (CheckStatus::Failure, !ignore_warnings),
            Some(_) => (CheckStatus::Failure, true),
        }
    }
}

/// Runs for ever. It reports at each change, and otherwise once in each interval.
pub async fn follow_check(
    ctx: Arc<NodeContext>,
    check: Check,
    how: Judging,
    exec: Exec,
    mailbox: Mailbox,
) {
    let Some(consul) = &ctx.integrations.consul else { return };
    let (id, interval) = (&check.pending.id, check.interval.to_std().max(SHORTEST_INTERVAL));
    let mut states = ctx.consul_services.checks.subscribe();
    let judge = |state: Option<&CheckState>| how.judge(state, check.restart.ignore_warnings);
    loop {
        let mut state = states.borrow_and_update().get(id).cloned();
        if let Some((task, line)) = how.script.clone().filter(|_| state.is_some()) {
            let ran = run_script(&check, exec.clone(), task, line).await;
            state = consul.update_check(id, &ran).await.ok().map(|()| ran);
        }
        let (status, is_fault) = judge(state.as_ref());
        let result = CheckResult { status, ..check.pending.clone() };
        mailbox.send(Message::Checked { result, is_fault }).await;
        if how.script.is_some() && state.is_some() {
            sleep(interval).await;
        } else {
            let was_known = states.borrow().contains_key(id);
            let has_changed = states.wait_for(|all| match &how.script {
                Some(_) => all.contains_key(id) != was_known,
                None => judge(all.get(id)) != (status, is_fault),
            });
            // Either way, it is time to report.
            let _ = timeout(interval, has_changed).await;
        }
    }
}

async fn run_script(check: &Check, exec: Exec, task: String, line: Vec<String>) -> CheckState {
    let run = async {
        let launch = blocking(move || exec(&task, &line)).await?;
        let (mut process, pipes) = ExecProcess::piped(&launch).map_err(|it| format!("{it:#}"))?;
        drop(pipes.stdin);
        let (mut output, mut errors) = (Vec::new(), Vec::new());
        let read = async {
            tokio::join!(
                start_of(Some(pipes.stdout), &mut output),
                start_of(pipes.stderr, &mut errors)
            );
            std::future::pending().await
        };
        // A child that the script leaves behind may keep the outputs open.
        let exit = tokio::select! { biased; exit = read => exit, exit = process.ended() => exit };
        let code = exit.map_err(|error| error.to_string())?.code;
        Ok::<_, String>((code, String::from_utf8_lossy(&[output, errors].concat()).into_owned()))
    };
    let (status, output) = match timeout(check.timeout.to_std(), run).await {
        Ok(Ok((0, output))) => ("passing", output),
        Ok(Ok((1, output))) => ("warning", output),
        Ok(Ok((code, output))) => ("critical", format!("{output}exit code {code}")),
        Ok(Err(reason)) => ("critical", reason),
        Err(_) => ("critical", format!("the script took longer than {}", check.timeout)),
    };
    CheckState { status: status.to_owned(), output }
}

/// Reads to the end, so that the script is not held up. An error only cuts the output short.
async fn start_of(pipe: Option<impl AsyncRead + Unpin>, kept: &mut Vec<u8>) {
    let Some(mut pipe) = pipe else { return };
    let _ = (&mut pipe).take(MAX_OUTPUT).read_to_end(kept).await;
    let _ = tokio::io::copy(&mut pipe, &mut tokio::io::sink()).await;
}

#[cfg(test)]
mod tests {
    use CheckStatus::{Failure, Pending, Success};

    use super::*;

    #[test]
    fn only_a_check_that_has_run_and_failed_counts_towards_a_restart() {
        for (state, is_lenient, expected) in [
            (None, false, (Pending, false)),
            (Some(("critical", "")), false, (Pending, false)),
            (Some(("critical", "refused")), true, (Failure, true)),
            (Some(("warning", "")), false, (Failure, true)),
            (Some(("warning", "")), true, (Success, false)),
            (Some(("passing", "")), false, (Success, false)),
        ] {
            let state = state.map(|(status, output)| CheckState {
                status: status.into(),
                output: output.into(),
            });
            let how = Judging { warning_is_healthy: is_lenient, script: None };
            assert_eq!(how.judge(state.as_ref(), is_lenient), expected, "{state:?}");
        }
    }
}
