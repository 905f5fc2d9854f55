//! Finding the one thing that the start of an ID names.

use anyhow::{Result, bail, ensure};
use drover_model::{Job, JobId, Namespace};
use drover_rpc::methods::job::JobStub;
use serde_json::Value;
use ureq::http::StatusCode;

use crate::api::{Api, Reply, Request, has_status};
use crate::terminal::escape;

/// How many candidates an error lists.
const MAX_LISTED: usize = 10;
const UUID_LENGTH: usize = 36;

/// A kind of thing that the API lists.
pub struct Kind {
    pub noun: &'static str,
    pub list: &'static [&'static str],
    /// The field that holds the ID or the name.
    pub key: &'static str,
    /// A field that helps to tell candidates apart.
    pub label: &'static str,
    /// The command that shows them.
    pub lister: &'static str,
}

impl Kind {
    /// The whole UUID that starts with `prefix`.
    pub fn id(&self, api: &Api, prefix: &str) -> Result<String> {
        let prefix = uuid_prefix(prefix, &self.advice())?;
        // So a token that cannot list still works.
        if prefix.len() == UUID_LENGTH {
            return Ok(prefix);
        }
        // No two namespaces share a UUID.
        self.complete(&api.or_namespace(Namespace::ALL), &prefix, whole_bytes(&prefix))
    }

    /// The whole name that starts with `prefix`.
    pub fn name(&self, api: &Api, prefix: &str) -> Result<String> {
        self.complete(api, prefix, prefix)
    }

    /// The thing whose UUID starts with `prefix`, from the route named by the noun.
    pub fn read(&self, api: &Api, prefix: &str) -> Result<Reply> {
        let id = self.id(api, prefix)?;
        let found = api.at(&[self.noun, &id]).find()?;
        self.only(Vec::from_iter(found), prefix, |_| String::new())
    }

    fn complete(&self, api: &Api, prefix: &str, sent: &str) -> Result<String> {
        let field = |item: &Value, name: &str| item[name].as_str().unwrap_or_default().to_owned();
        let listed: Vec<Value> = api.at(self.list).with("prefix", sent).get()?;
        let found = matching(listed, prefix, |item| field(item, self.key));
        let describe = |item: &_| format!("{}  {}", field(item, self.key), field(item, self.label));
        Ok(field(&self.only(found, prefix, describe)?, self.key))
    }

    pub fn only<T>(
        &self,
        mut found: Vec<T>,
        prefix: &str,
        describe: impl Fn(&T) -> String,
    ) -> Result<T> {
        let noun = self.noun;
        match found.len() {
            0 => bail!("no {noun} has an ID that starts with {prefix:?}; {}", self.advice()),
            1 => Ok(found.remove(0)),
            count => {
                let line = |item| format!("\n  {}", escape(describe(item).trim_end(), &[]));
                let listed: String = found.iter().take(MAX_LISTED).map(line).collect();
                let rest = if count > MAX_LISTED { "\n  ..." } else { "" };
                let nouns =
                    noun.strip_suffix("cy").map_or(format!("{noun}s"), |it| format!("{it}cies"));
                bail!("{count} {nouns} match {prefix:?}; name one of them:{listed}{rest}")
            }
        }
    }

    fn advice(&self) -> String {
        format!("`drover {}` lists them", self.lister)
    }
}

/// Those whose key starts with `prefix`. A whole key wins over longer ones.
pub fn matching<T>(mut items: Vec<T>, prefix: &str, key: impl Fn(&T) -> String) -> Vec<T> {
    let is_whole = items.iter().any(|item| key(item) == prefix);
    items.retain(|item| if is_whole { key(item) == prefix } else { key(item).starts_with(prefix) });
    items
}

const JOBS: Kind = Kind {
    noun: "job",
    list: &["jobs"],
    key: "ID",
    label: "Namespace",
    lister: "job status -namespace '*'",
};

/// A job, and a client for its namespace.
pub struct FoundJob {
    pub api: Api,
    pub id: JobId,
}

impl FoundJob {
    pub fn new(api: &Api, job: &JobStub) -> Self {
        Self { api: api.clone().in_namespace(&job.namespace), id: job.id.clone() }
    }

    /// A request for something under `/v1/job/ID`.
    pub fn at(&self, path: &[&str]) -> Request<'_> {
        self.api.at(&[&["job", &*self.id], path].concat())
    }

    pub fn get(&self) -> Result<Job> {
        self.at(&[]).get()
    }

    /// The jobs that it has launched or dispatched, and that are not yet collected.
    pub fn children(&self) -> Result<Vec<JobStub>> {
        let list = self.api.at(&["jobs"]).with("prefix", format_args!("{}/", self.id));
        let mut children: Vec<JobStub> = list.get()?;
        children.retain(|job| job.parent_id == self.id);
        Ok(children)
    }
}

/// A parent wins over the jobs that it has launched.
pub fn job(api: &Api, prefix: &str) -> Result<FoundJob> {
    ensure!(!prefix.is_empty(), "the job ID is empty; {}", JOBS.advice());
    let jobs = match api.at(JOBS.list).with("prefix", prefix).get::<Vec<JobStub>>() {
        // A token that cannot list jobs may still act on one.
        Err(error) if has_status(&error, StatusCode::FORBIDDEN) => {
            return Ok(FoundJob { api: api.clone(), id: prefix.into() });
        }
        listed => listed?,
    };
    let mut jobs = matching(jobs, prefix, |job| job.id.to_string());
    if jobs.iter().any(|job| job.parent_id.is_empty()) {
        jobs.retain(|job| job.parent_id.is_empty());
    }
    let describe = |job: &JobStub| format!("{} in namespace {}", job.id, job.namespace);
    Ok(FoundJob::new(api, &JOBS.only(jobs, prefix, describe)?))
}

fn uuid_prefix(text: &str, advice: &str) -> Result<String> {
    let fits = (1..=UUID_LENGTH).contains(&text.len())
        && text.chars().enumerate().all(|(position, c)| match position {
            8 | 13 | 18 | 23 => c == '-',
            _ => c.is_ascii_hexdigit(),
        });
    ensure!(fits, "{text:?} is not the start of an ID; {advice}");
    Ok(text.to_ascii_lowercase())
}

/// The API takes an even number of hexadecimal digits.
fn whole_bytes(prefix: &str) -> &str {
    let digits = prefix.bytes().filter(u8::is_ascii_hexdigit).count();
    prefix[..prefix.len() - digits % 2].trim_end_matches('-')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_prefix_is_sent_in_whole_bytes() {
        for (given, sent) in [
            ("A", Some("")),
            ("abc", Some("ab")),
            ("39da8a99-", Some("39da8a99")),
            ("39da8a99-d", Some("39da8a99")),
            ("39da8a99-d4", Some("39da8a99-d4")),
            ("", None),
            ("web", None),
            ("a-", None),
            ("é", None),
        ] {
            let prefix = uuid_prefix(given, "").ok();
            assert_eq!(prefix.as_deref().map(whole_bytes), sent, "{given}");
        }
    }
}
