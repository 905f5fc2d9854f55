//! `Search.*`

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{messages, methods};

methods! {
    Read "Search.PrefixSearch": ByPrefix => PrefixReply;
    Read "Search.FuzzySearch": ByText => FuzzyReply;
}

messages! {
    /// The prefix travels in the options.
    ByPrefix { context: Context }

    PrefixReply { matches: BTreeMap<Context, Vec<String>>, truncations: BTreeMap<Context, bool> }

    ByText { text: String, context: Context }

    FuzzyReply { matches: BTreeMap<Context, Vec<Match>>, truncations: BTreeMap<Context, bool> }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Match {
    /// The name, or the ID of what has none.
    #[serde(rename = "ID")]
    pub id: String,
    /// What it takes to find the thing again, from the outside in.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub scope: Vec<String>,
}

/// A kind of thing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Context {
    #[default]
    All,
    Allocs,
    Deployment,
    Evals,
    Jobs,
    Namespaces,
    NodePools,
    Nodes,
    ScalingPolicy,
    Vars,
    HostVolumes,
    // Drover has none of these.
    Plugins,
    Volumes,
    // The parts of a job, which a fuzzy search of jobs finds.
    Classes,
    Commands,
    Groups,
    Images,
    Services,
    Tasks,
}
