//! `Eval.*`

use std::sync::Arc;

use drover_model::{EvalId, Evaluation};

use super::alloc::AllocStubs;
use super::{messages, methods};

methods! {
    Read "Eval.GetEval": GetEval => OneEval;
    Read "Eval.List": List => Evals;
    Read "Eval.Allocations": Allocations => AllocStubs;
}

messages! {
    GetEval { #[serde(rename = "EvalID")] eval_id: EvalId }

    OneEval { eval: Option<Arc<Evaluation>> }

    List {
        #[serde(rename = "FilterJobID")] job_id: String,
        #[serde(rename = "FilterEvalStatus")] status: String,
    }

    Evals { evaluations: Vec<Arc<Evaluation>> }

    Allocations { #[serde(rename = "EvalID")] eval_id: EvalId }
}
