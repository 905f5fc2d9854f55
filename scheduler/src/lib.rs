//! From an evaluation to a plan.
