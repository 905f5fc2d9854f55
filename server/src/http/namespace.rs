//! Namespaces.

use drover_model::NamespaceInfo;
use drover_rpc::Error;
use drover_rpc::methods::namespace::*;

use super::{Request, Response, Routes, any_case};

pub fn routes(routes: &mut Routes) {
    routes.get("/v1/namespaces", async |r| r.part(List {}, |list| list.namespaces).await);
    routes.get("/v1/namespace/*", async |r| {
        r.found(Get { name: r.name() }, "Namespace", |one| one.namespace).await
    });
    routes.put("/v1/namespace", upsert);
    routes.put("/v1/namespace/*", upsert);
    routes.delete("/v1/namespace/*", async |r| r.done(Delete { namespaces: vec![r.name()] }).await);
}

async fn upsert(request: Request) -> Response {
    let body = request.json(&["Name", "Description", "Meta"]).await?;
    let namespace: NamespaceInfo = any_case::decode(body)?;
    if !request.subject.is_empty() && *namespace.name != request.subject {
        return Err(Error::invalid("Namespace name does not match request path"));
    }
    request.done(Upsert { namespaces: vec![namespace] }).await
}
