//! `Eval.*`

use std::sync::Arc;

use drover_model::{EvalId, Evaluation};

use super::alloc::AllocStubs;
use super::{messages, methods};

methods! {
    Read "Eval.GetEval": GetEval => OneEval;
    Read "Eval.List": List => Evals;
    Read "Eval.Allocations": Allocations => AllocStubs;
    Read "Eval.Count": Count => Counted;
    Write "Eval.Delete": Delete => Counted;
}

messages! {
    GetEval { #[serde(rename = "EvalID")] eval_id: EvalId, include_related: bool }

    OneEval { eval: Option<EvalView> }

    EvalView {
        #[serde(flatten)] eval: Arc<Evaluation>,
        /// Those that led to it or came of it, if they were asked for.
        #[serde(skip_serializing_if = "Vec::is_empty")] related_evals: Vec<Arc<Evaluation>>,
    }

    Count {}

    /// Without IDs, it deletes what the filter in the options matches.
    Delete { #[serde(rename = "EvalIDs")] eval_ids: Vec<EvalId> }

    Counted { count: usize }

    List {
        #[serde(rename = "FilterJobID")] job_id: String,
        #[serde(rename = "FilterEvalStatus")] status: String,
    }

    Evals { evaluations: Vec<Arc<Evaluation>> }

    Allocations { #[serde(rename = "EvalID")] eval_id: EvalId }
}
