//! What a group wants when its node falls silent.

use serde::{Deserialize, Serialize};

use crate::Span;
use crate::keyword::keywords;

keywords! {
    /// Which stays, when an allocation returns to find that it has been replaced.
    Reconcile "reconcile option is invalid:" {
        BestScore = "best_score",
        KeepOriginal = "keep_original",
        KeepReplacement = "keep_replacement",
        LongestRunning = "longest_running",
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Disconnect {
    /// How long the allocation is `unknown` before it is `lost`.
    pub lost_after: Span,
    /// How long a client that has lost the servers goes on running the allocation.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stop_on_client_after: Option<Span>,
    /// If not, the allocation is waited for without end.
    pub replace: bool,
    pub reconcile: Reconcile,
}

impl Disconnect {
    /// Whether the allocation is expected back, rather than lost at once.
    pub fn awaits_return(&self) -> bool {
        self.lost_after > Span::ZERO || !self.replace
    }
}
