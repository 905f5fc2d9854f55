//! A hash that something is expected to have, written as `sha256:HEX`.

use std::fmt;
use std::io::{self, Read};
use std::str::FromStr;

use aws_lc_rs::digest::{Context, SHA1_FOR_LEGACY_USE_ONLY, SHA256, SHA512};
use md5::{Digest, Md5};
use serde::{Deserialize, Serialize};

use crate::Error;
use crate::bounds::Observed;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Algorithm {
    Md5,
    Sha1,
    Sha256,
    Sha512,
}

impl Algorithm {
    /// Each with its name and its length in bytes.
    const ALL: [(Self, &str, usize); 4] = [
        (Self::Md5, "md5", 16),
        (Self::Sha1, "sha1", 20),
        (Self::Sha256, "sha256", 32),
        (Self::Sha512, "sha512", 64),
    ];

    fn name(self) -> &'static str {
        Self::ALL[self as usize].1
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Checksum {
    algorithm: Algorithm,
    bytes: Vec<u8>,
}

impl Checksum {
    pub fn sha256(data: &[u8]) -> Self {
        let bytes = aws_lc_rs::digest::digest(&SHA256, data).as_ref().to_vec();
        Self { algorithm: Algorithm::Sha256, bytes }
    }

    pub fn hex(&self) -> String {
        hex::encode(&self.bytes)
    }

    /// Whether nobody can make two things that have it.
    pub(crate) fn is_strong(&self) -> bool {
        self.algorithm >= Algorithm::Sha256
    }

    /// Lets `consume` read, and then fails unless all of `from` has this hash.
    pub(crate) fn verify<T>(
        &self,
        from: impl Read,
        consume: impl FnOnce(&mut dyn Read) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let mut md5 = Md5::new();
        let mut sha = match self.algorithm {
            Algorithm::Md5 => None,
            Algorithm::Sha1 => Some(Context::new(&SHA1_FOR_LEGACY_USE_ONLY)),
            Algorithm::Sha256 => Some(Context::new(&SHA256)),
            Algorithm::Sha512 => Some(Context::new(&SHA512)),
        };
        let mut hashing = Observed::new(from, |bytes: &[u8]| {
            sha.as_mut().map_or_else(|| md5.update(bytes), |sha| sha.update(bytes));
            Ok(())
        });
        let consumed = consume(&mut hashing)?;
        io::copy(&mut hashing, &mut io::sink())?;
        let bytes = sha.map_or_else(|| md5.finalize().to_vec(), |it| it.finish().as_ref().to_vec());
        let found = Self { algorithm: self.algorithm, bytes };
        if found != *self {
            return Err(Error::permanent(format_args!("its checksum is {found}, and not {self}")));
        }
        Ok(consumed)
    }
}

impl FromStr for Checksum {
    type Err = Error;

    /// With no algorithm, the length tells which it is.
    fn from_str(text: &str) -> Result<Self, Error> {
        let (name, digits) = text.trim().split_once(':').unwrap_or(("", text.trim()));
        let checksum = hex::decode(digits).ok().and_then(|bytes| {
            let (algorithm, ..) = Algorithm::ALL.into_iter().find(|(_, known, length)| {
                *length == bytes.len() && (name.is_empty() || name.eq_ignore_ascii_case(known))
            })?;
            Some(Self { algorithm, bytes })
        });
        checksum.ok_or_else(|| Error::permanent(format_args!("{text:.150?} is not a checksum")))
    }
}

impl fmt::Display for Checksum {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.algorithm.name(), self.hex())
    }
}

impl TryFrom<String> for Checksum {
    type Error = Error;

    fn try_from(text: String) -> Result<Self, Error> {
        text.parse()
    }
}

impl From<Checksum> for String {
    fn from(checksum: Checksum) -> Self {
        checksum.to_string()
    }
}
