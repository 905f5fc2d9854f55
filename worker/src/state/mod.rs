//! Decides what an allocation's tasks do next. Nothing here does I/O or reads the clock.

mod health;
mod progress;
mod requests;
mod restart;
mod task;
#[cfg(test)]
mod tests;

pub use self::progress::{Action, Conditions, Progress};
pub use self::requests::{RequestError, TaskSelector};
pub use self::task::{AfterStop, HookStatus, Phase, StopStep, TaskRun};
