//! Client assertions (RFC 7523): JWTs by which the servers prove themselves to a provider.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use aws_lc_rs::digest::{SHA1_FOR_LEGACY_USE_ONLY, SHA256, digest};
use aws_lc_rs::hmac::{self, HMAC_SHA256, HMAC_SHA384, HMAC_SHA512};
use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::signature::{
    RSA_PKCS1_SHA256, RSA_PKCS1_SHA384, RSA_PKCS1_SHA512, RsaEncoding, RsaKeyPair,
};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use drover_identity::RootKeys;
use drover_model::{AssertionKey, AuthMethodConfig, ClientAssertion, KeySource, Timestamp};
use drover_rpc::Error;
use drover_storage::State;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use serde_json::json;

use crate::keys::clean;

const LIFETIME_SECS: i64 = 300;
const MAX_FILE_BYTES: u64 = 64 << 10;

enum Signer<'a> {
    ClientSecret(hmac::Algorithm),
    RootKey,
    PrivateKey(&'static dyn RsaEncoding, &'a AssertionKey),
}

impl<'a> Signer<'a> {
    fn of(assertion: &'a ClientAssertion) -> Result<Self, String> {
        use KeySource::*;
        let ClientAssertion { key_source, key_algorithm, private_key, .. } = assertion;
        Ok(match (key_source.known(), key_algorithm.as_str(), private_key) {
            (Some(ClientSecret), "HS256", None) => Self::ClientSecret(HMAC_SHA256),
            (Some(ClientSecret), "HS384", None) => Self::ClientSecret(HMAC_SHA384),
            (Some(ClientSecret), "HS512", None) => Self::ClientSecret(HMAC_SHA512),
            (Some(RootKey), "RS256", None) => Self::RootKey,
            (Some(PrivateKey), "RS256", Some(key)) => Self::PrivateKey(&RSA_PKCS1_SHA256, key),
            (Some(PrivateKey), "RS384", Some(key)) => Self::PrivateKey(&RSA_PKCS1_SHA384, key),
            (Some(PrivateKey), "RS512", Some(key)) => Self::PrivateKey(&RSA_PKCS1_SHA512, key),
            (None, ..) => {
                return Err("KeySource must be nomad, private_key or client_secret".into());
            }
            (Some(source), _, key) if (source == PrivateKey) != key.is_some() => {
                return Err("PrivateKey and the KeySource private_key need each other".into());
            }
            _ => return Err(format!("KeySource {key_source} cannot sign with {key_algorithm:?}")),
        })
    }
}

/// Reads no file, since only the server that leads at a login needs to have it.
pub fn check(config: &AuthMethodConfig) -> Result<(), String> {
    let Some(assertion) = &config.client_assertion else { return Ok(()) };
    if let Some(name) = ["alg", "kid"].iter().find(|it| assertion.extra_headers.contains_key(**it))
    {
        return Err(format!("ExtraHeaders may not set {name}"));
    }
    match Signer::of(assertion)? {
        Signer::ClientSecret(algorithm) if config.client_secret.0.len() < algorithm.tag_len() => {
            let (name, least) = (&assertion.key_algorithm, algorithm.tag_len());
            Err(format!("{name} needs an OIDCClientSecret of {least} bytes or more"))
        }
        Signer::PrivateKey(_, key) => check_key(key),
        Signer::ClientSecret(_) | Signer::RootKey => Ok(()),
    }
}

fn check_key(key: &AssertionKey) -> Result<(), String> {
    let AssertionKey { pem_key, pem_key_file, key_id_header, key_id, pem_cert, pem_cert_file } =
        key;
    let is_one = |fields: &[&String]| fields.iter().filter(|it| !it.is_empty()).count() == 1;
    let is_relative = |path: &String| !path.is_empty() && Path::new(path).is_relative();
    let headers: &[_] = if key_id.is_empty() { &["x5t", "x5t#S256"] } else { &["kid"] };
    if !is_one(&[&pem_key.0, pem_key_file]) {
        return Err("give one of PemKey and PemKeyFile".into());
    }
    if !is_one(&[key_id, pem_cert, pem_cert_file]) {
        return Err("give one of KeyID, PemCert and PemCertFile".into());
    }
    if is_relative(pem_key_file) || is_relative(pem_cert_file) {
        return Err("PemKeyFile and PemCertFile take absolute paths".into());
    }
    if !headers.contains(&key_id_header.as_str()) {
        return Err(format!("KeyIDHeader must here be {}", headers.join(" or ")));
    }
    if pem_key_file.is_empty() {
        key_pair(key)?;
    }
    if pem_cert_file.is_empty() {
        key_name(key)?;
    }
    Ok(())
}

