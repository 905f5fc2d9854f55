//! What a certificate lets its holder be.

use std::fmt;

use drover_model::Region;
use rustls::pki_types::CertificateDer;
use webpki::EndEntityCert;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Server,
    Client,
    Cli,
}

impl Role {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Server => "server",
            Self::Client => "client",
            Self::Cli => "cli",
        }
    }

    /// The DNS name that grants this role in a region.
    pub fn name_in(self, region: &str) -> String {
        format!("{}.{region}.nomad", self.as_str())
    }
}

/// The roles that the other end of a connection has proved.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Roles {
    /// Nothing was asked of it, so it may be anything.
    Unchecked,
    /// The names in its certificate that have the form `ROLE.REGION.nomad`, taken apart.
    Named(Vec<(String, String)>),
}

impl Roles {
    /// Unless `strict`, a certificate that names no role is not held to any.
    pub(super) fn of(certificate: &CertificateDer<'_>, strict: bool) -> Self {
        let parsed = EndEntityCert::try_from(certificate);
        Self::from_names(parsed.iter().flat_map(|parsed| parsed.valid_dns_names()), strict)
    }

    fn from_names<'a>(names: impl Iterator<Item = &'a str>, strict: bool) -> Self {
        let roles = names.filter_map(|name| {
            let name = name.to_ascii_lowercase();
            let (role, region) = name.strip_suffix(".nomad")?.split_once('.')?;
            ["server", "client", "cli", "*"].contains(&role).then(|| (role.into(), region.into()))
        });
        let roles: Vec<_> = roles.collect();
        if roles.is_empty() && !strict { Self::Unchecked } else { Self::Named(roles) }
    }

    /// Whether it has `role` in `region` or, for `None`, in any.
    pub fn has(&self, role: Role, region: Option<&Region>) -> bool {
        let Self::Named(roles) = self else { return true };
        roles.iter().any(|(held, held_in)| {
            (held == role.as_str() || held == "*")
                && region.is_none_or(|region| region.eq_ignore_ascii_case(held_in))
        })
    }

    /// The error names what it has, and what it would need.
    pub fn require(&self, role: Role, region: Option<&Region>) -> Result<(), String> {
        if self.has(role, region) {
            return Ok(());
        }
        let needed = role.name_in(region.map_or("REGION", |region| region));
        Err(format!("the certificate is for {self}, not for {needed}"))
    }
}

impl fmt::Display for Roles {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unchecked => f.write_str("any role"),
            Self::Named(roles) if roles.is_empty() => f.write_str("no role"),
            Self::Named(roles) => {
                let names = roles.iter().map(|(role, region)| format!("{role}.{region}.nomad"));
                f.write_str(&names.collect::<Vec<_>>().join(" and "))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_servers_name_in_the_region_makes_a_server() {
        for (name, strict, expected) in [
            ("server.eu.nomad", true, true),
            ("SERVER.EU.nomad", true, true),
            ("*.eu.nomad", true, true),
            ("server.us.nomad", true, false),
            ("client.eu.nomad", true, false),
            ("client.eu.nomad", false, false),
            ("server.eu.nomad.example", true, false),
            ("host.example", true, false),
            ("host.example", false, true),
        ] {
            let roles = Roles::from_names([name, "localhost"].into_iter(), strict);
            assert_eq!(roles.has(Role::Server, Some(&"eu".into())), expected, "{name} {strict}");
        }
    }
}
