//! Functions from one list of addresses to another.

use std::cmp::Ordering;
use std::net::IpAddr;

use super::network::Network;
use super::{InterfaceAddress, InterfaceFlag, addresses, list};
use crate::Context;
use crate::functions::{Outcome, exactly, regex};
use crate::value::Value;

pub fn filter(context: &mut Context, arguments: &[Value], keeps_matches: bool) -> Outcome {
    let [selector, wanted, from] = exactly(arguments)?;
    let (selector, wanted) = (selector.text()?.to_ascii_lowercase(), wanted.text()?);
    let mut kept = Vec::new();
    for address in addresses(from)? {
        if matches(context, &address, &selector, wanted)? == keeps_matches {
            kept.push(address);
        }
    }
    Ok(list(kept))
}

fn matches(
    context: &mut Context,
    address: &InterfaceAddress,
    selector: &str,
    wanted: &str,
) -> Result<bool, String> {
    let network = address.network;
    let any = |test: &dyn Fn(&str) -> Result<bool, String>| {
        wanted.split('|').try_fold(false, |found, choice| test(choice).map(|is| found || is))
    };
    match selector {
        "address" | "name" | "port" => {
            Ok(regex(context, wanted)?.is_match(&address.attribute(selector)?))
        }
        "flag" | "flags" => has_flags(address, &wanted.to_ascii_lowercase()),
        "network" => any(&|range| Ok(range.parse::<Network>()?.contains(network))),
        "rfc" | "rfcs" => any(&|number| network.is_in_rfc(number)),
        "size" => any(&|bits| Ok(prefix(bits)? == network.prefix)),
        "type" => any(&|family| match &*family.to_ascii_lowercase() {
            "ip" => Ok(true),
            "ipv4" => Ok(network.ip.is_ipv4()),
            "ipv6" => Ok(network.ip.is_ipv6()),
            "unix" => Ok(false),
            _ => Err(format!("the type must be IP, IPv4, IPv6 or unix, not {family:?}")),
        }),
        _ => Err(format!("addresses cannot be selected by {selector:?}")),
    }
}

fn prefix(text: &str) -> Result<u32, String> {
    text.parse().map_err(|_| format!("{text:?} is not the length of a prefix"))
}

/// An address matches if its interface has all the flags, or if it is of any of the kinds.
fn has_flags(address: &InterfaceAddress, wanted: &str) -> Result<bool, String> {
    let ip = address.network.ip;
    let is_link_local = match ip {
        IpAddr::V4(ip) => ip.is_link_local(),
        IpAddr::V6(ip) => ip.is_unicast_link_local(),
    };
    let (mut flags, mut is_of_kind) = (Vec::new(), false);
    for word in wanted.split('|') {
        match word {
            "forwardable" => is_of_kind |= address.network.is_forwardable(),
            "global unicast" => is_of_kind |= !ip.is_loopback() && !is_link_local,
            "link-local unicast" => is_of_kind |= is_link_local,
            "unspecified" => is_of_kind |= ip.is_unspecified(),
            "down" => flags.push(!address.flags.contains(&InterfaceFlag::Up)),
            _ => {
                let flag =
                    InterfaceFlag::named(word).ok_or(format!("no flag is named {word:?}"))?;
                flags.push(address.flags.contains(&flag));
            }
        }
    }
    Ok(is_of_kind || !(flags.is_empty() || flags.contains(&false)))
}

type Order = fn(&InterfaceAddress, &InterfaceAddress) -> Ordering;

pub fn sort(arguments: &[Value]) -> Outcome {
    let [keys, from] = exactly(arguments)?;
    let mut sorted = addresses(from)?;
    // Each sort is stable, so the first key, which goes last, counts most.
    for key in keys.text()?.to_ascii_lowercase().rsplit(',').map(str::trim) {
        let order: Order = match key.trim_start_matches(['+', '-']) {
            "address" => |a, b| a.network.ip.cmp(&b.network.ip),
            "default" => |a, b| b.is_default.cmp(&a.is_default),
            "name" => |a, b| a.name.cmp(&b.name),
            "port" => |_, _| Ordering::Equal,
            "private" => |a, b| b.network.is_private().cmp(&a.network.is_private()),
            "size" => |a, b| a.network.prefix.cmp(&b.network.prefix),
            "type" => |a, b| a.network.width().cmp(&b.network.width()),
            _ => return Err(format!("addresses cannot be sorted by {key:?}")),
        };
        sorted.sort_by(|a, b| if key.starts_with('-') { order(b, a) } else { order(a, b) });
    }
    Ok(list(sorted))
}

/// Drops an address that repeats the one before it.
pub fn unique(arguments: &[Value]) -> Outcome {
    let [key, from] = exactly(arguments)?;
    let mut kept = addresses(from)?;
    match &*key.text()?.to_ascii_lowercase() {
        "address" => kept.dedup_by_key(|it| it.network),
        "name" => kept.dedup_by(|a, b| a.name == b.name),
        other => return Err(format!("the key must be address or name, not {other:?}")),
    }
    Ok(list(kept))
}

pub fn limit(arguments: &[Value]) -> Outcome {
    let [count, from] = exactly(arguments)?;
    let count = usize::try_from(count.int()?).map_err(|_| "the limit is negative")?;
    Ok(Value::list(addresses(from)?.into_iter().take(count)))
}

/// A negative one counts from the end.
pub fn offset(arguments: &[Value]) -> Outcome {
    let [count, from] = exactly(arguments)?;
    let (count, all) = (count.int()?, addresses(from)?);
    let distance = usize::try_from(count.unsigned_abs()).ok().filter(|it| *it <= all.len());
    let distance = distance.ok_or_else(|| format!("there are only {} addresses", all.len()))?;
    let start = if count < 0 { all.len() - distance } else { distance };
    Ok(Value::list(all.into_iter().skip(start)))
}

pub fn math(arguments: &[Value]) -> Outcome {
    let [operation, amount, from] = exactly(arguments)?;
    let (operation, amount) = (operation.text()?.to_ascii_lowercase(), amount.text()?);
    // In two's complement, adding it with a wrap subtracts a negative one.
    let step = || {
        let step = amount.parse::<i128>().ok().filter(|_| amount.starts_with(['+', '-']));
        step.map(i128::cast_unsigned).ok_or(format!("{amount:?} is not a number with a sign"))
    };
    let mut moved = addresses(from)?;
    for InterfaceAddress { network, .. } in &mut moved {
        let bits = match &*operation {
            "address" => network.bits().wrapping_add(step()?),
            "network" => network.first() | (step()? & network.host_mask()),
            "mask" => {
                let masked = Network { prefix: prefix(amount)?.min(network.width()), ..*network };
                network.prefix = network.prefix.min(masked.prefix);
                masked.first()
            }
            _ => return Err(format!("expected address, network or mask, not {operation:?}")),
        };
        network.ip = network.ip_of(bits);
    }
    Ok(list(moved))
}
