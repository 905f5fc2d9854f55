//! Which of a server's ports would let a stranger in.

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;

use super::AgentConfig;
use super::read::{Field, Outcome};
use crate::hcl1::Value;

/// One of a server's ports, by its name in the `ports` block.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Port {
    Http,
    Rpc,
    Serf,
}

impl Port {
    pub const ALL: [Self; 3] = [Self::Http, Self::Rpc, Self::Serf];

    pub fn name(self) -> &'static str {
        match self {
            Self::Http => "http",
            Self::Rpc => "rpc",
            Self::Serf => "serf",
        }
    }
}

impl fmt::Display for Port {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl FromStr for Port {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let named = Self::ALL.into_iter().find(|port| port.name() == text);
        named.ok_or_else(|| format!("may list http, rpc and serf, not {text:?}"))
    }
}

/// A later list replaces an earlier one, even if it is empty, so that a file can close a port.
impl Field for BTreeSet<Port> {
    fn absorb(&mut self, value: &Value) -> Outcome {
        *self = value.texts()?.into_iter().map(str::parse).collect::<Result<_, _>>()?;
        Ok(())
    }
}

/// Why a port is open to whoever reaches it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Exposure {
    pub risk: &'static str,
    /// The settings that would protect it.
    pub remedy: &'static str,
}

impl AgentConfig {
    /// The host and the number at which a server listens for a port.
    pub fn listener(&self, port: Port) -> (&str, u16) {
        let (host, number) = match port {
            Port::Http => (&self.addresses.http, self.ports.http),
            Port::Rpc => (&self.addresses.rpc, self.ports.rpc),
            Port::Serf => (&self.addresses.serf, self.ports.serf),
        };
        (host.as_ref().unwrap_or(&self.bind_addr), number)
    }

    /// `None` if the port is protected. Where it listens does not count.
    pub fn exposure(&self, port: Port) -> Option<Exposure> {
        const RUNS_JOBS: &str = "anyone can run jobs on the nodes and read every secret";
        const IS_SERVER: &str = "anyone can act as a server and read every secret";
        let Self { tls, acl, server, .. } = self;
        let (risk, remedy) = match port {
            Port::Http if tls.http && (acl.enabled || tls.verify_https_client) => return None,
            Port::Http if tls.http => (RUNS_JOBS, "set acl.enabled or tls.verify_https_client"),
            Port::Http if acl.enabled => ("tokens and secrets travel in the clear", "set tls.http"),
            Port::Http => (RUNS_JOBS, "set tls.http and acl.enabled"),
            Port::Rpc if !tls.rpc => (IS_SERVER, "set tls.rpc"),
            Port::Rpc if tls.rpc_upgrade_mode => (IS_SERVER, "turn tls.rpc_upgrade_mode off"),
            Port::Serf if server.encrypt.is_none() => {
                ("anyone can join the servers or unseat them", "set server.encrypt")
            }
            Port::Rpc | Port::Serf => return None,
        };
        Some(Exposure { risk, remedy })
    }
}
