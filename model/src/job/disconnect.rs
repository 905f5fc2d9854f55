//! What a group wants when its node falls silent.

use crate::Span;
use crate::keyword::keywords;
use crate::schema::Preset::True;
use crate::schema::closed_blocks;

keywords! {
    /// Which stays, when an allocation returns to find that it has been replaced.
    Reconcile "reconcile option is invalid:" {
        BestScore = "best_score",
        KeepOriginal = "keep_original",
        KeepReplacement = "keep_replacement",
        LongestRunning = "longest_running",
    }
}

closed_blocks! {
    #[derive(Copy)]
    pub struct Disconnect {
        /// How long the allocation is `unknown` before it is `lost`.
        lost_after: Span as "LostAfter", hcl("lost_after"), null;
        /// How long a client that has lost the servers goes on running the allocation.
        #[serde(skip_serializing_if = "Option::is_none")]
        stop_on_client_after: Option<Span> as "StopOnClientAfter", hcl("stop_on_client_after");
        /// If not, the allocation is waited for without end.
        replace: bool as "Replace", hcl("replace"), optional, or(True);
        reconcile: Reconcile as "Reconcile", hcl("reconcile"), null;
    }
}

impl Disconnect {
    /// Whether the allocation is expected back, rather than lost at once.
    pub fn awaits_return(&self) -> bool {
        self.lost_after > Span::ZERO || !self.replace
    }
}
