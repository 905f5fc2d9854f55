//! How a server checks Vault, and proves who it is, over HTTPS.

use std::fmt::Display;
use std::path::Path;
use std::sync::Arc;

use drover_config::VaultConfig;
use drover_rpc::Error;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use ureq::tls::{Certificate, ClientCert, PrivateKey, RootCerts, TlsConfig};

pub(super) fn settings(config: &VaultConfig) -> Result<TlsConfig, Error> {
    let roots = match (config.ca_file.as_deref(), config.ca_path.as_deref()) {
        (None, None) => rustls_native_certs::load_native_certs(),
        (file, directory) => rustls_native_certs::load_certs_from_paths(file, directory),
    };
    if roots.certs.is_empty() && !config.tls_skip_verify {
        return Err(Error::invalid("found no CA to check Vault by; see vault.ca_file"));
    }
    let own = config.cert_file.as_deref().zip(config.key_file.as_deref());
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    Ok(TlsConfig::builder()
        .unversioned_rustls_crypto_provider(provider)
        .root_certs(RootCerts::new_with_certs(&owned(&roots.certs)))
        .client_cert(own.map(|(chain, key)| own_certificate(chain, key)).transpose()?)
        .disable_verification(config.tls_skip_verify)
        .build())
}

fn own_certificate(chain: &Path, key: &Path) -> Result<ClientCert, Error> {
    let unusable = |path: &Path, why: &dyn Display| {
        Error::invalid(format_args!("cannot use {} for Vault: {why}", path.display()))
    };
    let links: Result<Vec<_>, _> = CertificateDer::pem_file_iter(chain).and_then(Iterator::collect);
    let links = links.map_err(|error| unusable(chain, &error))?;
    if links.is_empty() {
        return Err(unusable(chain, &"it holds no certificate"));
    }
    let pem = std::fs::read(key).map_err(|error| unusable(key, &error))?;
    let key = PrivateKey::from_pem(&pem).map_err(|error| unusable(key, &error))?;
    Ok(ClientCert::new_with_certs(&owned(&links), key))
}

fn owned(certificates: &[CertificateDer]) -> Vec<Certificate<'static>> {
    certificates.iter().map(|der| Certificate::from_der(der).to_owned()).collect()
}
