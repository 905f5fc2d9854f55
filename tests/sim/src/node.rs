//! A node that calls as a stock client does, believes what it is told, and only pretends to run
//! its tasks.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use drover_model::{
    AllocId, AllocReport, ClientStatus, DesiredStatus, Health, Index, JobType, NodeId,
    ServiceRegistration, Span, Time, Timestamp,
};
use drover_rpc::methods::alloc::{AllocView, GetAllocs};
use drover_rpc::methods::node::{GetClientAllocs, Register, UpdateAlloc, UpdateStatus};
use drover_rpc::methods::service::Upsert;
use drover_rpc::{Error, ErrorKind, Options};
use drover_tests::SimNode;
use rand::seq::IteratorRandom;
use tokio::sync::Notify;
use tokio::time::sleep;

use crate::caller::{Caller, dawdle};
use crate::checks::Witness;
use crate::world::now;

const RETRY_PAUSE: Duration = Duration::from_millis(500);
/// The longest that tasks wait to move on, and to be reported.
const PACE: Duration = Duration::from_millis(800);
const BATCH_TIME: Duration = Duration::from_secs(3);
/// Few, so that two plans are likely to choose the same.
const DYNAMIC_PORTS: u16 = 32;

pub struct Node {
    pub caller: Caller,
    description: drover_model::Node,
    witness: Rc<Witness>,
    tasks: RefCell<BTreeMap<AllocId, Task>>,
    /// When its agent is started again. For a node that is lost, never.
    down_until: Cell<Duration>,
    stopped: Notify,
}

struct Task {
    version: Index,
    kind: JobType,
    status: ClientStatus,
    ends: Option<Duration>,
    found_healthy: Option<Time>,
    /// A client registers it once, and never again.
    has_service_to_register: bool,
    is_reported: bool,
}

impl Task {
    fn set(&mut self, status: ClientStatus) {
        (self.status, self.is_reported) = (status, false);
    }
}

impl Node {
    pub fn new(caller: Caller, witness: &Rc<Witness>) -> Self {
        let mut description = SimNode::describe(&caller.ip.to_string());
        let resources = &mut description.node_resources;
        resources.max_dynamic_port = resources.min_dynamic_port + DYNAMIC_PORTS;
        Self {
            caller,
            description,
            witness: witness.clone(),
            tasks: RefCell::default(),
            down_until: Cell::default(),
            stopped: Notify::new(),
        }
    }

    pub fn id(&self) -> NodeId {
        self.description.id
    }

    pub fn is_lost(&self) -> bool {
        self.down_until.get() == Duration::MAX
    }

    pub fn running(&self) -> Vec<AllocId> {
        let tasks = self.tasks.borrow();
        tasks.iter().filter(|(_, task)| !task.status.is_terminal()).map(|(id, _)| *id).collect()
    }

    /// Its tasks outlive the agent.
    pub fn stop_agent(&self, until: Duration) {
        self.down_until.set(self.down_until.get().max(until));
        self.stopped.notify_one();
    }

    /// Only one that was found healthy, since any other would rightly halt its deployment.
    pub fn fail_a_task(&self) {
        let mut tasks = self.tasks.borrow_mut();
        let steady = tasks.values_mut().filter(|task| {
            task.kind == JobType::Service
                && task.status == ClientStatus::Running
                && task.found_healthy.is_some()
        });
        if let Some(task) = steady.choose(&mut rand::rng()) {
            task.set(ClientStatus::Failed);
        }
    }

    pub async fn run(self: Rc<Self>) {
        while !self.is_lost() {
            sleep(self.down_until.get().saturating_sub(now())).await;
            self.tasks.borrow_mut().values_mut().for_each(|task| task.is_reported = false);
            tokio::select! {
                biased;
                () = self.stopped.notified() => {}
                _ = async { tokio::join!(self.keep_alive(), self.watch(), self.work()) } => {}
            }
        }
    }

    fn options(&self) -> Options {
        Options { auth_token: self.description.secret.to_string(), ..Options::default() }
    }

    async fn keep_alive(&self) {
        let register = Register { node: Some(self.description.clone()) };
        let status = "ready".to_owned();
        let heartbeat = UpdateStatus { node_id: self.id(), status, ..UpdateStatus::default() };
        let mut is_known = false;
        loop {
            while !is_known {
                dawdle(RETRY_PAUSE).await;
                is_known = self.caller.call(&Options::default(), &register).await.is_ok();
            }
            let sent = now();
            match self.caller.call(&self.options(), &heartbeat).await {
                Ok(lease) => {
                    self.witness.leased(self.id(), sent, &lease.value);
                    sleep(lease.value.heartbeat_ttl.to_std()).await;
                }
                Err(error) => {
                    is_known = error.kind != ErrorKind::NotFound;
                    dawdle(RETRY_PAUSE).await;
                }
            }
        }
    }

