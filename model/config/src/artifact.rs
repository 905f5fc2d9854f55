//! The `client { artifact }` block. As in Nomad, 0 turns a limit off.

use std::time::Duration;

use super::limits::timeout;
use super::read::Setting::Set;
use super::read::{Field, Outcome, Section, Unused};
use super::settings::field;
use crate::hcl1::Value;

/// A size, written as `100GB` or `512MiB`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ByteSize(pub u64);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ArtifactConfig {
    pub http_read_timeout: Duration,
    pub git_timeout: Duration,
    pub s3_timeout: Duration,
    /// Of any download, by git and S3 too.
    pub http_max_size: ByteSize,
    pub decompression_size_limit: ByteSize,
    pub decompression_file_count_limit: u64,
}

impl Default for ArtifactConfig {
    fn default() -> Self {
        let (time, size) = (Duration::from_mins(30), ByteSize(100_000_000_000));
        Self {
            http_read_timeout: time,
            git_timeout: time,
            s3_timeout: time,
            http_max_size: size,
            decompression_size_limit: size,
            decompression_file_count_limit: 4096,
        }
    }
}

pub(super) const ARTIFACT: Section = Section {
    honoured: &[
        field!(client.artifact / http_read_timeout, timeout),
        field!(client.artifact / git_timeout, timeout),
        field!(client.artifact / s3_timeout, timeout),
        field!(client.artifact / http_max_size, size),
        field!(client.artifact / decompression_size_limit, size),
        field!(client.artifact / decompression_file_count_limit, count),
    ],
    unused: Unused::Keys(
        "disable_artifact_inspection disable_filesystem_isolation filesystem_isolation_extra_paths
         gcs_timeout hg_timeout set_environment_variables",
    ),
};

fn count(most: &mut u64, value: &Value) -> Outcome {
    most.absorb(value)?;
    *most = Some(*most).filter(|most| *most > 0).unwrap_or(u64::MAX);
    Ok(())
}

fn size(most: &mut ByteSize, value: &Value) -> Outcome {
    let mut text = String::new();
    text.absorb(value)?;
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let unit = unit.to_ascii_lowercase();
    let unit = unit.trim_end_matches('b');
    let (prefix, base) = unit.strip_suffix('i').map_or((unit, 1000_f64), |prefix| (prefix, 1024.0));
    let power = ["", "k", "m", "g", "t"].into_iter().zip(0..).find(|(known, _)| *known == prefix);
    let number = number.trim().parse::<f64>().ok().filter(|number| *number >= 0.0);
    let (number, (_, power)) = number.zip(power).ok_or(r#"must be a size, such as "100GB""#)?;
    most.0 = Some((number * base.powi(power)) as u64).filter(|it| *it > 0).unwrap_or(u64::MAX);
    Ok(())
}
