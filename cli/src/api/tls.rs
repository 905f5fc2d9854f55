//! How the commands check an agent, and prove who they are, over HTTPS.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Error, Result, bail, ensure};
use rustls::crypto::{CryptoProvider, aws_lc_rs};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, RootCertStore};
use ureq::config::Config;
use ureq::http::Uri;
use ureq::tls::{Certificate, ClientCert, PemItem, PrivateKey, RootCerts, TlsConfig, parse_pem};
use ureq::unversioned::resolver::{DefaultResolver, ResolvedSocketAddrs, Resolver};
use ureq::unversioned::transport::NextTimeout;

#[derive(clap::Args, Default)]
pub struct TlsFlags {
    /// The CA that signed the agent's certificate, if not one of the system's
    #[arg(long, global = true, env = "NOMAD_CACERT", value_name = "FILE")]
    ca_cert: Option<PathBuf>,
    /// A directory of such CAs
    #[arg(long, global = true, env = "NOMAD_CAPATH", value_name = "DIR")]
    ca_path: Option<PathBuf>,
    /// The certificate to show the agent
    #[arg(long, global = true, env = "NOMAD_CLIENT_CERT", value_name = "FILE")]
    client_cert: Option<PathBuf>,
    /// That certificate's key
    #[arg(long, global = true, env = "NOMAD_CLIENT_KEY", value_name = "FILE")]
    client_key: Option<PathBuf>,
    /// The name to expect in the agent's certificate, if not the address's
    #[arg(long, global = true, env = "NOMAD_TLS_SERVER_NAME", value_name = "NAME")]
    pub tls_server_name: Option<String>,
}

impl TlsFlags {
    pub fn config(&self) -> Result<TlsConfig> {
        let own = match (&self.client_cert, &self.client_key) {
            (Some(chain), Some(key)) => {
                let parsed = PrivateKey::from_pem(&read(key)?);
                let key = parsed.with_context(|| format!("{} holds no key", key.display()))?;
                Some(ClientCert::new_with_certs(&certificates(chain)?, key))
            }
            (None, None) => None,
            _ => bail!("give both -client-cert and -client-key, or neither"),
        };
        Ok(TlsConfig::builder()
            .unversioned_rustls_crypto_provider(provider())
            .root_certs(RootCerts::new_with_certs(&self.roots()?))
            .client_cert(own)
            .build())
    }

    fn roots(&self) -> Result<Vec<Certificate<'static>>> {
        let found = match (&self.ca_cert, &self.ca_path) {
            (Some(file), _) => return certificates(file),
            (None, Some(dir)) => rustls_native_certs::load_certs_from_paths(None, Some(dir)),
            (None, None) => rustls_native_certs::load_native_certs(),
        };
        ensure!(!found.certs.is_empty(), "found no CA to trust; give -ca-cert or NOMAD_CACERT");
        Ok(found.certs.iter().map(|der| Certificate::from_der(der).to_owned()).collect())
    }
}

/// The same settings, for a connection that ureq does not make.
pub fn for_socket(config: &TlsConfig) -> Result<ClientConfig> {
    let own = |certificate: &Certificate| CertificateDer::from(certificate.der().to_vec());
    let mut roots = RootCertStore::empty();
    if let RootCerts::Specific(certificates) = config.root_certs() {
        roots.add_parsable_certificates(certificates.iter().map(own));
    }
    let builder = ClientConfig::builder_with_provider(provider());
    let builder = builder.with_safe_default_protocol_versions()?.with_root_certificates(roots);
    let Some(client) = config.client_cert() else { return Ok(builder.with_no_client_auth()) };
    let key = PrivateKeyDer::try_from(client.private_key().der().to_vec()).map_err(Error::msg)?;
    Ok(builder.with_client_auth_cert(client.certs().iter().map(own).collect(), key)?)
}

fn provider() -> Arc<CryptoProvider> {
    Arc::new(aws_lc_rs::default_provider())
}

fn read(path: &Path) -> Result<Vec<u8>> {
    fs::read(path).with_context(|| format!("cannot read {}", path.display()))
}

fn certificates(path: &Path) -> Result<Vec<Certificate<'static>>> {
    let pem = read(path)?;
    let items = parse_pem(&pem).filter_map(|item| match item {
        Ok(PemItem::Certificate(certificate)) => Some(certificate),
        _ => None,
    });
    let all: Vec<_> = items.collect();
    ensure!(!all.is_empty(), "{} holds no certificate", path.display());
    Ok(all)
}

/// Sends every request to one address, so that a URL can carry the name in its certificate.
#[derive(Debug)]
pub struct Pinned(pub Uri);

impl Resolver for Pinned {
    fn resolve(
        &self,
        _: &Uri,
        config: &Config,
        timeout: NextTimeout,
    ) -> Result<ResolvedSocketAddrs, ureq::Error> {
        DefaultResolver::default().resolve(&self.0, config, timeout)
    }
}
