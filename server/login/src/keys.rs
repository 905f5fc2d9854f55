//! The public keys that JWTs are checked with, and the CAs that a provider is checked with.

use aws_lc_rs::signature::{
    ECDSA_P256_SHA256_FIXED, ECDSA_P384_SHA384_FIXED, ED25519, ParsedPublicKey,
    RSA_PKCS1_2048_8192_SHA256, VerificationAlgorithm,
};
use jsonwebtoken::jwk::{Jwk, PublicKeyUse};
use jsonwebtoken::{AlgorithmFamily, DecodingKey};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, SubjectPublicKeyInfoDer};
use rustls::server::ParsedCertificate;
use serde::Deserialize;
use serde_json::Value;

/// A token that names no key is tried with each.
pub const MAX_KEYS: usize = 256;

pub struct Key {
    pub id: Option<String>,
    pub public: DecodingKey,
}

impl Key {
    /// Reads a public key, or a certificate that holds one.
    pub fn from_pem(pem: &str) -> Option<Self> {
        let der = SubjectPublicKeyInfoDer::from_pem_slice(clean(pem)).ok().or_else(|| {
            let certificate = CertificateDer::from_pem_slice(clean(pem)).ok()?;
            Some(ParsedCertificate::try_from(&certificate).ok()?.subject_public_key_info())
        })?;
        let suits = |algorithm: &'static dyn VerificationAlgorithm| {
            ParsedPublicKey::new(algorithm, &*der).is_ok()
        };
        let public = if suits(&RSA_PKCS1_2048_8192_SHA256) {
            DecodingKey::from_rsa_der(&der)
        } else if suits(&ECDSA_P256_SHA256_FIXED) || suits(&ECDSA_P384_SHA384_FIXED) {
            DecodingKey::from_ec_der(&der)
        } else {
            suits(&ED25519).then(|| DecodingKey::from_ed_der(&der))?
        };
        Some(Self { id: None, public })
    }

    fn from_jwk(jwk: Value) -> Option<Self> {
        let jwk: Jwk = serde_json::from_value(jwk).ok()?;
        let public = DecodingKey::from_jwk(&jwk).ok()?;
        let signs = jwk.common.public_key_use.is_none_or(|it| it == PublicKeyUse::Signature);
        // A symmetric key in a public list is known to everyone.
        let is_usable = signs && public.family() != AlgorithmFamily::Hmac;
        is_usable.then_some(Self { id: jwk.common.key_id, public })
    }
}

#[derive(Deserialize)]
pub struct KeySet {
    keys: Vec<Value>,
}

impl KeySet {
    /// A key of an unknown kind does not spoil the others.
    pub fn usable_keys(self) -> Vec<Key> {
        self.keys.into_iter().filter_map(Key::from_jwk).take(MAX_KEYS).collect()
    }
}

/// Each of `pems` must hold one certificate or more.
pub fn certificates(field: &str, pems: &[String]) -> Result<Vec<CertificateDer<'static>>, String> {
    let mut all = Vec::new();
    for pem in pems.iter().filter(|pem| !pem.is_empty()) {
        match CertificateDer::pem_slice_iter(clean(pem)).collect::<Result<Vec<_>, _>>() {
            Ok(found) if !found.is_empty() => all.extend(found),
            _ => return Err(format!("{field} holds no certificate in PEM")),
        }
    }
    Ok(all)
}

/// Without a byte order mark, or space around it.
pub fn clean(pem: &str) -> &[u8] {
    pem.trim_start_matches('\u{feff}').trim().as_bytes()
}
