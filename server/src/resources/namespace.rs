//! `Namespace.*`

use std::sync::Arc;

use drover_model::{Namespace, NamespaceInfo};
use drover_rpc::methods::namespace::*;
use drover_storage::{Command, Topic};

use super::prelude::*;

pub const RESOURCE: Resource = Resource { endpoints: ENDPOINTS, routes, search: Some(SEARCH) };

endpoints! {
    namespace;
    Upsert: Management, each(namespaces.name);
    Delete: Management, each(namespaces);
    Get: Recognized, one(name);
    List: Recognized, none;
}

subject!(Namespace, "Namespace", |name, _| Scope::Own(Some(name)));

impl Endpoint for Upsert {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        if call.is_replica() {
            return call.in_authoritative_region(self).await;
        }
        require(!self.namespaces.is_empty(), "must specify at least one namespace")?;
        self.namespaces.iter().try_for_each(NamespaceInfo::validate).map_err(Error::invalid)?;
        call.write(Command::PutNamespaces(self.namespaces.clone())).await
    }
}

impl Endpoint for Delete {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        if call.is_replica() {
            return call.in_authoritative_region(self).await;
        }
        require(!self.namespaces.is_empty(), "must specify at least one namespace to delete")?;
        call.write(Command::DeleteNamespaces(self.namespaces.clone())).await
    }
}

impl Endpoint for Get {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        call.read(Topic::Namespaces, |state| {
            permit(call.caller().may_see(&self.name))?;
            Ok(OneNamespace { namespace: state.namespace(&self.name).cloned() })
        })
        .await
    }
}

impl Endpoint for List {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let page = |scan: &Scan| {
            scan.sorted_page(
                visible(scan).filter(|info| scan.has_prefix(&info.name)),
                |info| info.name.to_string(),
                |info| Ok(scan.passes_filter(&[info])?.then(|| info.clone())),
            )
        };
        call.list(Topic::Namespaces, page, |namespaces| Namespaces { namespaces }).await
    }
}

fn routes(routes: &mut Routes) {
    routes.get("/v1/namespaces", async |r| r.reply_with(List {}, |list| list.namespaces).await);
    routes.get("/v1/namespace/*", async |r| {
        r.reply_or_404(Get { name: r.name() }, "Namespace", |one| one.namespace).await
    });
    routes.put("/v1/namespace", upsert);
    routes.put("/v1/namespace/*", upsert);
    routes.delete("/v1/namespace/*", async |r| {
        r.reply_empty(Delete { namespaces: vec![r.name()] }).await
    });
}

async fn upsert(request: Request) -> Response {
    let fields = [
        "Name",
        "Description",
        "Meta",
        "Quota",
        "Capabilities",
        "NodePoolConfiguration",
        "RequiredExtraClaims",
        "OptionalExtraClaims",
    ];
    let body = request.json(&fields).await?;
    let namespace: NamespaceInfo = any_case::decode(body.clone())?;
    request.require_same_name(&namespace.name, "Namespace name does not match request path")?;
    // This comes first, since it has more to say about the limits of Nomad's that Drover lacks.
    namespace.validate().map_err(Error::invalid)?;
    any_case::refuse_dropped(
        &body,
        &NamespaceInfo { extra: Default::default(), ..namespace.clone() },
    )?;
    request.reply_empty(Upsert { namespaces: vec![namespace] }).await
}

const SEARCH: Search = Search {
    context: Context::Namespaces,
    is_allowed: has_any_policy,
    by_prefix: |scan, found| found.add(visible(scan), |info| Some(&info.name)),
    by_name: Some(|scan, found| {
        visible(scan).for_each(|info| found.offer(Context::Namespaces, &info.name, &[]));
        Ok(())
    }),
};

fn visible(scan: &Scan) -> impl Iterator<Item = &Arc<NamespaceInfo>> {
    scan.walk(scan.state.namespaces()).filter(|info| scan.caller().may_see(&info.name))
}
