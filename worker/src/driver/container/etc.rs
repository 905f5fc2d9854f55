//! The files in a container's `/etc`: those that the worker reads, and those that it supplies.

use std::fs;
use std::net::IpAddr;
use std::path::{Path, PathBuf};

use drover_model::DnsOptions;

use crate::alloc_dir::AllocDir;

const MAX_ACCOUNTS_FILE: u64 = 8 << 20;
/// It names the servers behind systemd's resolver, which listens on the host's loopback.
const UPSTREAM_RESOLV_CONF: &str = "/run/systemd/resolve/resolv.conf";
const LOOPBACK_HOSTS: &str = "127.0.0.1\tlocalhost\n::1\tlocalhost ip6-localhost ip6-loopback\n";

#[derive(Debug, PartialEq)]
pub struct Account {
    pub uid: u32,
    pub gid: u32,
    pub groups: Vec<u32>,
    pub home: String,
}

/// An image's users and groups.
pub struct Accounts {
    pub passwd: String,
    pub group: String,
}

impl Accounts {
    pub fn of(layers: &[PathBuf]) -> Self {
        // A layer is no more to be trusted with links than an allocation's directory.
        let read = |file: &str| {
            let in_layer = |layer: &PathBuf| {
                AllocDir::at(layer.clone()).read(Path::new(file), MAX_ACCOUNTS_FILE).ok()
            };
            layers.iter().find_map(in_layer).unwrap_or_default()
        };
        Self { passwd: read("etc/passwd"), group: read("etc/group") }
    }

    /// `written` is `USER[:GROUP]`, each a name or a number, or else empty for root.
    pub fn find(&self, written: &str) -> Result<Account, String> {
        let (user, group) = written.split_once(':').map_or((written, None), |(a, b)| (a, Some(b)));
        let user = if user.is_empty() { "0" } else { user };
        let entry =
            rows(&self.passwd).find(|row| row.len() > 5 && (row[0] == user || row[2] == user));
        let (name, uid, gid, home) =
            entry.map_or(("", user, "0", "/"), |row| (row[0], row[2], row[3], row[5]));
        let uid = uid.parse().map_err(|_| format!("the image has no user {user:?}"))?;
        let gid = self.group(group.unwrap_or(gid))?;
        let lists_user = |row: &Vec<&str>| {
            !name.is_empty() && row.get(3).is_some_and(|all| all.split(',').any(|it| it == name))
        };
        let others = rows(&self.group).filter(|row| group.is_none() && lists_user(row));
        let others = others.filter_map(|row| row[2].parse().ok()).filter(|other| *other != gid);
        Ok(Account {
            uid,
            gid,
            groups: [gid].into_iter().chain(others).collect(),
            home: home.into(),
        })
    }

    pub fn group(&self, written: &str) -> Result<u32, String> {
        let named = || rows(&self.group).find(|row| row[0] == written)?.get(2)?.parse().ok();
        written.parse().ok().or_else(named).ok_or(format!("the image has no group {written:?}"))
    }
}

fn rows(file: &str) -> impl Iterator<Item = Vec<&str>> {
    file.lines().map(|line| line.split(':').collect())
}

/// What the job leaves out is the host's. No public server is ever put in its place.
pub fn resolv_conf(dns: &DnsOptions, has_hosts_network: bool) -> Result<String, String> {
    if let Some(server) = dns.servers.iter().find(|it| it.parse::<IpAddr>().is_err()) {
        return Err(format!("the DNS server {server:?} is no IP address"));
    }
    let is_reachable = |server: &String| {
        has_hosts_network || !server.parse().is_ok_and(|it: IpAddr| it.is_loopback())
    };
    let read = |path: &str| {
        let text = fs::read_to_string(path).unwrap_or_default();
        let values = |key| {
            let lines = text.lines().map(str::split_whitespace);
            let lines = lines.filter_map(|mut words| (words.next() == Some(key)).then_some(words));
            Vec::from_iter(lines.flatten().map(str::to_owned))
        };
        let servers = values("nameserver").into_iter().filter(is_reachable).collect();
        DnsOptions {
            servers,
            searches: values("search"),
            options: values("options"),
            ..Default::default()
        }
    };
    let host = Some(read("/etc/resolv.conf")).filter(|it| !it.servers.is_empty());
    let host = host.unwrap_or_else(|| read(UPSTREAM_RESOLV_CONF));
    let or = |own: &Vec<String>, hosts| if own.is_empty() { hosts } else { own.clone() };
    let mut text: String =
        or(&dns.servers, host.servers).iter().map(|it| format!("nameserver {it}\n")).collect();
    for (key, values) in
        [("search", or(&dns.searches, host.searches)), ("options", or(&dns.options, host.options))]
    {
        if !values.is_empty() {
            text += &format!("{key} {}\n", values.join(" "));
        }
    }
    Ok(text)
}

/// Each of `extra` is `NAME:ADDRESS`.
pub fn hosts(extra: &[String], has_hosts_network: bool) -> Result<String, String> {
    let hosts_own = has_hosts_network.then(|| fs::read_to_string("/etc/hosts").ok()).flatten();
    let mut text = hosts_own.map_or(LOOPBACK_HOSTS.to_owned(), |own| own + "\n");
    for entry in extra {
        let parts = entry.split_once(':').filter(|(_, address)| address.parse::<IpAddr>().is_ok());
        let (name, address) =
            parts.ok_or(format!("the extra host {entry:?} is not NAME:ADDRESS"))?;
        text += &format!("{address}\t{name}\n");
    }
    Ok(text)
}
