//! `Cluster.*`. A machine has no ACL token: it joins by a join token, and is then known by its key.

use drover_identity::new_authority;
use drover_model::{
    CertificateInfo, JoinTokenId, Machine, MachineId, MachineRole, SecretText, Span, Timestamp,
};
use drover_rpc::methods::cluster::*;
use drover_storage::{Command, State, Topic, TrustCommand};

use super::prelude::*;
use crate::enrolment::Registrar;

pub const RESOURCE: Resource = Resource { endpoints: ENDPOINTS, routes, search: None };

endpoints! {
    cluster;
    GetCa: Anyone, none;
    RotateCa: Management, none;
    GetStatus: Operator(Read), none;
    CreateToken: Management, none;
    ListTokens: Operator(Read), none;
    RevokeToken: Management, one(id);
    Join: Anyone, one(machine);
    CheckIn: Anyone, none;
    Sign: Anyone, one(machine);
    Confirm: Anyone, one(machine);
    RemoveMachine: Management, one(id);
}

subject!(JoinTokenId, "Name", |_, _| Scope::Request);
subject!(MachineId, "Name", |_, _| Scope::Request);

impl Subject for Applicant {
    fn scope<'a>(&'a self, _: &'a State) -> Scope<'a> {
        Scope::Request
    }

    fn label(&self, _: &State) -> serde_json::Value {
        let name = &self.name[..self.name.floor_char_boundary(MAX_NAME_BYTES)];
        serde_json::json!({ "Name": name, "Role": self.role })
    }
}

fn registrar<'a>(call: &Call<'a>, state: &'a State) -> Result<Registrar<'a>, Error> {
    Registrar::new(state, &call.core.keys, &call.core.config.region)
}

impl Endpoint for GetCa {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let state = call.core.ungated_state();
        let certificate = registrar(call, &state)?.authority.certificate.clone();
        Ok(Answer::at(state.index(), Ca { region: call.core.config.region.clone(), certificate }))
    }
}

impl Endpoint for RotateCa {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let state = call.gated_state().await?;
        let present = registrar(call, &state)?.authority;
        let ttl = Some(self.certificate_ttl).filter(|ttl| *ttl != Span::ZERO);
        if present.previous.is_some() {
            let is_same = ttl.is_none_or(|ttl| ttl == present.certificate_ttl);
            require(is_same, "a change of CA is under way; let it end before you set another TTL")?;
            return match self.force {
                true => call.write(Command::Trust(TrustCommand::RetirePrevious(present.id))).await,
                false => Ok(Answer::at(state.index(), Empty {})),
            };
        }
        let ttl = ttl.unwrap_or(present.certificate_ttl);
        let mut authority = Box::new(new_authority(ttl, Some(present))?);
        authority.previous.take_if(|_| self.force);
        let replaces = Some(present.id);
        call.write(Command::Trust(TrustCommand::SetAuthority { authority, replaces })).await
    }
}

impl Endpoint for GetStatus {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        call.read(Topic::Authority, |state| {
            let authority = registrar(call, state)?.authority;
            Ok(Status {
                authority: authority.id,
                expiry: authority.expiry,
                certificate_ttl: authority.certificate_ttl,
                is_rotating: authority.previous.is_some(),
                trusted: authority.trusted(),
                machines: state.machines(..).map(|machine| Machine::clone(machine)).collect(),
            })
        })
        .await
    }

    fn row_count(status: &Status) -> usize {
        status.machines.len()
    }
}

impl Endpoint for CreateToken {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let state = call.state_before_commit();
        let (invitation, command) =
            registrar(call, &state)?.invite(self, &call.core.profile.name)?;
        Ok(Answer::at(call.commit(command).await?.index, invitation))
    }
}

impl Endpoint for ListTokens {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let list = |state: &State| Ok(Tokens { tokens: state.join_tokens(..).copied().collect() });
        call.read(Topic::JoinTokens, list).await
    }
}

impl Endpoint for RevokeToken {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let known = call.gated_state().await?.join_token(self.id).map(|token| token.id);
        let tokens = vec![known.ok_or_else(|| Error::not_found("join token not found"))?];
        call.write(Command::Trust(TrustCommand::Remove { tokens, machines: Vec::new() })).await
    }
}

