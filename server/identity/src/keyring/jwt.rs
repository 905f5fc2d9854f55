//! Identities as JSON Web Tokens.

use std::collections::HashMap;
use std::sync::Arc;

use aws_lc_rs::digest::{SHA256, digest};
use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::signature::RSA_PKCS1_SHA256;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use drover_model::{Bearer, Claims, KeyId, OWN_AUDIENCE, RootKey, Timestamp};
use drover_rpc::Error;
use drover_storage::State;
use jsonwebtoken::jwk::{Jwk, PublicKeyUse};
use jsonwebtoken::{DecodingKey, Header, Validation};
use serde::Serialize;

use super::RootKeys;
use super::key::OpenKey;

const MAX_TOKEN_BYTES: usize = 16 << 10;
/// The cache holds up to twice this many tokens, at about 300 bytes each.
const GENERATION: usize = 32 << 10;
/// More Ed25519 signatures than this would hold up the heartbeats that share the caller's thread.
const MAX_SIGNED_IN_PLACE: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Algorithm {
    /// For what only the servers check. It signs twenty times as fast.
    Ed25519,
    /// For all others, since every verifier knows it.
    Rs256,
}

impl Algorithm {
    pub const ALL: [Self; 2] = [Self::Rs256, Self::Ed25519];

    fn of(claims: &Claims) -> Self {
        if claims.aud == [OWN_AUDIENCE] && !claims.is_shown { Self::Ed25519 } else { Self::Rs256 }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Ed25519 => "EdDSA",
            Self::Rs256 => "RS256",
        }
    }

    /// A root key has two public keys, which need a name each, unless it `lacks_rsa`.
    pub fn key_name(self, key: KeyId, lacks_rsa: bool) -> String {
        match self {
            Self::Ed25519 if !lacks_rsa => format!("{key}.ed25519"),
            _ => key.to_string(),
        }
    }

    /// Whether the key set lists this part of the key. Some verifiers refuse a whole set for one
    /// Ed25519 key, so that is listed only where Nomad signed with it, before 1.7.
    pub fn is_published(self, key: &RootKey) -> bool {
        (self == Self::Ed25519) == key.rsa_public.is_empty()
    }

    pub fn public_key(self, key: &RootKey) -> &[u8] {
        match self {
            Self::Ed25519 => &key.ed25519_public,
            Self::Rs256 => &key.rsa_public,
        }
    }

    fn standard(self) -> jsonwebtoken::Algorithm {
        match self {
            Self::Ed25519 => jsonwebtoken::Algorithm::EdDSA,
            Self::Rs256 => jsonwebtoken::Algorithm::RS256,
        }
    }

    fn decoding_key(self, public_key: &[u8]) -> DecodingKey {
        match self {
            Self::Ed25519 => DecodingKey::from_ed_der(public_key),
            Self::Rs256 => DecodingKey::from_rsa_der(public_key),
        }
    }
}

/// What is kept of an identity whose signature is good.
#[derive(Debug, PartialEq)]
pub struct Verified {
    pub key: KeyId,
    pub bearer: Bearer,
    pub issued: Timestamp,
    pub expiry: Option<Timestamp>,
}

impl Verified {
    /// Whether it has not expired, and its key is still there.
    pub fn holds(&self, state: &State, now: Timestamp) -> bool {
        state.root_key(self.key).is_some() && self.expiry.is_none_or(|end| now < end)
    }

    /// Whether it is in the last third of its life, or its key has been retired.
    pub fn is_due(&self, state: &State, now: Timestamp) -> bool {
        let is_late = |end: Timestamp| (end - now).0 < (end - self.issued).0 / 3;
        self.expiry.is_some_and(is_late) || state.active_key().is_none_or(|key| key.id != self.key)
    }
}

/// Tokens by their SHA-256. One that goes unused for a whole generation is forgotten.
#[derive(Default)]
pub(super) struct Cache {
    young: HashMap<[u8; 32], Arc<Verified>>,
    old: HashMap<[u8; 32], Arc<Verified>>,
}

impl Cache {
    fn get(&mut self, hash: [u8; 32]) -> Option<Arc<Verified>> {
        if let Some(known) = self.young.get(&hash) {
            return Some(known.clone());
        }
        self.old.remove(&hash).inspect(|known| self.insert(hash, known.clone()))
    }

    fn insert(&mut self, hash: [u8; 32], verified: Arc<Verified>) {
        if self.young.len() >= GENERATION {
            self.old = std::mem::take(&mut self.young);
        }
        self.young.insert(hash, verified);
    }
}

