//! Keeps the node and the servers in step: heartbeats and reports go up, and allocations come down.

mod heartbeat;
mod versions;
mod watcher;

use std::sync::Arc;

pub use self::heartbeat::Heartbeats;
use crate::alloc::Allocs;
use crate::context::NodeContext;

/// Runs for ever. Allocations are fetched and reported only once the node has registered.
pub async fn run(ctx: &Arc<NodeContext>, heartbeats: &Heartbeats, allocs: &Arc<Allocs>) {
    let once_registered = async {
        let (mut registered, options) = (heartbeats.registered.subscribe(), ctx.options());
        // `heartbeats` holds the sender, so the wait cannot fail.
        let _ = registered.wait_for(|registered| *registered).await;
        tokio::join!(watcher::run(ctx, allocs, registered), ctx.outbox.run(&ctx.servers, &options));
    };
    tokio::join!(heartbeat::run(ctx, heartbeats), once_registered);
}
