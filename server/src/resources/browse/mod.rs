//! `Browse.*`. A call scans its table once, and sorts and copies only the page that is shown.

mod jobs;
mod map;
mod nodes;
mod select;
mod work;

use std::sync::Arc;

use drover_model::VariableMeta;
use drover_rpc::methods::browse::*;
use drover_storage::Topic;

use self::select::{Keywords, NaturalOrder, paginate};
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
