//! `drover cluster join`

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use drover_config::Ports;
use drover_identity::fingerprint;
use drover_model::{AuthorityId, MachineRole};
use drover_rpc::methods::cluster::{self, Ca, Joined};
use tempfile::NamedTempFile;

use super::layout::Agent;
use super::machine::{Candidate, MachineFlags};
use super::system;
use super::token::TokenText;
use crate::api::{Api, Target};
use crate::enrolment::{Enrolment, call, with_port, without_advice};
use crate::input;
use crate::output::{self, PRIVATE};
use crate::terminal::say;

#[derive(clap::Args)]
pub struct Join {
    /// Any server's HTTP address
    address: String,
    /// From `cluster init` or `cluster token create`, or - to read it from the standard input
    token: String,
    /// Be a server. With none of these three, the token's role decides
    #[arg(long)]
    server: bool,
    /// Run the built-in worker, alone or with -server
    #[arg(long)]
    worker: bool,
    /// Write the files for a stock Nomad client
    #[arg(long, conflicts_with_all = ["server", "worker"])]
    nomad_client: bool,
    /// Join although this machine is in another cluster. Its tasks are left running
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    machine: MachineFlags,
}

impl Join {
    pub fn run(self) -> Result<()> {
        let (flags, token) = (&self.machine, Path::new(&self.token));
        let token = if input::is_stdin(token) { input::text(token)? } else { self.token.clone() };
        let token: TokenText = token.parse()?;
        let agent = match (self.server, self.worker, self.nomad_client, token.role) {
            (true, ..) | (false, false, false, MachineRole::Server) => Agent::Server,
            (.., true, _) => Agent::NomadClient,
            _ => Agent::Worker,
        };
        let first = Candidate::new(agent, flags)?;
        let worker = (self.server && self.worker).then(|| Candidate::new(Agent::Worker, flags));
        let worker = worker.transpose()?;

        // It may have been pasted as the URL of the web page.
        let address = self.address.split_once("://").map_or(&*self.address, |(_, rest)| rest);
        let address = address.split('/').next().unwrap_or_default().trim();
        let address = with_port(address, Ports::default().http);
        let (api, Ca { region, certificate }) = connect(&address, token.pin)?;
        for agent in [&first].into_iter().chain(&worker).filter(|_| !self.force) {
            let earlier = Enrolment::load(&agent.layout.data_dir).ok().flatten();
            ensure!(
                earlier.is_none_or(|it| it.knows(&certificate, &address)),
                "this machine has joined a cluster with another CA and other servers. If it is to \
                 move, drain it there first, and then pass -force"
            );
        }
        let along = worker.as_ref().map(|worker| worker.applicant.clone());
        let former = [&first].into_iter().chain(&worker).filter_map(Candidate::former).collect();
        let machine = first.applicant.clone();
        let join = cluster::Join { token: token.secret, machine, worker: along, former };
        let joined: Joined =
            call(&api, "join", &join).with_context(|| format!("cannot join {address}"))?;

        if agent == Agent::Server {
            configure_server(&first, flags, &region, &joined)?;
        }
        first.enrol(flags, &region, &joined.machine)?;
        if let Some((worker, admission)) = worker.as_ref().zip(joined.worker) {
            worker.enrol(flags, &region, &admission)?;
        }
        say!("{} has joined the cluster at {address}.", first.applicant.name)?;
        [&first].into_iter().chain(&worker).try_for_each(|agent| system::start(&agent.layout))
    }
}

/// A client that talks only to a server of the pinned CA. Anyone can show that CA's certificate, so
/// it is the handshakes of this client that prove who answers.
fn connect(address: &str, pin: AuthorityId) -> Result<(Api, Ca)> {
    let shown =
        Target::unverified(address)?.at(&["cluster", "ca"]).get::<Ca>().map_err(without_advice);
    let Ca { region, certificate } = shown
        .with_context(|| format!("cannot join {address}, which must be a server's HTTP address"))?;
    ensure!(
        fingerprint::<AuthorityId>(&certificate) == pin,
        "{address} does not have the CA that the token pins, so the token was not sent. It is not \
         of that cluster, or the CA has been replaced since the token was made"
    );
    cluster::check_name("region", &region)?;
    let pinned = NamedTempFile::new().context("cannot make a temporary file; check TMPDIR")?;
    fs::write(&pinned, &certificate)?;
    Ok((Target::server(address, &region, pinned.path())?, Ca { region, certificate }))
}

fn configure_server(
    server: &Candidate,
    flags: &MachineFlags,
    region: &str,
    joined: &Joined,
) -> Result<()> {
    let key_file = server.layout.key_file();
    if fs::read_to_string(&key_file).is_ok_and(|other| other != joined.key_file.0) {
        say!("The key file that was here is now {}.", output::set_aside(&key_file)?.display())?;
    }
    output::replace(&key_file, &joined.key_file.0, PRIVATE)?;
    server.layout.configure_server(flags, region, &joined.gossip_key.0)
}