impl RootKeys {
    /// Signs with the active key. Anything slow happens on another thread.
    pub async fn sign_all(&self, state: &State, all: Vec<Claims>) -> Result<Vec<String>, Error> {
        if all.is_empty() {
            return Ok(Vec::new());
        }
        let is_quick = all.len() <= MAX_SIGNED_IN_PLACE
            && all.iter().all(|claims| Algorithm::of(claims) == Algorithm::Ed25519);
        let (keys, key) = (self.clone(), self.active(state)?);
        let sign = move || all.into_iter().map(|claims| keys.sign_with(&key, claims)).collect();
        if is_quick {
            sign()
        } else {
            tokio::task::spawn_blocking(sign).await.map_err(Error::failed)?
        }
    }

    pub fn sign(&self, state: &State, claims: Claims) -> Result<String, Error> {
        self.sign_with(&*self.active(state)?, claims)
    }

    /// `jsonwebtoken::encode` would parse the private key again for each token.
    fn sign_with(&self, key: &OpenKey, claims: Claims) -> Result<String, Error> {
        let claims =
            Claims { iss: self.0.issuer.clone(), jti: KeyId::random().to_string(), ..claims };
        let algorithm = Algorithm::of(&claims);
        let kid = algorithm.key_name(key.id, key.rsa.is_none());
        let header = Header { kid: Some(kid), ..Header::new(algorithm.standard()) };
        let message = format!("{}.{}", encode(&header)?, encode(&claims)?);
        let signature = match algorithm {
            Algorithm::Ed25519 => BASE64.encode(key.ed25519.sign(message.as_bytes())),
            Algorithm::Rs256 => {
                let rsa = key.rsa.as_ref().ok_or_else(|| Error::failed("no RSA key is active"))?;
                let mut signature = vec![0; rsa.public_modulus_len()];
                rsa.sign(
                    &RSA_PKCS1_SHA256,
                    &SystemRandom::new(),
                    message.as_bytes(),
                    &mut signature,
                )
                .map_err(Error::failed)?;
                BASE64.encode(signature)
            }
        };
        Ok(format!("{message}.{signature}"))
    }

    /// `None` unless the token is an identity for the servers, which has not expired and whose key
    /// is still there. Its signature is checked only the first time.
    pub fn verify(&self, state: &State, token: &str, now: Timestamp) -> Option<Arc<Verified>> {
        if token.len() > MAX_TOKEN_BYTES || !token.contains('.') {
            return None;
        }
        let hash = digest(&SHA256, token.as_bytes()).as_ref().try_into().ok()?;
        let known = self.0.verified.lock().get(hash);
        let verified = known.or_else(|| {
            let verified = Arc::new(check(state, token)?);
            self.0.verified.lock().insert(hash, verified.clone());
            Some(verified)
        })?;
        verified.holds(state, now).then_some(verified)
    }
}

fn check(state: &State, token: &str) -> Option<Verified> {
    let header = jsonwebtoken::decode_header(token).ok()?;
    let key = state.root_key(header.kid?.split('.').next()?.parse().ok()?)?;
    let algorithm = Algorithm::ALL.into_iter().find(|known| known.standard() == header.alg)?;
    // The audience is checked below, and the expiry, which many identities lack, at each use.
    let mut signature_only = Validation::new(header.alg);
    signature_only.required_spec_claims.clear();
    (signature_only.validate_exp, signature_only.validate_aud) = (false, false);
    let public_key = algorithm.decoding_key(algorithm.public_key(key));
    let token = jsonwebtoken::decode(token, &public_key, &signature_only).ok()?;

    let claims = Some(token.claims).filter(Claims::are_for_servers)?;
    let (issued, expiry) = (Timestamp::from_unix_secs(claims.iat), claims.expiry());
    Some(Verified { key: key.id, bearer: claims.bearer?, issued, expiry })
}

fn encode(part: &impl Serialize) -> Result<String, Error> {
    Ok(BASE64.encode(serde_json::to_vec(part).map_err(Error::failed)?))
}

/// A public key as a JWKS lists it.
pub fn json_web_key(algorithm: &str, name: &str, key: &[u8]) -> Option<Jwk> {
    let algorithm = Algorithm::ALL.into_iter().find(|known| known.name() == algorithm)?;
    let key = algorithm.decoding_key(key);
    let mut jwk = Jwk::from_decoding_key(&key, Some(algorithm.standard())).ok()?;
    jwk.common.public_key_use = Some(PublicKeyUse::Signature);
    jwk.common.key_id = Some(name.to_owned());
    Some(jwk)
}
