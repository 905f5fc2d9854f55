//! The tables of the cluster's CA, its join tokens and its machines, and their commands.

use std::sync::Arc;

use drover_model::{
    Authority, AuthorityId, JoinToken, JoinTokenId, Machine, MachineId, MachineKey, MachineRole,
};

use super::{Key, Row, State};
use crate::apply::Txn;
use crate::command::commands;
use crate::refusal::refusals;

const MAX_JOIN_TOKENS: usize = 1024;

impl State {
    /// `None` unless `drover cluster init` made the cluster.
    pub fn authority(&self) -> Option<&Arc<Authority>> {
        self.authority.get(&())
    }

    pub fn join_token(&self, id: JoinTokenId) -> Option<&JoinToken> {
        self.join_tokens.get(&id)
    }

    pub fn machine(&self, key: MachineKey) -> Option<&Arc<Machine>> {
        self.machines.get(&key)
    }

    pub fn server_machines(&self) -> impl Iterator<Item = &Arc<Machine>> {
        self.machines((MachineRole::Server, MachineId::MIN)..=(MachineRole::Server, MachineId::MAX))
    }

    /// Every row of these tables.
    pub(crate) fn trust_rows(&self) -> impl Iterator<Item = Row> + '_ {
        (self.authority().cloned().map(Row::Authority).into_iter())
            .chain(self.join_tokens(..).copied().map(Row::JoinToken))
            .chain(self.machines(..).cloned().map(Row::Machine))
    }
}

impl Row {
    pub(crate) fn is_about_trust(&self) -> bool {
        matches!(self, Self::Authority(_) | Self::JoinToken(_) | Self::Machine(_))
    }
}

commands! { for txn; pub enum TrustCommand {
    /// Also revokes every join token, since each pins the CA that it was made under.
    SetAuthority { authority: Box<Authority>, replaces: Option<AuthorityId> } since V2, cause None
        => txn.set_authority(*authority, replaces)?;
    /// Ends the trust in the CA that this one replaced.
    RetirePrevious(id: AuthorityId) since V2, cause None => {
        let authority = Authority::clone(txn.require_authority(id)?);
        txn.put(Row::Authority(Arc::new(Authority { previous: None, ..authority })));
    };
    AddToken { token: JoinToken, pins: AuthorityId } since V2, cause None => {
        txn.require_authority(pins)?;
        if txn.state.join_tokens.len() >= MAX_JOIN_TOKENS {
            return Err(TrustRefusal::TooManyTokens.into());
        }
        txn.put(Row::JoinToken(token));
    };
    Admit { token: JoinTokenId, machines: Vec<Machine>, replaced: Vec<MachineKey> }
        since V2, cause None => {
        txn.state.join_token(token).ok_or(TrustRefusal::UnknownToken)?;
        replaced.into_iter().for_each(|key| txn.remove(Key::Machine(key)));
        machines.into_iter().for_each(|machine| txn.put(Row::Machine(machine.into())));
    };
    UpdateMachine(machine: Machine) since V2, cause None => {
        txn.state.machine(machine.key()).ok_or(TrustRefusal::UnknownMachine)?;
        txn.put(Row::Machine(machine.into()));
    };
    Remove { tokens: Vec<JoinTokenId>, machines: Vec<MachineKey> } since V2, cause None => {
        tokens.into_iter().for_each(|id| txn.remove(Key::JoinToken(id)));
        machines.into_iter().for_each(|key| txn.remove(Key::Machine(key)));
    };
}}

refusals! { #[derive(thiserror::Error)] pub enum TrustRefusal {
    #[error("the cluster's CA has just changed")]
    AuthorityChanged => Retry,
    #[error("there are {MAX_JOIN_TOKENS} join tokens already; revoke some")]
    TooManyTokens => Invalid,
    #[error(
        "the cluster does not know this join token: it was revoked, or expired long ago. \
         Make another with `drover cluster token create`"
    )]
    UnknownToken => Denied,
    #[error(
        "the cluster does not know this machine: it was removed, or was away for too long. \
         Run `drover cluster join` with a new token"
    )]
    UnknownMachine => Denied,
}}

impl Txn<'_> {
    fn require_authority(&self, id: AuthorityId) -> Result<&Arc<Authority>, TrustRefusal> {
        self.state.authority().filter(|it| it.id == id).ok_or(TrustRefusal::AuthorityChanged)
    }

    fn set_authority(
        &mut self,
        authority: Authority,
        replaces: Option<AuthorityId>,
    ) -> Result<(), TrustRefusal> {
        if self.state.authority().map(|present| present.id) != replaces {
            return Err(TrustRefusal::AuthorityChanged);
        }
        for id in Vec::from_iter(self.state.join_tokens(..).map(|token| token.id)) {
            self.remove(Key::JoinToken(id));
        }
        self.put(Row::Authority(Arc::new(authority)));
        Ok(())
    }
}
