//! How Drover checks an HTTPS server, and proves who it is: for the CLI, and for calls to Vault
//! and to login providers.

use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::pki_types::CertificateDer;
use ureq::tls::{Certificate, ClientCert, PrivateKey, RootCerts, TlsConfig, TlsConfigBuilder};

use super::files::certificates;

pub struct HttpsClient<'a> {
    /// With neither, the system's CAs are trusted.
    pub ca_file: Option<&'a Path>,
    pub ca_dir: Option<&'a Path>,
    pub cert_and_key: Option<(&'a Path, &'a Path)>,
    pub skip_verify: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum HttpsError {
    #[error("found no CA to trust")]
    NoCa,
    #[error("cannot use {0}: {1}")]
    File(PathBuf, String),
}

impl HttpsClient<'_> {
    pub fn config(&self) -> Result<TlsConfig, HttpsError> {
        let unusable =
            |path: &Path, why: &dyn Display| HttpsError::File(path.into(), why.to_string());
        let chain = |path| certificates(path).map_err(|why| unusable(path, &why));
        let mut roots = match (self.ca_file, self.ca_dir) {
            (None, None) => rustls_native_certs::load_native_certs(),
            (_, directory) => rustls_native_certs::load_certs_from_paths(None, directory),
        }
        .certs;
        roots.extend(self.ca_file.map(chain).transpose()?.unwrap_or_default());
        if roots.is_empty() && !self.skip_verify {
            return Err(HttpsError::NoCa);
        }
        let own = self.cert_and_key.map(|(cert, key)| {
            let pem = std::fs::read(key).map_err(|why| unusable(key, &why))?;
            let key = PrivateKey::from_pem(&pem).map_err(|_| unusable(key, &"it holds no key"))?;
            Ok(ClientCert::new_with_certs(&owned(&chain(cert)?), key))
        });
        Ok(builder(&roots)
            .client_cert(own.transpose()?)
            .disable_verification(self.skip_verify)
            .build())
    }
}

/// For a client without a certificate, which trusts these CAs or, given none, the system's.
pub fn https_trusting(cas: &[CertificateDer]) -> TlsConfig {
    let system = cas.is_empty().then(|| rustls_native_certs::load_native_certs().certs);
    builder(system.as_deref().unwrap_or(cas)).build()
}

fn builder(roots: &[CertificateDer]) -> TlsConfigBuilder {
    TlsConfig::builder()
        .unversioned_rustls_crypto_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()))
        .root_certs(RootCerts::new_with_certs(&owned(roots)))
}

fn owned(certificates: &[CertificateDer]) -> Vec<Certificate<'static>> {
    certificates.iter().map(|der| Certificate::from_der(der).to_owned()).collect()
}
