//! From the files of a `tls` block to rustls's settings.

use std::fmt::Display;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use drover_model::{TlsSettings, TlsVersion};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::verify_server_cert_signed_by_trust_anchor;
use rustls::crypto::{self, WebPkiSupportedAlgorithms, aws_lc_rs};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::{ParsedCertificate, WebPkiClientVerifier};
use rustls::{
    ClientConfig, DigitallySignedStruct, RootCertStore, ServerConfig, SignatureScheme, version,
};
use tokio_rustls::{TlsAcceptor, TlsConnector};

use super::{Lifetime, Roles};

const MALFORMED: &str = "its certificate is malformed";

pub(super) struct Files {
    pub rpc: TlsAcceptor,
    pub http: TlsAcceptor,
    pub connector: TlsConnector,
    /// What this agent's own certificate grants.
    pub own: Roles,
    pub own_lifetime: Lifetime,
    pub ca_lifetime: Lifetime,
    pub strict: bool,
    pub takes_plain_rpc: bool,
}

impl Files {
    pub fn load(settings: &TlsSettings) -> io::Result<Self> {
        let mut roots = RootCertStore::empty();
        let (chain, own_lifetime) = read("cert_file", &settings.cert_file, |path| {
            let chain = certificates(path)?;
            let lifetime = Lifetime::of_chain(path, &chain).ok_or(MALFORMED)?;
            Ok::<_, String>((chain, lifetime))
        })?;
        let ca_lifetime = read("ca_file", &settings.ca_file, |path| {
            let cas = certificates(path)?;
            let added = cas.iter().try_for_each(|ca| roots.add(ca.clone()));
            added.map_err(|error| error.to_string())?;
            Lifetime::of_ca(path, &cas, &chain).ok_or(MALFORMED.to_owned())
        })?;
        let key = read("key_file", &settings.key_file, |path| {
            PrivateKeyDer::from_pem_file(path).map_err(|error| error.to_string())
        })?;
        let unusable = |error| io::Error::other(format!("tls.cert_file and tls.key_file: {error}"));

        let (provider, roots) = (Arc::new(aws_lc_rs::default_provider()), Arc::new(roots));
        let versions: &[_] = match settings.tls_min_version {
            TlsVersion::V1_2 => &[&version::TLS13, &version::TLS12],
            TlsVersion::V1_3 => &[&version::TLS13],
        };
        let callers = WebPkiClientVerifier::builder_with_provider(roots.clone(), provider.clone());
        let callers = callers.build().map_err(io::Error::other)?;
        let acceptor = |mutual: bool| {
            let verifier =
                if mutual { callers.clone() } else { WebPkiClientVerifier::no_client_auth() };
            let config = ServerConfig::builder_with_provider(provider.clone())
                .with_protocol_versions(versions)?
                .with_client_cert_verifier(verifier)
                .with_single_cert(chain.clone(), key.clone_key())?;
            Ok(TlsAcceptor::from(Arc::new(config)))
        };
        let (rpc, http) = (acceptor(true), acceptor(settings.verify_https_client));

        let signed = SignedBy { roots, algorithms: provider.signature_verification_algorithms };
        let strict = settings.verify_server_hostname;
        let own = Roles::of(&chain[0], strict);
        let connector = ClientConfig::builder_with_provider(provider)
            .with_protocol_versions(versions)
            .map_err(unusable)?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(signed))
            .with_client_auth_cert(chain, key);
        Ok(Self {
            rpc: rpc.map_err(unusable)?,
            http: http.map_err(unusable)?,
            connector: Arc::new(connector.map_err(unusable)?).into(),
            own,
            own_lifetime,
            ca_lifetime,
            strict,
            takes_plain_rpc: settings.rpc_upgrade_mode,
        })
    }
}

fn read<T, E: Display>(
    key: &str,
    path: &Option<PathBuf>,
    parse: impl FnOnce(&Path) -> Result<T, E>,
) -> io::Result<T> {
    let path = path.as_ref().ok_or_else(|| io::Error::other(format!("tls.{key} is missing")))?;
    parse(path).map_err(|why| io::Error::other(format!("cannot use tls.{key} {path:?}: {why}")))
}

/// Never empty.
pub(super) fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, String> {
    let all = CertificateDer::pem_file_iter(path).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    match all.map_err(|error| error.to_string())? {
        none if none.is_empty() => Err("it holds no certificate in PEM".to_owned()),
        all => Ok(all),
    }
}

/// Checks who signed a server's certificate, and not its name. A server is known by its role, not
/// by its address, and the dialer checks that before it sends anything.
#[derive(Debug)]
struct SignedBy {
    roots: Arc<RootCertStore>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for SignedBy {
    fn verify_server_cert(
        &self,
        end_entity: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let (parsed, all) = (ParsedCertificate::try_from(end_entity)?, self.algorithms.all);
        verify_server_cert_signed_by_trust_anchor(&parsed, &self.roots, intermediates, now, all)?;
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
