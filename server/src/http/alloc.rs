//! Allocations, and the evaluations that place them.

use drover_rpc::methods::{alloc, eval};
use serde::Deserialize;

use super::{Request, Response, Routes};

pub fn routes(routes: &mut Routes) {
    routes.get("/v1/allocations", async |r| {
        let fields = alloc::StubFields {
            resources: r.is_set("resources")?,
            task_states: r.flag("task_states")?.unwrap_or(true),
        };
        r.part(alloc::List { fields: Some(fields) }, |list| list.allocations).await
    });
    routes.get("/v1/allocation/*", async |r| {
        r.found(alloc::GetAlloc { alloc_id: r.id()? }, "alloc", |one| one.alloc).await
    });
    routes.put("/v1/allocation/*/stop", async |r| {
        let no_shutdown_delay = r.is_set("no_shutdown_delay")?;
        r.whole(alloc::Stop { alloc_id: r.id()?, no_shutdown_delay }).await
    });

    routes.get("/v1/evaluations", async |r| {
        let (job_id, status) = (r.text("job").to_owned(), r.text("status").to_owned());
        r.part(eval::List { job_id, status }, |list| list.evaluations).await
    });
    routes.delete("/v1/evaluations", delete_evals);
    routes.get("/v1/evaluations/count", async |r| r.whole(eval::Count {}).await);
    routes.get("/v1/evaluation/*", async |r| {
        let lookup = eval::GetEval { eval_id: r.id()?, include_related: r.is_set("related")? };
        r.found(lookup, "eval", |one| one.eval).await
    });
    routes.get("/v1/evaluation/*/allocations", async |r| {
        r.part(eval::Allocations { eval_id: r.id()? }, |list| list.allocations).await
    });
}

async fn delete_evals(mut request: Request) -> Response {
    #[derive(Default, Deserialize)]
    #[serde(default, rename_all = "PascalCase")]
    struct Asked {
        #[serde(flatten)]
        ids: eval::Delete,
        filter: String,
    }

    let Asked { ids, filter } = request.body().await?;
    request.options.filter = filter;
    request.whole(ids).await
}
