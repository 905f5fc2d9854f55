//! The whole worker, against a stand-in server on loopback.

mod recovery;
mod succession;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use drover_config::AgentConfig;
use drover_model::{AllocId, AllocReport, ClientStatus, DesiredStatus, Index, NodeId, Span};
use drover_rpc::methods::alloc::{GetAlloc, GetAllocs};
use drover_rpc::methods::node::{
    ClientAllocs, GetClientAllocs, Register, Update, UpdateAlloc, UpdateStatus,
};
use drover_rpc::{
    Answer, Body, Call, Empty, Error, Method, Protocol, Service, Session, StreamCall,
};
use serde_json::json;
use tempfile::TempDir;
use tokio::net::TcpListener;
use tokio::sync::watch;

use crate::assignment::Assignment;
use crate::process::process_group;
use crate::testing::{assignment, until};
use crate::{Tasks, Worker};

#[derive(Default)]
struct Cluster {
    index: Index,
    allocs: BTreeMap<AllocId, Assignment>,
    /// Those of other nodes.
    elsewhere: BTreeMap<AllocId, ClientStatus>,
    /// What a fetch gets in place of the truth, and at which index.
    stale: Option<(Index, Vec<Assignment>)>,
    /// Lists are answered at once, empty, and at index 1.
    lists_stale: bool,
    lists: usize,
    is_down: bool,
    knows_node: bool,
    node_id: NodeId,
    refuses_registration: bool,
    refusals: usize,
    heartbeats: usize,
    fetches: usize,
    reports: BTreeMap<AllocId, AllocReport>,
    session: Option<Session>,
}

struct StandIn(watch::Sender<Cluster>);

impl StandIn {
    fn change(&self, change: impl FnOnce(&mut Cluster)) {
        self.0.send_modify(change);
    }
}

impl Service for StandIn {
    async fn call(&self, Call { method, request, session }: Call) -> Result<Body, Error> {
        let granted =
            Body::encode(&Update { heartbeat_ttl: Span::millis(100), ..Update::default() });
        match method.as_str() {
            _ if self.0.borrow().is_down => Err(Error::no_leader()),
            Register::NAME if self.0.borrow().refuses_registration => {
                self.change(|cluster| cluster.refusals += 1);
                Err(Error::invalid("the node is too large"))
            }
            Register::NAME => {
                let node_id = request.decode::<Register>()?.node.unwrap().id;
                self.change(|it| {
                    (it.knows_node, it.node_id, it.session) = (true, node_id, session)
                });
                Ok(granted)
            }
            UpdateStatus::NAME if self.0.borrow().knows_node => {
                self.change(|cluster| cluster.heartbeats += 1);
                Ok(granted)
            }
            UpdateStatus::NAME => Err(Error::failed("node not found")),
            GetAlloc::NAME => {
                let (options, GetAlloc { alloc_id }) = GetAlloc::decode(&request)?;
                let mut changes = self.0.subscribe();
                let cluster =
                    changes.wait_for(|it| it.index > options.min_query_index).await.unwrap();
                let elsewhere =
                    cluster.elsewhere.get(&alloc_id).map(|it| json!({"ClientStatus": it}));
                let here = cluster.allocs.get(&alloc_id).map(|it| {
                    let mut alloc = json!(it);
                    alloc["NodeID"] = json!(cluster.node_id);
                    alloc
                });
                let alloc = here.or(elsewhere);
                Ok(Answer::at(cluster.index, json!({"Alloc": alloc})).encode())
            }
            GetClientAllocs::NAME if self.0.borrow().lists_stale => {
                self.change(|cluster| cluster.lists += 1);
                Ok(Answer::at(1, ClientAllocs::default()).encode())
            }
            GetClientAllocs::NAME => {
                let seen = GetClientAllocs::decode(&request)?.0.min_query_index;
                let mut changes = self.0.subscribe();
                let cluster = changes.wait_for(|cluster| cluster.index > seen).await.unwrap();
                let allocs =
                    cluster.allocs.values().map(|it| (it.id, it.alloc_modify_index)).collect();
                Ok(Answer::at(cluster.index, ClientAllocs { allocs, ..Default::default() })
                    .encode())
            }
            GetAllocs::NAME => {
                self.change(|cluster| cluster.fetches += 1);
                let cluster = self.0.borrow();
                let truth = (cluster.index, cluster.allocs.values().cloned().collect());
                let (index, allocs) = cluster.stale.clone().unwrap_or(truth);
                Ok(Answer::at(index, json!({"Allocs": allocs})).encode())
            }
            UpdateAlloc::NAME => {
                let reports = request.decode::<UpdateAlloc>()?.alloc.into_iter();
                self.change(|cluster| cluster.reports.extend(reports.map(|it| (it.id, it))));
                Ok(Body::encode(&Empty {}))
            }
            _ => Err(Error::unknown_method(&method)),
        }
    }

