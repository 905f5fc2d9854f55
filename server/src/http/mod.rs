//! Nomad's HTTP API, as a thin mapping onto the RPC methods.

mod acl;
mod agent;
mod alloc;
mod any_case;
mod client;
mod deployment;
mod events;
mod exec;
mod job;
mod keyring;
mod namespace;
mod node;
mod operator;
mod other_sites;
mod pool;
mod request;
mod routes;
mod search;
mod service;
mod snapshot;
mod ui;
mod variable;
mod version;

use std::io;
use std::net::{SocketAddr, TcpListener};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use actix_http::HttpService;
use actix_server::ServerHandle;
use actix_service::{ServiceFactoryExt, fn_service, map_config};
use actix_web::dev::AppConfig;
use actix_web::{App, HttpResponse, web};
use drover_rpc::tls::Tls;
use drover_rpc::{Connection, Error};
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;
use tokio::time::timeout;

pub use self::acl::shown as token_as_json;
use self::request::Request;
use self::routes::Routes;
use crate::listeners::{note_failure, refusal};
use crate::pipeline::Core;

type Response = Result<HttpResponse, Error>;

const MAX_THREADS: usize = 4;
/// Longer than Go's clients keep an idle connection, so that they are the ones to close it.
const KEEP_ALIVE: Duration = Duration::from_secs(120);
const HEADER_TIMEOUT: Duration = Duration::from_secs(30);
const USE_HTTPS: &[u8] =
    b"HTTP/1.0 400 Bad Request\r\n\r\nClient sent an HTTP request to an HTTPS server.\n";

/// It is built from actix-web's parts, whose own server fixes its certificates at the start.
pub fn listen(core: &Arc<Core>, listener: TcpListener, cores: usize) -> io::Result<ServerHandle> {
    let core = core.clone();
    let service = move || {
        let (tls, core, routes) = (core.tls.clone(), core.clone(), Rc::new(routes()));
        let app = App::new().default_service(web::to(move |http, payload| {
            routes.clone().answer(core.clone(), http, payload)
        }));
        let http = HttpService::build()
            .keep_alive(KEEP_ALIVE)
            .client_request_timeout(HEADER_TIMEOUT)
            // Otherwise a blocking query outlives its caller.
            .h1_allow_half_closed(false)
            .h1(map_config(app, |()| AppConfig::default()));
        fn_service(move |stream| open(tls.clone(), stream)).and_then(http.map_err(drop))
    };
    let server = actix_server::Server::build()
        .workers(cores.min(MAX_THREADS))
        .disable_signals()
        .shutdown_timeout(1)
        .listen("http", listener, service)?
        .run();
    let handle = server.handle();
    actix_rt::spawn(server);
    Ok(handle)
}

async fn open(tls: Tls, mut stream: TcpStream) -> Result<(Connection, Option<SocketAddr>), ()> {
    let from = stream.peer_addr().map_err(drop)?;
    let opened = async {
        if tls.secures_http() && speaks_plain_http(&stream).await? {
            stream.write_all(USE_HTTPS).await?;
            // Closing with the request unread would reset the connection, and lose the answer.
            stream.shutdown().await?;
            timeout(HEADER_TIMEOUT, tokio::io::copy(&mut stream, &mut tokio::io::sink())).await??;
            return Err(refusal("it does not use TLS".to_owned()));
        }
        tls.accept_http(stream).await
    };
    match opened.await {
        Ok(connection) => Ok((connection, Some(from))),
        Err(error) => {
            note_failure("HTTP", from, Err(error));
            Err(())
        }
    }
}

async fn speaks_plain_http(stream: &TcpStream) -> io::Result<bool> {
    let mut first = [0];
    timeout(HEADER_TIMEOUT, stream.peek(&mut first)).await??;
    Ok(first[0].is_ascii_uppercase())
}

pub fn routes() -> Routes {
    let mut routes = Routes::default();
    let parts = [
        acl::routes,
        agent::routes,
        alloc::routes,
        client::routes,
        deployment::routes,
        events::routes,
        job::routes,
        keyring::routes,
        namespace::routes,
        node::routes,
        operator::routes,
        pool::routes,
        search::routes,
        service::routes,
        snapshot::routes,
        ui::routes,
        variable::routes,
        version::routes,
    ];
    parts.iter().for_each(|add| add(&mut routes));
    routes
}
