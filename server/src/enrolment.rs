//! What the cluster's CA gives to machines, from a running server and from one that is being founded.

use drover_identity::{KeyHolder, RootKeys, join_token_id};
use drover_model::{
    ALL_NODE_POOLS, Authority, Claims, JoinToken, Machine, MachineRole, Region, SecretText,
    ServerAddresses, Span, Timestamp, TokenSecret,
};
use drover_rpc::Error;
use drover_rpc::methods::cluster::{
    Admission, Applicant, CreateToken, Invitation, Issued, Join, Joined, Standing,
};
use drover_storage::{Command, State, TrustCommand, TrustRefusal};

use crate::pipeline::{require, required};

const MAX_TOKEN_TTL: Span = Span::hours(365 * 24);
/// A worker is given a new one each time that it checks in.
const INTRODUCTION_TTL: Span = Span::hours(1);

pub struct Registrar<'a> {
    pub authority: &'a Authority,
    state: &'a State,
    keys: &'a RootKeys,
    region: &'a Region,
    now: Timestamp,
}

impl<'a> Registrar<'a> {
    pub fn new(state: &'a State, keys: &'a RootKeys, region: &'a Region) -> Result<Self, Error> {
        let missing =
            "this cluster has no CA of its own, since `drover cluster init` did not make it";
        let authority = required(state.authority(), missing)?;
        Ok(Self { authority, state, keys, region, now: Timestamp::now() })
    }

    /// It gives the address of the server that is called `leader`, which is known to be up.
    pub fn invite(
        &self,
        wanted: &CreateToken,
        leader: &str,
    ) -> Result<(Invitation, Command), Error> {
        let ttl = match (wanted.ttl, wanted.role) {
            // Whoever has a server's token can have all of the cluster's secrets.
            (Span::ZERO, MachineRole::Server) => Span::hours(1),
            (Span::ZERO, MachineRole::Worker) => Span::hours(24),
            (ttl, _) => ttl,
        };
        require(
            Span::ZERO < ttl && ttl <= MAX_TOKEN_TTL,
            "a join token's TTL is above 0, up to 8760h",
        )?;
        let (secret, pins) = (TokenSecret::random(), self.authority.id);
        let token =
            JoinToken { id: join_token_id(secret), role: wanted.role, expiry: self.now + ttl };
        let servers = self.state.server_machines();
        let server = servers.max_by_key(|it| (it.name == leader, it.certificate.issued));
        let address = server.and_then(|it| Some(it.addresses.as_ref()?.http.clone()));
        let invitation =
            Invitation { token, secret, authority: pins, address: address.unwrap_or_default() };
        Ok((invitation, Command::Trust(TrustCommand::AddToken { token, pins })))
    }

    /// The reply lacks a server's secrets, and holds only if the command is not refused.
    pub fn admit(&self, join: &Join) -> Result<(Joined, Command), Error> {
        let token = self.state.join_token(join_token_id(join.token));
        let token = token.ok_or_else(|| denied(TrustRefusal::UnknownToken))?;
        let role = join.machine.role;
        let remedy = format!("Make another with `drover cluster token create {role}`");
        if token.expiry <= self.now {
            let at = token.expiry.to_the_second();
            return Err(denied(format_args!("the join token expired at {at}. {remedy}")));
        }
        if token.role != role {
            let own = token.role;
            return Err(denied(format_args!(
                "the join token is for a {own}, not a {role}. {remedy}"
            )));
        }
        let is_pair =
            |it: &Applicant| (role, it.role) == (MachineRole::Server, MachineRole::Worker);
        require(join.worker.iter().all(is_pair), "only a server may bring a worker along")?;

        let mut machines = Vec::new();
        let mut admit = |applicant: &Applicant| {
            require(applicant.pool != ALL_NODE_POOLS, "no node can be in the node pool \"all\"")?;
            let holder = KeyHolder::verify(applicant)?;
            let issued = holder.certify(self.authority, self.region)?;
            let Applicant { role, name, pool, addresses, .. } = applicant.clone();
            let machine =
                Machine { id: holder.id, role, name, pool, addresses, certificate: issued.info };
            let mut standing = self.standing(&machine)?;
            standing.servers.extend(join.machine.addresses.clone());
            machines.push(machine);
            Ok::<_, Error>(Admission { issued, standing })
        };
        let (machine, worker) =
            (admit(&join.machine)?, join.worker.as_ref().map(admit).transpose()?);
        // Machines made from one image may have each other's old key, but not each other's name.
        let former = join.former.iter().take(machines.len()).flat_map(|it| self.recognize(it));
        let is_replaced = |old: &&Machine| {
            machines.iter().any(|new| (new.role, &new.name) == (old.role, &old.name))
        };
        let replaced = former.filter(is_replaced).map(Machine::key).collect();
        let command = Command::Trust(TrustCommand::Admit { token: token.id, machines, replaced });
        Ok((Joined { machine, worker, ..Joined::default() }, command))
    }

    /// A machine is known by its key, so it needs no certificate that is still valid.
    pub fn recognize(&self, applicant: &Applicant) -> Result<&'a Machine, Error> {
        let known = self.state.machine((applicant.role, KeyHolder::verify(applicant)?.id));
        Ok(known.ok_or_else(|| denied(TrustRefusal::UnknownMachine))?)
    }

    /// It does not ask whether the machine is known.
    pub fn certify(&self, applicant: &Applicant) -> Result<Issued, Error> {
        KeyHolder::verify(applicant)?.certify(self.authority, self.region)
    }

    pub fn standing(&self, machine: &Machine) -> Result<Standing, Error> {
        let introduction = match machine.role {
            MachineRole::Server => String::new(),
            MachineRole::Worker => {
                let Machine { name, pool, .. } = machine;
                let claims =
                    Claims::introducing(self.region, name, pool, self.now, INTRODUCTION_TTL);
                self.keys.sign(self.state, claims)?
            }
        };
        Ok(Standing {
            authority: self.authority.id,
            trusted: self.authority.trusted(),
            servers: self.servers(),
            introduction: SecretText(introduction),
            recorded: machine.certificate,
        })
    }

    fn servers(&self) -> Vec<ServerAddresses> {
        let mut servers =
            Vec::from_iter(self.state.server_machines().flat_map(|it| it.addresses.clone()));
        // A server that was replaced at its old address is listed twice.
        servers.sort_by(|one, other| one.http.cmp(&other.http));
        servers.dedup();
        servers
    }
}

fn denied(reason: impl std::fmt::Display) -> Error {
    Error::denied_because(reason)
}
