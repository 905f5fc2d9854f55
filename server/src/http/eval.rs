//! Evaluations.

use drover_rpc::methods::eval::*;
use serde::Deserialize;

use super::{Request, Response, Routes};

pub fn routes(routes: &mut Routes) {
    routes.get("/v1/evaluations", async |r| {
        let (job_id, status) = (r.text("job").to_owned(), r.text("status").to_owned());
        r.part(List { job_id, status }, |list| list.evaluations).await
    });
    routes.delete("/v1/evaluations", delete_evals);
    routes.get("/v1/evaluations/count", async |r| r.whole(Count {}).await);
    routes.get("/v1/evaluation/*", async |r| {
        let lookup = GetEval { eval_id: r.id()?, include_related: r.is_set("related")? };
        r.found(lookup, "eval", |one| one.eval).await
    });
    routes.get("/v1/evaluation/*/allocations", async |r| {
        r.part(Allocations { eval_id: r.id()? }, |list| list.allocations).await
    });
}

async fn delete_evals(mut request: Request) -> Response {
    #[derive(Default, Deserialize)]
    #[serde(default, rename_all = "PascalCase")]
    struct Asked {
        #[serde(flatten)]
        ids: Delete,
        filter: String,
    }

    let Asked { ids, filter } = request.body().await?;
    request.options.filter = filter;
    request.whole(ids).await
}
