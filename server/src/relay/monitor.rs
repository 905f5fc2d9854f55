//! A server's own log, which is asked for as a node's is.

use std::sync::Arc;

use drover_gossip::Profile;
use drover_rpc::methods::client::Monitor;
use drover_rpc::monitor::Reader;
use drover_rpc::{Body, Error, Wire};

use super::methods::MONITOR;
use super::{GUARDED_BUFFER, REPLY_TIMEOUT, within};
use crate::Core;
use crate::pipeline::{Call, Grant, Origin};

pub fn is_for_a_server(request: &Body) -> Result<bool, Error> {
    let Monitor { node_id, server, .. } = request.decode()?;
    if !node_id.is_unset() && !server.is_empty() {
        return Err(Error::invalid("Cannot target node and server simultaneously"));
    }
    Ok(node_id.is_unset())
}

/// As for a node, the first server of the region authorizes the caller.
pub async fn open(call: &Call<'_>, request: &Body) -> Result<(Wire, Option<Arc<Grant>>), Error> {
    if !call.is_for_this_region() {
        let session = call.region_session().await?;
        return Ok((within(REPLY_TIMEOUT, session.stream(MONITOR.name, request)).await?, None));
    }
    let asked: Monitor = request.decode()?;
    if call.origin == Origin::Sibling {
        return Ok((own_log(asked)?, None));
    }
    let grant = call.authorize(MONITOR.name, MONITOR.permission, Vec::new(), false).await?;
    let log = match other_server(call.core, &asked.server)? {
        Some(server) => {
            let session = call.core.network.session(&server).await?;
            within(REPLY_TIMEOUT, session.stream(MONITOR.name, request)).await?
        }
        None => own_log(asked)?,
    };
    Ok((log, Some(grant)))
}

/// `None` if `name` is this server's, or empty.
fn other_server(core: &Core, name: &str) -> Result<Option<Profile>, Error> {
    if name.is_empty() {
        return Ok(None);
    }
    let is_named = |server: &Profile| match name {
        "leader" => core.consensus.leader() == Some(server.id),
        _ => name == server.name || name == server.full_name() || name == server.id.to_string(),
    };
    let found = core.live_servers().into_iter().find(is_named);
    let unknown = || Error::not_found(format_args!("no live server of this region is {name:?}"));
    Ok(Some(found.ok_or_else(unknown)?).filter(|server| server.id != core.identity.id))
}

fn own_log(asked: Monitor) -> Result<Wire, Error> {
    let reader = Reader::new(asked)?;
    let (near, far) = tokio::io::duplex(GUARDED_BUFFER);
    // It fails only when its caller has gone, or has stopped reading.
    tokio::spawn(async move { reader.send(&mut Wire::new(Box::new(far))).await });
    Ok(Wire::new(Box::new(near)))
}
