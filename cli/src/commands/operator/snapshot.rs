//! `drover operator snapshot`

use std::fs::File;
use std::io::{IsTerminal, Seek, stdin};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use drover_model::Timestamp;
use drover_server::SnapshotSummary;
use tempfile::NamedTempFile;

use crate::api::{Api, Target};
use crate::table::Table;
use crate::terminal::{self, say};

const ROUTE: [&str; 2] = ["operator", "snapshot"];

const HOLDS_SECRETS: &str = "\
A snapshot holds secrets: every ACL token, node secret and job, and the keys to variables and
identities. Unless the servers' key file encrypts them, keep it as you would a management token.";

const IS_ENCRYPTED: &str = "\
The snapshot holds secrets, which the servers' key file encrypts. A restore needs that file.
Keep the two apart.";

const IS_REDACTED: &str = "\
The snapshot is redacted, and cannot be restored. It has no tokens, keys or variables' items.
Jobs are in it as they were submitted, with their env and templates.";

const WHAT_A_RESTORE_DOES: &str = "\
A restore replaces all jobs, nodes, variables and ACL tokens with those in the snapshot.
Work that started after it was taken is stopped, and work that was stopped since starts again.
Only the snapshot's tokens work afterwards.";

#[derive(clap::Subcommand)]
pub enum Command {
    /// Save the cluster's state, secrets included, to a new file
    #[command(after_help = HOLDS_SECRETS)]
    Save {
        /// Let any server answer, as is needed when there is no leader
        #[arg(long)]
        stale: bool,
        /// Leave out tokens and keys, so that the file can be shared but not restored
        #[arg(long)]
        redact: bool,
        /// Where to write it [default: drover-TIME.snap]
        file: Option<PathBuf>,
        #[command(flatten)]
        target: Box<Target>,
    },
    /// Replace the cluster's state with a snapshot
    #[command(after_help = WHAT_A_RESTORE_DOES)]
    Restore {
        /// Do not ask for confirmation at a terminal
        #[arg(long)]
        yes: bool,
        /// The snapshot
        file: PathBuf,
        #[command(flatten)]
        target: Box<Target>,
    },
    /// Check a snapshot, and say what it holds
    Inspect {
        /// Print JSON
        #[arg(long)]
        json: bool,
        /// The snapshot
        file: PathBuf,
    },
}

impl Command {
    pub fn run(self) -> Result<()> {
        match self {
            Self::Save { stale, redact, file, target } => {
                let dated = || format!("drover-{}.snap", Timestamp::now().unix_secs()).into();
                save(&target.connect()?, &file.unwrap_or_else(dated), stale, redact)
            }
            Self::Restore { yes, file, target } => restore(&target.connect()?, &file, yes),
            Self::Inspect { json: true, file } => terminal::json(&open(&file)?.1),
            Self::Inspect { json: false, file } => inspect(&open(&file)?.1),
        }
    }
}

/// The file is its owner's alone, and appears only once it is whole.
fn save(api: &Api, path: &Path, stale: bool, redact: bool) -> Result<()> {
    ensure!(path.symlink_metadata().is_err(), "{} exists; name a new file", path.display());
    let unwritable = || format!("cannot write {}", path.display());
    let directory = path.parent().filter(|parent| !parent.as_os_str().is_empty());
    let directory = directory.unwrap_or(Path::new("."));
    let mut draft = NamedTempFile::new_in(directory).with_context(unwritable)?;
    api.at(&ROUTE).switch("stale", stale).switch("redact", redact).download(&mut draft)?;
    let saved = SnapshotSummary::read(draft.as_file(), None)?;
    ensure!(saved.redacted == redact, "this server is too old to redact a snapshot: upgrade it");
    draft.as_file().sync_all().with_context(unwritable)?;
    draft.persist_noclobber(path).map_err(|failure| failure.error).with_context(unwritable)?;
    File::open(directory).and_then(|directory| directory.sync_all()).with_context(unwritable)?;
    say!("Saved the snapshot to {}", path.display())?;
    terminal::paragraph(what_it_gives_away(&saved))
}

fn what_it_gives_away(snapshot: &SnapshotSummary) -> &'static str {
    match snapshot {
        SnapshotSummary { redacted: true, .. } => IS_REDACTED,
        SnapshotSummary { encrypted: true, .. } => IS_ENCRYPTED,
        _ => HOLDS_SECRETS,
    }
}

fn restore(api: &Api, path: &Path, yes: bool) -> Result<()> {
    let (mut file, SnapshotSummary { region, taken_at, .. }) = open(path)?;
    say!("Restoring region {region} to its state of {taken_at}.")?;
    terminal::paragraph(WHAT_A_RESTORE_DOES)?;
    if !yes && stdin().is_terminal() {
        terminal::confirm("\nThis cannot be undone.")?;
    }
    file.rewind()?;
    let reply = api.at(&ROUTE).upload(file)?;
    say!("Restored the snapshot at index {}", reply.index)
}

fn inspect(snapshot: &SnapshotSummary) -> Result<()> {
    let fields = Table::fields([
        ("Taken", &snapshot.taken_at),
        ("Index", &snapshot.index),
        ("Region", &snapshot.region),
        ("Cluster", &snapshot.cluster),
        ("Server", &snapshot.server),
        ("Build", &snapshot.build),
        ("Format", &snapshot.format_version),
        ("Size", &format!("{} bytes", snapshot.size)),
        ("SHA-256", &snapshot.sha256),
        ("Needs a key file", &snapshot.needs_key_file),
    ]);
    fields.print()?;
    let mut counts = Table::new(["Kind", "Count"]);
    snapshot.counts.iter().for_each(|(kind, count)| counts.row([kind, count]));
    counts.print_under("Contents")?;
    terminal::paragraph(format_args!("\n{}", what_it_gives_away(snapshot)))
}

fn open(path: &Path) -> Result<(File, SnapshotSummary)> {
    let named = || path.display().to_string();
    let metadata = path.metadata().with_context(named)?;
    ensure!(metadata.is_file(), "{} is not a regular file", path.display());
    let file = File::open(path).with_context(named)?;
    let summary = SnapshotSummary::read(&file, None).with_context(named)?;
    Ok((file, summary))
}
