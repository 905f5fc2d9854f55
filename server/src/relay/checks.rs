//! Reads an allocation's checks for the server itself. A stock client wants a token for that, so
//! the call goes as an operator's would once it is authorized.

use std::time::Duration;

use drover_model::{Allocation, Caller};
use drover_rpc::methods::client::{Checks, GetChecks};
use drover_rpc::{Error, Method, Options};

use super::locate::{self, Path};
use super::methods::CHECKS;
use super::{Destination, Hop, within};
use crate::Core;

const TIME_LIMIT: Duration = Duration::from_secs(5);

/// Takes the way to the node if that is known, and gives the one that worked.
pub async fn read_checks(
    core: &Core,
    known: Option<Path>,
    alloc: &Allocation,
) -> Result<(Path, Checks), Error> {
    within(TIME_LIMIT, async {
        let path = match known {
            Some(path) => path,
            None => locate::find(core, alloc.node_id).await?,
        };
        let (region, namespace) = (core.config.region.clone(), alloc.namespace.clone());
        let options = Options { region, namespace, ..Options::default() };
        let request = GetChecks { alloc_id: alloc.id }.encode(&options);
        let target = (alloc.node_id, alloc.id);
        let destination =
            Destination::new(&core.ungated_state(), CHECKS, &Caller::default(), target);
        let hop = Hop::along(core, path.clone(), CHECKS, destination, request)?;
        let checks = hop.session.relay(&hop.method, &hop.request).await?.decode()?;
        Ok((path, checks))
    })
    .await
}
