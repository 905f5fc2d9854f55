//! A node that calls as a stock client does, believes what it is told, and only pretends to run
//! its tasks.

pub mod probes;
mod task;
mod volumes;

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use drover_model::{
    AllocId, ClientStatus, HealthDamper, HostVolumeId, Index, NodeId, NodeVolume, REPORTS_HEALTH,
    ServiceRegistration, Span,
};
use drover_rpc::methods::alloc::{GetAlloc, GetAllocs};
use drover_rpc::methods::node::UpdateAlloc;
use drover_rpc::methods::service::Upsert;
use drover_rpc::{Error, ErrorKind, Options};
use drover_storage::EntryVersion;
use drover_tests::{NodeRequests, SimNode};
use rand::seq::IteratorRandom;
use tokio::sync::Notify;
use tokio::time::sleep;

use self::task::Task;
use crate::caller::{Caller, dawdle};
use crate::checks::{Check, Witness, fail};
use crate::workload::{HOST_VOLUME, any, group};
use crate::world::now;

const RETRY_PAUSE: Duration = Duration::from_millis(500);
/// The longest that tasks wait to move on.
const PACE: Duration = Duration::from_millis(400);
/// As the built-in worker does after a call that failed, but sooner.
const REPEAT_AFTER: Duration = Duration::from_secs(15);
/// Few, so that two plans are likely to choose the same.
const DYNAMIC_PORTS: u16 = 32;

pub struct Node {
    pub caller: Caller,
    description: drover_model::Node,
    witness: Rc<Witness>,
    tasks: RefCell<BTreeMap<AllocId, Task>>,
    /// The longest that news waits to be reported.
    report_delay: Duration,
    /// The longest pause after a failure to list, fetch or report. A client tries heartbeats again
    /// much sooner, so after an outage they come first.
    sync_retry_pause: Duration,
    calm: Duration,
    /// When its agent is started again. For a node that is lost, never.
    down_until: Cell<Duration>,
    stopped: Notify,
}

