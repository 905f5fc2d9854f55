//! `Keyring.*`

use std::time::Duration;

use drover_identity::{Algorithm, json_web_key};
use drover_model::RootKey;
use drover_model::{KeyId, Timestamp};
use drover_rpc::Options;
use drover_rpc::methods::keyring::*;
use drover_storage::{Command, KeyChange, Topic};
use serde_json::json;
use tokio::time::timeout;

use super::prelude::*;

pub const RESOURCE: Resource = Resource { endpoints: ENDPOINTS, routes, search: None };

endpoints! {
    keyring;
    Rotate: Operation(KeyringRotate), none;
    Delete: Operation(KeyringDelete), one(key_id);
    List: Operation(KeyringRead), none;
    ListPublic: Anyone, none;
    GetConfig: Anyone, none;
    CanOpen: Server, none;
}

const ANSWER_TIMEOUT: Duration = Duration::from_secs(5);

subject!(KeyId, "Name", |_, _| Scope::Request);

impl Endpoint for Rotate {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let is_known = self.algorithm.is_empty() || self.algorithm == KeyMeta::ALGORITHM;
        require(is_known, "the only algorithm for root keys is aes256-gcm")?;
        require(
            !self.full || self.publish_time == Timestamp::NEVER,
            "keyring cannot be prepublished and full rotated at the same time",
        )?;
        let leader = call.leader()?;
        let state = call.state_before_commit();
        let mut key = call.core.keys.generate(&state).await?;
        if let Some(secret) = call.core.keys.rewrap(&key)? {
            key.secret = secret;
        }
        let mut rewrapped = Vec::new();
        for old in state.root_keys() {
            rewrapped.extend(call.core.keys.rewrap(old)?.map(|secret| (old.id, secret)));
        }
        if !rewrapped.is_empty() && state.version() >= drover_storage::EntryVersion::V2 {
            require_key_everywhere(call, &key).await?;
            leader.commit(Command::ChangeKeyring(KeyChange::Rewrap(rewrapped))).await?;
        }
        key.publish_time = self.publish_time;
        let made = KeyMeta::new(&key);
        let add = KeyChange::Add { key, rekey: self.full };
        let applied = leader.commit(Command::ChangeKeyring(add)).await?;
        let key =
            call.state_after(&applied).root_key(made.key_id).map_or(made, |key| KeyMeta::new(key));
        Ok(Answer::at(applied.index, Rotated { key }))
    }
}

/// A server without the key file's new key could neither read variables nor sign.
async fn require_key_everywhere(call: &Call<'_>, key: &RootKey) -> Result<(), Error> {
    let (core, question) = (call.core, CanOpen { key: key.clone() });
    let mut lacking = Vec::new();
    for (id, server) in core.consensus.status().servers {
        let ask = async {
            let session = core.network.session(&core.network.directory.member(id)?.profile).await;
            Some(session.ok()?.call(&Options::default(), &question).await.ok()?.value)
        };
        if id != core.identity.id && timeout(ANSWER_TIMEOUT, ask).await != Ok(Some(true)) {
            lacking.push(server.peer.name);
        }
    }
    let refusal = format!(
        "these servers do not answer, or lack the first key of the leader's key file: {}. Restart \
         them with that file, and try again",
        lacking.join(", ")
    );
    require(lacking.is_empty(), &refusal)
}

impl Endpoint for CanOpen {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        Ok(Answer::at(0, call.core.keys.can_open(&self.key)))
    }
}

impl Endpoint for Delete {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let key = required(self.key_id.get(), "root key ID is required")?;
        let command = Command::ChangeKeyring(KeyChange::Remove { key, force: self.force });
        call.write(command).await
    }
}

impl Endpoint for List {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        call.read(Topic::Keyring, |state| {
            Ok(Keys { keys: state.root_keys().map(|key| KeyMeta::new(key)).collect() })
        })
        .await
    }
}

impl Endpoint for ListPublic {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        call.read(Topic::Keyring, |state| {
            let public_keys = Algorithm::ALL.into_iter().flat_map(|algorithm| {
                let keys = state.root_keys().filter(move |k| algorithm.is_published(k));
                keys.map(move |key| PublicKey {
                    name: algorithm.key_name(key.id, key.rsa_public.is_empty()),
                    public_key: algorithm.public_key(key).to_vec().into(),
                    algorithm: algorithm.name().to_owned(),
                    purpose: "sig".to_owned(),
                    create_time: key.create_time,
                })
            });
            let rotation_threshold = call.core.config.keyring.root_key_rotation_threshold.into();
            Ok(PublicKeys { public_keys: public_keys.collect(), rotation_threshold })
        })
        .await
    }
}

impl Endpoint for GetConfig {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let discovery = call.core.config.keyring.oidc_issuer.as_ref().map(|issuer| Discovery {
            issuer: issuer.clone(),
            jwks: format!("{}/.well-known/jwks.json", issuer.trim_end_matches('/')),
            algorithms: Algorithm::ALL.map(|algorithm| algorithm.name().to_owned()).into(),
            response_types: vec!["code".to_owned()],
            subjects: vec!["public".to_owned()],
        });
        Ok(Answer::at(0, Config { discovery }))
    }
}

fn routes(routes: &mut Routes) {
    routes
        .get("/v1/operator/keyring/keys", async |r| r.reply_with(List {}, |list| list.keys).await);
    routes.put("/v1/operator/keyring/rotate", async |r| {
        let rotate = Rotate {
            algorithm: r.text("algo").to_owned(),
            full: r.flag("full")?.unwrap_or_default(),
            publish_time: drover_model::Timestamp(r.param("publish_time")?.unwrap_or_default()),
        };
        r.reply(rotate).await
    });
    routes.delete("/v1/operator/keyring/key/*", async |r| {
        r.reply(Delete { key_id: r.id()?, force: r.is_set("force")? }).await
    });
    routes.get("/.well-known/jwks.json", key_set);
    routes.get("/.well-known/openid-configuration", discovery);
}

async fn key_set(request: Request) -> Response {
    let set = |list: PublicKeys| {
        let keys = list.public_keys.iter();
        let keys = keys.filter_map(|key| json_web_key(&key.algorithm, &key.name, &key.public_key));
        json!({"keys": Vec::from_iter(keys)})
    };
    request.reply_with(ListPublic {}, set).await
}

async fn discovery(request: Request) -> Response {
    let off = || Error::not_found("OIDC Discovery endpoint disabled; set server.oidc_issuer");
    let found = request.call(GetConfig {}).await?.value.discovery.ok_or_else(off)?;
    let document = json!({
        "issuer": found.issuer,
        "jwks_uri": found.jwks,
        "id_token_signing_alg_values_supported": found.algorithms,
        "response_types_supported": found.response_types,
        "subject_types_supported": found.subjects,
    });
    request.respond(None, &document)
}
