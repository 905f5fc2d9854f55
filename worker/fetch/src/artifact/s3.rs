//! Objects in S3, or in a store that speaks its protocol.

use std::env;
use std::path::Path;

use drover_rpc::aws::{Credentials, Signer};
use url::Url;

use super::{Download, Mode};
use crate::Error;
use crate::http::{Headers, Response, decoded, with_retries};
use crate::tree::{Attributes, Tree};

const DEFAULT_REGION: &str = "us-east-1";

struct Location {
    /// It ends with a slash.
    bucket: Url,
    key: String,
    region: String,
}

impl Location {
    fn of(download: &Download) -> Result<Self, Error> {
        let (url, given) = (&download.source.url, download.source.option("region"));
        let (host, path) = (url.host_str().unwrap_or_default(), decoded(url.path()));
        let path = path.trim_start_matches('/');
        // `BUCKET.s3.REGION`, `BUCKET.s3-REGION`, or either without the bucket or the region.
        let labels = Vec::from_iter(host.strip_suffix(".amazonaws.com").unwrap_or("").split('.'));
        let service = labels.iter().rposition(|it| *it == "s3" || it.starts_with("s3-"));
        let named = service
            .and_then(|at| labels[at].strip_prefix("s3-").or(labels[at + 1..].last().copied()));
        let region = named.or(given).unwrap_or(DEFAULT_REGION).to_owned();
        let (bucket, key) = if url.scheme() == "s3" && service.is_none() {
            (format!("https://{host}.s3.{region}.amazonaws.com/"), path)
        } else {
            let scheme = if url.scheme() == "http" { "http" } else { "https" };
            let server =
                format!("{scheme}://{}", &url[url::Position::BeforeHost..url::Position::AfterPort]);
            match path.split_once('/').unwrap_or((path, "")) {
                _ if service.is_some_and(|at| at > 0) => (format!("{server}/"), path),
                (bucket, key) => (format!("{server}/{bucket}/"), key),
            }
        };
        let bucket = Url::parse(&bucket).map_err(Error::permanent)?;
        Ok(Self { bucket, key: key.to_owned(), region })
    }

    /// With no keys in the options or the agent's environment, the request is anonymous.
    fn get(
        &self,
        download: &Download,
        key: &str,
        query: &[(&str, &str)],
    ) -> Result<Response, Error> {
        let mut url = self.bucket.clone();
        url.set_path(&format!("{}{}", self.bucket.path(), Signer::encode_path(key)));
        url.set_query(Some(&*Signer::encode_query(query)).filter(|it| !it.is_empty()));
        let is_in_job = download.source.option("aws_access_key_id").is_some();
        let setting = |option, variable| match is_in_job {
            true => download.source.option(option).map(str::to_owned),
            false => env::var(variable).ok(),
        };
        let credentials =
            setting("aws_access_key_id", "AWS_ACCESS_KEY_ID").map(|key_id| Credentials {
                key_id,
                secret: setting("aws_access_key_secret", "AWS_SECRET_ACCESS_KEY")
                    .unwrap_or_default(),
                session_token: setting("aws_access_token", "AWS_SESSION_TOKEN"),
            });
        let signed = credentials.map(|credentials| {
            let host = &url[url::Position::BeforeHost..url::Position::AfterPort];
            let request = [host, url.path(), url.query().unwrap_or_default()];
            Signer { credentials, region: &self.region, service: "s3" }
                .get(request, jiff::Timestamp::now())
        });
        download.client.get(
            &url,
            &Headers::from_iter(signed.into_iter().flatten()),
            download.deadline,
        )
    }

    /// One page of the keys that begin with `prefix` and come after `after`.
    fn list(&self, download: &Download, prefix: &str, after: &str) -> Result<Vec<String>, Error> {
        let query = [
            ("encoding-type", "url"),
            ("list-type", "2"),
            ("prefix", prefix),
            ("start-after", after),
        ];
        let deadline = download.deadline;
        let ask = || self.get(download, "", &query)?.success(deadline)?.bytes(deadline);
        let listing = with_retries(deadline, ask)?;
        // The keys are URL-encoded, so they hold no markup.
        let listing = String::from_utf8_lossy(&listing);
        let keys = listing.split("<Key>").skip(1).filter_map(|rest| rest.split_once("</Key>"));
        Ok(keys.map(|(key, _)| decoded(&key.replace('+', " "))).collect())
    }
}

pub fn get(download: &Download) -> Result<Response, Error> {
    let (location, version) = (Location::of(download)?, download.source.option("version"));
    location.get(download, &location.key, &Vec::from_iter(version.map(|it| ("versionId", it))))
}

/// Copies the objects below the source's key. False if the key is that of one object.
pub fn copy_prefix(download: &Download, into: &Tree) -> Result<bool, Error> {
    let location = Location::of(download)?;
    let may_be_object = !location.key.is_empty() && !location.key.ends_with('/');
    let is_absent =
        || with_retries(download.deadline, || get(download)).map(|it| it.status() == 404);
    if may_be_object && (download.artifact.mode == Mode::File || !is_absent()?) {
        return Ok(false);
    }
    if download.source.option("checksum").is_some() {
        return Err(Error::permanent(
            "no one object has that key, so there is no checksum to check",
        ));
    }
    let prefix = if may_be_object { format!("{}/", location.key) } else { location.key.clone() };
    let (size, limits, mut after) =
        (download.size_limit(), download.unpack_limits(), String::new());
    while let keys = location.list(download, &prefix, &after)?
        && let Some(last) = keys.last()
    {
        limits.files.take(keys.len() as u64)?;
        let paths = keys.iter().filter_map(|key| Some((key, key.strip_prefix(&prefix)?)));
        for (key, path) in paths.filter(|(key, _)| !key.ends_with('/')) {
            let mut file = download.save(&size, || location.get(download, key, &[]))?;
            into.file(Path::new(path), &mut file, Attributes::FILE)?;
        }
        after.clone_from(last);
    }
    Ok(!after.is_empty())
}
