//! Container images: pulled from a registry, and kept as layers for overlayfs.

mod credentials;
mod manifest;
mod pull;
mod reference;
mod registry;
mod store;
#[cfg(test)]
mod tests;

pub use self::credentials::{CredentialSources, Credentials};
pub use self::manifest::ImageConfig;
pub use self::pull::{Progress, Pull};
pub use self::reference::Reference;
pub use self::store::{Image, ImageStore};
pub use crate::checksum::Checksum as Digest;
