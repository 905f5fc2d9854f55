//! Agent configuration, which is Nomad's files merged in order, and ACL policies. Both are HCL1.
//!
//! This crate is internal to Drover and has no stable interface.

mod access;
mod artifact;
mod consul;
mod containers;
mod dns;
mod exposure;
pub mod hcl1;
mod join;
mod limits;
pub mod policy;
mod read;
mod secrets;
mod settings;
mod snapshots;
mod telemetry;
#[cfg(test)]
mod tests;
mod types;
mod validate;

use std::io;
use std::path::{Path, PathBuf};

pub use self::access::*;
pub use self::artifact::{ArtifactConfig, ByteSize};
pub use self::consul::{ConsulConfig, Credential};
pub use self::containers::{Capabilities, ContainersConfig, DockerConfig, ExecConfig};
pub use self::dns::DnsConfig;
pub use self::exposure::{Exposure, Port};
pub use self::join::{AwsAddressType, AwsQuery, JoinSource};
pub use self::limits::LimitsConfig;
pub use self::secrets::*;
pub use self::snapshots::*;
pub use self::telemetry::TelemetryConfig;
pub use self::types::*;
pub use drover_source::Error;
use drover_source::text;

#[derive(Clone, Debug)]
pub struct Loaded {
    pub config: AgentConfig,
    /// One line for each setting that has no effect, and each directory with nothing to load.
    pub warnings: Vec<String>,
}

/// Merges files and directories, in order, onto the defaults.
///
/// Call [`AgentConfig::validate`] once any flags are applied.
pub fn load(paths: &[PathBuf]) -> Result<Loaded, Error> {
    load_onto(AgentConfig::default(), paths)
}

/// Like [`load`], but starts from `base`.
pub fn load_onto(base: AgentConfig, paths: &[PathBuf]) -> Result<Loaded, Error> {
    let mut loaded = Loaded { config: base, warnings: Vec::new() };
    for path in paths {
        let files = files_at(path).map_err(|error| unreadable(path, &error))?;
        if files.is_empty() {
            loaded.warnings.push(format!("{} holds no .hcl or .json file", path.display()));
        }
        for file in files {
            let source = text::read(&file).map_err(|error| unreadable(&file, &error))?;
            loaded.merge(&source, &file.display().to_string())?;
        }
    }
    Ok(loaded)
}

impl Loaded {
    fn merge(&mut self, source: &str, file: &str) -> Result<(), Error> {
        let entries = hcl1::parse(source, file)?;
        entries.iter().try_for_each(|entry| read::apply(self, file, &settings::AGENT, "", entry))
    }
}

fn unreadable(path: &Path, error: &io::Error) -> Error {
    Error::new(format!("cannot read {}: {error}", path.display()))
}

/// The file itself, or a directory's configuration files in name order.
fn files_at(path: &Path) -> io::Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let mut files = Vec::new();
    for entry in path.read_dir()? {
        let entry = entry?;
        let file = entry.path();
        let editor_lock = entry.file_name().as_encoded_bytes().starts_with(b".#");
        let known = file.extension().is_some_and(|ending| ending == "hcl" || ending == "json");
        if known && !editor_lock && !file.is_dir() {
            files.push(file);
        }
    }
    files.sort();
    Ok(files)
}
