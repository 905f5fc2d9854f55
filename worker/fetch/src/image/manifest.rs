//! The documents that describe an image, in OCI's form and in Docker's.

use serde::{Deserialize, Deserializer, Serialize};

use super::Digest;
use crate::Error;
use crate::compression::Compression;

pub const ACCEPTED: &str = "application/vnd.oci.image.index.v1+json, \
    application/vnd.oci.image.manifest.v1+json, \
    application/vnd.docker.distribution.manifest.list.v2+json, \
    application/vnd.docker.distribution.manifest.v2+json";

#[derive(Deserialize)]
#[serde(untagged)]
pub enum Document {
    Manifest(Manifest),
    Index { manifests: Vec<Descriptor> },
}

#[derive(Deserialize)]
pub struct Manifest {
    pub config: Descriptor,
    pub layers: Vec<Descriptor>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Descriptor {
    #[serde(default)]
    media_type: String,
    #[serde(deserialize_with = "strong")]
    pub digest: Digest,
    pub size: u64,
    platform: Option<Platform>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Platform {
    os: String,
    architecture: String,
    variant: String,
}

#[derive(Deserialize)]
pub struct ConfigBlob {
    #[serde(flatten)]
    pub platform: Platform,
    #[serde(default, deserialize_with = "nullable")]
    pub config: ImageConfig,
    pub rootfs: RootFs,
}

#[derive(Deserialize)]
pub struct RootFs {
    /// The digests of the layers once they are decompressed.
    #[serde(default, deserialize_with = "nullable")]
    pub diff_ids: Vec<Digest>,
}

/// What an image says about how to run it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct ImageConfig {
    #[serde(deserialize_with = "nullable")]
    pub entrypoint: Vec<String>,
    #[serde(deserialize_with = "nullable")]
    pub cmd: Vec<String>,
    /// Each is `NAME=VALUE`.
    #[serde(deserialize_with = "nullable")]
    pub env: Vec<String>,
    #[serde(deserialize_with = "nullable")]
    pub user: String,
    #[serde(deserialize_with = "nullable")]
    pub working_dir: String,
    #[serde(deserialize_with = "nullable")]
    pub stop_signal: String,
}

impl Platform {
    /// `None` if it does not run here. The lowest is the best fit.
    fn rank(&self) -> Option<usize> {
        let (architecture, variants) = this_machine();
        let fits = self.os == "linux" && self.architecture == architecture;
        variants.iter().position(|variant| *variant == self.variant).filter(|_| fits)
    }

    /// An image that names no platform is taken to fit.
    pub fn check(&self) -> Result<(), Error> {
        let Self { os, architecture, .. } = self;
        let (own, _) = this_machine();
        if (os.is_empty() || os == "linux") && (architecture.is_empty() || architecture == own) {
            return Ok(());
        }
        Err(Error::permanent(format_args!(
            "it is for {os:.20}/{architecture:.20}, not linux/{own}"
        )))
    }
}

fn this_machine() -> (&'static str, &'static [&'static str]) {
    match std::env::consts::ARCH {
        "x86_64" => ("amd64", &["", "v1", "v2"]),
        "aarch64" => ("arm64", &["", "v8"]),
        "arm" => ("arm", &["v7", "", "v6", "v5"]),
        "x86" => ("386", &[""]),
        "powerpc64" => ("ppc64le", &[""]),
        other => (other, &[""]),
    }
}

pub fn for_this_machine(manifests: Vec<Descriptor>) -> Result<Descriptor, Error> {
    let rank = |it: &Descriptor| it.platform.as_ref().map_or(Some(usize::MAX), Platform::rank);
    let fitting = manifests.into_iter().filter(|it| rank(it).is_some());
    let none = || Error::permanent(format_args!("it is not built for linux/{}", this_machine().0));
    fitting.min_by_key(rank).ok_or_else(none)
}

impl Descriptor {
    /// Registries are known to mislabel a layer's compression, so its first bytes decide.
    pub fn compression(&self, start: &[u8]) -> Result<Compression, Error> {
        if !self.media_type.contains(".tar") || self.media_type.contains("encrypted") {
            return Err(Error::permanent(format_args!("{:.100?} is no layer", self.media_type)));
        }
        Ok(match start {
            [0x1f, 0x8b, ..] => Compression::Gzip,
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Compression::Zstd,
            _ => Compression::None,
        })
    }
}

fn nullable<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(
    from: D,
) -> Result<T, D::Error> {
    Option::deserialize(from).map(Option::unwrap_or_default)
}

fn strong<'de, D: Deserializer<'de>>(from: D) -> Result<Digest, D::Error> {
    let digest = Some(Digest::deserialize(from)?).filter(Digest::is_strong);
    digest.ok_or_else(|| serde::de::Error::custom("a digest is too weak"))
}
