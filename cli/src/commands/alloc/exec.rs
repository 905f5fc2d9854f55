//! `drover alloc exec`: a command in a task, joined to this terminal or to these pipes.

use std::io::{self, IsTerminal, Read};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use futures::{Sink, SinkExt, Stream, StreamExt};
use nix::sys::termios::{SetArg, Termios, cfmakeraw, tcgetattr, tcsetattr};
use serde_json::{Value, json};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc;
use tokio::{runtime, time};
use tokio_tungstenite::tungstenite::{self, Message};

use super::choose::AllocSelector;
use crate::api::{Api, Request, Socket};
use crate::exit::Exit;
use crate::flags::Toggle;
use crate::terminal::OutputStream;

/// Keeps proxies from closing a quiet session.
const KEEP_ALIVE: Duration = Duration::from_secs(10);
const INPUT_PIECE_BYTES: usize = 32 << 10;

#[derive(clap::Args)]
pub struct Exec {
    #[command(flatten)]
    choice: AllocSelector,
    /// The command and its arguments. Drover's own flags go before the allocation
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<String>,
    /// The task, if the allocation has several
    #[arg(long)]
    task: Option<String>,
    #[command(flatten)]
    session: Session,
}

impl Exec {
    pub fn run(self, api: &Api) -> Result<()> {
        let chosen = self.choice.find(api)?;
        let request = api.at(&["client", "allocation", &chosen.id, "exec"]);
        self.session.run(request.with("task", chosen.task(self.task.as_deref())?), &self.command)
    }
}

#[derive(clap::Args)]
pub struct Session {
    /// With =false, do not pass the standard input on
    #[arg(short = 'i', toggle())]
    input: Option<bool>,
    /// Give the command a terminal. That is the default on a terminal
    #[arg(short = 't', toggle())]
    tty: Option<bool>,
    /// On a terminal, this character and a dot at the start of a line hang up. Or `none`
    #[arg(short = 'e', default_value = "~", value_name = "CHAR", value_parser = Escape::parse)]
    escape: Escape,
}

impl Session {
    /// Ends with the command's own exit code.
    pub fn run(self, request: Request, command: &[String]) -> Result<()> {
        let input = self.input.unwrap_or(true);
        let on_terminal = input && io::stdin().is_terminal();
        let tty = self.tty.unwrap_or(on_terminal && io::stdout().is_terminal());
        ensure!(on_terminal || !tty, "-t needs a terminal for its input; pass -t=false");
        let request = request.with("command", json!(command)).with("tty", tty);
        let escape = if tty { self.escape } else { Escape::default() };
        let runtime = runtime::Builder::new_current_thread().enable_all().build()?;
        let code = runtime.block_on(async {
            let socket = request.socket().await?;
            run_session(socket, read_input(input), escape, tty).await
        })?;
        if code == 0 { Ok(()) } else { Err(Exit(u8::try_from(code).unwrap_or(u8::MAX)).into()) }
    }
}

async fn run_session(socket: Socket, input: Input, escape: Escape, tty: bool) -> Result<i64> {
    // Caught before the terminal changes, so that it is always put back.
    let mut terminated = signal(SignalKind::terminate())?;
    let _raw = tty.then(RawMode::enter).transpose()?;
    let (to_task, from_task) = socket.split();
    tokio::select! {
        code = print_output(from_task, tty) => code,
        outcome = send_input(to_task, input, escape, tty) => outcome.and_then(|()| bail!("hung up")),
        _ = terminated.recv() => bail!("terminated"),
    }
}

type Input = mpsc::Receiver<Vec<u8>>;

/// A read of the standard input cannot be cancelled, so it has a thread that nothing waits for.
fn read_input(wanted: bool) -> Input {
    let (pieces, input) = mpsc::channel(1);
    if wanted {
        thread::spawn(move || {
            let mut buffer = vec![0; INPUT_PIECE_BYTES];
            while let Ok(size @ 1..) = io::stdin().read(&mut buffer)
                && pieces.blocking_send(buffer[..size].to_vec()).is_ok()
            {}
        });
    }
    input
}

