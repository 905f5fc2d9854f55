//! The routes that a node answers, by way of the relay.

pub mod exec;

use std::collections::BTreeMap;
use std::time::Duration;

use actix_web::HttpResponse;
use actix_web::http::header::{ContentType, X_CONTENT_TYPE_OPTIONS};
use bytes::Bytes;
use drover_model::{AllocId, NodeId};
use drover_rpc::methods::client::*;
use drover_rpc::{Body, Limits, StreamFrame, Wire};
use futures::{StreamExt, stream};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::time::timeout;

use super::prelude::*;
use crate::relay;
use crate::relay::NodeMethod;
use crate::relay::methods::*;

pub const RESOURCE: Resource = Resource { endpoints: &[], routes, search: None };

/// How long the status line waits for a node's first frame, which may be an error.
const FIRST_FRAME: Duration = Duration::from_secs(2);

fn routes(routes: &mut Routes) {
    routes
        .get("/v1/client/stats", async |r| r.relay_read(HOST_STATS, r.node()?, "/HostStats").await);
    routes.get("/v1/client/gc", async |r| r.relay_write(COLLECT_ALL, r.node()?).await);
    routes.put("/v1/client/gc", async |r| r.relay_write(COLLECT_ALL, r.node()?).await);
    routes.get("/v1/client/metadata", async |r| r.relay_read(READ_META, r.node()?, "").await);
    routes.put("/v1/client/metadata", apply_meta);
    routes.get("/v1/client/identity", async |r| r.relay_read(READ_IDENTITY, r.node()?, "").await);
    routes.put("/v1/client/identity/renew", renew_identity);

    routes.get("/v1/client/allocation/*/stats", async |r| {
        let stats = GetAllocStats { alloc_id: r.id()?, task: r.text("task").to_owned() };
        r.relay_read(ALLOC_STATS, stats, "/Stats").await
    });
    for pattern in ["/v1/client/allocation/*/checks", "/v1/allocation/*/checks"] {
        routes.get(pattern, async |r| {
            r.relay_read(CHECKS, GetChecks { alloc_id: r.id()? }, "/Results").await
        });
    }
    routes.put("/v1/client/allocation/*/restart", async |r| {
        r.relay_write(RESTART, Restart { alloc_id: r.id()?, ..r.body().await? }).await
    });
    routes.put("/v1/client/allocation/*/signal", async |r| {
        r.relay_write(SIGNAL, Signal { alloc_id: r.id()?, ..r.body().await? }).await
    });
    routes.get("/v1/client/allocation/*/gc", collect_alloc);
    routes.put("/v1/client/allocation/*/gc", collect_alloc);
    routes.get("/v1/client/allocation/*/exec", exec::connect);

    routes.get("/v1/client/fs/ls/*", async |r| {
        let path = r.param("path")?.unwrap_or_else(|| "/".to_owned());
        r.relay_read(LIST_FILES, ListFiles { alloc_id: r.id()?, path }, "/Files").await
    });
    routes.get("/v1/client/fs/stat/*", async |r| {
        r.relay_read(STAT_FILE, StatFile { alloc_id: r.id()?, path: path(&r)? }, "/Info").await
    });
    routes.get("/v1/client/fs/cat/*", async |r| {
        r.relay_stream(STREAM_FILE, StreamFile { plain_text: true, ..file(&r)? }).await
    });
    routes.get("/v1/client/fs/readat/*", async |r| {
        let limit = r.param("limit")?.unwrap_or_default();
        r.relay_stream(STREAM_FILE, StreamFile { plain_text: true, limit, ..file(&r)? }).await
    });
    routes.get("/v1/client/fs/stream/*", async |r| {
        let follow = r.flag("follow")?.unwrap_or(true);
        r.relay_stream(STREAM_FILE, StreamFile { follow, ..file(&r)? }).await
    });
    routes.get("/v1/client/fs/logs/*", logs);
    routes.get("/v1/agent/monitor", monitor);
}

impl Request {
    /// The node that the query names, or else the calling task's, or the worker in this process.
    fn node(&self) -> Result<Value, Error> {
        let own = || self.core.worker.as_ref()?().get("node_id")?.parse().ok();
        let id: Option<NodeId> =
            self.param("node_id")?.or(self.task_socket().map(|it| it.0)).or_else(own);
        Ok(json!({ "NodeID": required(id, "missing node_id")? }))
    }

    /// A node checks the caller's token itself, so the options travel with the arguments.
    fn for_node(&self, args: impl Serialize) -> Body {
        Body::encode(&args).merged(&Body::encode(&self.as_call().options))
    }

