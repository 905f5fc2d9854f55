//! Decides what an allocation's tasks do next. Nothing here does I/O or reads the clock.

mod health;
mod progress;
mod requests;
mod restart;
mod task;
#[cfg(test)]
mod tests;

pub use self::progress::{Action, Progress, Situation};
pub use self::requests::Selection;
pub use self::task::{Phase, Step, Supplies, TaskRun, Then};
