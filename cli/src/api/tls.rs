//! How the commands check an agent, and prove who they are, over HTTPS.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Error, Result, anyhow, ensure};
use drover_rpc::tls::{HttpsClient, HttpsError};
use rustls::crypto::aws_lc_rs;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, RootCertStore};
use ureq::tls::{Certificate, RootCerts, TlsConfig};

#[derive(clap::Args, Default)]
pub struct TlsFlags {
    /// The CA that signed the agent's certificate, if not one of the system's
    #[arg(long, global = true, env = "NOMAD_CACERT", value_name = "FILE")]
    pub ca_cert: Option<PathBuf>,
    /// A directory of such CAs
    #[arg(long, global = true, env = "NOMAD_CAPATH", value_name = "DIR")]
    pub ca_path: Option<PathBuf>,
    /// The certificate to show the agent
    #[arg(long, global = true, env = "NOMAD_CLIENT_CERT", value_name = "FILE")]
    pub client_cert: Option<PathBuf>,
    /// That certificate's key
    #[arg(long, global = true, env = "NOMAD_CLIENT_KEY", value_name = "FILE")]
    pub client_key: Option<PathBuf>,
    /// The name to expect in the agent's certificate, if not the address's
    #[arg(long, global = true, env = "NOMAD_TLS_SERVER_NAME", value_name = "NAME")]
    pub tls_server_name: Option<String>,
    #[arg(skip)]
    pub skip_verify: bool,
}

impl TlsFlags {
    pub fn config(&self) -> Result<TlsConfig> {
        let (cert, key) = (self.client_cert.as_deref(), self.client_key.as_deref());
        ensure!(
            cert.is_some() == key.is_some(),
            "give both -client-cert and -client-key, or neither"
        );
        let client = HttpsClient {
            ca_file: self.ca_cert.as_deref(),
            ca_dir: self.ca_path.as_deref().filter(|_| self.ca_cert.is_none()),
            cert_and_key: cert.zip(key),
            skip_verify: self.skip_verify,
        };
        client.config().map_err(|error| match error {
            HttpsError::NoCa => anyhow!("{error}; give -ca-cert or NOMAD_CACERT"),
            HttpsError::File(..) => error.into(),
        })
    }
}

/// The same settings, for a connection that ureq does not make.
pub fn for_socket(config: &TlsConfig) -> Result<ClientConfig> {
    let own = |certificate: &Certificate| CertificateDer::from(certificate.der().to_vec());
    let mut roots = RootCertStore::empty();
    if let RootCerts::Specific(certificates) = config.root_certs() {
        roots.add_parsable_certificates(certificates.iter().map(own));
    }
    let builder = ClientConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()));
    let builder = builder.with_safe_default_protocol_versions()?.with_root_certificates(roots);
    let Some(client) = config.client_cert() else { return Ok(builder.with_no_client_auth()) };
    let key = PrivateKeyDer::try_from(client.private_key().der().to_vec()).map_err(Error::msg)?;
    Ok(builder.with_client_auth_cert(client.certs().iter().map(own).collect(), key)?)
}
