//! Commands that a test runs.

use std::fs;
use std::process::{Child, Command};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;
use tempfile::NamedTempFile;

use crate::{eventually, until};

/// A command that has started. Dropping it kills it.
pub struct Running {
    command: String,
    process: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

impl Running {
    pub fn start(mut command: Command) -> Self {
        let [stdout, stderr] = [(); 2].map(|()| NamedTempFile::new().expect("a temporary file"));
        let writer = |file: &NamedTempFile| file.reopen().expect("a temporary file");
        let process = command.stdout(writer(&stdout)).stderr(writer(&stderr)).spawn();
        let words = [command.get_program()].into_iter().chain(command.get_args());
        let command = words.map(|word| word.to_string_lossy()).collect::<Vec<_>>().join(" ");
        let process = process.unwrap_or_else(|error| panic!("cannot run `{command}`: {error}"));
        Self { command, process, stdout, stderr }
    }

    pub(crate) fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.process.id().cast_signed()), signal).expect("our own child");
    }

    pub fn pid(&self) -> u32 {
        self.process.id()
    }

    /// What it has printed so far.
    pub fn stdout(&self) -> String {
        contents(&self.stdout)
    }

    #[track_caller]
    pub fn await_stdout(&self, text: &str) {
        until(&format!("`{}` to print {text:?}", self.command), || self.stdout().contains(text));
    }

    /// Waits for `text` on either of its outputs.
    #[track_caller]
    pub fn await_output(&self, text: &str) {
        let has_text = || (self.stdout() + &contents(&self.stderr)).contains(text);
        until(&format!("`{}` to print {text:?}", self.command), has_text);
    }

    #[track_caller]
    pub fn finish(mut self) -> Output {
        let what = format!("`{}` to end", self.command);
        let status = eventually(&what, || self.process.try_wait().expect("our own child"));
        let (stdout, stderr) = (self.stdout(), contents(&self.stderr));
        Output { command: self.command.clone(), code: status.code(), stdout, stderr }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        // It may have ended by itself.
        let _ = self.process.kill();
        let _ = self.process.wait();
        if std::thread::panicking() {
            eprintln!("---- {} ----\n{}{}", self.command, self.stdout(), contents(&self.stderr));
        }
    }
}

fn contents(file: &NamedTempFile) -> String {
    String::from_utf8_lossy(&fs::read(file).unwrap_or_default()).into_owned()
}

#[derive(Debug)]
#[must_use = "say whether the command should succeed"]
pub struct Output {
    command: String,
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    /// The standard output of a command that must succeed.
    #[track_caller]
    pub fn ok(self) -> String {
        let Self { command, code, stdout, stderr } = self;
        assert_eq!(code, Some(0), "`{command}` failed:\n{stdout}{stderr}");
        stdout
    }

    /// All the output of a command that must fail.
    #[track_caller]
    pub fn failed(self) -> String {
        let Self { command, code, stdout, stderr } = self;
        assert!(code.is_some_and(|code| code != 0), "`{command}` gave {code:?}:\n{stdout}{stderr}");
        stdout + &stderr
    }

    #[track_caller]
    pub fn json(self) -> Value {
        let text = self.ok();
        serde_json::from_str(&text).unwrap_or_else(|error| panic!("{error} in {text:?}"))
    }
}
