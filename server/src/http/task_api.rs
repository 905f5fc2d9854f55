//! Connections to a task's API socket, which the built-in worker passes on through the RPC port.

use std::net::SocketAddr;
use std::rc::Rc;
use std::sync::Arc;

use actix_service::{Service, ServiceFactory};
use drover_model::NodeId;
use drover_rpc::methods::acl::OwnToken;
use drover_rpc::methods::status::WhoAmI;
use drover_rpc::{Budget, Connection, Error, ErrorKind, Options};
use tokio::sync::{Mutex, mpsc, oneshot};

use super::Request;
use super::connection::Admitted;
use crate::pipeline::{Call, Origin};

/// The node whose task is calling.
#[derive(Clone, Copy)]
pub struct TaskSocket(pub NodeId);

struct Handover {
    connection: Admitted,
    from: SocketAddr,
    /// Is dropped when the connection ends.
    served: oneshot::Sender<()>,
}

/// Hands connections from the RPC threads to the HTTP threads.
#[derive(Clone)]
pub struct TaskConnections {
    sender: mpsc::Sender<Handover>,
    receiver: Arc<Mutex<mpsc::Receiver<Handover>>>,
}

impl Default for TaskConnections {
    fn default() -> Self {
        let (sender, receiver) = mpsc::channel(1);
        Self { sender, receiver: Arc::new(receiver.into()) }
    }
}

impl TaskConnections {
    /// Returns when the connection has ended, so that it counts against the RPC port until then.
    pub async fn serve(&self, io: Connection, from: SocketAddr, node: NodeId, budget: Budget) {
        let (served, ended) = oneshot::channel();
        let connection = Admitted::from_task(io, TaskSocket(node), budget);
        if self.sender.send(Handover { connection, from, served }).await.is_ok() {
            let _ = ended.await;
        }
    }

    /// Each HTTP thread runs this.
    pub(super) async fn accept<F>(self, http: F)
    where
        F: ServiceFactory<(Admitted, Option<SocketAddr>), Config = (), Service: 'static>,
    {
        let Ok(http) = http.new_service(()).await.map(Rc::new) else { return };
        loop {
            let next = self.receiver.lock().await.recv().await;
            let Some(Handover { connection, from, served }) = next else { return };
            let http = http.clone();
            actix_rt::spawn(async move {
                // Its failure is its caller's alone.
                let _ = http.call((connection, Some(from))).await;
                drop(served);
            });
        }
    }
}

impl Request {
    pub fn task_socket(&self) -> Option<TaskSocket> {
        self.http.conn_data().copied()
    }

    /// A task has shown no certificate, so it needs a valid token even while ACLs are off.
    pub(super) async fn refuse_unknown_task(&self) -> Result<(), Error> {
        if self.task_socket().is_none() {
            return Ok(());
        }
        let auth_token = self.options.auth_token.clone();
        if auth_token.is_empty() {
            let why = "the Task API needs a token, such as the task's workload identity";
            return Err(Error::new(ErrorKind::Unauthenticated, why));
        }
        let call =
            Call::new(&self.core, Origin::Client, Options { auth_token, ..Options::default() });
        let identify = async || {
            let identity = call.run(&WhoAmI {}).await?.value.identity;
            let is_known =
                identity.claims.is_some() || matches!(identity.token, Some(OwnToken::Stored(_)));
            is_known.then_some(()).ok_or_else(Error::denied)
        };
        if identify().await.is_ok() {
            return Ok(());
        }
        // The task's allocation may be too new for this server.
        call.catch_up_with_leader().await?;
        identify().await
    }
}
