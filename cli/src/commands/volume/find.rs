//! Finding the volume that the start of an ID names.

use anyhow::{Result, ensure};
use drover_model::{HostVolumeId, Namespace};
use serde::Deserialize;
use ureq::http::StatusCode;

use super::{PLUGIN_TIMEOUT, Type};
use crate::api::{Api, Request, has_status};
use crate::commands::lookup::{Kind, matching};

const VOLUMES: Kind =
    Kind { noun: "volume", list: &["volumes"], key: "ID", label: "Name", lister: "volume status" };

/// A volume, and a client for its namespace.
pub struct Found {
    pub api: Api,
    pub kind: Type,
    pub id: String,
    /// Empty if the token cannot list volumes.
    name: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Stub {
    #[serde(rename = "ID")]
    id: String,
    name: String,
    namespace: String,
}

impl Type {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Csi => "csi",
            Self::Host => "host",
        }
    }

    pub fn list(self, api: &Api) -> Request<'_> {
        api.at(VOLUMES.list).with("type", self.as_str())
    }

    fn candidates(self, api: &Api, prefix: &str) -> Result<Vec<Found>> {
        let found = |api: Api, id: String, name: String| Found { api, kind: self, id, name };
        let listed = match self {
            Self::Csi => self.list(api).with("prefix", prefix).get::<Vec<Stub>>(),
            // No two namespaces share a UUID. The API takes whole bytes, which any two digits are.
            Self::Host => {
                let start = prefix.get(..2).filter(|it| it.bytes().all(|c| c.is_ascii_hexdigit()));
                self.list(&api.or_namespace(Namespace::ALL)).optional("prefix", start).get()
            }
        };
        let in_its_namespace =
            |it: Stub| found(api.clone().in_namespace(&it.namespace), it.id, it.name);
        match listed {
            // A token that cannot list volumes may still act on one.
            Err(error) if has_status(&error, StatusCode::FORBIDDEN) => {
                let may_be_whole = self == Self::Csi || prefix.parse::<HostVolumeId>().is_ok();
                Ok(Vec::from_iter(
                    may_be_whole.then(|| found(api.clone(), prefix.to_owned(), String::new())),
                ))
            }
            listed => Ok(listed?.into_iter().map(in_its_namespace).collect()),
        }
    }
}

impl Found {
    pub fn csi(api: &Api, prefix: &str) -> Result<Self> {
        Self::among(api, &[Type::Csi], prefix)
    }

    pub fn host(api: &Api, prefix: &str) -> Result<Self> {
        Self::among(api, &[Type::Host], prefix)
    }

    pub fn among(api: &Api, kinds: &[Type], prefix: &str) -> Result<Self> {
        ensure!(!prefix.is_empty(), "the volume's ID is empty");
        let mut all = Vec::new();
        for kind in kinds {
            all.extend(kind.candidates(api, prefix)?);
        }
        let describe = |it: &Self| {
            format!("{}  {} in namespace {}", it.id, it.kind.as_str(), it.api.namespace())
        };
        let noun = match kinds {
            [Type::Csi] => "CSI volume",
            [Type::Host] => "host volume",
            _ => VOLUMES.noun,
        };
        Kind { noun, ..VOLUMES }.only(matching(all, prefix, |it| it.id.clone()), prefix, describe)
    }

    /// For what cannot be undone. One volume's name, such as `db`, may start another's ID.
    pub fn exactly(api: &Api, kind: Type, id: &str) -> Result<Self> {
        let found = Self::among(api, &[kind], id)?;
        ensure!(
            found.id == id,
            "nothing was changed; give the whole ID. {id:?} is the start of {}, which is named \
             {:?} in namespace {}",
            found.id,
            found.name,
            found.api.namespace()
        );
        Ok(found)
    }

    /// A request for something under `/v1/volume/TYPE/ID`.
    pub fn at(&self, path: &[&str]) -> Request<'_> {
        let route = ["volume", self.kind.as_str(), &self.id];
        self.api.at(&[&route, path].concat()).within(PLUGIN_TIMEOUT)
    }
}
