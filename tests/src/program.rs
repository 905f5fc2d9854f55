//! Finds the programs under test.

use std::env;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::Host;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Program {
    Drover,
    /// Drover's last release.
    ReleasedDrover,
    /// Stock Nomad.
    Nomad,
    /// A stock Nomad that still gets Vault tokens through its servers.
    OlderNomad,
    /// The oldest whose snapshots can be imported.
    OldestNomad,
    Vault,
    Consul,
    Traefik,
    /// Docker's image registry.
    Registry,
    /// A Python that has python-nomad.
    Python,
    /// A Python that has grpcio.
    GrpcPython,
}

impl Program {
    pub fn path(self) -> PathBuf {
        // A test runs as target/PROFILE/deps/NAME, and a benchmark as target/PROFILE/NAME.
        let own = env::current_exe().expect("the program's own path");
        let depth = usize::from(own.parent().is_some_and(|folder| folder.ends_with("deps")));
        let above = |levels| own.ancestors().nth(depth + levels).expect("a program in target/");
        let path = match self {
            Self::Drover => above(1).join("drover"),
            Self::ReleasedDrover => above(2).join("tools/drover-released"),
            Self::Nomad => above(2).join("tools/nomad"),
            Self::OlderNomad => above(2).join("tools/nomad-older"),
            Self::OldestNomad => above(2).join("tools/nomad-oldest"),
            Self::Vault => above(2).join("tools/vault"),
            Self::Consul => above(2).join("tools/consul"),
            Self::Registry => above(2).join("tools/docker-registry"),
            Self::Traefik => above(2).join("tools/traefik"),
            Self::GrpcPython => above(2).join("tools/grpcio/bin/python"),
            Self::Python => above(2).join("tools/python-nomad/bin/python"),
        };
        assert!(path.exists(), "{} is missing: run `make test`, which provides it", path.display());
        path
    }

    pub(crate) fn is_drover(self) -> bool {
        matches!(self, Self::Drover | Self::ReleasedDrover)
    }

    /// A command that knows nothing of the developer's own cluster, tokens or proxies.
    pub fn command(self) -> Command {
        self.command_on(None)
    }

    pub(crate) fn command_on(self, host: Option<Host>) -> Command {
        let mut command = Command::new(host.map_or(self.path(), |_| "nsenter".into()));
        if let Some(host) = host {
            command.arg(format!("--net={}", host.namespace())).arg(self.path());
        }
        let kept = ["PATH", "LD_LIBRARY_PATH", "RUST_BACKTRACE"];
        command.env_clear().envs(kept.iter().filter_map(|name| Some((name, env::var_os(name)?))));
        if self == Self::Drover {
            // A `consul` block that names no address must not reach the developer's own agent.
            command.env("CONSUL_HTTP_ADDR", "unix:///nonexistent/consul.sock");
        }
        command.stdin(Stdio::null());
        command
    }
}

/// The path of a file in this repository.
pub fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name(path)
}
