//! The whole worker, against a stand-in server on loopback.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::sync::Arc;

use drover_jobspec::config::AgentConfig;
use drover_model::{AllocId, AllocReport, ClientStatus, DesiredStatus, Index, Span};
use drover_rpc::methods::alloc::GetAllocs;
use drover_rpc::methods::client::StreamLogs;
use drover_rpc::methods::node::{
    ClientAllocs, GetClientAllocs, Register, Update, UpdateAlloc, UpdateStatus,
};
use drover_rpc::{
    Answer, Body, Call, Empty, Error, Limits, Method, Protocol, Service, Session, StreamCall,
    StreamFrame,
};
use serde_json::json;
use tempfile::TempDir;
use tokio::net::TcpListener;
use tokio::sync::watch;

use crate::assignment::Assignment;
use crate::process::{Process, process_group};
use crate::testing::{assignment, is_running, until};
use crate::{Tasks, Worker};

#[derive(Default)]
struct Cluster {
    index: Index,
    allocs: BTreeMap<AllocId, Assignment>,
    /// What a fetch gets in place of the truth.
    stale: Option<Vec<Assignment>>,
    is_down: bool,
    knows_node: bool,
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
            Register::NAME => {
                self.change(|cluster| (cluster.knows_node, cluster.session) = (true, session));
                Ok(granted)
            }
            UpdateStatus::NAME if self.0.borrow().knows_node => Ok(granted),
            UpdateStatus::NAME => Err(Error::failed("node not found")),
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
                let allocs =
                    cluster.stale.clone().unwrap_or(cluster.allocs.values().cloned().collect());
                Ok(Answer::at(cluster.index, json!({"Allocs": allocs})).encode())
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

#[tokio::test]
async fn a_task_runs_shows_its_log_and_is_removed_with_its_files() {
    let (rig, alloc) = (Rig::new().await, sleeper());
    let worker = rig.start().await;
    let pid = rig.run(&alloc).await;

    let session = rig.server.0.borrow().session.clone().unwrap();
    let logs = StreamLogs {
        alloc_id: alloc.id,
        task: "t".into(),
        log_type: "stdout".into(),
        follow: true,
        plain_text: true,
        ..StreamLogs::default()
    };
    let mut wire = session.stream(StreamLogs::NAME, &Body::encode(&logs)).await.unwrap();
    assert_eq!(StreamFrame::decode(&wire.expect(Limits::REQUEST).await.unwrap()).unwrap(), b"t\n");
    let refusal = session.relay("Agent.Profile", &Body::encode(&Empty {})).await.unwrap_err();
    assert_eq!(refusal.message, "Agent.Profile is not supported by the built-in worker");

    rig.server.change(|cluster| (cluster.index, cluster.allocs) = (100, BTreeMap::new()));
    until("the removal", || (worker.status().allocations == 0).then_some(())).await;
    assert!(!is_running(pid) && !rig.state(alloc.id).exists());
    assert_eq!(fs::read_dir(rig.dir.path().join("alloc")).unwrap().count(), 0);
    assert_eq!(wire.read(Limits::REQUEST).await.unwrap(), None);
}

#[tokio::test]
async fn a_stale_fetch_stops_nothing() {
    let (rig, alloc) = (Rig::new().await, sleeper());
    let worker = rig.start().await;
    let pid = rig.run(&alloc).await;
    for stale in [vec![], vec![stopped(&alloc)]] {
        rig.server.change(|cluster| (cluster.stale, cluster.fetches) = (Some(stale), 0));
        rig.put(&alloc);
        until("a third try", || (rig.server.0.borrow().fetches >= 3).then_some(())).await;
        assert_eq!(rig.running(alloc.id).await, pid);
    }
    rig.stop(worker, Tasks::Stop).await;
    assert!(!is_running(pid));
}

#[tokio::test]
async fn the_next_worker_attaches_even_if_the_record_is_damaged() {
    let (rig, alloc) = (Rig::new().await, sleeper());
    let mut worker = rig.start().await;
    let (pid, node_id) = (rig.run(&alloc).await, worker.status().node_id);
    for damage in [false, true] {
        rig.stop(worker, Tasks::Keep).await;
        if damage {
            fs::write(rig.state(alloc.id).join("progress.json"), "{").unwrap();
        }
        worker = rig.start().await;
        assert_eq!((rig.running(alloc.id).await, worker.status().node_id), (pid, node_id));
    }
    rig.put(&stopped(&alloc));
    rig.reported(alloc.id, ClientStatus::Complete).await;
    assert!(!is_running(pid));
}

#[tokio::test]
async fn an_exit_while_no_agent_runs_is_reported_with_its_code() {
    let (rig, alloc) = (Rig::new().await, script("until [ -e go ]; do sleep 0.01; done; exit 7"));
    let worker = rig.start().await;
    rig.run(&alloc).await;
    rig.stop(worker, Tasks::Keep).await;
    fs::write(rig.dir.path().join(format!("alloc/{}/t/go", alloc.id)), "").unwrap();
    Process::attach(rig.state(alloc.id).join("runs/t")).unwrap().ended().await;
    let _worker = rig.start().await;
    let report = rig.reported(alloc.id, ClientStatus::Failed).await;
    assert!(report.task_states["t"].events.iter().any(|event| event.exit_code == 7));
}

#[tokio::test]
async fn vanished_tasks_start_again_only_if_a_server_still_wants_them() {
    let (rig, kept, moved) = (Rig::new().await, sleeper(), sleeper());
    let worker = rig.start().await;
    rig.run(&kept).await;
    rig.run(&moved).await;
    rig.stop(worker, Tasks::Keep).await;
    for alloc in [&kept, &moved] {
        let run = rig.state(alloc.id).join("runs/t");
        let process = Process::attach(run.clone()).unwrap();
        process.signal(nix::sys::signal::SIGKILL);
        process.ended().await;
        fs::remove_file(run.join("outcome.json")).unwrap();
    }
    rig.put(&stopped(&moved));
    rig.server.change(|cluster| cluster.is_down = true);

    let worker = rig.start().await;
    let progress = || fs::read_to_string(rig.state(kept.id).join("progress.json")).unwrap();
    until("the wait", || progress().contains("Waiting for a server").then_some(())).await;
    worker.alive().await;
    rig.server.change(|cluster| cluster.is_down = false);
    rig.running(kept.id).await;
    let report = rig.reported(moved.id, ClientStatus::Complete).await;
    assert_eq!(report.task_states["t"].events.iter().filter(|it| it.kind == "Started").count(), 1);
    rig.stop(worker, Tasks::Stop).await;
}

#[tokio::test]
async fn a_replacement_starts_once_its_predecessor_has_stopped() {
    let (rig, old) = (Rig::new().await, sleeper());
    let worker = rig.start().await;
    let pid = rig.run(&old).await;
    let unknown = vec![AllocId::random()];
    let next =
        Assignment { previous_allocation: old.id, preempted_allocations: unknown, ..sleeper() };
    rig.put(&next);
    rig.reported(next.id, ClientStatus::Pending).await;
    rig.put(&stopped(&old));
    rig.running(next.id).await;
    assert!(!is_running(pid));
    rig.stop(worker, Tasks::Stop).await;
}

#[tokio::test]
async fn the_node_passes_over_a_silent_server_and_registers_again_when_forgotten() {
    let mut rig = Rig::new().await;
    let silent = TcpListener::bind("127.0.0.1:0").await.unwrap();
    rig.config.client.servers.push(silent.local_addr().unwrap().to_string());
    let worker = rig.start().await;
    until("a heartbeat", || worker.status().last_heartbeat).await;
    rig.server.change(|cluster| cluster.knows_node = false);
    until("a registration", || rig.server.0.borrow().knows_node.then_some(())).await;
}
