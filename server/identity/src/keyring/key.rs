//! One root key's private part: an AES key, an Ed25519 seed and an RSA key, in that order.

use aws_lc_rs::aead::{AES_256_GCM, Aad, NONCE_LEN, Nonce, RandomizedNonceKey};
use aws_lc_rs::encoding::AsDer;
use aws_lc_rs::rsa::KeySize;
use aws_lc_rs::signature::{Ed25519KeyPair, KeyPair, RsaKeyPair};
use drover_model::{KeyId, KeySecret, RootKey};
use drover_rpc::Error;
use drover_storage::KeyFile;

const KEY_BYTES: usize = 32;

/// AES-256-GCM, with the nonce in front of what it seals.
pub struct Cipher(RandomizedNonceKey);

impl Cipher {
    pub fn new(key: &[u8]) -> Option<Self> {
        RandomizedNonceKey::new(&AES_256_GCM, key).ok().map(Self)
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
    pub fn new(key: &RootKey, file: &KeyFile) -> Result<Self, Error> {
        let (bytes, _) = unwrap(key, file)?;
        Self::parse(key.id, &bytes).ok_or_else(|| unusable(key.id, "it is damaged"))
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

fn unusable(id: KeyId, why: impl std::fmt::Display) -> Error {
    Error::failed(format_args!("cannot use root key {id}: {why}"))
}

fn wrappers(file: &KeyFile) -> impl Iterator<Item = Cipher> {
    file.keys().filter_map(|key| Cipher::new(key))
}

fn wrap(id: KeyId, bytes: Vec<u8>, file: &KeyFile) -> Result<KeySecret, Error> {
    let bytes = match wrappers(file).next() {
        Some(wrapper) => wrapper.seal(id.to_string().as_bytes(), bytes)?,
        None => bytes,
    };
    Ok(KeySecret { bytes: bytes.into(), wrapped: !file.is_empty() })
}

/// The private part, and the line of the file that encrypts it, from 0.
pub(super) fn unwrap(key: &RootKey, file: &KeyFile) -> Result<(Vec<u8>, Option<usize>), Error> {
    let (id, KeySecret { bytes, wrapped }) = (key.id, &key.secret);
    if !wrapped {
        return Ok((bytes.to_vec(), None));
    }
    let opened = wrappers(file).enumerate().find_map(|(line, wrapper)| {
        Some((wrapper.open(id.to_string().as_bytes(), bytes)?, Some(line)))
    });
    opened.ok_or_else(|| unusable(id, file.missing_key()))
}

/// The private part under the file's first key. `None` if it is so already.
pub(super) fn rewrap(key: &RootKey, file: &KeyFile) -> Result<Option<KeySecret>, Error> {
    let (bytes, line) = unwrap(key, file)?;
    let is_current = line == Some(0) || file.is_empty();
    (!is_current).then(|| wrap(key.id, bytes, file)).transpose()
}

/// Finding the primes takes a tenth of a second or so.
pub(super) fn generate(file: &KeyFile) -> Result<RootKey, Error> {
    let rsa = RsaKeyPair::generate(KeySize::Rsa2048).map_err(Error::failed)?;
    assemble(KeyId::random(), &random_key()?, Some(rsa), file)
}

/// Gives the signing keys an AES key of their own.
pub(super) fn assemble(
    id: KeyId,
    seed: &[u8; KEY_BYTES],
    rsa: Option<RsaKeyPair>,
    file: &KeyFile,
) -> Result<RootKey, Error> {
    let mut bytes = [random_key()?, *seed].concat();
    if let Some(rsa) = &rsa {
        bytes.extend_from_slice(rsa.as_der().map_err(Error::failed)?.as_ref());
    }
    let open = OpenKey::parse(id, &bytes).ok_or_else(|| Error::failed("cannot make a root key"))?;
    Ok(RootKey {
        id,
        secret: wrap(id, bytes, file)?,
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