    fn streams(&self, _: &str) -> bool {
        false
    }

    async fn stream(&self, _: StreamCall) {}
}

struct Rig {
    server: Arc<StandIn>,
    config: AgentConfig,
    dir: TempDir,
}

impl Rig {
    async fn new() -> Self {
        let server =
            Arc::new(StandIn(watch::Sender::new(Cluster { index: 1, ..Cluster::default() })));
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let dir = tempfile::tempdir().unwrap();
        let mut config =
            AgentConfig { data_dir: Some(dir.path().to_owned()), ..AgentConfig::dev() };
        config.client.servers = vec![listener.local_addr().unwrap().to_string()];
        config.client.migration_port = 0;
        // These tests share the machine's mounts.
        config.client.secrets_on_disk = true;
        let service = server.clone();
        tokio::spawn(async move {
            while let Ok((mut stream, _)) = listener.accept().await {
                if let Ok(protocol) = Protocol::read(&mut stream).await {
                    tokio::spawn(drover_rpc::serve(protocol, Box::new(stream), service.clone()));
                }
            }
        });
        Self { server, config, dir }
    }

    async fn start(&self) -> Worker {
        Worker::start(&self.config).await.unwrap()
    }

    fn put(&self, assignment: &Assignment) {
        self.server.change(|cluster| {
            cluster.index += 1;
            let stamped = Assignment { alloc_modify_index: cluster.index, ..assignment.clone() };
            cluster.allocs.insert(stamped.id, stamped);
        });
    }

    async fn reported(&self, id: AllocId, status: ClientStatus) -> AllocReport {
        let report = || self.server.0.borrow().reports.get(&id).cloned();
        until(status.as_str(), || report().filter(|report| report.client_status == status)).await
    }

    /// Places an allocation, and gives its task's process ID.
    async fn run(&self, assignment: &Assignment) -> i32 {
        self.put(assignment);
        self.running(assignment.id).await
    }

    async fn running(&self, id: AllocId) -> i32 {
        self.reported(id, ClientStatus::Running).await;
        process_group(&self.state(id).join("runs/t")).unwrap()
    }

    async fn stop(&self, worker: Worker, tasks: Tasks) {
        worker.shutdown(tasks).await;
        self.server.change(|cluster| cluster.reports.clear());
    }

    async fn await_event(&self, id: AllocId, text: &str) {
        let says = |report: &AllocReport| {
            report.task_states["t"].events.iter().any(|event| event.display_message.contains(text))
        };
        until(text, || self.server.0.borrow().reports.get(&id).is_some_and(says).then_some(()))
            .await;
    }

    fn files(&self, id: AllocId) -> PathBuf {
        self.dir.path().join(format!("alloc/{id}"))
    }

    fn state(&self, id: AllocId) -> PathBuf {
        self.dir.path().join(format!("client/allocs/{id}"))
    }
}

fn script(script: &str) -> Assignment {
    let config = json!({"command": "sh", "args": ["-c", script]});
    assignment(json!({"Tasks": [{"Name": "t", "Config": config}]}))
}

fn sleeper() -> Assignment {
    script("echo $NOMAD_TASK_NAME; exec sleep 100")
}

fn stopped(assignment: &Assignment) -> Assignment {
    Assignment { desired_status: DesiredStatus::Stop, ..assignment.clone() }
}
