//! The machine's users and services.

use std::env;
use std::ffi::OsStr;
use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, chown};
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use nix::unistd::{Uid, User, getegid, geteuid, setegid, seteuid};

use super::layout::{Agent, Layout};
use crate::api::Saved;
use crate::enrolment::KEY_FILE;
use crate::terminal::{heading, say};

/// The account that the server's unit runs as.
const SERVER_USER: &str = "drover";

/// Starts the agent under systemd if its unit is installed, and else says how to.
pub fn start(layout: &Layout) -> Result<()> {
    let unit = match layout.agent {
        Agent::Server => "drover.service",
        Agent::Worker => "drover-worker.service",
        Agent::NomadClient => "drover-renew.timer",
    };
    let has_unit = layout.is_standard && is_installed(unit);
    let is_handed_over =
        layout.agent == Agent::Server && layout.is_standard && hand_over(layout, has_unit)?;
    let [config_dir, data_dir] =
        [&layout.config_dir, &layout.data_dir].map(|it| quoted(&it.to_string_lossy()));
    if layout.agent == Agent::NomadClient {
        heading("Start Nomad 1.11 or later, with no `server` block in its files:")?;
        say!("  nomad agent -config {config_dir}")?;
        if !has_unit {
            heading("To keep its certificate fresh, run this every minute:")?;
            return say!("  drover cluster renew {data_dir} -- COMMAND THAT SENDS NOMAD SIGHUP");
        }
        run(&["systemctl", "enable", "--quiet", "drover-renew.service"])?;
    } else if !has_unit {
        let user = if is_handed_over { "sudo -u drover " } else { "" };
        heading(&format!("Start the {}, and keep it running:", layout.agent.name()))?;
        return say!("  {user}drover agent -config {config_dir}");
    }
    let started = run(&["systemctl", "enable", "--quiet", unit])
        .and_then(|()| run(&["systemctl", "restart", unit]));
    started.with_context(|| {
        format!("the files are written, but {unit} did not start; see `journalctl -u {unit}`")
    })?;
    heading(&format!("Started {unit}."))
}

fn is_installed(unit: &str) -> bool {
    let mut command = Command::new("systemctl");
    command.args(["cat", unit]).stdout(Stdio::null()).stderr(Stdio::null());
    Path::new("/run/systemd/system").is_dir()
        && command.status().is_ok_and(|status| status.success())
}

/// Gives the server's user its data, and lets it read its secrets. Returns whether there is one.
fn hand_over(layout: &Layout, has_unit: bool) -> Result<bool> {
    if has_unit && User::from_name(SERVER_USER)?.is_none() {
        run(&["systemd-sysusers", "drover.conf"])?;
    }
    let Some(user) = User::from_name(SERVER_USER)? else { return Ok(false) };
    let directory = &layout.config_dir;
    for (path, mode) in [
        (directory, 0o750),
        (&layout.config_file(), 0o640),
        (&layout.key_file(), 0o640),
        (&directory.join(KEY_FILE), 0o640),
    ] {
        chown(path, None, Some(user.gid.as_raw()))
            .and_then(|()| fs::set_permissions(path, Permissions::from_mode(mode)))
            .with_context(|| format!("cannot let {SERVER_USER} read {}", path.display()))?;
    }
    run(&[
        "chown",
        "-R",
        &format!("{}:{}", user.uid, user.gid),
        &layout.data_dir.to_string_lossy(),
    ])?;
    Ok(true)
}

/// Under `sudo`, the user who ran it gets a copy too.
pub fn save_credentials(saved: &Saved, trusted: &str) -> Result<()> {
    let save = |saved: &Saved| {
        if let Some(earlier) = saved.save(trusted)? {
            say!("The credentials that were saved before are now in {}.", earlier.display())?;
        }
        say!("Saved a management token and the CA in {}.", saved.directory.display())
    };
    let caller = env::var("SUDO_UID")
        .ok()
        .and_then(|id| User::from_uid(Uid::from_raw(id.parse().ok()?)).ok()?);
    let Some(caller) = caller.filter(|_| geteuid().is_root() && Saved::named_directory().is_none())
    else {
        return save(saved);
    };
    let theirs = Saved { directory: Saved::directory_in(&caller.dir), ..saved.clone() };
    if theirs.directory != saved.directory {
        save(saved)?;
    }
    // With the caller's rights, so that the files are theirs and no link of theirs misleads root.
    let (own_user, own_group) = (geteuid(), getegid());
    setegid(caller.gid).and_then(|()| seteuid(caller.uid))?;
    let outcome = save(&theirs);
    seteuid(own_user).and_then(|()| setegid(own_group))?;
    match outcome {
        Err(why) if theirs.directory != saved.directory => {
            say!("{} has no copy: {why:#}", caller.name)
        }
        outcome => outcome,
    }
}

/// Runs a program with its arguments, and fails unless it succeeds.
pub fn run(words: &[impl AsRef<OsStr>]) -> Result<()> {
    let (program, arguments) = words.split_first().context("no command is given")?;
    let name = program.as_ref().display();
    let status = Command::new(program).args(arguments).status();
    let status = status.with_context(|| format!("cannot run {name}"))?;
    ensure!(status.success(), "{name} failed with {status}");
    Ok(())
}

/// One word of a shell's command.
pub fn quoted(text: &str) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_./:".contains(c);
    if !text.is_empty() && text.chars().all(is_plain) {
        return text.to_owned();
    }
    format!("'{}'", text.replace('\'', r"'\''"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shell_reads_a_quoted_word_as_it_was() {
        for text in ["", "/plain/path", "[::1]:4646", "it's $HOME; `x` \\"] {
            let output =
                Command::new("sh").args(["-c", &format!("printf %s. {}", quoted(text))]).output();
            assert_eq!(String::from_utf8(output.unwrap().stdout).unwrap(), format!("{text}."));
        }
    }
}
