//! Everything that a server answers. Each resource's module holds its permissions, RPC methods, HTTP
//! routes and search, and gathers them in its `RESOURCE`.

// This makes it an error to leave a resource out of `ALL`, or a part out of its `RESOURCE`.
#![deny(dead_code)]

mod acl;
mod agent;
mod alloc;
mod browse;
mod client;
mod cluster;
mod csi_plugin;
mod csi_volume;
mod deployment;
mod dispatch;
mod eval;
mod event;
mod host_volume;
mod identity;
mod job;
mod keyring;
mod login;
mod metrics;
mod namespace;
mod node;
mod operator;
mod pool;
mod prelude;
mod quota;
mod rebalance;
mod run;
mod scaling;
mod search;
mod service;
mod snapshot;
mod spelling;
mod status;
mod statuses;
mod ui;
mod variable;
mod version;
mod visitor;

pub use self::acl::{replication_commands, token_as_json};
pub use self::alloc::unknown_alloc;
use self::dispatch::EndpointEntry;
pub use self::dispatch::{dispatch, endpoint_names};
pub use self::host_volume::BusyVolumes;
pub use self::job::shown as shown_job;
pub use self::quota::may_read_quota;
use self::search::Search;
pub use self::ui::PAGE_ROUTES;
use crate::http::Routes;

pub struct Resource {
    /// The `ENDPOINTS` that `endpoints!` defines.
    endpoints: &'static [EndpointEntry],
    routes: fn(&mut Routes),
    search: Option<Search>,
}

const ALL: &[Resource] = &[
    acl::RESOURCE,
    agent::RESOURCE,
    alloc::RESOURCE,
    browse::RESOURCE,
    client::RESOURCE,
    cluster::RESOURCE,
    csi_plugin::RESOURCE,
    csi_volume::RESOURCE,
    deployment::RESOURCE,
    eval::RESOURCE,
    event::RESOURCE,
    host_volume::RESOURCE,
    identity::RESOURCE,
    job::RESOURCE,
    keyring::RESOURCE,
    login::RESOURCE,
    metrics::RESOURCE,
    namespace::RESOURCE,
    node::RESOURCE,
    operator::RESOURCE,
    pool::RESOURCE,
    quota::RESOURCE,
    run::RESOURCE,
    rebalance::RESOURCE,
    scaling::RESOURCE,
    search::RESOURCE,
    service::RESOURCE,
    snapshot::RESOURCE,
    status::RESOURCE,
    statuses::RESOURCE,
    ui::RESOURCE,
    variable::RESOURCE,
    version::RESOURCE,
    visitor::RESOURCE,
];

pub fn routes() -> Routes {
    let mut routes = Routes::default();
    ALL.iter().for_each(|resource| (resource.routes)(&mut routes));
    routes
}
