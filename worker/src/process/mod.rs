//! Tasks as processes.
//!
//! Each run of a task has a supervisor: a copy of this program that is the task's parent, writes
//! its logs and records its exit. So none of these depends on the agent.

mod cgroup;
mod container;
mod exec;
mod handle;
mod launch;
mod logs;
mod run_dir;
mod supervisor;
#[cfg(test)]
mod tests;

pub use self::cgroup::Cgroup;
pub use self::container::{Bundle, Container, ContainerSpec};
pub use self::exec::{ExecProcess, Pipes, Terminal};
pub use self::handle::{Process, SUPERVISOR_COMMAND, parse_signal};
pub use self::launch::LaunchSpec;
pub use self::logs::{Stream, log_files};
pub use self::run_dir::{Exit, Outcome, process_group, saved_cgroup};
pub use self::supervisor::supervise;
