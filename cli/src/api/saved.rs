//! The credentials that `cluster init` saves, which commands use unless they are aimed elsewhere.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

use anyhow::{Context, Result};
use drover_model::SecretText;
use serde::{Deserialize, Serialize};

use crate::output::{self, PRIVATE, PUBLIC};

const VARIABLE: &str = "DROVER_CREDENTIALS";
const RECORD_FILE: &str = "credentials.json";
const CA_FILE: &str = "ca.pem";

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Saved {
    #[serde(skip)]
    pub directory: PathBuf,
    pub address: String,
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

    pub fn ca_file(&self) -> PathBuf {
        self.directory.join(CA_FILE)
    }

    /// Returns where another cluster's credentials have gone, if there were some.
    pub fn save(&self, trusted: &str) -> Result<Option<PathBuf>> {
        let path = self.directory.join(RECORD_FILE);
        let earlier = path.exists().then(|| output::set_aside(&self.directory)).transpose()?;
        self.trust(trusted)?;
        output::replace(&path, &serde_json::to_string_pretty(self)?, PRIVATE)?;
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
