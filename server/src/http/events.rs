//! The event stream and the metrics.

use std::convert::Infallible;

use actix_web::HttpResponse;
use actix_web::http::StatusCode;
use actix_web::http::header::{CACHE_CONTROL, ContentType};
use bytes::Bytes;
use drover_model::Permission;
use drover_rpc::Error;
use drover_rpc::methods::event::Subscribe;
use futures::StreamExt;
use serde_json::json;

use super::{Request, Response, Routes};
use crate::events::{self, Opened};
use crate::metrics::Scrape;

pub fn routes(routes: &mut Routes) {
    routes.get("/v1/event/stream", stream);
    routes.get("/v1/metrics", metrics);
}

async fn stream(request: Request) -> Response {
    let mut subscribe = Subscribe { index: request.options.min_query_index, ..Default::default() };
    let every_topic = request.values("topic").next().is_none().then_some("*");
    for topic in request.values("topic").chain(every_topic) {
        let (topic, key) = topic.split_once(':').unwrap_or((topic, "*"));
        subscribe.topics.entry(topic.to_owned()).or_default().push(key.to_owned());
    }
    let Opened { lines, after } =
        events::open(&request.core, &request.as_call(), subscribe).await?;
    // The status has gone out by then, so the last line says why it is the last.
    let lines = lines.map(|line| {
        let mut line =
            line.unwrap_or_else(|why| json!({ "Error": why.message }).to_string().into());
        line.push(b'\n');
        Ok::<_, Infallible>(Bytes::from(line))
    });
    let mut response = HttpResponse::Ok();
    response.content_type(ContentType::json()).insert_header((CACHE_CONTROL, "no-cache"));
    if let Some(index) = after {
        response.insert_header(("X-Nomad-Index", index));
    }
    Ok(response.streaming(lines))
}

async fn metrics(request: Request) -> Response {
    let caller = request.authorize(Permission::Anyone).await?.caller.clone();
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
