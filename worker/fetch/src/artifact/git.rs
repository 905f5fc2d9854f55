//! Clones a repository with the `git` program.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, Engine};

use super::Download;
use crate::{Error, command};

const SIZE_CHECK_INTERVAL: Duration = Duration::from_secs(1);

pub fn clone(download: &Download, into: &Path) -> Result<(), Error> {
    let Download { source, artifact, staging, deadline, .. } = download;
    let reference = source.option("ref");
    if source.option("checksum").is_some() {
        return Err(Error::permanent(
            "a repository has no checksum: give a commit as the option \"ref\"",
        ));
    }
    if reference.is_some_and(|it| it.starts_with('-')) {
        return Err(Error::permanent("the option \"ref\" cannot begin with a dash"));
    }
    let mut key = tempfile::NamedTempFile::new_in(staging)?;
    if let Some(encoded) = source.option("sshkey") {
        let decoded = BASE64_STANDARD.decode(encoded.trim());
        key.write_all(
            &decoded.map_err(|_| Error::permanent("the option \"sshkey\" is not base64"))?,
        )?;
    }

    let git = |arguments: &[&str]| {
        let mut git = Command::new("git");
        // A job's author chooses the repository, so it must reach no file or program here.
        git.env("GIT_ALLOW_PROTOCOL", "http:https:ssh:git").env("GIT_TERMINAL_PROMPT", "0");
        git.envs(artifact.insecure.then_some(("GIT_SSL_NO_VERIFY", "1")));
        if source.option("sshkey").is_some() {
            git.env("DROVER_SSH_KEY", key.path());
            git.env("GIT_SSH_COMMAND", r#"ssh -o BatchMode=yes -i "$DROVER_SSH_KEY""#);
        }
        let mut checked = Instant::now();
        let output = command::run(git.current_dir(into).args(arguments), &[], deadline, || {
            if checked.elapsed() < SIZE_CHECK_INTERVAL {
                return Ok(());
            }
            checked = Instant::now();
            download.size_limit().take(size_of_tree(into))
        })?;
        if output.is_success {
            return download.size_limit().take(size_of_tree(into));
        }
        let said = output.stderr.replace(source.url.as_str(), &source.to_string());
        Err(Error::transient(format_args!("git {}: {said}", arguments[0])))
    };

    fs::create_dir(into)?;
    let depth = source.option("depth").filter(|depth| *depth != "0");
    let shallow = Vec::from_iter(depth.into_iter().flat_map(|depth| ["--depth", depth]));
    // A shallow clone has only the branch or tag that it is asked for.
    let branch = Vec::from_iter(depth.and(reference).into_iter().flat_map(|it| ["--branch", it]));
    git(&[&["clone", "--quiet"], &*shallow, &*branch, &["--", source.url.as_str(), "."]].concat())?;
    if let Some(reference) = reference.filter(|_| depth.is_none()) {
        git(&["checkout", "--quiet", reference, "--"])?;
    }
    if into.join(".gitmodules").exists() {
        git(&[&["submodule", "update", "--quiet", "--init", "--recursive"], &*shallow].concat())?;
    }
    Ok(())
}

/// Files come and go while git works, so errors are passed over.
fn size_of_tree(root: &Path) -> u64 {
    let (mut bytes, mut unread) = (0, vec![PathBuf::from(root)]);
    while let Some(directory) = unread.pop() {
        for entry in fs::read_dir(directory).into_iter().flatten().flatten() {
            let Ok(found) = entry.metadata() else { continue };
            bytes += found.len();
            unread.extend(found.is_dir().then(|| entry.path()));
        }
    }
    bytes
}
