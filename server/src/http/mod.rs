//! Nomad's HTTP API, as a thin mapping onto the RPC methods.

mod acl;
mod agent;
mod alloc;
mod client;
mod exec;
mod job;
mod member_stream;
mod namespace;
mod node;
mod operator;
mod pool;
mod request;
mod routes;
mod service;

use std::io;
use std::net::TcpListener;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use actix_web::dev::ServerHandle;
use actix_web::{App, HttpResponse, HttpServer, web};
use drover_rpc::Error;

use self::request::Request;
use self::routes::Routes;
use crate::pipeline::Core;

type Response = Result<HttpResponse, Error>;

const MAX_THREADS: usize = 4;
/// Longer than Go's clients keep an idle connection, so that they are the ones to close it.
const KEEP_ALIVE: Duration = Duration::from_secs(120);
const HEADER_TIMEOUT: Duration = Duration::from_secs(30);

pub fn listen(core: &Arc<Core>, listener: TcpListener, cores: usize) -> io::Result<ServerHandle> {
    let core = core.clone();
    let server = HttpServer::new(move || {
        let (core, routes) = (core.clone(), Rc::new(routes()));
        App::new().default_service(web::to(move |http, payload| {
            routes.clone().answer(core.clone(), http, payload)
        }))
    });
    let server = server
        .workers(cores.min(MAX_THREADS))
        .keep_alive(KEEP_ALIVE)
        .client_request_timeout(HEADER_TIMEOUT)
        // Otherwise a blocking query outlives its caller.
        .h1_allow_half_closed(false)
        .tcp_nodelay(true)
        .disable_signals()
        .shutdown_timeout(1)
        .listen(listener)?
        .run();
    let handle = server.handle();
    actix_rt::spawn(server);
    Ok(handle)
}

pub fn routes() -> Routes {
    let mut routes = Routes::default();
    let parts = [
        acl::routes,
        agent::routes,
        alloc::routes,
        client::routes,
        job::routes,
        namespace::routes,
        node::routes,
        operator::routes,
        pool::routes,
        service::routes,
    ];
    parts.iter().for_each(|add| add(&mut routes));
    routes
}
