//! The socket `secrets/api.sock`, at which a task reaches the servers' HTTP API with no certificate.
//! The servers check each request's token, so the worker only passes bytes.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::{FileTypeExt, OpenOptionsExt, PermissionsExt};
use std::os::unix::net;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use drover_model::AllocId;
use drover_rpc::Body;
use drover_rpc::methods::task_api::Connect;
use tokio::io::{AsyncWriteExt, copy, copy_bidirectional, sink};
use tokio::net::{UnixListener, UnixStream};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use crate::alloc_dir::AllocDir;
use crate::connection::CALL_TIMEOUT;
use crate::context::NodeContext;
use crate::files::{self, open_path};
use crate::http::response_head;
use crate::runtime::{AbortOnDrop, blocking};

pub const SOCKET: &str = "api.sock";
/// For one task. Further ones wait.
const MAX_CONNECTIONS: usize = 32;
const ACCEPT_RETRY: Duration = Duration::from_millis(500);

/// The socket answers until the result is dropped. A task can run without it.
pub async fn serve(ctx: &Arc<NodeContext>, alloc_id: AllocId, task: &str) -> Option<AbortOnDrop> {
    let (dir, name) = (ctx.alloc_dir(alloc_id), task.to_owned());
    let listener = blocking(move || bind(&dir, &name)).await.and_then(UnixListener::from_std);
    let listener = listener
        .inspect_err(|error| tracing::warn!(%alloc_id, task, %error, "cannot make the API socket"));
    Some(AbortOnDrop::spawn(accept(ctx.clone(), listener.ok()?)))
}

/// It goes by open files, since the whole path is too long for a socket, and a running task could
/// put a link in the way.
fn bind(dir: &AllocDir, task: &str) -> io::Result<net::UnixListener> {
    let secrets = dir.make_directories(&Path::new(task).join("secrets"))?;
    let path = open_path(&secrets).join(SOCKET);
    files::remove(&path)?;
    let listener = net::UnixListener::bind(&path)?;
    let unopened = nix::libc::O_PATH | nix::libc::O_NOFOLLOW;
    let socket = File::options().read(true).custom_flags(unopened).open(&path)?;
    if socket.metadata()?.file_type().is_socket() {
        // The directory around it keeps other users out.
        fs::set_permissions(open_path(&socket), Permissions::from_mode(0o666))?;
    }
    listener.set_nonblocking(true).map(|()| listener)
}

async fn accept(ctx: Arc<NodeContext>, listener: UnixListener) {
    let mut connections = JoinSet::new();
    loop {
        tokio::select! {
            accepted = listener.accept(), if connections.len() < MAX_CONNECTIONS => match accepted {
                Ok((caller, _)) => _ = connections.spawn(pass_on(ctx.clone(), caller)),
                Err(_) => sleep(ACCEPT_RETRY).await,
            },
            Some(_) = connections.join_next() => {}
        }
    }
}

async fn pass_on(ctx: Arc<NodeContext>, mut caller: UnixStream) -> io::Result<()> {
    let request = Body::encode(&Connect { node_id: ctx.node().id });
    match ctx.servers.dial_stream(Connect::NAME, &request).await {
        Ok(wire) => copy_bidirectional(&mut caller, &mut wire.into_connection()).await.map(drop),
        Err(error) => {
            let head = response_head("502 Bad Gateway", false);
            let answer = format!("{head}no server of Drover's takes this call: {error}\n");
            caller.write_all(answer.as_bytes()).await?;
            caller.shutdown().await?;
            // Closing with the request unread would lose the answer.
            timeout(CALL_TIMEOUT, copy(&mut caller, &mut sink())).await?.map(drop)
        }
    }
}
