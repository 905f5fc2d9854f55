//! Unless a case says otherwise, Nomad 1.11.3 gives the same on a machine with these interfaces.

use super::InterfaceFlag::{Broadcast, Loopback, Up};
use super::network::Network;
use super::*;

fn render(action: &str) -> String {
    let interfaces = [
        ("lo", "127.0.0.1/8 ::1/128", vec![Up, Loopback]),
        ("eth1", "192.168.1.9/24", vec![Up, Broadcast]),
        ("eth0", "172.16.0.5/24 10.1.2.3/8 11.0.0.7/28 fd00::5/64 fe80::5/64", vec![Up, Broadcast]),
        ("down0", "192.168.7.7/24", vec![Broadcast]),
    ];
    let addresses = interfaces.iter().flat_map(|(name, networks, flags)| {
        networks.split(' ').map(|network| {
            let Network { ip, prefix } = network.parse().unwrap();
            InterfaceAddress::new(name, (ip, prefix), flags.clone(), *name == "eth1")
        })
    });
    let template = AddressTemplate::parse(&["{{ ", action, " }}"].concat());
    let rendered = template.and_then(|template| template.render(&Vec::from_iter(addresses)));
    rendered.unwrap_or_else(|error| error.to_string())
}

#[test]
fn shorthands_and_attributes() {
    for (action, expected) in [
        ("GetPrivateIP", "192.168.1.9"),
        ("GetPublicIP", "11.0.0.7"),
        ("GetPrivateIPs", "10.1.2.3 192.168.1.9 172.16.0.5 192.168.7.7 fd00::5"),
        (r#"GetInterfaceIP "eth""#, "10.1.2.3"),
        (r#"GetInterfaceIP "absent""#, ""),
        // Nomad gives nothing for this one.
        (r#"GetInterfaceIP "lo""#, "127.0.0.1"),
        (r#"GetInterfaceIPs "eth0""#, "10.1.2.3 172.16.0.5 11.0.0.7 fd00::5 fe80::5"),
        (r#"GetPrivateInterfaces | join "name" ",""#, "eth1,eth0,eth0,eth0"),
        (r#"GetDefaultInterfaces | attr "netmask""#, "255.255.255.0"),
        (r#"GetDefaultInterfaces | attr "last_usable""#, "192.168.1.254"),
        (r#"GetDefaultInterfaces | attr "size""#, "256"),
        (r#"range GetDefaultInterfaces }}{{ attr "host" . }}{{ .Name }}{{ end"#, "192.168.1.9eth1"),
    ] {
        assert_eq!(render(action), expected, "{action}");
    }
}

#[test]
fn lists_are_filtered_sorted_and_shifted() {
    for (steps, expected) in [
        (r#"include "network" "10.1.2.0/24|172.0.0.0/8""#, "172.16.0.5"),
        (r#"include "address" "^10""#, "10.1.2.3"),
        (r#"include "rfc" "1918|4193" | offset -3"#, "10.1.2.3 fd00::5 192.168.7.7"),
        (r#"exclude "type" "ipv4""#, "::1 fd00::5 fe80::5"),
        (r#"exclude "flags" "loopback|up" | limit 1"#, "192.168.1.9"),
        (r#"exclude "flags" "global unicast""#, "127.0.0.1 ::1 fe80::5"),
        (r#"unique "name""#, "127.0.0.1 192.168.1.9 172.16.0.5 192.168.7.7"),
        (r#"sort "-name,address" | offset 2 | limit 3"#, "192.168.1.9 10.1.2.3 11.0.0.7"),
        (r#"sort "default,-type" | limit 2"#, "192.168.1.9 ::1"),
        (r#"limit 1 | math "address" "+256""#, "127.0.1.1"),
        (r#"limit 1 | math "network" "-2""#, "127.255.255.254"),
        (r#"include "name" "eth0" | math "mask" "16" | limit 2"#, "172.16.0.0 10.1.0.0"),
    ] {
        let action = format!(r#"GetAllInterfaces | {steps} | join "address" " ""#);
        assert_eq!(render(&action), expected, "{steps}");
    }
}

#[test]
fn mistakes_are_named() {
    for (action, expected) in [
        ("GetPrivateIp", r#"there is no function "GetPrivateIp""#),
        (r#"nomadVar "a""#, "there is no function"),
        (r#"GetAllInterfaces | include "network" "10.0.0.0/33""#, "is not a network"),
        (r#"GetAllInterfaces | include "rfc" "1""#, "the RFC must be one of"),
        ("GetAllInterfaces | offset -10", "there are only 9 addresses"),
        (r#""text" | attr "name""#, "expected an address, not text"),
    ] {
        assert!(render(action).contains(expected), "{}", render(action));
    }
}