/// Returns when the user hangs up.
async fn send_input(
    mut task: impl Sink<Message> + Unpin,
    mut input: Input,
    mut escape: Escape,
    tty: bool,
) -> Result<()> {
    // The command may have exited, with its last output still on the way.
    let mut send = async |message: Value| drop(task.send(Message::text(message.to_string())).await);
    let size = || {
        let (height, width) = console::Term::stdout().size();
        json!({ "tty_size": { "height": height, "width": width } })
    };
    let mut resized = signal(SignalKind::window_change())?;
    let mut is_open = true;
    if tty {
        send(size()).await;
    }
    loop {
        let message = tokio::select! {
            piece = input.recv(), if is_open => match piece {
                Some(piece) => match escape.filter(&piece) {
                    Some(data) => json!({ "stdin": { "data": BASE64_STANDARD.encode(data) } }),
                    None => return Ok(()),
                },
                None => {
                    is_open = false;
                    json!({ "stdin": { "close": true } })
                }
            },
            _ = resized.recv(), if tty => size(),
            () = time::sleep(KEEP_ALIVE) => json!({}),
        };
        send(message).await;
    }
}

/// Returns the command's exit code.
async fn print_output(
    mut task: impl Stream<Item = tungstenite::Result<Message>> + Unpin,
    tty: bool,
) -> Result<i64> {
    let mut outlets = [("stdout", OutputStream::stdout()), ("stderr", OutputStream::stderr())]
        .map(|(name, outlet)| (name, if tty { outlet.unsanitized() } else { outlet }));
    while let Some(message) = task.next().await {
        let output: Value = match message.context("the session broke off")? {
            message @ (Message::Text(_) | Message::Binary(_)) => {
                serde_json::from_slice(&message.into_data())?
            }
            Message::Close(Some(frame)) if !frame.reason.is_empty() => bail!("{}", frame.reason),
            _ => continue,
        };
        for (name, outlet) in &mut outlets {
            if let Some(data) = output[*name]["data"].as_str() {
                outlet.write(&BASE64_STANDARD.decode(data)?)?;
            }
        }
        if output["exited"] == true {
            return Ok(output["result"]["exit_code"].as_i64().unwrap_or(0));
        }
    }
    bail!("the session ended before the command did; `drover alloc status` shows the task's state")
}

/// Passes each key on as it is pressed, for as long as it lives.
struct RawMode(Termios);

impl RawMode {
    fn enter() -> Result<Self> {
        let before = tcgetattr(io::stdin())?;
        let mut raw = before.clone();
        cfmakeraw(&mut raw);
        tcsetattr(io::stdin(), SetArg::TCSANOW, &raw)?;
        Ok(Self(before))
    }
}

impl Drop for RawMode {
    fn drop(&mut self) {
        // The terminal may be gone.
        let _ = tcsetattr(io::stdin(), SetArg::TCSADRAIN, &self.0);
    }
}

/// Watches the keys for the way out of a session that no longer answers.
#[derive(Clone, Copy, Default)]
struct Escape {
    key: Option<u8>,
    position: Position,
}

#[derive(Clone, Copy, Default)]
enum Position {
    #[default]
    LineStart,
    WithinLine,
    AfterKey,
}

impl Escape {
    fn parse(text: &str) -> Result<Self, &'static str> {
        match text.as_bytes() {
            b"none" => Ok(Self::default()),
            &[key] => Ok(Self { key: Some(key), ..Self::default() }),
            _ => Err("write one character, or none"),
        }
    }

    /// What to send on, or `None` to hang up. The key typed twice sends it once.
    fn filter(&mut self, typed: &[u8]) -> Option<Vec<u8>> {
        let Some(key) = self.key else { return Some(typed.to_vec()) };
        let mut passed = Vec::new();
        for &byte in typed {
            match self.position {
                Position::LineStart if byte == key => {
                    self.position = Position::AfterKey;
                    continue;
                }
                Position::AfterKey if byte == b'.' => return None,
                Position::AfterKey if byte != key => passed.push(key),
                _ => {}
            }
            passed.push(byte);
            let ends_line = matches!(byte, b'\r' | b'\n');
            self.position = if ends_line { Position::LineStart } else { Position::WithinLine };
        }
        Some(passed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_escape_counts_only_at_the_start_of_a_line() {
        for (key, typed, passed) in [
            ("~", "~.", None),
            ("~", "ls\r~.", None),
            ("~", "cd ~.\r", Some("cd ~.\r")),
            ("~", "~~.", Some("~.")),
            ("~", "~/bin/x", Some("~/bin/x")),
            ("none", "~.", Some("~.")),
        ] {
            let mut escape = Escape::parse(key).unwrap();
            let keys: Option<Vec<_>> = typed.bytes().map(|byte| escape.filter(&[byte])).collect();
            assert_eq!(keys.map(|keys| keys.concat()), passed.map(Vec::from), "{typed:?}");
        }
    }
}
