//! `Browse.*`. A call scans its table once, and sorts and copies only the page that is shown.

mod access;
mod jobs;
mod map;
mod nodes;
mod quotas;
mod select;
mod services;
mod volumes;
mod work;

use std::sync::Arc;

use drover_model::VariableMeta;
use drover_rpc::methods::browse::*;
use drover_storage::Topic;

use self::select::{Keywords, NaturalOrder, paginate};
use super::csi_volume::LISTS as LISTS_CSI_VOLUMES;
use super::prelude::*;
use super::ui::require_enabled;
use super::variable::{in_range, may_list, redacted};

pub const RESOURCE: Resource = Resource { endpoints: ENDPOINTS, routes, search: None };

endpoints! {
    browse;
    Nodes: Node(Read), none;
    GetNodeMap: Node(Read), none;
    Jobs: Namespace(ListJobs), none;
    FindJob: AnyOf(&[Namespace(ListJobs), Namespace(ReadJob)]), none;
    Allocs: Namespace(ReadJob), none;
    Deployments: Namespace(ReadJob), none;
    Evals: Namespace(ReadJob), none;
    Variables: Recognized, none;
    Services: Namespace(ReadJob), none;
    Instances: Namespace(ReadJob), none;
    HostVolumes: Namespace(HostVolumeRead), none;
    CsiVolumes: LISTS_CSI_VOLUMES, none;
    Quotas: Quota(Read), none;
    Tokens: Management, none;
    Policies: Management, none;
    Roles: Management, none;
}

type Rows<'a, T> = Box<dyn Iterator<Item = &'a Arc<T>> + 'a>;

impl Endpoint for Variables {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let asked = self.clone();
        call.scan(Topic::Variables, move |scan| {
            let search = Keywords::new(&asked.sieve)?;
            let found = scan.walk(in_range(scan)?).filter(|it| {
                scan.has_prefix(&it.path) && search.matches_name(&[&it.path]) && may_list(scan, it)
            });
            paginate(
                scan,
                &asked.sieve,
                found,
                |it| if it.lock.is_some() { "locked" } else { "unlocked" },
                |it| (NaturalOrder(&it.path), &it.namespace),
                |it: &VariableMeta| Some(redacted(it.clone(), scan.caller())),
            )
        })
        .await
    }
}

fn routes(routes: &mut Routes) {
    routes.get("/ui/data/nodes", async |r| {
        list(&r, Nodes { sieve: sieve(&r)?, node_id: r.param("node")?.unwrap_or_default() }).await
    });
    routes.get("/ui/data/map", async |r| list(&r, GetNodeMap { sieve: sieve(&r)? }).await);
    routes.get("/ui/data/jobs", async |r| {
        list(&r, Jobs { sieve: sieve(&r)?, parent_id: r.text("parent").into() }).await
    });
    routes.get("/ui/data/job", async |r| list(&r, FindJob { job_id: r.text("id").into() }).await);
    routes.get("/ui/data/variables", async |r| list(&r, Variables { sieve: sieve(&r)? }).await);
    routes.get("/ui/data/allocations", async |r| {
        let (job_id, node_id) = (r.text("job").into(), r.param("node")?.unwrap_or_default());
        list(&r, Allocs { sieve: sieve(&r)?, job_id, node_id }).await
    });
    routes.get("/ui/data/deployments", async |r| {
        list(&r, Deployments { sieve: sieve(&r)?, job_id: r.text("job").into() }).await
    });
    routes.get("/ui/data/evaluations", async |r| {
        list(&r, Evals { sieve: sieve(&r)?, job_id: r.text("job").into() }).await
    });
    routes.get("/ui/data/services", async |r| list(&r, Services { sieve: sieve(&r)? }).await);
    routes.get("/ui/data/instances", async |r| {
        let (service_name, job_id) = (r.text("service").into(), r.text("job").into());
        list(&r, Instances { sieve: sieve(&r)?, service_name, job_id }).await
    });
    routes
        .get("/ui/data/host-volumes", async |r| list(&r, HostVolumes { sieve: sieve(&r)? }).await);
    routes.get("/ui/data/csi-volumes", async |r| list(&r, CsiVolumes { sieve: sieve(&r)? }).await);
    routes.get("/ui/data/quotas", async |r| list(&r, Quotas { sieve: sieve(&r)? }).await);
    routes.get("/ui/data/tokens", async |r| {
        let (id, role) = (r.param("id")?.unwrap_or_default(), r.param("role")?.unwrap_or_default());
        list(&r, Tokens { sieve: sieve(&r)?, id, policy: r.text("policy").into(), role }).await
    });
    routes.get("/ui/data/policies", async |r| {
        list(&r, Policies { sieve: sieve(&r)?, id: r.text("id").into() }).await
    });
    routes.get("/ui/data/roles", async |r| {
        let (id, policy) = (r.param("id")?.unwrap_or_default(), r.text("policy").into());
        list(&r, Roles { sieve: sieve(&r)?, id, policy }).await
    });
}

fn sieve(request: &Request) -> Result<Selection, Error> {
    Ok(Selection {
        search: request.text("search").to_owned(),
        state: request.text("state").to_owned(),
        page: request.param("page")?.unwrap_or_default(),
    })
}

async fn list(request: &Request, args: impl Endpoint) -> Response {
    require_enabled(request)?;
    request.reply_with(args, |listing| listing).await
}
