//! An image's name: `[REGISTRY/]REPOSITORY[:TAG][@DIGEST]`.

use std::fmt;
use std::str::FromStr;

use super::Digest;
use crate::Error;

/// Where a name with no registry leads, and the host that serves it.
pub(super) const DEFAULT_REGISTRY: &str = "docker.io";
const DEFAULT_REGISTRY_HOST: &str = "registry-1.docker.io";
const DEFAULT_TAG: &str = "latest";
const MAX_BYTES: usize = 512;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reference {
    pub registry: String,
    pub repository: String,
    pub tag: String,
    pub digest: Option<Digest>,
}

impl Reference {
    /// Whether it is meant to name another image from time to time.
    pub(super) fn is_moving(&self) -> bool {
        self.digest.is_none() && self.tag == DEFAULT_TAG
    }

    pub(super) fn host(&self) -> &str {
        if self.registry == DEFAULT_REGISTRY { DEFAULT_REGISTRY_HOST } else { &self.registry }
    }
}

/// The same registry goes by several names, also as a URL in a file of credentials.
pub(super) fn registry_name(written: &str) -> &str {
    let host = written.split_once("://").map_or(written, |(_, rest)| rest);
    match host.split('/').next().unwrap_or_default() {
        "index.docker.io" | DEFAULT_REGISTRY_HOST => DEFAULT_REGISTRY,
        host => host,
    }
}

impl FromStr for Reference {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let invalid =
            |why| Error::permanent(format_args!("{text:.200?} is no image's name: {why}"));
        let name = text.strip_prefix("https://").or(text.strip_prefix("docker://")).unwrap_or(text);
        let (name, digest) =
            name.split_once('@').map_or((name, None), |(name, it)| (name, Some(it)));
        let digest = digest.map(|it| it.parse().ok().filter(Digest::is_strong).ok_or(()));
        let digest = digest.transpose().map_err(|()| invalid("its digest is not a SHA-256"))?;
        let is_host =
            |(first, _): &(&str, &str)| first.contains(['.', ':']) || *first == "localhost";
        let (registry, rest) =
            name.split_once('/').filter(is_host).unwrap_or((DEFAULT_REGISTRY, name));
        let (repository, tag) = rest.split_once(':').unwrap_or((rest, DEFAULT_TAG));

        let is_made_of = |part: &str, others: &str| {
            !part.is_empty()
                && part.chars().all(|it| it.is_ascii_alphanumeric() || others.contains(it))
        };
        let is_path = |part: &str| is_made_of(part, "._-") && !part.starts_with(['.', '-']);
        if text.len() > MAX_BYTES || !is_made_of(registry, ".-:[]") || !is_path(tag) {
            return Err(invalid("its registry or tag is malformed"));
        }
        if !repository.split('/').all(is_path) || repository.contains(char::is_uppercase) {
            return Err(invalid("a repository has lower-case letters, digits, and . _ - /"));
        }
        let registry = registry_name(registry).to_owned();
        let is_official = registry == DEFAULT_REGISTRY && !repository.contains('/');
        let repository = format!("{}{repository}", if is_official { "library/" } else { "" });
        Ok(Self { registry, repository, tag: tag.to_owned(), digest })
    }
}

impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { registry, repository, tag, digest } = self;
        match digest {
            Some(digest) => write!(f, "{registry}/{repository}@{digest}"),
            None => write!(f, "{registry}/{repository}:{tag}"),
        }
    }
}
