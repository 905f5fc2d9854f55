//! The cluster's own CA, the tokens that admit machines, and the machines that hold certificates.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::keyword::keywords;
use crate::{AuthorityId, JoinTokenId, MachineId, Span, Timestamp};

keywords! {
    MachineRole "the role is server or worker, not" {
        /// The built-in worker, or a stock client.
        Worker = "worker",
        Server = "server",
    }
}

/// The CA that signs the machines' certificates. Certificates and keys are in PEM.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Authority {
    #[serde(rename = "ID")]
    pub id: AuthorityId,
    pub certificate: String,
    pub key: SecretText,
    pub expiry: Timestamp,
    /// How long the certificates that it signs are valid.
    #[serde(rename = "CertificateTTL")]
    pub certificate_ttl: Span,
    /// Its key as signed by the CA that it replaced, followed by the same for that one. With these,
    /// those who know only an earlier CA trust it.
    pub cross_certificates: String,
    /// The certificate of the CA that it replaced, for as long as that is still trusted.
    pub previous: Option<String>,
}

impl Authority {
    /// The content of a machine's `ca_file`.
    pub fn trusted(&self) -> String {
        self.certificate.clone() + self.previous.as_deref().unwrap_or_default()
    }
}

/// Text that no log may show.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct SecretText(pub String);

impl fmt::Debug for SecretText {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("<secret>")
    }
}

/// It admits any number of machines until it expires. Its secret is not stored.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct JoinToken {
    #[serde(rename = "ID")]
    pub id: JoinTokenId,
    pub role: MachineRole,
    pub expiry: Timestamp,
}

/// The holder of a private key, for which the CA signs certificates of one role.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Machine {
    #[serde(rename = "ID")]
    pub id: MachineId,
    pub role: MachineRole,
    pub name: String,
    /// The node pool that a worker may register in.
    pub pool: String,
    /// `None` for a worker.
    pub addresses: Option<ServerAddresses>,
    /// The one that it last said it uses.
    pub certificate: CertificateInfo,
}

pub type MachineKey = (MachineRole, MachineId);

impl Machine {
    pub fn key(&self) -> MachineKey {
        (self.role, self.id)
    }
}

/// Each is `HOST:PORT`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct ServerAddresses {
    #[serde(rename = "HTTP")]
    pub http: String,
    #[serde(rename = "RPC")]
    pub rpc: String,
    pub gossip: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct CertificateInfo {
    pub signed_by: AuthorityId,
    pub issued: Timestamp,
    pub expiry: Timestamp,
}

impl CertificateInfo {
    pub fn life(&self) -> Span {
        self.expiry - self.issued
    }

    /// Whether no more than `percent` of its life is left.
    pub fn is_within_last(&self, percent: i64, now: Timestamp) -> bool {
        (self.expiry - now).0 <= self.life().0 / 100 * percent
    }

    /// Whether it would stop working if only `authority` were trusted.
    pub fn needs_other_than(&self, authority: AuthorityId, now: Timestamp) -> bool {
        self.signed_by != authority && now < self.expiry
    }
}
