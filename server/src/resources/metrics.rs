//! This server's metrics.

use actix_web::HttpResponse;
use actix_web::http::StatusCode;
use actix_web::http::header::ContentType;
use drover_model::{Access, Permission};

use super::prelude::*;
use crate::metrics::Scrape;

pub const RESOURCE: Resource = Resource { endpoints: &[], routes, search: None };

fn routes(routes: &mut Routes) {
    routes.get("/v1/metrics", metrics);
}

async fn metrics(request: Request) -> Response {
    // A cluster with its own CA asks for no client certificate, so a token has to guard these.
    let needed = match request.core.ungated_state().authority() {
        Some(_) => Permission::Agent(Access::Read),
        None => Permission::Anyone,
    };
    let caller = request.authorize(needed).await?.caller.clone();
    let scrape = || Scrape::new(request.core.clone(), caller);
    match request.text("format") {
        "" | "json" => request.respond(None, &scrape().await.into_json().await?),
        "prometheus" if request.core.config.telemetry.prometheus_metrics => Ok(HttpResponse::Ok()
            .content_type("text/plain; version=0.0.4; charset=utf-8")
            .body(scrape().await.into_prometheus().await?)),
        "prometheus" => Ok(HttpResponse::build(StatusCode::UNSUPPORTED_MEDIA_TYPE)
            .content_type(ContentType::plaintext())
            .body("Prometheus is not enabled")),
        other => Err(Error::invalid(format_args!("format is json or prometheus, not {other:?}"))),
    }
}
