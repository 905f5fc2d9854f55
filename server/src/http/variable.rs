//! Variables.

use actix_web::HttpResponse;
use actix_web::http::StatusCode;
use drover_model::{Index, Variable};
use drover_rpc::methods::variable::*;
use drover_rpc::{Answer, Error};

use super::{Request, Response, Routes, any_case};

pub fn routes(routes: &mut Routes) {
    routes.get("/v1/vars", async |r| r.part(List {}, |list| list.data).await);
    routes.get("/v1/var/*", async |r| {
        r.found(Read { path: r.subject.clone() }, "variable", |one| one.data).await
    });
    routes.put("/v1/var/*", put);
    routes.delete("/v1/var/*", async |r| {
        let check = r.param("cas")?;
        let op = if check.is_some() { Op::DeleteCas } else { Op::Delete };
        apply(&r, op, check, Variable::default()).await
    });
}

async fn put(request: Request) -> Response {
    let check = request.param("cas")?;
    let mut body = request.json(&["Namespace", "Items", "Lock"]).await?;
    any_case::respell(&mut body["Lock"], &["ID", "TTL", "LockDelay"]);
    // The decoder's complaint could quote an item.
    let variable = any_case::decode::<Variable>(body).map_err(|_| {
        Error::invalid(
            "the body must have Items that are all text, and any Lock's ID, TTL and LockDelay",
        )
    })?;
    let asked = ["lock-acquire", "lock-release", "lock-renew"]
        .map(|name| request.values(name).next().is_some());
    let op = match (asked, check) {
        ([false, false, false], None) => Op::Set,
        ([false, false, false], Some(_)) => Op::Cas,
        (_, Some(_)) => return Err(Error::invalid("CAS can't be used with lock operations")),
        ([true, false, false], _) => Op::LockAcquire,
        ([false, true, false], _) => Op::LockRelease,
        ([false, false, true], _) => {
            let lock_id = variable.meta.lock.unwrap_or_default().id;
            let renew = RenewLock { path: request.subject.clone(), lock_id };
            return request.part(renew, |renewed| renewed.var_meta).await;
        }
        _ => return Err(Error::invalid("multiple lock operations")),
    };
    apply(&request, op, check, variable).await
}

async fn apply(
    request: &Request,
    op: Op,
    check: Option<Index>,
    mut variable: Variable,
) -> Response {
    let meta = &mut variable.meta;
    (meta.path, meta.modify_index) = (request.subject.clone(), check.unwrap_or_default());
    if !request.options.namespace.is_empty() {
        meta.namespace = request.options.namespace.clone();
    }
    let Answer { meta, value } = request.call(Apply { op, var: Some(variable) }).await?;
    match (value.conflict, value.output) {
        (Some(conflict), _) => {
            let mut response = request.respond(Some(&meta), &conflict)?;
            *response.status_mut() = StatusCode::CONFLICT;
            Ok(response)
        }
        (None, Some(output)) => request.respond(Some(&meta), &output),
        (None, None) => {
            Ok(HttpResponse::NoContent().insert_header(("X-Nomad-Index", meta.index)).finish())
        }
    }
}
