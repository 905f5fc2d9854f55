//! The go-sockaddr templates in an agent's configuration.

use std::net::IpAddr;

use drover_config::AgentConfig;
use drover_template::{AddressTemplate, InterfaceAddress, InterfaceFlag};
use nix::net::if_::InterfaceFlags;
use nix::sys::socket::SockaddrStorage;

const FLAGS: [(InterfaceFlags, InterfaceFlag); 6] = [
    (InterfaceFlags::IFF_UP, InterfaceFlag::Up),
    (InterfaceFlags::IFF_BROADCAST, InterfaceFlag::Broadcast),
    (InterfaceFlags::IFF_LOOPBACK, InterfaceFlag::Loopback),
    (InterfaceFlags::IFF_POINTOPOINT, InterfaceFlag::PointToPoint),
    (InterfaceFlags::IFF_MULTICAST, InterfaceFlag::Multicast),
    (InterfaceFlags::IFF_RUNNING, InterfaceFlag::Running),
];

/// The one setting that may stand for more than one address.
const LIST: &str = "addresses.http";

#[derive(Debug, thiserror::Error)]
pub enum TemplateError {
    /// It would fail on any machine.
    #[error("{setting} is not a valid template: {cause}")]
    Invalid { setting: &'static str, cause: drover_template::Error },
    #[error("{setting} is a template that fails on this machine: {reason}")]
    Unmet { setting: &'static str, reason: String },
}

/// Replaces each template by its value. One that is [`TemplateError::Unmet`] stays as it is, and
/// does not hold up the others.
pub fn expand_templates(config: &mut AgentConfig) -> Result<(), TemplateError> {
    let AgentConfig { bind_addr, addresses, advertise, client, consul, dns, .. } = config;
    let settings = [
        ("bind_addr", Some(bind_addr)),
        (LIST, addresses.http.as_mut()),
        ("addresses.rpc", addresses.rpc.as_mut()),
        ("addresses.serf", addresses.serf.as_mut()),
        ("advertise.http", advertise.http.as_mut()),
        ("advertise.rpc", advertise.rpc.as_mut()),
        ("advertise.serf", advertise.serf.as_mut()),
        ("client.network_interface", client.network_interface.as_mut()),
        ("consul.address", consul.address.as_mut()),
        ("dns.address", Some(&mut dns.address)),
    ];
    let mut outcome = Ok(());
    for (setting, text) in settings {
        let Some(text) = text.filter(|text| text.contains("{{")) else { continue };
        let template = AddressTemplate::parse(text)
            .map_err(|cause| TemplateError::Invalid { setting, cause })?;
        match value(&template, setting == LIST) {
            Ok(value) => *text = value,
            Err(reason) => outcome = outcome.and(Err(TemplateError::Unmet { setting, reason })),
        }
    }
    outcome
}

fn value(template: &AddressTemplate, may_be_list: bool) -> Result<String, String> {
    let interfaces = interfaces().map_err(|error| format!("cannot list interfaces: {error}"))?;
    let text = template.render(&interfaces).map_err(|error| error.to_string())?;
    let mut values = Vec::new();
    for value in text.split_whitespace() {
        if !values.contains(&value) {
            values.push(value);
        }
    }
    // With a port behind it, a template that finds nothing leaves just that.
    let is_port = |value: &str| value.strip_prefix(':').is_some_and(|it| it.parse::<u16>().is_ok());
    match values[..] {
        [] => Err("it gives nothing".to_owned()),
        [only] if is_port(only) => Err("it gives a port and no address".to_owned()),
        [_, _, ..] if !may_be_list => Err(format!("it gives several values: {}", values.join(" "))),
        _ => Ok(values.join(" ")),
    }
}

pub fn interfaces() -> nix::Result<Vec<InterfaceAddress>> {
    let routes = procfs::net::route().unwrap_or_default();
    let defaults = routes.iter().filter(|route| route.mask.is_unspecified());
    let default = defaults.min_by_key(|route| route.metrics).map(|route| &route.iface);
    let mut entries = Vec::from_iter(nix::ifaddrs::getifaddrs()?);
    // The system lists all IPv4 addresses first, and Go lists each interface's together.
    entries.sort_by_cached_key(|it| nix::net::if_::if_nametoindex(&*it.interface_name).ok());
    let addresses = entries.iter().filter_map(|entry| {
        let prefix = match ip(entry.netmask?)? {
            IpAddr::V4(mask) => mask.to_bits().count_ones(),
            IpAddr::V6(mask) => mask.to_bits().count_ones(),
        };
        let flags = FLAGS.iter().filter(|(bit, _)| entry.flags.contains(*bit)).map(|it| it.1);
        let (name, network) = (&entry.interface_name, (ip(entry.address?)?, prefix));
        Some(InterfaceAddress::new(name, network, flags.collect(), default == Some(name)))
    });
    Ok(addresses.collect())
}

fn ip(address: SockaddrStorage) -> Option<IpAddr> {
    let v4 = address.as_sockaddr_in().map(|address| IpAddr::V4(address.ip()));
    v4.or_else(|| address.as_sockaddr_in6().map(|address| IpAddr::V6(address.ip())))
}

#[cfg(test)]
mod tests {
    use super::*;

    const LOOPBACK: &str = r#"{{ GetInterfaceIP "^lo$" }}"#;

    #[test]
    fn a_template_must_give_one_value() {
        for (template, expected) in [
            (LOOPBACK, "127.0.0.1"),
            (r#"{{ GetInterfaceIP "^lo$" }}:9 127.0.0.1:9"#, "127.0.0.1:9"),
            (r#"{{ GetInterfaceIP "^lo$" }} ::1"#, "several values: 127.0.0.1 ::1"),
            (r#"{{ GetInterfaceIP "^$" }}"#, "fails on this machine: it gives nothing"),
            (r#"{{ GetInterfaceIP "^$" }}:9"#, "a port and no address"),
            ("{{ Get }}", r#"not a valid template: line 1: there is no function "Get""#),
        ] {
            let mut config = AgentConfig::default();
            config.advertise.rpc = Some(template.to_owned());
            let outcome = expand_templates(&mut config);
            let found =
                outcome.map_or_else(|it| it.to_string(), |()| config.advertise.rpc.unwrap());
            assert!(found.ends_with(expected), "{found}");
        }
    }

    #[test]
    fn one_that_fails_does_not_hold_up_the_others() {
        let mut config = AgentConfig { bind_addr: "{{ `` }}".to_owned(), ..Default::default() };
        config.addresses.http = Some(format!("{LOOPBACK}  ::1"));
        let error = expand_templates(&mut config).unwrap_err();
        assert!(matches!(error, TemplateError::Unmet { setting: "bind_addr", .. }), "{error}");
        assert_eq!(config.addresses.http.unwrap(), "127.0.0.1 ::1");
    }
}
