//! A server's machine, and the real engine that runs on it.

use std::cell::OnceCell;
use std::net::{IpAddr, SocketAddr};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use actix_rt::ArbiterHandle;
use drover_actors::{Consensus, Threads};
use drover_config::AgentConfig;
use drover_model::{ServerId, Span};
use drover_rpc::tls::Tls;
use drover_server::{Departure, Engine, Host};
use drover_storage::{Disk, State};
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinHandle;
use tracing::info_span;

use crate::checks::{Check, fail};
use crate::world::{Arrival, Network, Thread, disk, now, set_clock};

pub const RPC_PORT: u16 = 4647;
const GOSSIP_PORT: u16 = 4648;

/// The lane that has a thread to itself, and so can fall behind the others.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Aside {
    Log,
    Fsm,
    Leader,
    Schedulers,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Crash {
    /// The machine goes on, and closes the connections.
    Process,
    /// The machine falls silent, and loses some of what was not synced.
    Power,
}

pub struct Server {
    pub ip: IpAddr,
    pub config: AgentConfig,
    pub clock_error: Span,
    /// When it is started again, once it has stopped.
    down_until: Duration,
    has_left: bool,
    aside: Option<Aside>,
    network: Network,
    home: PathBuf,
    boots: u32,
    /// Whether the database has yet to learn that it was put back.
    is_put_back: bool,
    process: Option<Process>,
}

struct Process {
    /// The first runs all that the second does not.
    threads: Vec<Thread>,
    engine: Rc<OnceCell<Engine>>,
    signal: Option<oneshot::Sender<Departure>>,
    life: JoinHandle<()>,
    published: mpsc::UnboundedReceiver<Arc<State>>,
}

impl Server {
    /// It starts in its first turn, with its data under `home`.
    pub fn new(
        ip: IpAddr,
        config: AgentConfig,
        aside: Option<Aside>,
        network: &Network,
        home: &Path,
    ) -> Self {
        Self {
            ip,
            config,
            clock_error: Span::ZERO,
            down_until: Duration::ZERO,
            has_left: false,
            aside,
            network: network.clone(),
            home: home.join(ip.to_string()),
            boots: 0,
            is_put_back: false,
            process: None,
        }
    }

    /// `None` while it is not running.
    pub fn consensus(&self) -> Option<&Consensus> {
        self.process.as_ref()?.engine.get().map(Engine::consensus)
    }

    /// The next of the states that it has had. One turn can bring several.
    pub fn next_state(&mut self) -> Option<Arc<State>> {
        self.process.as_mut()?.published.try_recv().ok()
    }

    pub fn id(&self) -> Option<ServerId> {
        self.process.as_ref()?.engine.get().map(Engine::id)
    }

    pub fn is_gone(&self) -> bool {
        self.has_left && self.process.is_none()
    }

    pub fn has_left(&self) -> bool {
        self.has_left
    }

    pub fn take_turn(&mut self) {
        let _span = info_span!("server", ip = %self.ip).entered();
        set_clock(now(), self.clock_error);
        if self.process.is_none() && !self.has_left && now() >= self.down_until {
            self.process = Some(self.start());
            self.is_put_back = false;
        }
        let Some(process) = &self.process else { return };
        process.threads.iter().for_each(Thread::take_turn);
        if process.life.is_finished() {
            self.crash(Crash::Process, self.down_until);
        }
    }

    pub fn crash(&mut self, how: Crash, until: Duration) {
        let Some(process) = self.process.take() else { return };
        let mut kept = 1.0;
        if how == Crash::Power {
            self.network.unplug(self.ip);
            kept = rand::random_range(-1.0..1.0_f64).max(0.0);
        }
        let old = self.database();
        self.boots += 1;
        disk::salvage(&old, &self.database(), kept);
        drop(process);
        self.down_until = until;
    }

    /// It comes back at the same address, with an empty disk.
    pub fn lose_disk(&mut self, until: Duration) {
        self.crash(Crash::Power, until);
        self.boots += 1;
        std::fs::remove_dir_all(self.copy()).unwrap_or_default();
        // Alone, it would found a second cluster.
        if self.config.server.bootstrap_expect == 1 {
            self.config.server.bootstrap_expect = 0;
        }
    }

    pub fn has_copy(&self) -> bool {
        self.copy().exists()
    }

    pub fn take_copy(&self) {
        disk::salvage(&self.database(), &self.copy(), 1.0);
    }

    /// It comes back with the copy of its data, and has forgotten all since.
    pub fn put_back(&mut self, until: Duration) {
        self.crash(Crash::Power, until);
        (self.boots, self.is_put_back) = (self.boots + 1, true);
        std::fs::rename(self.copy(), self.database()).expect("the copy is moved");
    }

    fn copy(&self) -> PathBuf {
        self.home.join("copy")
    }

