//! Fetches a sticky disk from another node.

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use drover_model::{AllocId, NodeId, NodeStatus};
use drover_rpc::methods::node::GetNode;
use drover_rpc::{Connection, Kind, Method};
use serde::{Deserialize, Serialize};
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;
use tokio::time::{Instant, sleep, timeout};

use super::archive;
use super::blocking_stream::BlockingStream;
use super::local::adopt;
use super::protocol::{HEAD_TIMEOUT, SNAPSHOT_PATH, TOKEN_HEADER};
use crate::alloc_dir::AllocDir;
use crate::assignment::Assignment;
use crate::connection::BlockingQuery;
use crate::context::NodeContext;
use crate::desired::DesiredWatch;
use crate::http::Head;
use crate::mailbox::{Mailbox, Message};
use crate::runtime::blocking;
use crate::{event, files, host, http, tree};

/// The pauses after the first tries, which are made whatever the error is: a node whose agent has
/// just started may deny that it has the disk. The last pause repeats.
const PAUSES: [Duration; 4] = [
    Duration::from_secs(1),
    Duration::from_secs(2),
    Duration::from_secs(4),
    Duration::from_secs(8),
];
/// How long to go on after the first failure, if the other node was up then and does not refuse.
const RETRY_TIMEOUT: Duration = Duration::from_secs(5 * 60);

/// `Node.GetNode`, with no more of the reply than is needed.
#[derive(Serialize, Deserialize)]
#[serde(transparent)]
struct FindNode(GetNode);

#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct FoundNode {
    node: Peer,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Peer {
    #[serde(rename = "HTTPAddr")]
    address: String,
    #[serde(rename = "TLSEnabled")]
    wants_tls: bool,
    #[serde(rename = "Status")]
    status: NodeStatus,
}

impl Method for FindNode {
    const NAME: &'static str = GetNode::NAME;
    const KIND: Kind = GetNode::KIND;
    type Reply = FoundNode;
}

/// The disk arrives whole or not at all.
pub async fn fetch(
    ctx: &Arc<NodeContext>,
    replacement: &DesiredWatch,
    previous: AllocId,
    node_id: NodeId,
    mailbox: &Mailbox,
) -> Result<(), String> {
    let (mut failures, mut deadline) = (0, None);
    loop {
        // Look the node up each time, since it may restart at another address.
        let peer = find(ctx, node_id).await;
        if peer.address.is_empty() {
            return Err("its node is gone, or has no HTTP address".to_owned());
        }
        let Err(error) = download(ctx, replacement.assignment(), previous, &peer).await else {
            return Ok(());
        };
        // A node that goes down only from now on is likely to be rebooting.
        let retry_for = if peer.status.is_silent() { Duration::ZERO } else { RETRY_TIMEOUT };
        let deadline = *deadline.get_or_insert(Instant::now() + retry_for);
        if failures >= PAUSES.len() && (is_final(&error) || Instant::now() > deadline) {
            return Err(error.to_string());
        }
        if failures == 0 {
            mailbox
                .send(Message::Event(event::migration_retry(previous, &error.to_string())))
                .await;
        }
        sleep(PAUSES[failures.min(PAUSES.len() - 1)]).await;
        failures += 1;
    }
}

/// Whether the other node refuses, or the disk cannot be sent or stored as it is.
fn is_final(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::Unsupported | io::ErrorKind::InvalidFilename)
}

async fn find(ctx: &NodeContext, node_id: NodeId) -> Peer {
    let (mut watch, args) = (BlockingQuery::default(), FindNode(GetNode { node_id }));
    loop {
        if let Ok(found) = watch.next(&ctx.servers, ctx.options(), &args).await {
            return found.node;
        }
    }
}

async fn download(
    ctx: &Arc<NodeContext>,
    replacement: Arc<Assignment>,
    previous: AllocId,
    peer: &Peer,
) -> io::Result<()> {
    let refusal = |reason: String| io::Error::new(io::ErrorKind::Unsupported, reason);
    // Version 1.0, so that the archive does not come in chunks.
    let line = ["GET", &SNAPSHOT_PATH.join(&previous.to_string()), "HTTP/1.0"];
    let headers = [("Host", &*peer.address), (TOKEN_HEADER, &replacement.migrate_token)];
    let request = http::request(line, &headers, "").map_err(refusal)?;
    let ask = async {
        let stream: Connection = match TcpStream::connect(&peer.address).await? {
            stream if peer.wants_tls => ctx.tls.connect_to_node(stream, &ctx.region).await?,
            stream => Box::new(stream),
        };
        let mut stream = tokio::io::BufReader::new(stream);
        stream.write_all(request.as_bytes()).await?;
        stream.flush().await?;
        io::Result::Ok((Head::read(&mut stream).await?.status()?, stream))
    };
    let answered = |status| format!("{} answered {status}", peer.address);
    let stream = match timeout(HEAD_TIMEOUT, ask).await?? {
        (200, stream) => stream,
        (status @ (429 | 503), _) => return Err(io::Error::other(answered(status))),
        (status, _) => return Err(refusal(answered(status))),
    };

    let ((archive, _open), ctx) = (BlockingStream::new(stream), ctx.clone());
    blocking(move || {
        ctx.build_directories(&replacement)?;
        // No task has started, so nothing else is here.
        let staging = ctx.alloc_dir(replacement.id).shared().join(".incoming");
        tree::remove(&staging)?;
        files::private_dir(&staging)?;
        let received = receive(archive, &staging, previous);
        let adopted =
            received.and_then(|()| adopt(&ctx, &replacement, &AllocDir::at(staging.clone())));
        tree::remove(&staging).and(adopted)
    })
    .await
}

fn receive(archive: impl Read, staging: &Path, previous: AllocId) -> io::Result<()> {
    // Use at most half of the free space, so that the node's other tasks do not meet a full disk.
    let mut limited = BufReader::new(archive.take(host::disk(staging)?.available / 2));
    match archive::unpack(&mut limited, staging, previous) {
        Err(_) if limited.get_ref().limit() == 0 => {
            Err(io::Error::other("it would fill more than half of the free disk"))
        }
        // The other node is free to delete its copy, and a power cut must not take this one.
        unpacked => unpacked.and_then(|()| Ok(nix::unistd::syncfs(File::open(staging)?)?)),
    }
}
