//! Command lines as an operator types them: into a pipe, or on a pseudo-terminal.

use std::env;
use std::fs::{self, File};
use std::io::{Read, Write};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};
use std::thread;

use nix::pty::{Winsize, openpty};
use nix::sys::termios::{LocalFlags, tcgetattr};
use serde_json::Value;

use crate::{Agent, Output, Program, Running, eventually, until};

/// Runs `sh` in an agent's directory, with both CLIs on its path and aimed at that agent.
#[derive(Clone)]
pub struct Shell {
    dir: PathBuf,
    variables: Vec<(&'static str, String)>,
}

impl Shell {
    pub fn new(agent: &Agent) -> Self {
        let dirs =
            [Program::Drover, Program::Nomad].map(|program| program.path().with_file_name(""));
        let path = env::join_paths(dirs.into_iter().chain(["/usr/bin".into(), "/bin".into()]));
        let path = path.expect("no colon in a path").to_string_lossy().into_owned();
        let address = format!("http://{}", agent.address().http);
        Self {
            dir: agent.dir().to_owned(),
            variables: vec![("PATH", path), ("NOMAD_ADDR", address)],
        }
    }

    pub fn with(&self, name: &'static str, value: &str) -> Self {
        let mut shell = self.clone();
        shell.variables.push((name, value.to_owned()));
        shell
    }

    pub fn write(&self, file: &str, text: &str) {
        fs::write(self.dir.join(file), text).expect("a writable directory");
    }

    fn command(&self, line: &str) -> Command {
        let mut command = Command::new("/bin/sh");
        command.args(["-c", line]).current_dir(&self.dir).stdin(Stdio::null()).env_clear();
        command.envs(env::vars_os().filter(|(name, _)| name == "LD_LIBRARY_PATH"));
        command.envs(self.variables.iter().cloned());
        command
    }

    /// Starts one command, and does not wait for it.
    pub fn start(&self, command: &str) -> Running {
        Running::start(self.command(&format!("exec {command}")))
    }

    #[track_caller]
    pub fn run(&self, line: &str) -> Output {
        Running::start(self.command(line)).finish()
    }

    #[track_caller]
    pub fn ok(&self, line: &str) -> String {
        self.run(line).ok()
    }

    #[track_caller]
    pub fn json(&self, line: &str) -> Value {
        self.run(line).json()
    }

    /// All the output of a line that must end with `code`.
    #[track_caller]
    pub fn exits(&self, code: i32, line: &str) -> String {
        let output = self.run(line);
        assert_eq!(output.code, Some(code), "{output:#?}");
        output.stdout + &output.stderr
    }

    /// Repeats a line until it prints `text`.
    #[track_caller]
    pub fn await_output(&self, line: &str, text: &str) -> String {
        let probe = || Some(self.run(line).stdout).filter(|output| output.contains(text));
        eventually(&format!("`{line}` to print {text:?}"), probe)
    }

    /// Starts one command on a terminal of 40 rows and 120 columns.
    pub fn terminal(&self, command: &str) -> Terminal {
        let size = Winsize { ws_row: 40, ws_col: 120, ws_xpixel: 0, ws_ypixel: 0 };
        let pty = openpty(&size, None).expect("a pseudo-terminal");
        // Unlike the originals, copies are closed in the programs that other tests start.
        let [keyboard, device] = [pty.master, pty.slave].map(|end| copy(&File::from(end)));
        let mut shell = self.command(&format!("exec {command}"));
        shell.env("TERM", "xterm").stdin(copy(&device)).stdout(copy(&device)).stderr(copy(&device));
        let process = shell.spawn().expect("a shell");
        let screen = Arc::<Mutex<Vec<u8>>>::default();
        let (mut source, shown) = (copy(&keyboard), screen.clone());
        thread::spawn(move || {
            let mut buffer = [0; 4096];
            while let Ok(size @ 1..) = source.read(&mut buffer) {
                shown.lock().expect("no panic").extend(&buffer[..size]);
            }
        });
        Terminal { process, keyboard, device, screen }
    }
}

fn copy(file: &File) -> File {
    file.try_clone().expect("a spare descriptor")
}

/// A command on a pseudo-terminal. Dropping it kills it.
pub struct Terminal {
    process: Child,
    keyboard: File,
    device: File,
    screen: Arc<Mutex<Vec<u8>>>,
}

impl Terminal {
    pub fn type_keys(&mut self, keys: &str) {
        self.keyboard.write_all(keys.as_bytes()).expect("an open terminal");
    }

    /// All that the terminal has been sent, control characters included.
    pub fn screen(&self) -> String {
        String::from_utf8_lossy(&self.screen.lock().expect("no panic")).into_owned()
    }

    #[track_caller]
    pub fn await_screen(&self, text: &str) {
        until(&format!("the terminal to show {text:?}"), || self.screen().contains(text));
    }

    /// The screen of a command that must end with `code`, and leave the terminal as it found it.
    #[track_caller]
    pub fn exits(mut self, code: i32) -> String {
        const END: &str = "<the end>";
        let status = eventually("the command to end", || self.process.try_wait().expect("a child"));
        self.device.write_all(END.as_bytes()).expect("an open terminal");
        self.await_screen(END);
        assert_eq!(status.code(), Some(code));
        let modes = tcgetattr(&self.device).expect("a terminal").local_flags;
        assert!(modes.contains(LocalFlags::ICANON | LocalFlags::ECHO), "it is left raw");
        self.screen().replace(END, "")
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        // It may have ended by itself.
        let _ = self.process.kill();
        let _ = self.process.wait();
        if thread::panicking() {
            eprintln!("---- the terminal ----\n{:?}", self.screen());
        }
    }
}
