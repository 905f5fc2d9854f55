//! A server's DNS port. Its queries take the pipeline as calls with no token.

use std::io;
use std::sync::Arc;

use drover_dns::{Instance, Listener, Lookup, Registry, Resolver};
use drover_rpc::{Error, Options};
use futures::future::BoxFuture;

use crate::Core;
use crate::pipeline::{Call, Origin};

struct Anonymous(Arc<Core>);

impl Registry for Anonymous {
    fn find<'a>(&'a self, lookup: &'a Lookup) -> BoxFuture<'a, Result<Vec<Instance>, Error>> {
        Box::pin(async {
            let (options, args) = lookup.call(Options::default());
            drover_dns::instances(Call::new(&self.0, Origin::Client, options).run(&args).await)
        })
    }
}

/// It has a thread of its own, so that a flood of queries holds up nothing else.
pub fn listen(core: &Arc<Core>, listener: Listener) -> io::Result<()> {
    let resolver = Resolver::new(&core.config.dns.domain, Anonymous(core.clone()))?;
    actix_rt::Arbiter::new().spawn(listener.serve(resolver));
    Ok(())
}
