//! The event stream.

use std::convert::Infallible;

use actix_web::HttpResponse;
use actix_web::http::header::{CACHE_CONTROL, ContentType};
use bytes::Bytes;
use drover_rpc::methods::event::Subscribe;
use futures::StreamExt;
use serde_json::json;

use super::prelude::*;
use crate::events;
use crate::events::Opened;

pub const RESOURCE: Resource = Resource { endpoints: &[], routes, search: None };

fn routes(routes: &mut Routes) {
    routes.get("/v1/event/stream", stream);
}

async fn stream(request: Request) -> Response {
    let mut subscribe = Subscribe {
        index: request.options.min_query_index,
        since: request.param("since")?,
        until: request.param("until")?,
        ..Default::default()
    };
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
