//! `drover status`

use std::collections::BTreeMap;

use anyhow::Result;
use serde::Deserialize;
use serde_json::json;
use ureq::http::StatusCode;

use super::lookup::{Kind, matching};
use super::{alloc, deployment, eval, job, node};
use crate::api::{Api, has_status};
use crate::format::Format;

const ANYTHING: Kind =
    Kind { noun: "object", list: &["search"], key: "", label: "", lister: "job status" };

#[derive(clap::Args)]
pub struct Status {
    /// Its ID or the start of it, or a node's name. Without one, it lists the jobs
    id: Option<String>,
    #[command(flatten)]
    format: Format,
}

type Show = fn(&Api, String, Format) -> Result<()>;

/// By the API's name for each kind.
const SHOWN: [(&str, Show); 5] = [
    ("jobs", |api, id, format| job::Status::of(Some(id), format).run(api)),
    ("allocs", |api, id, format| alloc::Status::of(id, format).run(api)),
    ("nodes", |api, id, format| node::Status::of(id, format).run(api)),
    ("deployment", |api, id, format| deployment::status(api, &id, &format)),
    ("evals", |api, id, format| eval::status(api, &id, &format)),
];

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Found {
    matches: BTreeMap<String, Vec<String>>,
}

impl Status {
    pub fn run(self, api: &Api) -> Result<()> {
        let Some(prefix) = self.id else { return job::Status::of(None, self.format).run(api) };
        let (id, show) = find(api, &prefix, SHOWN)?;
        show(api, id, self.format)
    }
}

/// The whole ID of the one thing of these kinds that `prefix` names, and what goes with its kind.
pub fn find<T: Copy>(
    api: &Api,
    prefix: &str,
    kinds: impl IntoIterator<Item = (&'static str, T)>,
) -> Result<(String, T)> {
    let query = json!({ "Prefix": prefix, "Context": "all" });
    let Found { mut matches } = api.at(&["search"]).idempotent().put(Some(&query))?.decode()?;
    let kinds = Vec::from_iter(kinds);
    let nodes = kinds.iter().copied().find(|(kind, _)| *kind == "nodes");
    let of_kind = |(kind, value)| {
        matches.remove(kind).into_iter().flatten().map(move |id: String| (id, kind, value))
    };
    let all: Vec<(String, &str, T)> = kinds.into_iter().flat_map(of_kind).collect();
    let mut found = matching(all, prefix, |(id, ..)| id.clone());
    // A token that may not list nodes is told that nothing matches.
    if found.is_empty()
        && let Some((kind, value)) = nodes
    {
        match node::named(api, prefix) {
            Err(error) if has_status(&error, StatusCode::FORBIDDEN) => {}
            named => found.extend(named?.map(|id| (id, kind, value))),
        }
    }
    let (id, _, value) = ANYTHING.only(found, prefix, |(id, kind, _)| format!("{id}  {kind}"))?;
    Ok((id, value))
}
