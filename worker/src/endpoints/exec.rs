//! Joins a command in a task to the stream of the operator who asked for it.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use drover_rpc::methods::client::{Exec, ExecInput};
use drover_rpc::{Error, Limits, StreamFrame, Wire};
use serde_json::{Value, json};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::unix::pipe::{Receiver, Sender};
use tokio::sync::Mutex;
use tokio_util::sync::CancellationToken;

use crate::assignment::Assignment;
use crate::process::{ExecProcess, LaunchSpec, Pipes, Terminal};

const MAX_FRAME: usize = 32 << 10;
/// After the command has ended, output that pauses this long is a background child's.
const LAST_OUTPUT: Duration = Duration::from_millis(500);

/// The command that is asked for, by itself or by the name of one of the task's actions.
pub fn command_line(assignment: &Assignment, args: &Exec) -> Result<Vec<String>, Error> {
    if !args.job_id.is_empty() && args.job_id != assignment.job.id {
        let (job, id) = (&args.job_id, assignment.id);
        return Err(Error::invalid(format_args!("job {job} does not have allocation {id}")));
    }
    let Some(task) = assignment.task(&args.task).filter(|_| !args.action.is_empty()) else {
        return Ok(args.command.clone());
    };
    let action = task.actions.iter().find(|action| action.name == args.action).cloned();
    let unknown = || Error::invalid(format_args!("action {} not found", args.action));
    action.map(|action| [vec![action.command], action.args].concat()).ok_or_else(unknown)
}

/// The command is killed if the caller leaves first.
pub async fn run(
    launch: &LaunchSpec,
    on_terminal: bool,
    from_caller: &mut Wire<impl AsyncRead + Unpin>,
    to_caller: &mut Wire<impl AsyncWrite + Unpin>,
) -> Result<(), Error> {
    let started =
        if on_terminal { ExecProcess::on_terminal(launch) } else { ExecProcess::piped(launch) };
    let (mut process, Pipes { stdin, stdout, stderr, terminal }) =
        started.map_err(|error| Error::failed(format_args!("{error:#}")))?;
    let (to_caller, has_ended) = (Mutex::new(to_caller), CancellationToken::new());
    let send = async |message: Value| {
        to_caller.lock().await.write(&StreamFrame::encode(Ok(message.to_string().into()))).await
    };
    let pass_on = async |name: &str, pipe: Option<Receiver>| {
        let Some(mut pipe) = pipe else { return Ok(()) };
        while let Some(data) = next_output(&mut pipe, &has_ended).await {
            send(json!({name: {"data": BASE64_STANDARD.encode(data)}})).await?;
        }
        send(json!({name: {"close": true}})).await
    };
    let output = async {
        let ended = async {
            let _then = has_ended.drop_guard_ref();
            process.ended().await
        };
        let (exit, (), ()) =
            tokio::try_join!(ended, pass_on("stdout", Some(stdout)), pass_on("stderr", stderr))?;
        Ok(send(json!({"exited": true, "result": {"exit_code": exit.code}})).await?)
    };
    tokio::select! {
        result = output => result,
        result = input(from_caller, stdin, terminal) => result,
    }
}

async fn next_output(pipe: &mut Receiver, has_ended: &CancellationToken) -> Option<Vec<u8>> {
    let mut data = Vec::with_capacity(MAX_FRAME);
    let silence = async {
        has_ended.cancelled().await;
        tokio::time::sleep(LAST_OUTPUT).await;
    };
    tokio::select! {
        // A terminal ends with an error, where a pipe ends with nothing.
        read = pipe.read_buf(&mut data) => matches!(read, Ok(1..)).then_some(data),
        () = silence => None,
    }
}

/// Returns when the caller hangs up.
async fn input(
    caller: &mut Wire<impl AsyncRead + Unpin>,
    stdin: Sender,
    terminal: Option<Terminal>,
) -> Result<(), Error> {
    let mut stdin = Some(stdin);
    while let Some(message) = caller.read(Limits::REQUEST).await? {
        let ExecInput { stdin: given, tty_size } = message.decode()?;
        if let Some((terminal, size)) = terminal.as_ref().zip(tty_size) {
            terminal.resize(size.height, size.width);
        }
        if let Some(pipe) = &mut stdin {
            let written = tokio::select! {
                biased;
                written = pipe.write_all(&given.data) => written,
                () = caller.hung_up() => break,
            };
            stdin.take_if(|_| given.close || written.is_err());
        }
    }
    Ok(())
}
