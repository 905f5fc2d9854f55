//! Reads an artifact's `source`: `[PROTOCOL::]URL[//SUBDIRECTORY][?OPTIONS]`.

use std::collections::BTreeMap;
use std::fmt;

use url::Url;

use crate::Error;
use crate::http::{decoded, shown};

/// They are meant for the worker, and do not go to the server.
const COMMON_OPTIONS: [&str; 3] = ["archive", "checksum", "filename"];
const GIT_HOSTS: [&str; 3] = ["github.com/", "gitlab.com/", "bitbucket.org/"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protocol {
    Http,
    Git,
    S3,
}

pub struct Source {
    pub protocol: Protocol,
    pub url: Url,
    /// The part of a repository or an archive that is wanted. Empty for all.
    pub subdirectory: String,
    options: BTreeMap<String, String>,
}

impl Source {
    pub fn parse(text: &str, given: &BTreeMap<String, String>) -> Result<Self, Error> {
        let is_word = |(word, _): &(&str, &str)| word.chars().all(|it| it.is_ascii_alphanumeric());
        let (forced, rest) =
            text.trim().split_once("::").filter(is_word).unwrap_or(("", text.trim()));
        let (place, query) = rest.split_once('?').unwrap_or((rest, ""));
        let start = place.find("://").map_or(0, |at| at + 3);
        let (place, subdirectory) = match place[start..].find("//") {
            Some(at) => (&place[..start + at], &place[start + at + 2..]),
            None => (place, ""),
        };
        let (implied, place, subdirectory) = expand(place, subdirectory);
        let mut url = Url::parse(&place).map_err(|why| {
            Error::permanent(format_args!("the artifact's source is not a URL: {why}"))
        })?;
        let protocol = match (forced, url.scheme()) {
            ("git", "http" | "https" | "ssh" | "git") | ("", "ssh" | "git") => Protocol::Git,
            ("s3", "http" | "https" | "s3") | ("", "s3") => Protocol::S3,
            ("" | "http" | "https", "http" | "https") => implied,
            (forced, scheme) => {
                let name = if ["", "git", "s3", "http", "https"].contains(&forced) {
                    scheme
                } else {
                    forced
                };
                return Err(Error::permanent(format_args!(
                    "the built-in worker fetches artifacts by HTTP, HTTPS, git and S3, not {name:?}"
                )));
            }
        };
        let mut options =
            BTreeMap::from_iter(url::form_urlencoded::parse(query.as_bytes()).into_owned());
        options.extend(given.clone());
        if protocol == Protocol::Http {
            // The rest stays as it was written, since a signature may cover it.
            let is_for_server = |name: &str| !COMMON_OPTIONS.contains(&name);
            let kept = query.split('&').filter(|pair| {
                let name = pair.split('=').next().unwrap_or_default();
                !name.is_empty() && is_for_server(name) && !given.contains_key(name)
            });
            let mut query =
                url::form_urlencoded::Serializer::for_suffix(Vec::from_iter(kept).join("&"), 0);
            query.extend_pairs(given.iter().filter(|(name, _)| is_for_server(name)));
            url.set_query(Some(&*query.finish()).filter(|query| !query.is_empty()));
        }
        Ok(Self { protocol, url, subdirectory, options })
    }

    pub fn option(&self, name: &str) -> Option<&str> {
        self.options.get(name).map(String::as_str).filter(|value| !value.is_empty())
    }

    /// The last part of the URL's path.
    pub fn file_name(&self) -> String {
        decoded(self.url.path().trim_end_matches('/').rsplit('/').next().unwrap_or_default())
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&shown(&self.url))
    }
}

/// Turns a short form into a URL, and says what it implies.
fn expand(place: &str, subdirectory: &str) -> (Protocol, String, String) {
    let subdirectory = subdirectory.to_owned();
    if place.contains("://") {
        (Protocol::Http, place.to_owned(), subdirectory)
    } else if GIT_HOSTS.iter().any(|host| place.starts_with(host)) {
        let parts = Vec::from_iter(place.splitn(4, '/'));
        let repository = parts[..parts.len().min(3)].join("/");
        let subdirectory = parts.get(3).map_or(subdirectory, |it| (*it).to_owned());
        (
            Protocol::Git,
            format!("https://{}.git", repository.trim_end_matches(".git")),
            subdirectory,
        )
    } else if let Some((host, path)) = place.split_once(':').filter(|(host, _)| host.contains('@'))
    {
        (Protocol::Git, format!("ssh://{host}/{}", path.trim_start_matches('/')), subdirectory)
    } else if place.contains(".amazonaws.com/") {
        (Protocol::S3, format!("https://{place}"), subdirectory)
    } else {
        (Protocol::Http, place.to_owned(), subdirectory)
    }
}
