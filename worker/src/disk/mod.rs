//! Sticky disks: `alloc/data` and each task's `local` pass from an allocation to its replacement.
//!
//! Between nodes they travel as they do between stock clients, as a tar archive over HTTP.

mod archive;
mod bridge;
mod offer;

use std::fs;
use std::io::{self, BufReader, Read};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use drover_model::{AllocId, NodeId};
use drover_rpc::methods::node::GetNode;
use drover_rpc::{Connection, Kind, Method};
use serde::{Deserialize, Serialize};
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;
use tokio::time::timeout;

use self::bridge::Bridge;
pub use self::offer::Offer;
use crate::alloc::{AllocDir, build_directories, open_path};
use crate::assignment::Assignment;
use crate::http::{self, Head};
use crate::link::Follower;
use crate::site::Site;
use crate::{blocking, files, host};

const TOKEN_HEADER: &str = "X-Nomad-Token";
/// How long the other side may take to say what it wants, or to begin its answer.
const HEAD_TIMEOUT: Duration = Duration::from_secs(10);
/// The pauses before each try, which cover a restart of the other node's agent.
const PAUSES: [Duration; 4] =
    [Duration::ZERO, Duration::from_secs(1), Duration::from_secs(4), Duration::from_secs(10)];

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
}

impl Method for FindNode {
    const NAME: &'static str = GetNode::NAME;
    const KIND: Kind = GetNode::KIND;
    type Reply = FoundNode;
}

/// Takes over the disk of an allocation on this node.
pub async fn inherit(
    site: &Arc<Site>,
    heir: &Arc<Assignment>,
    previous: AllocId,
) -> Result<(), String> {
    let (site, heir) = (site.clone(), heir.clone());
    blocking(move || {
        let from = site.alloc_dir(previous);
        if !from.path().exists() {
            return Err("its directory is gone".to_owned());
        }
        build_directories(&site, &heir)?;
        adopt(&site, &heir, &from).map_err(|error| error.to_string())
    })
    .await
}

/// Takes over the disk of an allocation on another node. It arrives whole or not at all.
pub async fn fetch(
    site: &Arc<Site>,
    heir: &Arc<Assignment>,
    previous: AllocId,
    node_id: NodeId,
) -> Result<(), String> {
    let mut result = Ok(());
    for pause in PAUSES {
        tokio::time::sleep(pause).await;
        result = download(site, heir, previous, &find(site, node_id).await).await;
        if !result.as_ref().is_err_and(|error| error.kind() != io::ErrorKind::Unsupported) {
            break;
        }
    }
    result.map_err(|error| error.to_string())
}

async fn find(site: &Site, node_id: NodeId) -> Peer {
    let (mut follower, args) = (Follower::default(), FindNode(GetNode { node_id }));
    loop {
        if let Ok(found) = follower.next(site, site.options(), &args).await {
            return found.node;
        }
    }
}

/// An error of the kind `Unsupported` is one that another try would not cure.
async fn download(
    site: &Arc<Site>,
    heir: &Arc<Assignment>,
    previous: AllocId,
    peer: &Peer,
) -> io::Result<()> {
    let hopeless = |reason: String| io::Error::new(io::ErrorKind::Unsupported, reason);
    if peer.address.is_empty() {
        return Err(hopeless("its node has no HTTP address".to_owned()));
    }
    // Version 1.0, so that the archive does not come in chunks.
    let line = ["GET", &offer::path(previous), "HTTP/1.0"];
    let headers = [("Host", &*peer.address), (TOKEN_HEADER, &heir.migrate_token)];
    let request = http::request(line, &headers, "").map_err(hopeless)?;
    let ask = async {
        let stream: Connection = match TcpStream::connect(&peer.address).await? {
            stream if peer.wants_tls => site.tls.connect_to_node(stream, &site.region).await?,
            stream => Box::new(stream),
        };
        let mut stream = tokio::io::BufReader::new(stream);
        stream.write_all(request.as_bytes()).await?;
        stream.flush().await?;
        io::Result::Ok((Head::read(&mut stream).await?.status()?, stream))
    };
    let stream = match timeout(HEAD_TIMEOUT, ask).await?? {
        (200, stream) => stream,
        (status, _) => return Err(hopeless(format!("{} answered {status}", peer.address))),
    };

    let (archive, _open) = Bridge::new(stream);
    let (site, heir) = (site.clone(), heir.clone());
    blocking(move || {
        build_directories(&site, &heir).map_err(hopeless)?;
        // No task has started, so nothing else is here.
        let staging = site.alloc_dir(heir.id).shared().join(".incoming");
        files::remove_tree(&staging)?;
        files::private_dir(&staging)?;
        // Half, so that the node's other tasks do not meet a full disk.
        let room = host::disk(&staging)?.available / 2;
        let unpacked = archive::unpack(BufReader::new(archive.take(room)), &staging, previous);
        let adopted = unpacked.and_then(|()| adopt(&site, &heir, &AllocDir::at(staging.clone())));
        files::remove_tree(&staging).and(adopted)
    })
    .await
}

/// The directories that are handed on, each as its parent and its name.
fn sticky_parts(assignment: &Assignment) -> impl Iterator<Item = (&str, &'static str)> {
    let of_tasks = assignment.tasks().iter().map(|task| (task.name.as_str(), "local"));
    [(AllocDir::SHARED, "data")].into_iter().chain(of_tasks)
}

/// Moves each part in place of the heir's empty one. After a crash it can be repeated.
fn adopt(site: &Site, heir: &Assignment, from: &AllocDir) -> io::Result<()> {
    let to = site.alloc_dir(heir.id);
    for (parent, name) in sticky_parts(heir) {
        // The old allocation may have had other tasks, or have put a link here.
        let Ok(old_parent) = from.open(parent) else { continue };
        let old = open_path(&old_parent).join(name);
        if is_directory(&old) {
            match fs::rename(old, to.path().join(parent).join(name)) {
                Err(error) if error.kind() == io::ErrorKind::DirectoryNotEmpty => {}
                moved => moved?,
            }
        }
    }
    Ok(())
}

fn is_directory(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|metadata| metadata.is_dir())
}
