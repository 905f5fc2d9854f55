//! Finds a registry's credentials in Docker's `config.json`, or asks a credential helper.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;

use super::Reference;
use super::reference::{DEFAULT_REGISTRY, registry_name};
use crate::{Deadline, Error, command};

const HELPER_TIMEOUT: Duration = Duration::from_secs(30);
/// The name under which Docker keeps the default registry's credentials.
const DEFAULT_REGISTRY_KEY: &str = "https://index.docker.io/v1/";

#[derive(Clone, PartialEq, Eq)]
pub enum Credentials {
    Password {
        user: String,
        password: String,
    },
    /// Exchanged for an access token.
    IdentityToken(String),
}

/// The worker's own settings. The file is tried first.
#[derive(Clone, Default)]
pub struct CredentialSources {
    pub config_file: Option<PathBuf>,
    /// The NAME of `docker-credential-NAME`.
    pub helper: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ConfigFile {
    auths: BTreeMap<String, Entry>,
    cred_helpers: BTreeMap<String, String>,
    creds_store: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Entry {
    auth: String,
    #[serde(alias = "Username")]
    username: String,
    #[serde(alias = "Secret")]
    password: String,
    identitytoken: String,
}

impl Entry {
    fn credentials(self) -> Option<Credentials> {
        let pair = BASE64_STANDARD.decode(self.auth).ok().and_then(|it| String::from_utf8(it).ok());
        let (user, password) = match pair.as_ref().and_then(|pair| pair.split_once(':')) {
            Some((user, password)) => (user.to_owned(), password.to_owned()),
            None => (self.username, self.password),
        };
        match user.as_str() {
            _ if !self.identitytoken.is_empty() => {
                Some(Credentials::IdentityToken(self.identitytoken))
            }
            "<token>" => Some(Credentials::IdentityToken(password)),
            "" => None,
            _ => Some(Credentials::Password { user, password }),
        }
    }
}

impl CredentialSources {
    pub fn find(
        &self,
        image: &Reference,
        deadline: &Deadline,
    ) -> Result<Option<Credentials>, Error> {
        let registry = &image.registry;
        let from_file = self.config_file.as_deref().map(|path| in_file(path, registry, deadline));
        match (from_file.transpose()?.flatten(), &self.helper) {
            (None, Some(helper)) => from_helper(helper, registry, deadline),
            (found, _) => Ok(found),
        }
    }
}

fn in_file(path: &Path, registry: &str, deadline: &Deadline) -> Result<Option<Credentials>, Error> {
    let text =
        fs::read_to_string(path).map_err(|why| Error::permanent(why).about(path.display()))?;
    // The parser's own message could quote a password.
    let file: ConfigFile =
        serde_json::from_str(text.trim_start_matches('\u{feff}')).map_err(|why| {
            Error::permanent(format_args!("{} is malformed at line {}", path.display(), why.line()))
        })?;
    let is_wanted = |name: &String| registry_name(name) == registry;
    let helper = file.cred_helpers.into_iter().find(|(name, _)| is_wanted(name));
    let entry = file.auths.into_iter().find(|(name, _)| is_wanted(name));
    match (helper, entry.and_then(|(_, entry)| entry.credentials())) {
        (Some((_, helper)), _) => from_helper(&helper, registry, deadline),
        (None, None) if !file.creds_store.is_empty() => {
            from_helper(&file.creds_store, registry, deadline)
        }
        (None, found) => Ok(found),
    }
}

fn from_helper(
    name: &str,
    registry: &str,
    deadline: &Deadline,
) -> Result<Option<Credentials>, Error> {
    let program = format!("docker-credential-{name}");
    let server = if registry == DEFAULT_REGISTRY { DEFAULT_REGISTRY_KEY } else { registry };
    let deadline = deadline.within(HELPER_TIMEOUT);
    let output =
        command::run(Command::new(&program).arg("get"), server.as_bytes(), &deadline, || Ok(()))?;
    if output.is_success {
        let malformed = |_| Error::permanent(format_args!("{program} printed no credentials"));
        return serde_json::from_str(&output.stdout).map(Entry::credentials).map_err(malformed);
    }
    if output.stdout.contains("credentials not found") {
        return Ok(None);
    }
    Err(Error::transient(format_args!(
        "{program} failed: {:.300} {:.300}",
        output.stdout, output.stderr
    )))
}
