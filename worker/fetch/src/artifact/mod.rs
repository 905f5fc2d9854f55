//! A task's artifacts. Each is fetched, checked and unpacked in a private directory, and only then
//! copied to where the task can reach it.

mod archive;
mod git;
mod install;
mod s3;
mod source;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Seek};
use std::path::{Path, PathBuf};

use drover_config::ArtifactConfig;
use url::Url;

use self::archive::Format;
use self::source::{Protocol, Source};
use crate::bounds::Quota;
use crate::checksum::Checksum;
use crate::http::{Client, Headers, Response, Trust, with_retries};
use crate::tree::{Attributes, Tree, relative};
use crate::untar::Limits;
use crate::{Deadline, Error, Owner};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Mode {
    /// The destination is a directory, and a single file keeps its name in it.
    #[default]
    Any,
    /// The destination is the file itself.
    File,
    Directory,
}

/// An `artifact` block, with its variables filled in.
#[derive(Default)]
pub struct Artifact {
    pub source: String,
    pub options: BTreeMap<String, String>,
    pub headers: BTreeMap<String, String>,
    pub mode: Mode,
    /// Skips the check of the server's certificate.
    pub insecure: bool,
    /// Relative to the root that it is fetched into.
    pub destination: PathBuf,
    pub owner: Option<Owner>,
}

impl Artifact {
    /// `staging` is an empty directory that no task can reach. Nothing is written outside it and
    /// the destination. When this returns, the files are durable.
    pub fn fetch(
        &self,
        config: &ArtifactConfig,
        (root, staging): (&Path, &Path),
        deadline: &Deadline,
    ) -> Result<(), Error> {
        let source = Source::parse(&self.source, &self.options)?;
        let deadline = &deadline.within(match source.protocol {
            Protocol::Http => config.http_read_timeout,
            Protocol::Git => config.git_timeout,
            Protocol::S3 => config.s3_timeout,
        });
        let trust = if self.insecure { Trust::Anyone } else { Trust::System };
        let (client, content) = (Client::new(trust), staging.join("content"));
        let download =
            Download { artifact: self, source: &source, config, deadline, client, staging };
        let fetch = || {
            download.stage(&content)?;
            let tree = Tree::open_shared(root, self.owner)?;
            install::install(self, (&content, &source.subdirectory), &tree, deadline)?;
            tree.sync()
        };
        fetch().map_err(|error| error.about(format_args!("cannot fetch {source}")))
    }
}

struct Download<'a> {
    artifact: &'a Artifact,
    source: &'a Source,
    config: &'a ArtifactConfig,
    deadline: &'a Deadline,
    client: Client,
    staging: &'a Path,
}

impl Download<'_> {
    fn stage(&self, content: &Path) -> Result<(), Error> {
        let source = self.source;
        if source.protocol == Protocol::Git {
            return git::clone(self, content);
        }
        fs::create_dir(content)?;
        let into = Tree::open(content)?;
        if source.protocol == Protocol::S3 && s3::copy_prefix(self, &into)? {
            return Ok(());
        }
        let mut file = self.save(&self.size_limit(), || match source.protocol {
            Protocol::S3 => s3::get(self),
            _ => self.get(&source.url),
        })?;
        if let Some(checksum) = self.checksum()? {
            checksum.verify(&file, |_| Ok(()))?;
            file.rewind()?;
        }
        let name = source.option("filename").map_or_else(|| source.file_name(), str::to_owned);
        match Format::of(source.option("archive"), &source.file_name())? {
            Some(format) => format.unpack(file, &name, &into, &self.unpack_limits()),
            None if self.artifact.mode == Mode::Directory => {
                Err(Error::permanent("it is a single file, and the mode is \"dir\""))
            }
            None if relative(Path::new(&name))?.file_name().is_none() => {
                let name = self
                    .artifact
                    .destination
                    .file_name()
                    .filter(|_| self.artifact.mode == Mode::File);
                let nameless =
                    || Error::permanent("its URL names no file: set the option \"filename\"");
                into.file(Path::new(name.ok_or_else(nameless)?), &mut file, Attributes::FILE)
                    .map(drop)
            }
            None => into.file(Path::new(&name), &mut file, Attributes::FILE).map(drop),
        }
    }

    /// Downloads into a file with no name, from the start again after a transient failure.
    fn save(&self, size: &Quota, ask: impl Fn() -> Result<Response, Error>) -> Result<File, Error> {
        with_retries(self.deadline, || {
            let mut file = tempfile::tempfile_in(self.staging)?;
            io::copy(
                &mut size.reader(ask()?.success(self.deadline)?.body(), self.deadline),
                &mut file,
            )?;
            file.rewind()?;
            Ok(file)
        })
    }

    fn get(&self, url: &Url) -> Result<Response, Error> {
        let headers = self.artifact.headers.clone().into_iter();
        let is_own = url.origin() == self.source.url.origin();
        self.client.get(url, &Headers::from_iter(headers.filter(|_| is_own)), self.deadline)
    }

    fn checksum(&self) -> Result<Option<Checksum>, Error> {
        let Some(given) = self.source.option("checksum") else { return Ok(None) };
        let Some(list) = given.strip_prefix("file:") else { return given.parse().map(Some) };
        let url =
            Url::parse(list).map_err(|why| Error::permanent(why).about("the checksum's URL"))?;
        let read = || self.get(&url)?.success(self.deadline)?.bytes(self.deadline);
        let (list, name) = (with_retries(self.deadline, read)?, self.source.file_name());
        let found = String::from_utf8_lossy(&list).lines().find_map(|line| listed(line, &name));
        found
            .map(Some)
            .ok_or_else(|| Error::permanent(format_args!("no checksum is listed for {name:?}")))
    }

    fn size_limit(&self) -> Quota {
        Quota::new(self.config.http_max_size.0, "bytes, the limit in artifact.http_max_size")
    }

    fn unpack_limits(&self) -> Limits<'_> {
        let ArtifactConfig {
            decompression_size_limit: size,
            decompression_file_count_limit: count,
            ..
        } = self.config;
        Limits {
            bytes: Quota::new(size.0, "bytes, the limit in artifact.decompression_size_limit"),
            files: Quota::new(
                *count,
                "files, the limit in artifact.decompression_file_count_limit",
            ),
            deadline: self.deadline,
        }
    }
}

/// Reads `HEX  NAME`, `SHA256 (NAME) = HEX`, or a lone `HEX`.
fn listed(line: &str, wanted: &str) -> Option<Checksum> {
    let (digits, name) = match *Vec::from_iter(line.split_whitespace()) {
        [digits] => (digits, wanted),
        [digits, name] => (digits, name.trim_start_matches('*')),
        [_, name, "=", digits] => (digits, name.trim_matches(['(', ')'])),
        _ => return None,
    };
    (name.rsplit('/').next() == Some(wanted)).then(|| digits.parse().ok())?
}