    /// Answers with the part of the node's reply that the JSON pointer `part` names.
    async fn relay_read(&self, method: &NodeMethod, args: impl Serialize, part: &str) -> Response {
        let reply = relay::call(&self.as_call(), method, self.for_node(args)).await?;
        self.respond(None, &reply.to_json()?.pointer(part))
    }

    async fn relay_write(&self, method: &NodeMethod, args: impl Serialize) -> Response {
        if self.http.method().is_safe() {
            self.refuse_browsers()?;
        }
        relay::call(&self.as_call(), method, self.for_node(args)).await?;
        self.respond(None, &json!({}))
    }

    async fn relay_stream(&self, method: &NodeMethod, args: impl Serialize) -> Response {
        let mut wire = relay::open(&self.as_call(), method, self.for_node(args)).await?;
        let first = timeout(FIRST_FRAME, payload(&mut wire)).await.unwrap_or(Ok(None))?;
        let rest = stream::try_unfold(wire, async |mut wire| {
            Ok::<_, Error>(payload(&mut wire).await?.map(|payload| (payload, wire)))
        });
        let payloads = stream::iter(first.map(Ok)).chain(rest);
        Ok(HttpResponse::Ok()
            .content_type(ContentType::plaintext())
            // The bytes are a task's, and no browser is to take them for a page.
            .insert_header((X_CONTENT_TYPE_OPTIONS, "nosniff"))
            .streaming(payloads.map(|payload| payload.map(Bytes::from))))
    }
}

/// The next output, or `None` at the end. An empty one would end the HTTP body, and is skipped.
async fn payload(wire: &mut Wire) -> Result<Option<Vec<u8>>, Error> {
    while let Some(frame) = wire.read(Limits::REQUEST).await? {
        let payload = StreamFrame::decode(&frame)?;
        if !payload.is_empty() {
            return Ok(Some(payload));
        }
    }
    Ok(None)
}

async fn apply_meta(request: Request) -> Response {
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Change {
        #[serde(rename = "NodeID")]
        node: NodeId,
        /// A null removes its key.
        #[serde(rename = "Meta")]
        meta: BTreeMap<String, Option<String>>,
    }

    let Change { node, meta } =
        serde_json::from_value(request.json(&["NodeID", "Meta"]).await?).map_err(Error::invalid)?;
    let mut args = if node.is_unset() { request.node()? } else { json!({ "NodeID": node }) };
    args["Meta"] = json!(meta);
    request.relay_read(APPLY_META, args, "").await
}

async fn renew_identity(request: Request) -> Response {
    let named = request.json(&["NodeID"]).await?["NodeID"].take();
    let is_named = named.as_str().is_some_and(|id| !id.is_empty());
    let node = if is_named { json!({ "NodeID": named }) } else { request.node()? };
    request.relay_write(RENEW_IDENTITY, node).await
}

async fn collect_alloc(request: Request) -> Response {
    request.relay_write(COLLECT_ALLOC, json!({ "AllocID": request.id::<AllocId>()? })).await
}

fn path(request: &Request) -> Result<String, Error> {
    required(request.param("path")?, "must provide a file name")
}

fn origin(request: &Request) -> Result<String, Error> {
    match request.text("origin") {
        "" | "start" => Ok("start".to_owned()),
        "end" => Ok("end".to_owned()),
        _ => Err(Error::invalid("origin must be start or end")),
    }
}

fn file(request: &Request) -> Result<StreamFile, Error> {
    Ok(StreamFile {
        alloc_id: request.id()?,
        path: path(request)?,
        origin: origin(request)?,
        offset: request.param("offset")?.unwrap_or_default(),
        ..StreamFile::default()
    })
}

async fn logs(request: Request) -> Response {
    let log_type = request.text("type").to_owned();
    if !["stdout", "stderr"].contains(&log_type.as_str()) {
        return Err(Error::invalid("must provide log type (stdout/stderr)"));
    }
    let logs = StreamLogs {
        alloc_id: request.id()?,
        task: required(request.param("task")?, "must provide task name")?,
        log_type,
        origin: origin(&request)?,
        offset: request.param("offset")?.unwrap_or_default(),
        follow: request.is_set("follow")?,
        plain_text: request.is_set("plain")?,
    };
    request.relay_stream(LOGS, logs).await
}

async fn monitor(request: Request) -> Response {
    let monitor = Monitor {
        node_id: request.param("node_id")?.unwrap_or_default(),
        server: request.text("server_id").to_owned(),
        log_level: request.text("log_level").to_owned(),
        log_json: request.is_set("log_json")?,
        log_include_location: request.is_set("log_include_location")?,
        plain_text: request.is_set("plain")?,
    };
    request.relay_stream(MONITOR, monitor).await
}
