//! Finding the one thing that the start of an ID names.

use anyhow::{Result, bail, ensure};
use drover_rpc::methods::alloc::AllocStub;
use drover_rpc::methods::job::JobStub;
use drover_rpc::methods::node::NodeStub;

use crate::api::Api;
use crate::terminal::escape;

/// How many candidates an error lists.
const MAX_LISTED: usize = 10;

/// A whole ID wins over longer ones that start with it.
pub fn job(api: &Api, prefix: &str) -> Result<JobStub> {
    ensure!(!prefix.is_empty(), "the job ID is empty; `drover job status` lists the jobs");
    let mut jobs: Vec<JobStub> = api.at(&["jobs"]).with("prefix", prefix).get()?;
    if jobs.iter().any(|job| *job.id == *prefix) {
        jobs.retain(|job| *job.id == *prefix);
    }
    let describe = |job: &JobStub| format!("{} in namespace {}", job.id, job.namespace);
    only(jobs, "job", prefix, describe, "`drover job status -namespace '*'` lists the jobs")
}

pub fn node(api: &Api, prefix: &str) -> Result<NodeStub> {
    let advice = "`drover node status` lists the nodes";
    let prefix = &uuid_prefix(prefix, advice)?;
    let mut nodes: Vec<NodeStub> = api.at(&["nodes"]).with("prefix", whole_bytes(prefix)).get()?;
    nodes.retain(|node| node.id.to_string().starts_with(prefix));
    only(nodes, "node", prefix, |node| format!("{}  {}", node.id, node.name), advice)
}

pub fn alloc(api: &Api, prefix: &str) -> Result<AllocStub> {
    let advice = "`drover job status JOB` lists a job's allocations";
    let prefix = &uuid_prefix(prefix, advice)?;
    let request = api.at(&["allocations"]).with("prefix", whole_bytes(prefix));
    let mut allocs: Vec<AllocStub> = request.get()?;
    allocs.retain(|alloc| alloc.id.to_string().starts_with(prefix));
    only(allocs, "allocation", prefix, |alloc| format!("{}  {}", alloc.id, alloc.name), advice)
}

fn uuid_prefix(text: &str, advice: &str) -> Result<String> {
    let fits = (1..=36).contains(&text.len())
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

fn only<T>(
    mut found: Vec<T>,
    noun: &str,
    prefix: &str,
    describe: impl Fn(&T) -> String,
    advice: &str,
) -> Result<T> {
    match found.len() {
        0 => bail!("no {noun} has an ID that starts with {prefix:?}; {advice}"),
        1 => Ok(found.remove(0)),
        count => {
            let line = |item| format!("\n  {}", escape(&describe(item), &[]));
            let listed: String = found.iter().take(MAX_LISTED).map(line).collect();
            let rest = if count > MAX_LISTED { "\n  ..." } else { "" };
            bail!("{count} {noun}s match {prefix:?}; name one of them:{listed}{rest}")
        }
    }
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
