//! Nomad's HTTP API, as a thin mapping onto the RPC methods. Each resource has its own routes.

pub mod any_case;
mod body;
mod connection;
mod cross_site;
mod request;
mod routes;
mod task_api;

use std::io;
use std::net::TcpListener;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use actix_http::HttpService;
use actix_server::ServerHandle;
use actix_service::{ServiceFactoryExt, fn_service, map_config};
use actix_web::dev::AppConfig;
use actix_web::{App, HttpResponse, web};
use drover_rpc::Error;

use self::connection::{Admitted, LINGER, Source};
pub use self::request::Request;
pub use self::routes::Routes;
pub use self::task_api::TaskConnections;
use crate::connection_limiter::{ConnectionLimiter, eighths_of_files};
use crate::{Core, resources};

pub type Response = Result<HttpResponse, Error>;

const MAX_THREADS: usize = 4;
/// Longer than Go's clients keep an idle connection, so that they are the ones to close it.
const KEEP_ALIVE: Duration = Duration::from_secs(120);
const HEADER_TIMEOUT: Duration = Duration::from_secs(30);

/// It is built from actix-web's parts, whose own server fixes its certificates at the start.
pub fn listen(
    core: &Arc<Core>,
    listener: TcpListener,
    more: Vec<TcpListener>,
    cores: usize,
) -> io::Result<ServerHandle> {
    let limiter =
        ConnectionLimiter::new(core.config.limits.http_max_conns_per_client, eighths_of_files(1)?);
    let core = core.clone();
    let service = move || {
        let (core, limiter, routes) = (core.clone(), limiter.clone(), Rc::new(resources::routes()));
        let open = fn_service({
            let core = core.clone();
            move |stream| connection::open(core.clone(), limiter.clone(), stream)
        });
        let http = || {
            let (core, routes) = (core.clone(), routes.clone());
            let app = App::new().default_service(web::to(move |http, payload| {
                routes.clone().answer(core.clone(), http, payload)
            }));
            HttpService::build()
                .keep_alive(KEEP_ALIVE)
                .client_request_timeout(HEADER_TIMEOUT)
                .client_disconnect_timeout(LINGER)
                .on_connect_ext(|it: &Admitted, data| {
                    data.insert(it.budget.clone());
                    if let Source::Task(socket) = it.source {
                        data.insert(socket);
                    }
                })
                // Otherwise a blocking query outlives its caller.
                .h1_allow_half_closed(false)
                .h1(map_config(app, |()| AppConfig::default()))
        };
        actix_rt::spawn(core.task_connections.clone().accept(http()));
        open.and_then(http().map_err(drop))
    };
    let mut server = actix_server::Server::build()
        .workers(cores.min(MAX_THREADS))
        .disable_signals()
        .shutdown_timeout(1);
    for listener in [listener].into_iter().chain(more) {
        server = server.listen("http", listener, service.clone())?;
    }
    let server = server.run();
    let handle = server.handle();
    actix_rt::spawn(server);
    Ok(handle)
}
