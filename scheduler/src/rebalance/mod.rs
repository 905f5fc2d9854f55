//! Moves running allocations to the nodes that the scheduler would choose now.
//!
//! | Part | Question |
//! |---|---|
//! | `compare` | Would this allocation be better off on another node? |
//! | `layout` | Where is a group's every allocation, once none would? |
//! | `nodes` | Which nodes are compared, in a cluster that is too large for all? |
//! | `stages` | In what order is there room for the moves? |
//! | `plan` | Which groups may move, and how much in one plan? |
//! | `review` | Which moves of the stored plans begin now? |
//!
//! A move is a drain's start-first migration, with a node named for the replacement.

mod compare;
mod layout;
mod nodes;
mod plan;
mod review;
mod stages;

pub use self::plan::{OutOfTime, plan};
pub use self::review::{RebalanceReview, review};

const DRAINING: &str = "A drain is moving the group, and goes first.";
