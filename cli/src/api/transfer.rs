//! Files to and from the API, of any size.

use std::fs::File;
use std::io::{Read, Write};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use sha2::{Digest, Sha256};
use ureq::http::Method;

use super::{Reply, Request};

/// How long a server may work on a file in silence.
const PATIENCE: Duration = Duration::from_mins(30);

impl Request<'_> {
    /// Copies the answer, and fails unless it matches its `Digest` header.
    pub fn download(self, mut into: impl Write) -> Result<()> {
        let (head, body) = self.transfer(Method::GET, (), Some(PATIENCE))?.into_parts();
        let (mut body, mut hasher, mut chunk) = (body.into_reader(), Sha256::new(), [0; 64 << 10]);
        while let length @ 1.. = body.read(&mut chunk).context("the download broke off")? {
            hasher.update(&chunk[..length]);
            into.write_all(&chunk[..length])?;
        }
        let digest = format!("sha-256={}", BASE64_STANDARD.encode(hasher.finalize()));
        ensure!(
            head.headers.get("Digest").is_some_and(|promised| *promised == digest),
            "the download is damaged or cut off: it does not match its digest"
        );
        Ok(())
    }

    pub fn upload(self, file: File) -> Result<Reply> {
        Reply::read(self.transfer(Method::PUT, &file, Some(PATIENCE))?)
    }
}
