//! The commands about the cluster's CA, and the machines that it signs for.

use std::thread;
use std::time::Duration;

use anyhow::Result;
use drover_model::{Machine, MachineRole, Span, Timestamp};
use drover_rpc::methods::cluster::{RotateCa, Status};

use crate::api::{Api, Reply};
use crate::commands::lookup::Kind;
use crate::format::Format;
use crate::table::{Table, date, joined, short};
use crate::terminal::{self, Count, say};

const STATUS: &[&str] = &["cluster", "status"];
const MACHINES: Kind =
    Kind { noun: "machine", list: STATUS, key: "ID", label: "Name", lister: "cluster status" };
const POLL_INTERVAL: Duration = Duration::from_secs(1);
const MAX_NAMED: usize = 5;

#[derive(clap::Args)]
pub struct Show {
    #[command(flatten)]
    format: Format,
}

impl Show {
    pub fn run(self, api: &Api) -> Result<()> {
        let reply = api.at(STATUS).read()?;
        let status = Reply::from(reply.json.clone()).decode()?;
        follow_ca(api, &status)?;
        api.saved().iter().for_each(|saved| saved.note_servers(&status));
        self.format.show(reply, |mut status: Status| {
            Table::fields([
                ("CA", &short(status.authority)),
                ("CA Expires", &date(status.expiry)),
                ("Old CA Trusted", &status.is_rotating),
                ("Certificate TTL", &status.certificate_ttl),
            ])
            .print()?;
            status.machines.sort_by(|a, b| (b.role, &a.name).cmp(&(a.role, &b.name)));
            let mut table = Table::new(["ID", "Name", "Role", "Signed By", "Expires"]);
            for Machine { id, name, role, certificate, .. } in status.machines {
                let (signer, expiry) = (short(certificate.signed_by), date(certificate.expiry));
                table.row([&short(id), &name, &role, &signer, &expiry]);
            }
            table.print_under("Machines")
        })
    }
}

/// Has the saved credentials trust what the cluster does, as told by a server that they trusted.
fn follow_ca(api: &Api, status: &Status) -> Result<()> {
    // After a forced change, a server shows a certificate of the old CA until it has renewed.
    let is_behind = |it: &Machine| {
        it.role == MachineRole::Server
            && it.certificate.needs_other_than(status.authority, Timestamp::now())
    };
    if let Some(saved) = api.saved()
        && (status.is_rotating || !status.machines.iter().any(is_behind))
        && saved.trust(&status.trusted)?
    {
        terminal::warn(format_args!("Updated {}", saved.ca_file().display()));
    }
    Ok(())
}

#[derive(clap::Args)]
pub struct Remove {
    /// The machine's name, its ID, or the start of its ID
    machine: String,
}

impl Remove {
    pub fn run(self, api: &Api) -> Result<()> {
        let Status { mut machines, .. } = api.at(STATUS).get()?;
        let wanted = self.machine.as_str();
        let is_a_name = machines.iter().any(|it| it.name == wanted);
        machines.retain(|it| match is_a_name {
            true => it.name == wanted,
            false => !wanted.is_empty() && it.id.to_string().starts_with(wanted),
        });
        let describe = |it: &Machine| format!("{}  {} {}", it.id, it.role, it.name);
        // A server and the worker beside it are one machine.
        if !matches!(&machines[..], [one, other] if is_a_name && one.role != other.role) {
            machines = vec![MACHINES.only(machines, wanted, describe)?];
        }
        for Machine { id, role, name, certificate, .. } in machines {
            api.at(&["cluster", "machine", &id.to_string()]).delete()?;
            say!("The {role} {name} gets no more certificates.")?;
            let expiry = date(certificate.expiry);
            say!("Its last one is valid until {expiry}, or until the CA is replaced.")?;
        }
        Ok(())
    }
}

#[derive(clap::Args)]
pub struct Rotate {
    /// How long certificates are valid from now on
    #[arg(long, value_name = "DURATION")]
    certificate_ttl: Option<Span>,
    /// Wait for no machine. One that has not renewed can open no connection until it has
    #[arg(long)]
    force: bool,
    /// Return once the change has begun. The cluster finishes it by itself
    #[arg(long)]
    detach: bool,
}

impl Rotate {
    pub fn run(self, api: &Api) -> Result<()> {
        let read = || api.at(STATUS).read_retrying()?.decode::<Status>();
        let change = RotateCa {
            certificate_ttl: self.certificate_ttl.unwrap_or_default(),
            force: self.force,
        };
        api.at(&["cluster", "ca"]).put(Some(&serde_json::to_value(change)?))?;
        say!("A new CA signs from now on. Join tokens of the old one are revoked.")?;
        if self.detach {
            return Ok(());
        }
        let mut shown = 0;
        loop {
            let status = read()?;
            let (authority, now) = (status.authority, Timestamp::now());
            let behind =
                status.machines.iter().filter(|it| it.certificate.needs_other_than(authority, now));
            let behind = Vec::from_iter(behind.map(|machine| &machine.name));
            if !status.is_rotating {
                follow_ca(api, &status)?;
                return say!("The old CA is retired. Each machine drops it within a minute.");
            }
            if behind.len() != shown && !behind.is_empty() {
                shown = behind.len();
                let names = joined(behind.iter().take(MAX_NAMED));
                let more = if shown > MAX_NAMED { ",..." } else { "" };
                say!("Waiting for {} to renew: {names}{more}", Count(shown, "machine"))?;
            }
            thread::sleep(POLL_INTERVAL);
        }
    }
}
