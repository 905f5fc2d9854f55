//! What `cluster init` and `cluster join` share: this machine's flags, and an agent on its way in.

use std::net::{IpAddr, UdpSocket};
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use drover_config::{Addresses, AgentConfig, Ports};
use drover_model::{DEFAULT_NODE_POOL, MachineRole, Region};
use drover_rpc::methods::cluster::{Admission, Applicant, check_name};
use nix::sys::stat::{Mode, umask};
use nix::unistd::{geteuid, gethostname};
use rcgen::KeyPair;

use super::layout::{Agent, Layout};
use crate::enrolment::{Enrolment, describe_server, with_proof};

#[derive(clap::Args)]
#[command(next_help_heading = "This machine")]
pub struct MachineFlags {
    /// Its name, if not the host's
    #[arg(long)]
    name: Option<String>,
    /// Its datacenter
    #[arg(long, default_value = "dc1")]
    pub dc: String,
    /// A worker's node pool
    #[arg(long, default_value = DEFAULT_NODE_POOL, value_name = "POOL")]
    pub node_pool: String,
    /// The IP address or DNS name at which others reach it [default: a private address of its own]
    #[arg(long, value_name = "HOST")]
    advertise: Option<String>,
    /// The one address to listen on
    #[arg(long, value_name = "IP")]
    pub bind: Option<IpAddr>,
    /// A server's HTTP port. RPC and gossip take the next two
    #[arg(long, default_value_t = Ports::default().http, value_parser = clap::value_parser!(u16).range(1..=65533))]
    port: u16,
    /// Another DNS name by which browsers and tools reach a server; repeatable
    #[arg(long, value_name = "NAME")]
    pub host: Vec<String>,
    /// Keep all files under this directory, not /etc and /var/lib, and leave systemd alone
    #[arg(long)]
    dir: Option<PathBuf>,
}

impl MachineFlags {
    pub fn name(&self) -> Result<String> {
        let of_host = || Ok(gethostname()?.to_string_lossy().into_owned());
        self.name.clone().map_or_else(of_host, Ok)
    }

    pub fn ports(&self) -> Ports {
        Ports { http: self.port, rpc: self.port + 1, serf: self.port + 2 }
    }

    pub fn given_address(&self) -> Option<String> {
        let bound = self.bind.filter(|ip| !ip.is_unspecified());
        self.advertise.clone().or(bound.map(|ip| ip.to_string()))
    }

    pub fn server_address(&self) -> Result<String> {
        let found =
            self.given_address().or_else(|| Some(drover_server::own_address()?.to_string()));
        found.context("this machine has only loopback; pass -advertise or -bind")
    }

    fn validate(&self) -> Result<()> {
        ensure!(
            self.dir.is_some() || geteuid().is_root(),
            "this writes to /etc and /var/lib; run it with sudo, or pass -dir"
        );
        check_name("datacenter", &self.dc)?;
        ensure!(
            !self
                .advertise
                .iter()
                .any(|it| it.parse::<IpAddr>().is_ok_and(|ip| ip.is_unspecified())),
            "-advertise must be an address at which other machines reach this one"
        );
        if let Some(ip) = self.bind {
            UdpSocket::bind((ip, 0))
                .with_context(|| format!("-bind {ip} is no address of this machine"))?;
        }
        let names = self.advertise.iter().filter(|host| host.parse::<IpAddr>().is_err());
        names.chain(&self.host).try_for_each(|host| check_name("host name", host))?;
        Ok(())
    }
}

/// An agent that has a key, and has yet to be admitted. Nothing of it is on the disk.
pub struct Candidate {
    pub layout: Layout,
    pub applicant: Applicant,
    key: KeyPair,
}

impl Candidate {
    pub fn new(agent: Agent, flags: &MachineFlags) -> Result<Self> {
        flags.validate()?;
        // Tasks' users and the server's have to pass through the directories. Files get their own modes.
        umask(Mode::S_IWGRP | Mode::S_IWOTH);
        let layout = Layout::claim(agent, flags.dir.as_deref())?;
        let mut applicant = Applicant {
            name: flags.name()?,
            pool: flags.node_pool.clone(),
            ..Applicant::default()
        };
        if agent == Agent::Server {
            let host = Some(flags.server_address()?);
            let advertise = Addresses { http: host.clone(), rpc: host.clone(), serf: host };
            let mut config =
                AgentConfig { advertise, ports: flags.ports(), ..AgentConfig::default() };
            config.ui.allowed_hosts.clone_from(&flags.host);
            applicant =
                describe_server(&config, Applicant { role: MachineRole::Server, ..applicant });
        }
        let key = KeyPair::generate()?;
        let applicant = with_proof(applicant, &key)?;
        applicant.validate()?;
        Ok(Self { layout, applicant, key })
    }

    /// Proof of the key with which it joined before, if it has and that key is still here.
    pub fn former(&self) -> Option<Applicant> {
        Enrolment::load(&self.layout.data_dir).ok()??.applicant().ok()
    }

    /// Writes its key and certificates and, for a worker, its configuration.
    pub fn enrol(
        &self,
        flags: &MachineFlags,
        region: &Region,
        admission: &Admission,
    ) -> Result<()> {
        let Self { layout, applicant, key } = self;
        if layout.agent != Agent::Server {
            layout.configure_worker(flags, region)?;
        }
        Enrolment::create(
            (&layout.config_dir, &layout.data_dir),
            region,
            (applicant, key),
            admission,
        )
    }
}
