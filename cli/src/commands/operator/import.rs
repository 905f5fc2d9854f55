//! `drover operator import`

use std::collections::BTreeSet;
use std::fs::File;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use drover_config::{self as config, AgentConfig};
use drover_import::{Imported, Report, Settings, Subject};
use drover_server::EmptyDataDir;
use indicatif::{ProgressBar, ProgressStyle};

use crate::commands::config::check_open_ports;
use crate::table::Table;
use crate::terminal::{self, escape, say};

#[derive(clap::Args)]
pub struct Import {
    /// A file from `nomad operator snapshot save`, of Nomad 1.7 to 1.11
    snapshot: PathBuf,
    /// The configuration of the server that will take over; repeatable
    #[arg(long, value_name = "PATH")]
    config: Vec<PathBuf>,
    /// That server's data directory, which must be empty or absent
    #[arg(long, value_name = "DIR", required_unless_present_any = ["config", "dry_run"])]
    data_dir: Option<PathBuf>,
    /// Nomad's DATA_DIR/server/keystore, which has the root keys before 1.9
    #[arg(long, value_name = "DIR")]
    keystore: Option<PathBuf>,
    /// Say what would be carried and what could not, and write nothing
    #[arg(long)]
    dry_run: bool,
    /// Go on without what cannot be carried of these subjects, with commas between
    #[arg(long, value_name = "SUBJECTS", value_delimiter = ',')]
    #[arg(value_parser = PossibleValuesParser::new(Subject::ALL.map(Subject::name)).try_map(subject))]
    drop: Vec<Subject>,
    /// Leave scheduling paused, if it was when the snapshot was taken
    #[arg(long)]
    keep_paused: bool,
}

fn subject(name: String) -> Result<Subject> {
    Subject::ALL.into_iter().find(|subject| subject.name() == name).context("no such subject")
}

impl Import {
    pub fn run(self) -> Result<()> {
        let mut config = config::load(&self.config)?.config;
        if let Err(error) = drover_discovery::expand_templates(&mut config) {
            terminal::warn(format_args!("Warning: {error}"));
        }
        if self.dry_run {
            let Imported { report, .. } = self.read(&config)?;
            let needs = self.missing_flag(&report).map(|flag| format!(" An import needs {flag}."));
            return say!("Nothing was written.{}", needs.unwrap_or_default());
        }

        let path = (self.data_dir.as_ref().or(config.data_dir.as_ref()))
            .context("the configuration has no data_dir; pass -data-dir")?;
        let data_dir = EmptyDataDir::at(path)?;
        let Imported { state, report } = self.read(&config)?;
        let lacking = self.missing_flag(&report);
        ensure!(
            lacking.is_none(),
            "nothing was written, since Drover cannot carry all of this snapshot. Mend what is \
             listed above, or go on without it: {}",
            lacking.unwrap_or_default()
        );
        say!("Writing {}", path.display())?;
        let index = state.index();
        data_dir.import(state, &config.keyring)?;
        say!("Imported. Indexes go on from {index}.")?;
        say!(
            "Once every Nomad server is stopped, start this server at the address of one of them."
        )?;
        say!("Then start the others, with empty data directories: they join it.")
    }

    fn read(&self, config: &AgentConfig) -> Result<Imported> {
        let name = self.snapshot.display();
        let file = File::open(&self.snapshot).with_context(|| format!("cannot read {name}"))?;
        say!("Reading {name}")?;
        let style = ProgressStyle::with_template("{wide_bar} {bytes}/{total_bytes}")?;
        let progress = ProgressBar::new(file.metadata()?.len()).with_style(style);
        let keystore = self.keystore.as_deref();
        let settings = Settings { config, keystore, keep_paused: self.keep_paused };
        let imported = drover_import::import(progress.wrap_read(file), &settings);
        progress.finish_and_clear();
        let imported = imported.with_context(|| format!("cannot import {name}"))?;
        print(&imported.report)?;
        // The data is good whatever the ports are, so this does not hold up a switch.
        if config.server.enabled
            && let Err(open) = check_open_ports(config)
        {
            terminal::warn(format_args!("Warning: {open}"));
        }
        Ok(imported)
    }

    /// The flag that would let the import go on.
    fn missing_flag(&self, report: &Report) -> Option<String> {
        let lost: BTreeSet<_> = report.losses.iter().map(|loss| loss.subject).collect();
        let names = Vec::from_iter(lost.iter().map(|subject| subject.name())).join(",");
        lost.iter().any(|subject| !self.drop.contains(subject)).then(|| format!("-drop={names}"))
    }
}

fn print(report: &Report) -> Result<()> {
    say!("Its checksums are right, and its index is {}.", report.snapshot_index)?;
    let mut counts = Table::new(["Kind", "Count"]);
    report.counts.iter().for_each(|(kind, count)| counts.row([kind, count]));
    counts.print_under("Carried over")?;
    if !report.losses.is_empty() {
        let mut losses = Table::new(["Subject", "What"]);
        report.losses.iter().for_each(|loss| losses.row([&loss.subject.name(), &loss.what]));
        losses.print_under("Cannot be carried")?;
    }
    say!("")?;
    for warning in &report.warnings {
        terminal::warn(format_args!("Warning: {}", escape(warning, &[])));
    }
    report.notes.iter().try_for_each(|note| terminal::line(note))
}