impl Node {
    pub fn new(caller: Caller, witness: &Rc<Witness>, calm: Duration) -> Self {
        let mut description = SimNode::describe(&caller.ip.to_string());
        crate::storage::add_plugin(&mut description);
        if rand::random() {
            let known =
                description.attributes.iter().map(|(key, value)| (key.clone(), value.clone()));
            description.attributes =
                known.chain([(REPORTS_HEALTH.into(), "true".into())]).collect();
        }
        let resources = &mut description.node_resources;
        resources.max_dynamic_port = resources.min_dynamic_port + DYNAMIC_PORTS;
        resources.memory.mb = any(&[2048, 3072, 4096]);
        let (id, name) = (HostVolumeId::random(), HOST_VOLUME.to_owned());
        let volume = NodeVolume { id, name: name.clone(), path: "/data".into(), read_only: false };
        description.host_volumes.insert(name, volume);
        Self {
            caller,
            description,
            witness: witness.clone(),
            tasks: RefCell::default(),
            report_delay: Duration::from_millis(any(&[400, 800, 800, 3000])),
            sync_retry_pause: Duration::from_secs(any(&[1, 3, 6])),
            calm,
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

    /// Each allocation that has not ended, with the version of its job that the node knows.
    pub fn running(&self) -> BTreeMap<AllocId, Index> {
        let tasks = self.tasks.borrow();
        let running = tasks.iter().filter(|(_, task)| !task.status.is_terminal());
        running.map(|(id, task)| (*id, task.job.job_modify_index)).collect()
    }

    /// Its tasks outlive the agent.
    pub fn stop_agent(&self, until: Duration) {
        self.down_until.set(self.down_until.get().max(until));
        self.stopped.notify_one();
    }

    pub fn fail_a_task(&self) {
        if let Some(id) = self.running().into_keys().choose(&mut rand::rng()) {
            self.fail_task(id);
        }
    }

    pub fn fail_task(&self, id: AllocId) {
        self.change_task(id, Task::fail);
    }

    fn change_task(&self, id: AllocId, change: impl FnOnce(&mut Task)) {
        self.tasks.borrow_mut().entry(id).and_modify(change);
    }

    pub async fn run(self: Rc<Self>) {
        while !self.is_lost() {
            sleep(self.down_until.get().saturating_sub(now())).await;
            for task in self.tasks.borrow_mut().values_mut() {
                (task.is_reported, task.is_registered) = (false, false);
            }
            let agent = async {
                // Before it has heard what became of its allocations meanwhile.
                self.register_services().await;
                tokio::join!(
                    self.keep_alive(),
                    self.watch(),
                    self.work(),
                    self.report(),
                    self.tend_volumes()
                )
            };
            tokio::select! {
                biased;
                () = self.stopped.notified() => {}
                _ = agent => {}
            }
        }
    }

    fn options(&self) -> Options {
        self.description.options()
    }

    async fn keep_alive(&self) {
        let (register, heartbeat) =
            (self.description.registration(), self.description.heartbeat("ready"));
        // No plugin's job can run under version 1, and a client registers when a plugin starts.
        let plugins_run = || self.witness.newest().version() >= EntryVersion::V2;
        let (mut is_known, mut had_plugin) = (false, false);
        loop {
            is_known &= had_plugin || !plugins_run();
            while !is_known {
                dawdle(RETRY_PAUSE).await;
                had_plugin = plugins_run();
                is_known = self.caller.call_as_client(&Options::default(), &register).await.is_ok();
            }
            let sent = now();
            match self.caller.call_as_client(&self.options(), &heartbeat).await {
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
                Err(_) => dawdle(self.sync_retry_pause).await,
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
        let args = self.description.alloc_list();
        let list = self.caller.call_as_client(&query(after), &args).await?;
        let listed = list.value.allocs;
        self.witness.listed(self.id(), self.running().into_keys(), &listed);
        self.tasks.borrow_mut().retain(|id, _| listed.contains_key(id));

        let is_news = |(id, version): &(AllocId, Index)| {
            self.tasks.borrow().get(id).is_none_or(|task| task.fetched < *version)
        };
        let (alloc_ids, versions): (_, Vec<_>) = listed.into_iter().filter(is_news).unzip();
        if let Some(newest) = versions.iter().max() {
            let (options, args) = (query(newest - 1), GetAllocs { alloc_ids });
            for view in &self.caller.call_as_client(&options, &args).await?.value.allocs {
                let mut tasks = self.tasks.borrow_mut();
                let known = tasks.entry(view.alloc.id).and_modify(|task| task.update(view));
                let reports_health = self.description.attributes.get(REPORTS_HEALTH).is_some();
                known.or_insert_with(|| Task::new(view, reports_health));
            }
        }
        Ok(list.meta.index)
    }

    async fn work(&self) {
        loop {
            dawdle(PACE).await;
            self.await_predecessors().await;
            self.register_services().await;
            self.tasks.borrow_mut().values_mut().for_each(|task| task.advance(self.calm));
        }
    }

    async fn await_predecessors(&self) {
        let awaited: Vec<_> =
            self.tasks.borrow().values().flat_map(|task| task.waits_for.clone()).collect();
        for id in awaited {
            if self.has_made_way(id).await {
                let mut tasks = self.tasks.borrow_mut();
                tasks.values_mut().for_each(|task| task.waits_for.retain(|other| *other != id));
            }
        }
    }

    /// One on another node also has once it is `unknown`.
    async fn has_made_way(&self, alloc_id: AllocId) -> bool {
        if let Some(local) = self.tasks.borrow().get(&alloc_id) {
            return local.status.is_terminal();
        }
        let remote = self.caller.call_as_client(&self.options(), &GetAlloc { alloc_id }).await;
        remote.is_ok_and(|answer| {
            let status = answer.value.alloc.map(|view| view.alloc.client_status);
            status.is_none_or(|status| status.is_terminal() || status == ClientStatus::Unknown)
        })
    }

    async fn register_services(&self) {
        let due: Vec<_> = (self.tasks.borrow().values())
            .filter(|task| task.has_service_to_register())
            .map(|task| task.alloc.id)
            .collect();
        futures::future::join_all(due.into_iter().map(|id| self.register_service(id))).await;
    }

    async fn register_service(&self, alloc_id: AllocId) {
        let mut service = ServiceRegistration {
            id: alloc_id.to_string().as_str().into(),
            namespace: "default".into(),
            ..self.description.service(alloc_id, "web", 0)
        };
        if let Some(task) = self.tasks.borrow().get(&alloc_id)
            && let Some(checked) = group(&task.job).services.first()
        {
            let (group, name) = (&task.alloc.task_group, checked.name.as_str());
            service.id = format!("_nomad-task-{alloc_id}-group-{group}-{name}-http").into();
            service.service_name = name.into();
            service.health = task.damper.as_ref().map(HealthDamper::health);
        }
        let upsert = Upsert { services: vec![service] };
        match self.caller.call_as_client(&self.options(), &upsert).await {
            Ok(answer) => {
                self.witness.service_registered(alloc_id, answer.meta.index);
                self.change_task(alloc_id, |task| task.is_registered = true);
            }
            // A client would fail the allocation, and skip its poststop tasks.
            Err(error) if matches!(error.kind, ErrorKind::Invalid | ErrorKind::NotFound) => {
                fail(Check::ServicesMatch, format_args!("a service was refused: {error}"));
            }
            Err(_) => self.change_task(alloc_id, |it| it.repeat_at = Some(now() + REPEAT_AFTER)),
        }
    }

    async fn report(&self) {
        loop {
            dawdle(self.report_delay).await;
            let alloc = self.tasks.borrow_mut().values_mut().filter_map(Task::report).collect();
            let update = UpdateAlloc { alloc, evals: Vec::new() };
            while !update.alloc.is_empty()
                && self.caller.call_as_client(&self.options(), &update).await.is_err()
            {
                dawdle(self.sync_retry_pause).await;
            }
        }
    }
}
