//! A server does not listen beyond loopback on a port that is open, unless its operator says so.

use std::fmt;
use std::net::{IpAddr, ToSocketAddrs};

use drover_config::{AgentConfig, Exposure, Port};

/// The ports that keep a server from starting.
#[derive(Debug)]
pub struct OpenPorts {
    /// A line for each.
    refused: Vec<String>,
    /// Those that are accepted already are among these.
    open: Vec<Port>,
}

/// Gives a warning for each port that is open and accepted. It may look up a host name.
pub fn check_ports(config: &AgentConfig) -> Result<Vec<String>, OpenPorts> {
    let (mut warnings, mut refused, mut open) = (Vec::new(), Vec::new(), Vec::new());
    for port in Port::ALL {
        let (host, number) = config.listener(port);
        let exposure = config.exposure(port).filter(|_| !are_loopback(host));
        let Some(Exposure { risk, remedy }) = exposure else { continue };
        let what = format!("{port} ({host}, port {number})");
        if config.server.allow_open_ports.contains(&port) {
            warnings.push(format!("{what} is open, as server.allow_open_ports accepts: {risk}"));
        } else {
            refused.push(format!("{what}: {risk}. To protect it, {remedy}."));
        }
        open.push(port);
    }
    if refused.is_empty() { Ok(warnings) } else { Err(OpenPorts { refused, open }) }
}

/// `addresses.http` may list several.
fn are_loopback(hosts: &str) -> bool {
    !hosts.trim().is_empty() && hosts.split_whitespace().all(is_loopback)
}

/// A name that cannot be resolved here may be anything where the server runs.
fn is_loopback(host: &str) -> bool {
    let resolved = match host.trim_matches(['[', ']']).parse::<IpAddr>() {
        Ok(ip) => return ip.to_canonical().is_loopback(),
        Err(_) if host.contains(':') => host.to_socket_addrs(),
        Err(_) => (host, 0).to_socket_addrs(),
    };
    resolved.is_ok_and(|mut all| all.all(|address| address.ip().to_canonical().is_loopback()))
}

impl fmt::Display for OpenPorts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "a server does not start while these ports are open beyond loopback:")?;
        self.refused.iter().try_for_each(|line| writeln!(f, "  {line}"))?;
        let names = Vec::from_iter(self.open.iter().map(|port| port.name()));
        write!(
            f,
            "Either protect them: `drover cluster init` does it for a new cluster, and \
             docs/open-ports.md has the steps for one that runs.\n\
             Or, if you trust all who can reach them, accept them in the configuration: \
             server {{ allow_open_ports = {names:?} }}"
        )
    }
}

impl std::error::Error for OpenPorts {}

#[cfg(test)]
mod tests {
    use super::*;

    /// The names of the ports that are refused.
    fn refused(hcl: &str) -> String {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, hcl).unwrap();
        let config = drover_config::load(&[file.path().to_owned()]).unwrap().config;
        let lines = check_ports(&config).err().map(|ports| ports.refused).unwrap_or_default();
        Vec::from_iter(lines.iter().filter_map(|line| line.split(' ').next())).join(" ")
    }

    #[test]
    fn a_port_beyond_loopback_must_be_protected_or_accepted() {
        for (hcl, expected) in [
            ("", "http rpc serf"),
            (r#"bind_addr = "::""#, "http rpc serf"),
            (r#"bind_addr = "10.0.0.1:9""#, "http rpc serf"),
            (r#"bind_addr = "127.3.0.1""#, ""),
            (r#"bind_addr = "[::1]""#, ""),
            (r#"bind_addr = "::ffff:127.0.0.1""#, ""),
            (r#"bind_addr = "localhost""#, ""),
            (r#"bind_addr = "127.0.0.1" addresses { serf = "0.0.0.0" }"#, "serf"),
            (r#"addresses { http = "127.0.0.1" }"#, "rpc serf"),
            (r#"addresses { http = "127.0.0.1 ::1" }"#, "rpc serf"),
            (r#"addresses { http = "127.0.0.1 10.0.0.1" }"#, "http rpc serf"),
            (r#"addresses { http = " " }"#, "http rpc serf"),
            ("acl { enabled = true }", "http rpc serf"),
            ("tls { http = true }", "http rpc serf"),
            ("tls { verify_https_client = true }", "http rpc serf"),
            ("tls { http = true verify_https_client = true }", "rpc serf"),
            ("tls { http = true rpc = true } acl { enabled = true }", "serf"),
            ("tls { rpc = true rpc_upgrade_mode = true }", "http rpc serf"),
            (r#"server { encrypt = "key" }"#, "http rpc"),
            (r#"server { allow_open_ports = ["serf", "http"] }"#, "rpc"),
            (
                r#"server { allow_open_ports = ["rpc"] } server { allow_open_ports = [] }"#,
                "http rpc serf",
            ),
        ] {
            assert_eq!(refused(hcl), expected, "{hcl}");
        }
    }
}
