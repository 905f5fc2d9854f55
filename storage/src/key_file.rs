//! The servers' key file, and the encryption of what is stored with it.
//!
//! An encrypted value is a byte that no MessagePack value starts with, a nonce, and AES-256-GCM-SIV.
//! The nonce is a keyed hash of the value, so a snapshot that is encoded twice has the same bytes.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use aws_lc_rs::aead::{AES_256_GCM_SIV, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use aws_lc_rs::hmac;
use base64::prelude::{BASE64_STANDARD, Engine};

const ENCRYPTED: u8 = 0xc1;
const MAX_FILE_BYTES: u64 = 4096;

#[derive(Debug, thiserror::Error)]
pub enum KeyFileError {
    #[error("the keyring's key_file {0}: {1}")]
    Unreadable(PathBuf, io::Error),
    #[error(
        "the keyring's key_file {0}: each line must hold 32 bytes in base64, and the file at most \
         {MAX_FILE_BYTES} bytes; make a key with `openssl rand -base64 32`"
    )]
    Malformed(PathBuf),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum MissingKey {
    #[error("it is encrypted, and this server has no key_file")]
    NoFile,
    #[error("this server's key_file is not the one that encrypts it")]
    OtherFile,
}

struct Key {
    bytes: [u8; 32],
    cipher: LessSafeKey,
    nonces: hmac::Key,
}

impl Key {
    fn new(bytes: [u8; 32]) -> Self {
        let derive = |purpose: &str| {
            hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &bytes), purpose.as_bytes())
        };
        let cipher = UnboundKey::new(&AES_256_GCM_SIV, derive("stored values").as_ref());
        Self {
            bytes,
            cipher: LessSafeKey::new(cipher.expect("a hash is as long as a key")),
            nonces: hmac::Key::new(hmac::HMAC_SHA256, derive("nonces").as_ref()),
        }
    }

    fn decrypt(&self, stored: &[u8]) -> Option<Vec<u8>> {
        let (nonce, data) = stored.get(1..)?.split_first_chunk::<NONCE_LEN>()?;
        let mut data = data.to_vec();
        let plain = self.cipher.open_in_place(Nonce::from(nonce), Aad::empty(), &mut data);
        let length = plain.ok()?.len();
        data.truncate(length);
        Some(data)
    }
}

/// The first key encrypts, and all decrypt. The default has none, and leaves values as they are.
#[derive(Clone, Default)]
pub struct KeyFile(Arc<[Key]>);

impl KeyFile {
    pub fn read(path: Option<&Path>) -> Result<Self, KeyFileError> {
        let Some(path) = path else { return Ok(Self::default()) };
        let text =
            File::open(path).and_then(|file| io::read_to_string(file.take(MAX_FILE_BYTES + 1)));
        let text = text.map_err(|error| KeyFileError::Unreadable(path.to_owned(), error))?;
        let keys = (text.trim_start_matches('\u{feff}').split_whitespace())
            .map(|key| BASE64_STANDARD.decode(key).ok()?.try_into().ok());
        let keys: Option<Vec<_>> = keys.collect();
        let keys = keys.filter(|keys| !keys.is_empty() && text.len() as u64 <= MAX_FILE_BYTES);
        keys.map(Self::from_iter).ok_or_else(|| KeyFileError::Malformed(path.to_owned()))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn keys(&self) -> impl Iterator<Item = &[u8; 32]> {
        self.0.iter().map(|key| &key.bytes)
    }

    /// Why something that is encrypted does not open.
    pub fn missing_key(&self) -> MissingKey {
        if self.is_empty() { MissingKey::NoFile } else { MissingKey::OtherFile }
    }

    pub(crate) fn encrypt(&self, mut value: Vec<u8>) -> Vec<u8> {
        let Some(key) = self.0.first() else { return value };
        let hash = hmac::sign(&key.nonces, &value);
        let nonce = hash.as_ref().first_chunk::<NONCE_LEN>().expect("a hash is longer");
        let sealed = key.cipher.seal_in_place_append_tag(nonce.into(), Aad::empty(), &mut value);
        sealed.expect("no value has 64 GiB");
        [&[ENCRYPTED], &nonce[..], &value].concat()
    }

    /// `None` if it is not encrypted.
    pub(crate) fn decrypt(&self, stored: &[u8]) -> Result<Option<Vec<u8>>, MissingKey> {
        let plain = || self.0.iter().find_map(|key| key.decrypt(stored)).ok_or(self.missing_key());
        is_encrypted(stored).then(plain).transpose()
    }
}

impl FromIterator<[u8; 32]> for KeyFile {
    fn from_iter<I: IntoIterator<Item = [u8; 32]>>(keys: I) -> Self {
        Self(keys.into_iter().map(Key::new).collect())
    }
}

pub(crate) fn is_encrypted(stored: &[u8]) -> bool {
    stored.first() == Some(&ENCRYPTED)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_is_read_as_people_save_it_and_nothing_else_is() {
        let directory = tempfile::tempdir().unwrap();
        let read = |text: String| {
            let path = directory.path().join("key");
            std::fs::write(&path, text).unwrap();
            KeyFile::read(Some(&path)).map(|file| Vec::from_iter(file.keys().copied()))
        };
        let [one, two] = [[1; 32], [2; 32]].map(|key| BASE64_STANDARD.encode(key));
        assert_eq!(read(format!("\u{feff}{one} \r\n\r\n{two}")).unwrap(), [[1; 32], [2; 32]]);
        for bad in [String::new(), format!("{one}\nAAAA"), format!("{one}\n").repeat(100)] {
            assert!(matches!(read(bad), Err(KeyFileError::Malformed(_))));
        }
    }

    #[test]
    fn any_key_of_the_file_decrypts_and_a_changed_value_does_not_open() {
        let file = |keys: &[u8]| KeyFile::from_iter(keys.iter().map(|byte| [*byte; 32]));
        let mut stored = file(&[1, 2]).encrypt(b"value".to_vec());
        assert_eq!(file(&[3, 1]).decrypt(&stored), Ok(Some(b"value".to_vec())));
        assert_eq!(file(&[2]).decrypt(&stored), Err(MissingKey::OtherFile));
        assert_eq!(file(&[]).decrypt(&stored), Err(MissingKey::NoFile));
        stored[14] ^= 1;
        assert!(file(&[1]).decrypt(&stored).is_err() && file(&[1]).decrypt(&stored[..5]).is_err());
    }
}
