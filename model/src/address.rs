//! Addresses and ports, as people write them.

use std::fmt::Display;
use std::ops::RangeInclusive;

/// `host:port`, with brackets around an IPv6 address.
pub fn authority(host: &str, port: impl Display) -> String {
    if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") }
}

/// Reads `22,8500-8600`. A part that is no port or range gives `None`.
pub fn port_ranges(list: &str) -> impl Iterator<Item = Option<RangeInclusive<u16>>> {
    list.split(',').map(|part| {
        let (first, last) = part.split_once('-').unwrap_or((part, part));
        Some(first.trim().parse().ok()?..=last.trim().parse().ok()?).filter(|it| !it.is_empty())
    })
}
