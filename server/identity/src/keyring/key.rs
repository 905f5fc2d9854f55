//! One root key's private part: an AES key, an Ed25519 seed and an RSA key, in that order.

use std::path::Path;

use aws_lc_rs::aead::{AES_256_GCM, Aad, NONCE_LEN, Nonce, RandomizedNonceKey};
use aws_lc_rs::encoding::AsDer;
use aws_lc_rs::rsa::KeySize;
use aws_lc_rs::signature::{Ed25519KeyPair, KeyPair, RsaKeyPair};
use base64::prelude::{BASE64_STANDARD, Engine};
use drover_model::{KeyId, KeySecret, RootKey};
use drover_rpc::Error;

const KEY_BYTES: usize = 32;

/// AES-256-GCM, with the nonce in front of what it seals.
pub struct Cipher(RandomizedNonceKey);

impl Cipher {
    pub fn new(key: &[u8]) -> Option<Self> {
        RandomizedNonceKey::new(&AES_256_GCM, key).ok().map(Self)
    }

    pub fn from_file(path: &Path) -> Result<Self, Error> {
        let unusable = |why: &dyn std::fmt::Display| {
            Error::invalid(format_args!("the keyring's key_file {}: {why}", path.display()))
        };
        let text = std::fs::read_to_string(path).map_err(|error| unusable(&error))?;
        BASE64_STANDARD.decode(text.trim()).ok().and_then(|key| Self::new(&key)).ok_or_else(|| {
            unusable(&"it must hold 32 bytes in base64; make them with `openssl rand -base64 32`")
        })
    }

    pub fn seal(&self, context: &[u8], mut data: Vec<u8>) -> Result<Vec<u8>, Error> {
        let nonce = self.0.seal_in_place_append_tag(Aad::from(context), &mut data);
        Ok([nonce.map_err(Error::failed)?.as_ref(), &data[..]].concat())
    }

    pub fn open(&self, context: &[u8], sealed: &[u8]) -> Option<Vec<u8>> {
        let (nonce, data) = sealed.split_first_chunk::<NONCE_LEN>()?;
        let mut data = data.to_vec();
        let plain = self.0.open_in_place(Nonce::from(nonce), Aad::from(context), &mut data);
        plain.ok().map(|plain| plain.to_vec())
    }
}

pub(super) struct OpenKey {
    pub id: KeyId,
    pub cipher: Cipher,
    pub ed25519: Ed25519KeyPair,
    /// `None` in a key that Nomad made before 1.7.
    pub rsa: Option<RsaKeyPair>,
}

impl OpenKey {
    pub fn new(key: &RootKey, wrapper: Option<&Cipher>) -> Result<Self, Error> {
        let (id, KeySecret { bytes, wrapped }) = (key.id, &key.secret);
        let unusable = |why| Error::failed(format_args!("cannot use root key {id}: {why}"));
        let bytes = match wrapper {
            _ if !wrapped => bytes.to_vec(),
            None => return Err(unusable("it is encrypted, and this server has no key_file")),
            Some(wrapper) => (wrapper.open(id.to_string().as_bytes(), bytes)).ok_or_else(|| {
                unusable("this server's key_file is not the one that encrypts it")
            })?,
        };
        Self::parse(id, &bytes).ok_or_else(|| unusable("it is damaged"))
    }

    fn parse(id: KeyId, bytes: &[u8]) -> Option<Self> {
        let (aes, rest) = bytes.split_at_checked(KEY_BYTES)?;
        let (seed, rsa) = rest.split_at_checked(KEY_BYTES)?;
        Some(Self {
            id,
            cipher: Cipher::new(aes)?,
            ed25519: Ed25519KeyPair::from_seed_unchecked(seed).ok()?,
            rsa: if rsa.is_empty() { None } else { Some(RsaKeyPair::from_pkcs8(rsa).ok()?) },
        })
    }
}

/// Finding the primes takes a tenth of a second or so.
pub(super) fn generate(wrapper: Option<&Cipher>) -> Result<RootKey, Error> {
    let rsa = RsaKeyPair::generate(KeySize::Rsa2048).map_err(Error::failed)?;
    assemble(KeyId::random(), &random_key()?, Some(rsa), wrapper)
}

/// Gives the signing keys an AES key of their own.
pub(super) fn assemble(
    id: KeyId,
    seed: &[u8; KEY_BYTES],
    rsa: Option<RsaKeyPair>,
    wrapper: Option<&Cipher>,
) -> Result<RootKey, Error> {
    let mut bytes = [random_key()?, *seed].concat();
    if let Some(rsa) = &rsa {
        bytes.extend_from_slice(rsa.as_der().map_err(Error::failed)?.as_ref());
    }
    let open = OpenKey::parse(id, &bytes).ok_or_else(|| Error::failed("cannot make a root key"))?;
    let bytes = match wrapper {
        Some(wrapper) => wrapper.seal(id.to_string().as_bytes(), bytes)?,
        None => bytes,
    };
    Ok(RootKey {
        id,
        secret: KeySecret { bytes: bytes.into(), wrapped: wrapper.is_some() },
        rsa_public: rsa.map(|rsa| rsa.public_key().as_ref().to_vec()).unwrap_or_default().into(),
        ed25519_public: open.ed25519.public_key().as_ref().to_vec().into(),
        ..RootKey::default()
    })
}

fn random_key() -> Result<[u8; KEY_BYTES], Error> {
    let mut key = [0; KEY_BYTES];
    aws_lc_rs::rand::fill(&mut key).map_err(Error::failed)?;
    Ok(key)
}
