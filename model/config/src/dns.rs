//! The settings of DNS for services.

use super::read::Setting::Set;
use super::read::{Field, Outcome, Section, Unused};
use super::settings::field;
use crate::hcl1::Value;

/// It leaves room for a service and a namespace within the 253 characters of a name.
const MAX_DOMAIN: usize = 100;
const MAX_LABEL: usize = 63;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DnsConfig {
    /// Whether the agent listens. Containers need no port.
    pub enabled: bool,
    /// An IP address or a host name. It does not follow `bind_addr`, since DNS has no credentials.
    pub address: String,
    pub port: u16,
    /// It has no dot at its end.
    pub domain: String,
}

impl Default for DnsConfig {
    fn default() -> Self {
        Self { enabled: false, address: "127.0.0.1".into(), port: 4653, domain: "drover".into() }
    }
}

pub(super) const DNS: Section = Section {
    honoured: &[
        field!(dns / enabled),
        field!(dns / address),
        field!(dns / port),
        field!(dns / domain, domain),
    ],
    unused: Unused::Keys(""),
};

fn domain(domain: &mut String, value: &Value) -> Outcome {
    domain.absorb(value)?;
    *domain = domain.strip_suffix('.').unwrap_or(domain).to_ascii_lowercase();
    let is_label = |label: &str| {
        (1..=MAX_LABEL).contains(&label.len())
            && label.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')
    };
    if domain.len() <= MAX_DOMAIN && domain.split('.').all(is_label) {
        return Ok(());
    }
    Err(format!(r#"must be a DNS name of up to {MAX_DOMAIN} characters, such as "drover""#))
}
