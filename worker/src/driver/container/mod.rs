//! The `docker`, `podman` and `exec` drivers, which run a task in a container with no daemon.

mod driver;
mod etc;
mod mounts;
mod plan;
mod process;
mod seccomp;
mod settings;
#[cfg(test)]
mod tests;

pub use self::driver::{ContainerDriver, Runtime, container_id};
pub use self::settings::Settings;
