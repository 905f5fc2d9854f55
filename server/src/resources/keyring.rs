//! `Keyring.*`

use drover_actors::Algorithm;
use drover_model::Timestamp;
use drover_rpc::methods::keyring::*;
use drover_rpc::{Answer, Empty};
use drover_storage::{Command, KeyChange, Topic};

use super::{named, require};
use crate::pipeline::{Call, Endpoint, Reply};

impl Endpoint for Rotate {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let is_known = self.algorithm.is_empty() || self.algorithm == KeyMeta::ALGORITHM;
        require(is_known, "the only algorithm for root keys is aes256-gcm")?;
        require(
            !self.full || self.publish_time == Timestamp::NEVER,
            "keyring cannot be prepublished and full rotated at the same time",
        )?;
        let (leader, store) = (call.leader()?, call.core.consensus.store());
        let mut key = call.core.keys.generate(&store.state()).await?;
        key.publish_time = self.publish_time;
        let made = KeyMeta::new(&key);
        let add = KeyChange::Add { key, rekey: self.full };
        let index = leader.commit(Command::ChangeKeyring(add)).await?.index;
        let key = store.state().root_key(made.key_id).map_or(made, |key| KeyMeta::new(key));
        Ok(Answer::at(index, Rotated { key }))
    }
}

impl Endpoint for Delete {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let key = named(self.key_id.get(), "root key ID is required")?;
        let command = Command::ChangeKeyring(KeyChange::Remove { key, force: self.force });
        Ok(Answer::at(call.leader()?.commit(command).await?.index, Empty {}))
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
                let keys = state.root_keys().filter(move |k| !algorithm.public_key(k).is_empty());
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