impl Endpoint for Join {
    const IS_IDEMPOTENT: bool = true;

    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let state = call.gated_state().await?;
        let (mut joined, command) = registrar(call, &state)?.admit(self)?;
        if self.machine.role == MachineRole::Server {
            let gossip_key = call.core.network.members.primary_key().await?;
            joined.gossip_key = SecretText(gossip_key.map(String::from).unwrap_or_default());
            joined.key_file = key_file(call).await?;
        }
        Ok(Answer::at(call.commit(command).await?.index, joined))
    }
}

async fn key_file(call: &Call<'_>) -> Result<SecretText, Error> {
    let path = call.core.config.keyring.key_file.as_ref();
    let text = tokio::fs::read_to_string(required(path, "the leader has no key file")?).await;
    let unreadable =
        |why| Error::failed(format_args!("the leader cannot read its key file: {why}"));
    text.map(SecretText).map_err(unreadable)
}

impl Endpoint for CheckIn {
    const ANSWERED_BY: AnsweredBy = AnsweredBy::Leader;

    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        call.read(Topic::Authority, |state| {
            let registrar = registrar(call, state)?;
            registrar.standing(registrar.recognize(&self.machine)?)
        })
        .await
    }
}

impl Endpoint for Sign {
    const IS_IDEMPOTENT: bool = true;

    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let state = call.gated_state().await?;
        let registrar = registrar(call, &state)?;
        registrar.recognize(&self.machine)?;
        Ok(Answer::at(state.index(), registrar.certify(&self.machine)?))
    }
}

impl Endpoint for Confirm {
    const IS_IDEMPOTENT: bool = true;

    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let state = call.gated_state().await?;
        let known = registrar(call, &state)?.recognize(&self.machine)?.clone();
        let CertificateInfo { issued, expiry, .. } = self.certificate;
        // A machine is kept for as long as its certificate, so it may not claim an endless one.
        let is_possible = issued < expiry && expiry - Timestamp::now() <= Span::hours(366 * 24);
        require(is_possible, "the CA signs no certificate with such a life")?;
        let addresses = self.machine.addresses.clone();
        let machine = Machine { addresses, certificate: self.certificate, ..known };
        call.write(Command::Trust(TrustCommand::UpdateMachine(machine))).await
    }
}

impl Endpoint for RemoveMachine {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let state = call.gated_state().await?;
        let mut machines =
            Vec::from([MachineRole::Server, MachineRole::Worker].map(|it| (it, self.id)));
        machines.retain(|key| state.machine(*key).is_some());
        if machines.is_empty() {
            return Err(Error::not_found("machine not found"));
        }
        call.write(Command::Trust(TrustCommand::Remove { tokens: Vec::new(), machines })).await
    }
}

fn routes(routes: &mut Routes) {
    routes.get("/v1/cluster/ca", async |r| r.reply_with(GetCa {}, |ca| ca).await);
    routes.put("/v1/cluster/ca", async |r| r.reply_empty(r.body::<RotateCa>().await?).await);
    routes.get("/v1/cluster/status", async |r| r.reply_with(GetStatus {}, |status| status).await);
    routes.get("/v1/cluster/tokens", async |r| r.reply_with(ListTokens {}, |it| it.tokens).await);
    routes.put("/v1/cluster/tokens", async |r| r.reply(r.body::<CreateToken>().await?).await);
    routes
        .delete("/v1/cluster/token/*", async |r| r.reply_empty(RevokeToken { id: r.id()? }).await);
    routes.put("/v1/cluster/join", async |r| r.reply(r.body::<Join>().await?).await);
    routes.put("/v1/cluster/check-in", async |r| r.reply(r.body::<CheckIn>().await?).await);
    routes.put("/v1/cluster/sign", async |r| r.reply(r.body::<Sign>().await?).await);
    routes.put("/v1/cluster/confirm", async |r| r.reply(r.body::<Confirm>().await?).await);
    routes.delete("/v1/cluster/machine/*", async |r| {
        r.reply_empty(RemoveMachine { id: r.id()? }).await
    });
}
