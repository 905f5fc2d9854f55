//! Runs another program within a deadline.

use std::io::{self, Read, Seek, Write};
use std::os::unix::process::CommandExt;
use std::process::Command;

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;

use crate::bounds::POLL;
use crate::{Deadline, Error};

const MAX_OUTPUT_BYTES: u64 = 64 << 10;

pub struct Output {
    pub is_success: bool,
    pub stdout: String,
    pub stderr: String,
}

/// Kills the program and its children once the deadline or `check` fails.
pub fn run(
    command: &mut Command,
    input: &[u8],
    deadline: &Deadline,
    mut check: impl FnMut() -> Result<(), Error>,
) -> Result<Output, Error> {
    // Files in memory, since a pipe would need a thread to keep it empty.
    let file = || {
        rustix::fs::memfd_create("output", rustix::fs::MemfdFlags::CLOEXEC).map(std::fs::File::from)
    };
    let (mut stdin, stdout, stderr) = (file()?, file()?, file()?);
    stdin.write_all(input)?;
    stdin.rewind()?;
    command.stdin(stdin).stdout(stdout.try_clone()?).stderr(stderr.try_clone()?).process_group(0);
    let mut child = command.spawn().map_err(|error| {
        Error::permanent(format_args!("cannot run {}: {error}", command.get_program().display()))
    })?;
    let status = loop {
        if let Some(status) = child.try_wait()? {
            break status;
        }
        let is_flooding =
            stdout.metadata()?.len() + stderr.metadata()?.len() > 64 * MAX_OUTPUT_BYTES;
        let quiet = if is_flooding { Err(Error::permanent("it printed too much")) } else { Ok(()) };
        if let Err(error) = quiet.and_then(|()| deadline.sleep(POLL / 5)).and_then(|()| check()) {
            // It may just have ended by itself.
            let _ = killpg(Pid::from_raw(child.id().cast_signed()), Signal::SIGKILL);
            child.wait()?;
            return Err(error);
        }
    };
    let text = |mut file: std::fs::File| {
        let mut bytes = Vec::new();
        file.rewind()?;
        file.take(MAX_OUTPUT_BYTES).read_to_end(&mut bytes)?;
        io::Result::Ok(String::from_utf8_lossy(&bytes).trim().to_owned())
    };
    Ok(Output { is_success: status.success(), stdout: text(stdout)?, stderr: text(stderr)? })
}