/// `None` if the method has no assertion. It may read files.
pub fn sign(
    config: &AuthMethodConfig,
    keys: &RootKeys,
    state: &State,
) -> Result<Option<String>, Error> {
    let Some(assertion) = &config.client_assertion else { return Ok(None) };
    let failed = |why| Error::failed(format_args!("cannot make the client assertion: {why}"));
    let message = |key_name: Option<(&str, String)>| {
        let mut header = json!({ "typ": "JWT", "alg": assertion.key_algorithm });
        let extra = assertion.extra_headers.iter().map(|(name, it)| (name.as_str(), it.clone()));
        extra.chain(key_name).for_each(|(name, value)| header[name] = value.into());
        let (client, now) = (&config.client_id, Timestamp::now().unix_secs());
        let audience = match &assertion.audience[..] {
            [only] => json!(only),
            several => json!(several),
        };
        let claims = json!({
            "iss": client, "sub": client, "aud": audience,
            "iat": now, "nbf": now - 1, "exp": now + LIFETIME_SECS,
            "jti": BASE64.encode(rand::random::<[u8; 16]>()),
        });
        [header, claims].map(|part| BASE64.encode(part.to_string())).join(".")
    };
    let (message, signature) = match Signer::of(assertion).map_err(failed)? {
        Signer::ClientSecret(algorithm) => {
            let key = hmac::Key::new(algorithm, config.client_secret.0.as_bytes());
            let message = message(None);
            let signature = hmac::sign(&key, message.as_bytes());
            (message, signature.as_ref().to_vec())
        }
        Signer::RootKey => keys.with_active_rsa_key(state, |name, pair| {
            sign_rsa(pair, &RSA_PKCS1_SHA256, message(Some(("kid", name))))
        })?,
        Signer::PrivateKey(encoding, key) => {
            let name = (key.key_id_header.as_str(), key_name(key).map_err(failed)?);
            sign_rsa(&key_pair(key).map_err(failed)?, encoding, message(Some(name)))?
        }
    };
    Ok(Some(format!("{message}.{}", BASE64.encode(signature))))
}

/// `jsonwebtoken` signs only with keys in PKCS #1, which a root key is not.
fn sign_rsa(
    pair: &RsaKeyPair,
    encoding: &'static dyn RsaEncoding,
    message: String,
) -> Result<(String, Vec<u8>), Error> {
    let mut signature = vec![0; pair.public_modulus_len()];
    pair.sign(encoding, &SystemRandom::new(), message.as_bytes(), &mut signature)
        .map_err(Error::failed)?;
    Ok((message, signature))
}

fn key_pair(key: &AssertionKey) -> Result<RsaKeyPair, String> {
    let pem = given_or_read(&key.pem_key.0, &key.pem_key_file)?;
    let pair = match PrivateKeyDer::from_pem_slice(clean(&pem)) {
        Ok(PrivateKeyDer::Pkcs1(der)) => RsaKeyPair::from_der(der.secret_pkcs1_der()).ok(),
        Ok(PrivateKeyDer::Pkcs8(der)) => RsaKeyPair::from_pkcs8(der.secret_pkcs8_der()).ok(),
        _ => None,
    };
    pair.ok_or_else(|| "the private key is no RSA key of 2048 bits or more in PEM".to_owned())
}

/// The key's ID, or else the thumbprint of its certificate.
fn key_name(key: &AssertionKey) -> Result<String, String> {
    if !key.key_id.is_empty() {
        return Ok(key.key_id.clone());
    }
    let pem = given_or_read(&key.pem_cert, &key.pem_cert_file)?;
    let certificate = CertificateDer::from_pem_slice(clean(&pem))
        .map_err(|_| "the key's certificate is not one in PEM".to_owned())?;
    let hash = if key.key_id_header == "x5t" { &SHA1_FOR_LEGACY_USE_ONLY } else { &SHA256 };
    Ok(BASE64.encode(digest(hash, &certificate)))
}

fn given_or_read(given: &str, path: &str) -> Result<String, String> {
    let mut text = given.to_owned();
    if !path.is_empty() {
        // Opening a pipe would block for good, and every login waits for these threads.
        let file = if Path::new(path).is_file() { File::open(path).ok() } else { None };
        file.and_then(|file| file.take(MAX_FILE_BYTES).read_to_string(&mut text).ok())
            .ok_or_else(|| format!("the leader cannot read the file {path}"))?;
    }
    Ok(text)
}
