//! Root keys, and what others need in order to check identities.

use drover_actors::json_web_key;
use drover_rpc::Error;
use drover_rpc::methods::identity::Introduce;
use drover_rpc::methods::keyring::*;
use serde_json::json;

use super::{Request, Response, Routes};

pub fn routes(routes: &mut Routes) {
    routes.get("/v1/operator/keyring/keys", async |r| r.part(List {}, |list| list.keys).await);
    routes.put("/v1/operator/keyring/rotate", async |r| {
        let rotate = Rotate {
            algorithm: r.text("algo").to_owned(),
            full: r.flag("full")?.unwrap_or_default(),
            publish_time: drover_model::Timestamp(r.param("publish_time")?.unwrap_or_default()),
        };
        r.whole(rotate).await
    });
    routes.delete("/v1/operator/keyring/key/*", async |r| {
        r.whole(Delete { key_id: r.id()?, force: r.is_set("force")? }).await
    });
    routes.put("/v1/acl/identity/client-introduction-token", async |r| {
        r.part(r.body::<Introduce>().await?, |token| token).await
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
    request.part(ListPublic {}, set).await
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
