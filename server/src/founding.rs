//! The first state of a protected cluster. It is made before any server listens, so there is no
//! moment at which a stranger could bootstrap its ACLs.

use std::fs::File;

use anyhow::{Context, Result, ensure};
use drover_config::AgentConfig;
use drover_identity::{RootKeys, new_authority};
use drover_model::{
    AccessorId, AclToken, EvalId, MachineRole, Span, Time, Timestamp, TokenSecret, TokenType,
};
use drover_rpc::methods::cluster::{Applicant, CreateToken, Invitation, Join, Joined};
use drover_storage::{
    AclCommand, Command, EntryVersion, KeyChange, Position, Proposal, RestoreStep, Row, Snapshot,
    State, TrustCommand,
};

use crate::enrolment::Registrar;

const BATCH_BYTES: usize = 256 << 10;

pub struct Founding<'a> {
    config: &'a AgentConfig,
    keys: RootKeys,
    pub state: State,
}

impl<'a> Founding<'a> {
    pub fn new(config: &'a AgentConfig) -> Result<Self> {
        let state = State::at(Position { version: EntryVersion::LATEST, ..Position::default() });
        Ok(Self { config, keys: RootKeys::new(&config.keyring)?, state })
    }

    /// Takes over a snapshot, with its CA and its workers. Its servers and join tokens are gone.
    pub fn restore(&mut self, file: File) -> Result<()> {
        let mut snapshot = Snapshot::open(file)?.with_key_file(self.keys.file().clone());
        ensure!(!snapshot.header.redacted, "it is redacted, and so no backup");
        let region = &snapshot.header.region;
        ensure!(*region == self.config.region, "it is of the region {region}; pass -region");
        self.apply(Command::Restore(RestoreStep::Begin { index: snapshot.header.index }))?;
        let mut history = Vec::new();
        while let mut rows = snapshot.next_rows(BATCH_BYTES)?
            && !rows.is_empty()
        {
            history.extend(rows.extract_if(.., |row| matches!(row, Row::History(_))));
            self.apply(Command::Restore(RestoreStep::Rows(rows)))?;
        }
        self.apply(Command::Restore(RestoreStep::Finish))?;
        // A restore would send these to the disk, and there is none yet.
        history.into_iter().for_each(|row| self.state.load(row));
        self.keys.check(&self.state)?;
        let tokens = self.state.join_tokens(..).map(|token| token.id).collect();
        let machines = self.state.server_machines().map(|server| server.key()).collect();
        self.apply(Command::Trust(TrustCommand::Remove { tokens, machines }))
    }

    /// Makes a root key, and a CA unless a snapshot has brought one. Returns a management token.
    pub fn protect(&mut self, certificate_ttl: Span) -> Result<TokenSecret> {
        if self.state.authority().is_none() {
            let key = Box::new(self.keys.generate_here()?);
            self.apply(Command::ChangeKeyring(KeyChange::Add { key, rekey: true }))?;
            let authority = Box::new(new_authority(certificate_ttl, None)?);
            self.apply(Command::Trust(TrustCommand::SetAuthority { authority, replaces: None }))?;
        }
        let token = AclToken {
            accessor: AccessorId::random(),
            secret: TokenSecret::random(),
            name: "Bootstrap Token".to_owned(),
            kind: TokenType::Management,
            global: true,
            create_time: Time(Timestamp::now()),
            ..AclToken::default()
        };
        let secret = token.secret;
        self.apply(Command::Acl(match self.state.acl().may_bootstrap(None) {
            Ok(()) => AclCommand::Bootstrap { token, reset_index: None },
            Err(_) => AclCommand::CreateToken(token),
        }))?;
        Ok(secret)
    }

    /// Admits the first server as any other is admitted, by a token that is then revoked.
    pub fn admit(&mut self, machine: Applicant, worker: Option<Applicant>) -> Result<Joined> {
        let Invitation { token, secret, .. } = self.invite(MachineRole::Server)?;
        let (joined, command) = self.registrar()?.admit(&Join {
            token: secret,
            machine,
            worker,
            former: Vec::new(),
        })?;
        self.apply(command)?;
        let revoke = TrustCommand::Remove { tokens: vec![token.id], machines: Vec::new() };
        self.apply(Command::Trust(revoke))?;
        Ok(joined)
    }

    pub fn invite(&mut self, role: MachineRole) -> Result<Invitation> {
        let (invitation, command) =
            self.registrar()?.invite(&CreateToken { role, ttl: Span::ZERO }, "")?;
        self.apply(command)?;
        Ok(invitation)
    }

    fn registrar(&self) -> Result<Registrar<'_>> {
        Ok(Registrar::new(&self.state, &self.keys, &self.config.region)?)
    }

    fn apply(&mut self, command: Command) -> Result<()> {
        let proposal = Proposal { at: Timestamp::now(), seed: EvalId::random(), command };
        self.state.apply_next(proposal).map(drop).context("cannot make the first state")
    }
}
