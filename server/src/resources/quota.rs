//! `Quota.*`

use std::sync::Arc;

use drover_model::{Access, Caller, Quota, QuotaName, QuotaSpec};
use drover_rpc::methods::quota::*;
use drover_storage::{Command, QuotaCommand, State, Topic};

use super::prelude::*;

pub const RESOURCE: Resource = Resource { endpoints: ENDPOINTS, routes, search: None };

endpoints! {
    quota;
    Upsert: Quota(Write), each(quotas.name);
    Delete: Quota(Write), each(names);
    Get: Quota(Read), one(name);
    List: Quota(Read), none;
    GetUsage: Quota(Read), one(name);
    ListUsages: Quota(Read), none;
}

subject!(QuotaName, "Quota", |_, _| Scope::Request);

/// A quota that is in use is shown only to those who know one of its namespaces.
pub fn may_read_quota(caller: &Caller, state: &State, name: &QuotaName) -> bool {
    let mut namespaces = state.quota_namespaces(name).peekable();
    caller.may_on_quotas(Access::Read)
        && (namespaces.peek().is_none() || namespaces.any(|namespace| caller.may_see(namespace)))
}

impl Endpoint for Upsert {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        if call.is_replica() {
            return call.in_authoritative_region(self).await;
        }
        require(!self.quotas.is_empty(), "must specify at least one quota")?;
        let mut quotas = Vec::new();
        for mut spec in self.quotas.iter().cloned() {
            spec.admit().map_err(Error::invalid)?;
            quotas.push(Quota { spec, region: call.core.config.region.clone() });
        }
        call.write(Command::Quota(QuotaCommand::Put(quotas))).await
    }
}

impl Endpoint for Delete {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        if call.is_replica() {
            return call.in_authoritative_region(self).await;
        }
        require(!self.names.is_empty(), "must specify at least one quota to delete")?;
        call.write(Command::Quota(QuotaCommand::Delete(self.names.clone()))).await
    }
}

fn find<'a>(
    call: &Call<'_>,
    state: &'a State,
    name: &QuotaName,
) -> Result<Option<&'a Arc<Quota>>, Error> {
    permit(may_read_quota(&call.caller(), state, name)).map(|()| state.quota(name))
}

impl Endpoint for Get {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        call.read(Topic::Quotas, |state| {
            Ok(OneQuota { quota: find(call, state, &self.name)?.map(|it| it.spec.clone()) })
        })
        .await
    }
}

impl Endpoint for GetUsage {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        call.read(Topic::QuotaUsage, |state| {
            Ok(OneUsage { usage: find(call, state, &self.name)?.map(|it| state.quota_usage(it)) })
        })
        .await
    }
}

fn page<T: drover_filter::Fields>(
    scan: &Scan,
    show: impl Fn(&Quota) -> T,
) -> Result<Page<T>, Error> {
    let visible = scan.walk(scan.state.quotas()).filter(|it| {
        scan.has_prefix(&it.spec.name) && may_read_quota(scan.caller(), &scan.state, &it.spec.name)
    });
    scan.sorted_page(
        visible,
        |quota| quota.spec.name.to_string(),
        |quota| {
            let shown = show(quota);
            Ok(scan.passes_filter(&[&shown])?.then_some(shown))
        },
    )
}

impl Endpoint for List {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let page = |scan: &Scan| page(scan, |quota| quota.spec.clone());
        call.list(Topic::Quotas, page, |quotas| Quotas { quotas }).await
    }
}

impl Endpoint for ListUsages {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let page = |scan: &Scan| page(scan, |quota| scan.state.quota_usage(quota));
        call.list(Topic::QuotaUsage, page, |usages| Usages { usages }).await
    }
}

fn routes(routes: &mut Routes) {
    routes.get("/v1/quotas", async |r| r.reply_with(List {}, |list| list.quotas).await);
    routes.get("/v1/quota/*", async |r| {
        r.reply_or_404(Get { name: r.name() }, "Quota", |one| one.quota).await
    });
    routes.put("/v1/quota", upsert);
    routes.put("/v1/quota/*", upsert);
    routes.delete("/v1/quota/*", async |r| r.reply_empty(Delete { names: vec![r.name()] }).await);
    routes.get("/v1/quota-usages", async |r| r.reply_with(ListUsages {}, |it| it.usages).await);
    routes.get("/v1/quota/usage/*", async |r| {
        r.reply_or_404(GetUsage { name: r.name() }, "Quota", |one| one.usage).await
    });
}

async fn upsert(request: Request) -> Response {
    let quota: QuotaSpec = any_case::decode_whole(request.json(&[]).await?)?;
    request.require_same_name(&quota.name, "Quota name does not match request path")?;
    request.reply_empty(Upsert { quotas: vec![quota] }).await
}
