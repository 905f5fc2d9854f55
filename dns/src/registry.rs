//! What DNS asks of the service registry.

use drover_model::{Namespace, ServiceName};
use drover_rpc::methods::service::{GetService, Instances};
use drover_rpc::{Answer, Error, ErrorKind, Options};
use futures::future::BoxFuture;
use serde::{Deserialize, Serialize};

/// A larger service is sampled anew by each lookup.
const MAX_INSTANCES: usize = 256;

/// Looks services up, always with the same caller's rights.
pub trait Registry: Send + Sync + 'static {
    fn find<'a>(&'a self, lookup: &'a Lookup) -> BoxFuture<'a, Result<Vec<Instance>, Error>>;
}

/// A service, in lower case. Supervisors send this to agents of later versions, so it only grows.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Lookup {
    pub service: ServiceName,
    /// `None` stands for the caller's own.
    pub namespace: Option<Namespace>,
}

/// Agents send this to supervisors of earlier versions, so it only grows.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Instance {
    /// An IP address, or whatever else the job gave as its service's `address`.
    pub address: String,
    pub port: u16,
}

impl Lookup {
    /// The call that finds it, for a caller with these options.
    pub fn call(&self, caller: Options) -> (Options, GetService) {
        let namespace = self.namespace.clone().unwrap_or_else(|| caller.namespace.clone());
        let mut args = GetService { service_name: self.service.clone(), ..Default::default() };
        args.choose = format!("{MAX_INSTANCES}|{}", rand::random::<u32>());
        args.any_case = true;
        // Any server will do, so that names resolve without a leader.
        (Options { namespace, allow_stale: true, ..caller }, args)
    }
}

/// Reads the reply to [`Lookup::call`]. A service that the caller may not read has no instances, so
/// that it cannot be told from one that does not exist.
pub fn instances(reply: Result<Answer<Instances>, Error>) -> Result<Vec<Instance>, Error> {
    let services = match reply {
        Err(error) if error.kind == ErrorKind::Denied => Vec::new(),
        reply => reply?.value.services,
    };
    let instances = services.iter().filter_map(|service| {
        Some(Instance { address: service.address.clone(), port: service.port.try_into().ok()? })
    });
    Ok(instances.collect())
}
