//! The credentials that `cluster init` saves, which commands use unless they are aimed elsewhere.

use std::net::{TcpStream, ToSocketAddrs};
use std::os::unix::fs::{MetadataExt, lchown};
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, fs, io};

use anyhow::{Context, Result};
use drover_model::SecretText;
use drover_rpc::methods::cluster::Status;
use serde::{Deserialize, Serialize};

use super::endpoint::MAX_ADDRESSES;
use crate::output::{self, PRIVATE, PUBLIC};

const VARIABLE: &str = "DROVER_CREDENTIALS";
const RECORD_FILE: &str = "credentials.json";
const CA_FILE: &str = "ca.pem";
const PROBE_TIMEOUT: Duration = Duration::from_secs(1);
/// How often commands ask which servers there are.
const REFRESH_INTERVAL: Duration = Duration::from_mins(1);

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Saved {
    #[serde(skip)]
    pub directory: PathBuf,
    pub address: String,
    /// The other servers, for when that one does not answer.
    #[serde(default)]
    pub others: Vec<String>,
    #[serde(rename = "TLSServerName")]
    pub tls_server_name: String,
    pub token: SecretText,
}

impl Saved {
    pub fn named_directory() -> Option<PathBuf> {
        variable(VARIABLE)
    }

    pub fn directory_in(home: &Path) -> PathBuf {
        home.join(".config/drover/cluster")
    }

    pub fn directory() -> Option<PathBuf> {
        Self::named_directory().or_else(|| Some(Self::directory_in(&variable("HOME")?)))
    }

    pub fn load() -> Result<Option<Self>> {
        let Some(directory) = Self::directory() else { return Ok(None) };
        let path = directory.join(RECORD_FILE);
        // `sudo -u` may leave another user's home in the environment.
        let absent = [io::ErrorKind::NotFound, io::ErrorKind::PermissionDenied];
        let saved = match fs::read_to_string(&path) {
            Err(why) if absent.contains(&why.kind()) && Self::named_directory().is_none() => {
                return Ok(None);
            }
            read => read.and_then(|text| {
                Ok(serde_json::from_str::<Self>(text.trim_start_matches('\u{feff}'))?)
            }),
        };
        let saved =
            saved.with_context(|| format!("cannot read the credentials in {}", path.display()))?;
        Ok(Some(Self { directory: std::path::absolute(directory)?, ..saved }))
    }

    pub fn addresses(&self) -> impl Iterator<Item = &String> {
        [&self.address].into_iter().chain(&self.others)
    }

    /// The first server that takes a connection.
    pub fn reachable_address(&self) -> &String {
        let is_up = |address: &&String| {
            let found = address.trim_start_matches("https://").to_socket_addrs();
            found
                .into_iter()
                .flatten()
                .any(|it| TcpStream::connect_timeout(&it, PROBE_TIMEOUT).is_ok())
        };
        let has_choice = !self.others.is_empty();
        has_choice.then(|| self.addresses().find(is_up)).flatten().unwrap_or(&self.address)
    }

    /// The servers as `-address` takes them, from the first that takes a connection.
    pub fn address_list(&self) -> String {
        let first = self.reachable_address();
        let all = [first].into_iter().chain(self.addresses().filter(|it| *it != first));
        Vec::from_iter(all.take(MAX_ADDRESSES).map(String::as_str)).join(",")
    }

    /// Servers are most often added just after `init`, so until some are known it is always due.
    pub fn is_due_for_refresh(&self) -> bool {
        let written = self.record_file().metadata().and_then(|file| file.modified());
        self.others.is_empty()
            || written.is_ok_and(|at| !at.elapsed().is_ok_and(|it| it < REFRESH_INTERVAL))
    }

    pub fn note_servers(&self, status: &Status) {
        let servers = status.machines.iter().filter_map(|it| it.addresses.as_ref());
        let others =
            servers.map(|it| format!("https://{}", it.http)).filter(|it| *it != self.address);
        let noted = Self { others: others.collect(), ..self.clone() };
        if !(self.others.is_empty() && noted.others.is_empty()) {
            // A copy that cannot be written still works with the addresses that it has.
            let _ = noted.write();
        }
    }

    pub fn record_file(&self) -> PathBuf {
        self.directory.join(RECORD_FILE)
    }

    /// The file keeps its owner, since `sudo` may have left another user's home in the environment.
    fn write(&self) -> Result<()> {
        let (path, before) = (self.record_file(), self.record_file().metadata());
        output::replace(&path, &serde_json::to_string_pretty(self)?, PRIVATE)?;
        Ok(before.map_or(Ok(()), |old| lchown(&path, Some(old.uid()), Some(old.gid())))?)
    }

    pub fn ca_file(&self) -> PathBuf {
        self.directory.join(CA_FILE)
    }

    /// Returns where another cluster's credentials have gone, if there were some.
    pub fn save(&self, trusted: &str) -> Result<Option<PathBuf>> {
        let earlier =
            self.record_file().exists().then(|| output::set_aside(&self.directory)).transpose()?;
        self.trust(trusted)?;
        self.write()?;
        Ok(earlier)
    }

    /// Returns whether that changed the CAs.
    pub fn trust(&self, trusted: &str) -> Result<bool> {
        let differs = !fs::read_to_string(self.ca_file()).is_ok_and(|old| old == trusted);
        if differs {
            output::replace(&self.ca_file(), trusted, PUBLIC)?;
        }
        Ok(differs)
    }
}

fn variable(name: &str) -> Option<PathBuf> {
    // Without its last slash, the directory can be renamed by adding to its name.
    env::var_os(name)
        .filter(|value| !value.is_empty())
        .map(|it| Path::new(&it).components().collect())
}
