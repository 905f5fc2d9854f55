//! An agent's `tls` block.

use std::path::PathBuf;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TlsSettings {
    pub http: bool,
    /// Covers Raft and the gossip port's TCP side too.
    pub rpc: bool,
    pub ca_file: Option<PathBuf>,
    pub cert_file: Option<PathBuf>,
    pub key_file: Option<PathBuf>,
    /// Without it, a certificate that names no role may take any.
    pub verify_server_hostname: bool,
    pub verify_https_client: bool,
    /// Accepts RPC in plain text too, while a running cluster changes over.
    pub rpc_upgrade_mode: bool,
    pub tls_min_version: TlsVersion,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum TlsVersion {
    #[default]
    V1_2,
    V1_3,
}
