//! Turns a snapshot of Nomad 1.7 to 1.11 into a state under which its clients carry on.
//!
//! | Part | Does |
//! |---|---|
//! | `archive` | Unpacks the file as a stream, and checks its sums |
//! | `records` | Decodes each of Nomad's records, and files it |
//! | `keys`, `wrapping` | Opens the root keys, and encrypts the variables anew |
//! | `quotas` | Finds Nomad Enterprise's quotas |
//! | `jobs`, `allocs` | Makes the rows of each job, and of all that belongs to it |
//! | `host_volumes` | Works out who mounts and who has claimed each host volume |
//! | `csi` | Makes the rows of CSI plugins, volumes and claims |
//! | `login` | Checks auth methods and binding rules |
//! | `switch` | Prepares the state for its first leader, and predicts what it will do |
//!
//! Every row keeps Nomad's indexes, so a client finds nothing to fetch again. This crate is internal
//! to Drover and has no stable interface.

mod allocs;
mod archive;
mod csi;
mod host_volumes;
mod jobs;
mod keys;
mod login;
mod quotas;
mod records;
mod report;
mod switch;
mod wrapping;

use std::io::Read;
use std::path::Path;

use anyhow::Result;
use drover_config::AgentConfig;
use drover_model::Timestamp;
use drover_storage::{EntryVersion, Position, State, index_far_above};

use self::records::Records;
pub use self::report::{Loss, Report, Subject};

pub struct Settings<'a> {
    /// Of the server that takes over.
    pub config: &'a AgentConfig,
    /// Nomad's directory of root keys.
    pub keystore: Option<&'a Path>,
    pub keep_paused: bool,
}

pub struct Imported {
    /// Lacks what the report lists as losses.
    pub state: State,
    pub report: Report,
}

/// An import in progress.
struct Import<'a> {
    settings: &'a Settings<'a>,
    now: Timestamp,
    state: State,
    report: Report,
}

/// It reads the snapshot, the keystore and the key file, and writes nothing.
pub fn import(snapshot: impl Read, settings: &Settings) -> Result<Imported> {
    let mut records = Records::default();
    let snapshot_index = archive::read(snapshot, |kind, body| records.add(kind, body))?;
    let Records {
        rows,
        jobs,
        csi,
        services,
        keys,
        variables,
        auth_methods,
        binding_rules,
        report,
        ..
    } = records.finish(&settings.config.region)?;

    let now = Timestamp::now();
    let index_offset = index_far_above(snapshot_index, now);
    let mut import = Import {
        settings,
        now,
        state: State::at(Position {
            index_offset,
            version: EntryVersion::LATEST,
            ..Position::default()
        }),
        report: Report { snapshot_index, ..report },
    };
    rows.into_iter().for_each(|row| import.state.load(row));
    import.add_secrets(keys, variables)?;
    for (key, job) in jobs {
        import.add_job(key, job)?;
    }
    import.add_csi(csi);
    import.add_services(services);
    import.add_host_volume_mounts();
    import.add_login(auth_methods, binding_rules);
    import.report.count(&import.state);
    import.prepare_switch()?;
    Ok(Imported { state: import.state, report: import.report })
}