    /// As a signal does.
    pub fn stop(&mut self, departure: Departure, until: Duration) {
        if let Some(signal) = self.process.as_mut().and_then(|process| process.signal.take()) {
            (self.has_left, self.down_until) = (departure == Departure::Leave, until);
            let _ = signal.send(departure);
        }
    }

    pub fn pause(&mut self, until: Duration) {
        self.threads().for_each(|thread| thread.stalled_until = until);
    }

    /// Stalls the lane that is aside, if one is.
    pub fn stall(&mut self, until: Duration) {
        self.threads().skip(1).for_each(|thread| thread.stalled_until = until);
    }

    fn threads(&mut self) -> impl Iterator<Item = &mut Thread> {
        self.process.iter_mut().flat_map(|process| &mut process.threads)
    }

    fn database(&self) -> PathBuf {
        self.home.join(self.boots.to_string())
    }

    fn start(&self) -> Process {
        tracing::info!(aside = ?self.aside, "starting");
        self.network.plug_in(self.ip);
        let mut threads = vec![Thread::new()];
        threads.extend(self.aside.map(|_| Thread::new()));
        let lane = |lane| threads[usize::from(self.aside == lane && lane.is_some())].lane.clone();
        let (engine, (signal, signalled)) = (Rc::<OnceCell<_>>::default(), oneshot::channel());
        let host = self.host(lane);
        let ports = [host.rpc_address, host.gossip_address].map(|at| self.network.listen(at));
        let config = AgentConfig { data_dir: Some(self.home.clone()), ..self.config.clone() };
        let (states, published) = mpsc::unbounded_channel();
        let life = threads[0].spawn(live(config, host, ports, engine.clone(), signalled, states));
        Process { threads, engine, signal: Some(signal), life, published }
    }

    fn host(&self, lane: impl Fn(Option<Aside>) -> ArbiterHandle) -> Host {
        let (network, gossip_address) = (self.network.clone(), (self.ip, GOSSIP_PORT).into());
        // A snapshot that is being restored is kept there.
        std::fs::create_dir_all(self.home.join("drover-server")).expect("a place for data");
        let disk = Disk::open(&self.database()).expect("the database opens");
        if self.is_put_back {
            disk.note_copied().expect("the database is written");
        }
        Host {
            disk,
            threads: Threads {
                liveness: lane(None),
                consensus: lane(None),
                log: lane(Some(Aside::Log)),
                fsm: lane(Some(Aside::Fsm)),
                leader: lane(Some(Aside::Leader)),
                schedulers: vec![lane(Some(Aside::Schedulers)); 2],
            },
            cores: 1,
            tls: Tls::off(self.network.dialer(self.ip)),
            send_packet: Box::new(move |bytes, to| network.send_packet(gossip_address, to, bytes)),
            gossip_address,
            rpc_address: (self.ip, RPC_PORT).into(),
        }
    }
}

type Port = mpsc::UnboundedReceiver<(SocketAddr, Arrival)>;

async fn live(
    config: AgentConfig,
    host: Host,
    [rpc, gossip]: [Port; 2],
    started: Rc<OnceCell<Engine>>,
    signalled: oneshot::Receiver<Departure>,
    states: mpsc::UnboundedSender<Arc<State>>,
) {
    let engine = Engine::start(&config, host, None).await.expect("the server starts");
    let engine = started.get_or_init(|| engine);
    actix_rt::spawn(pass_on_states(engine.clone(), states));
    actix_rt::spawn(serve_rpc(engine.clone(), rpc));
    actix_rt::spawn(serve_gossip(engine.clone(), gossip));
    actix_rt::spawn(engine.clone().retry_join());
    tokio::select! {
        reason = engine.consensus().failed() => fail(Check::ServersGoOn, reason),
        () = engine.consensus().must_restart() => fail(Check::ReplicasAgree, "its digest differs"),
        Ok(departure) = signalled => engine.step_down(departure).await,
    }
}

async fn pass_on_states(engine: Engine, states: mpsc::UnboundedSender<Arc<State>>) {
    let store = engine.consensus().store();
    while states.send(store.state()).is_ok() {
        store.reaches(store.state().index() + 1).await;
    }
}

async fn serve_rpc(engine: Engine, mut port: Port) {
    while let Some((from, Arrival::Connection(connection))) = port.recv().await {
        tokio::spawn(engine.clone().serve(connection, from));
    }
}

async fn serve_gossip(engine: Engine, mut port: Port) {
    while let Some((from, arrival)) = port.recv().await {
        let members = engine.members().clone();
        match arrival {
            Arrival::Packet(packet) => drop(members.receive(from, packet).await),
            Arrival::Connection(connection) => {
                tokio::spawn(async move { members.answer(from, connection).await });
            }
        }
    }
}
