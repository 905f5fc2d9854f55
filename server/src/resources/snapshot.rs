//! Saving and restoring the state.

use actix_web::HttpResponse;
use actix_web::body::SizedStream;
use actix_web::http::header::{CACHE_CONTROL, ContentType};
use futures::TryStreamExt;

use super::prelude::*;
use crate::snapshot;
use crate::snapshot::Download;

pub const RESOURCE: Resource = Resource { endpoints: &[], routes, search: None };

fn routes(routes: &mut Routes) {
    routes.get("/v1/operator/snapshot", save);
    routes.put("/v1/operator/snapshot", restore);
}

async fn save(request: Request) -> Response {
    let asked = snapshot::wire::Save { redact: request.is_set("redact")? };
    let Download { head, bytes } = snapshot::save(&request.as_call(), asked).await?;
    Ok(HttpResponse::Ok()
        .content_type(ContentType::octet_stream())
        .insert_header((CACHE_CONTROL, "no-store"))
        .insert_header(("Digest", head.snapshot_checksum))
        .insert_header(("X-Nomad-Index", head.index))
        .body(SizedStream::new(head.length, bytes)))
}

async fn restore(request: Request) -> Response {
    let broke_off = |error| Error::invalid(format_args!("the snapshot broke off: {error}"));
    let index =
        snapshot::restore(&request.as_call(), request.payload()?.map_err(broke_off)).await?;
    Ok(HttpResponse::Ok().insert_header(("X-Nomad-Index", index)).finish())
}