    async fn watch(&self) {
        let mut index = 0;
        loop {
            match self.follow(index).await {
                Ok(newer) => index = newer,
                Err(_) => dawdle(RETRY_PAUSE).await,
            }
        }
    }

    /// Carries out the next list of allocations, and gives its index.
    async fn follow(&self, after: Index) -> Result<Index, Error> {
        let query = |after| Options {
            min_query_index: after,
            allow_stale: after > 0,
            max_query_time: Span::secs(rand::random_range(1..8)),
            ..self.options()
        };
        let args = GetClientAllocs { node_id: self.id(), secret: self.description.secret };
        let list = self.caller.call(&query(after), &args).await?;
        let listed = list.value.allocs;
        self.witness.listed(self.id(), &self.running(), &listed);
        self.tasks.borrow_mut().retain(|id, _| listed.contains_key(id));

        let is_news = |(id, version): &(AllocId, Index)| {
            self.tasks.borrow().get(id).is_none_or(|task| task.version < *version)
        };
        let (alloc_ids, versions): (_, Vec<_>) = listed.into_iter().filter(is_news).unzip();
        if let Some(newest) = versions.iter().max() {
            let fetched = self.caller.call(&query(newest - 1), &GetAllocs { alloc_ids }).await?;
            fetched.value.allocs.iter().for_each(|view| self.take_up(view));
        }
        Ok(list.meta.index)
    }

    fn take_up(&self, AllocView { alloc, job, .. }: &AllocView) {
        let mut tasks = self.tasks.borrow_mut();
        let task = tasks.entry(alloc.id).or_insert(Task {
            version: 0,
            kind: job.kind,
            status: ClientStatus::Pending,
            ends: (job.kind == JobType::Batch).then(|| now() + BATCH_TIME),
            found_healthy: None,
            has_service_to_register: job.kind != JobType::Batch,
            is_reported: false,
        });
        (task.version, task.is_reported) = (alloc.alloc_modify_index, false);
        task.found_healthy.take_if(|_| alloc.healthy().is_none());
        if alloc.desired_status != DesiredStatus::Run && !task.status.is_terminal() {
            task.set(ClientStatus::Complete);
        }
    }

    async fn work(&self) {
        loop {
            dawdle(PACE).await;
            for id in self.running() {
                self.register_service(id).await;
            }
            self.report().await;
        }
    }

    async fn register_service(&self, alloc_id: AllocId) {
        if self.tasks.borrow().get(&alloc_id).is_none_or(|task| !task.has_service_to_register) {
            return;
        }
        let service = ServiceRegistration {
            id: alloc_id.to_string().as_str().into(),
            service_name: "web".into(),
            namespace: "default".into(),
            node_id: self.id(),
            alloc_id,
            ..ServiceRegistration::default()
        };
        let upsert = Upsert { services: vec![service] };
        if let Ok(answer) = self.caller.call(&self.options(), &upsert).await {
            self.witness.service_registered(alloc_id, answer.meta.index);
            let mut tasks = self.tasks.borrow_mut();
            tasks.entry(alloc_id).and_modify(|task| task.has_service_to_register = false);
        }
    }

    async fn report(&self) {
        let mut reports = Vec::new();
        for (id, task) in &mut *self.tasks.borrow_mut() {
            match task.status {
                ClientStatus::Pending if !task.has_service_to_register => {
                    task.set(ClientStatus::Running);
                }
                ClientStatus::Running if task.ends.is_some_and(|at| at <= now()) => {
                    task.set(ClientStatus::Complete);
                }
                ClientStatus::Running if task.found_healthy.is_none() => {
                    (task.found_healthy, task.is_reported) = (Some(Time(Timestamp::now())), false);
                }
                _ => {}
            }
            if !std::mem::replace(&mut task.is_reported, true) {
                let healthy =
                    |timestamp| Health { healthy: Some(true), timestamp, ..Health::default() };
                reports.push(AllocReport {
                    id: *id,
                    node_id: self.id(),
                    client_status: task.status,
                    deployment_status: task.found_healthy.map(healthy),
                    ..AllocReport::default()
                });
            }
        }
        let update = UpdateAlloc { alloc: reports, evals: Vec::new() };
        while !update.alloc.is_empty() && self.caller.call(&self.options(), &update).await.is_err()
        {
            dawdle(RETRY_PAUSE).await;
        }
    }
}
