//! The state as readers see it: immutable, and cheap to clone since its tables share structure.

mod age;
mod children;
mod cohort;
mod deployment;
mod incoming;
mod index;
mod scaling;
mod secrets;

use std::collections::BTreeMap;
use std::ops::RangeBounds;
use std::sync::Arc;

use drover_model::{
    AllocId, Allocation, ClientStatus, Deployment, DeploymentId, Disconnect, EvalId, Evaluation,
    GroupName, GroupSummary, Index, Job, JobKey, JobScaling, JobSource, JobStatus, Namespace,
    NamespaceInfo, Node, NodeId, NodePool, NodeSecret, SchedulerConfig, ServiceId, ServiceName,
    ServiceRegistration, Span, Usage,
};
use imbl::{OrdMap, OrdSet};

use self::children::Children;
pub use self::cohort::Cohort;
use self::cohort::Cohorts;
pub use self::index::Assignment;
pub(crate) use self::index::{Changes, count};
use self::index::{JobIndex, NodeIndex, ServiceIndex};
use crate::{Acl, EntryVersion, JobRecord, Position, Refusal, Row, Submission, Topic};

#[derive(Clone, Default)]
pub struct State {
    pub(crate) position: Position,

    nodes: OrdMap<NodeId, Arc<Node>>,
    jobs: OrdMap<JobKey, Arc<JobRecord>>,
    job_versions: OrdMap<(JobKey, Index), Arc<Job>>,
    submissions: OrdMap<(JobKey, Index), Submission>,
    allocs: OrdMap<AllocId, Arc<Allocation>>,
    evals: OrdMap<EvalId, Arc<Evaluation>>,
    deployments: OrdMap<DeploymentId, Arc<Deployment>>,
    scaling: OrdMap<JobKey, Arc<JobScaling>>,
    services: OrdMap<(Namespace, ServiceId), Arc<ServiceRegistration>>,
    acl: Acl,
    secrets: secrets::Secrets,
    namespaces: OrdMap<Namespace, Arc<NamespaceInfo>>,
    node_pools: OrdMap<String, Arc<NodePool>>,
    scheduler_config: Arc<SchedulerConfig>,
    longest_ttl: Span,

    by_node: OrdMap<NodeId, NodeIndex>,
    by_secret: OrdSet<(NodeSecret, NodeId)>,
    by_job: OrdMap<JobKey, JobIndex>,
    by_service: OrdMap<(Namespace, ServiceName), ServiceIndex>,
    services_by_alloc: OrdSet<(AllocId, ServiceId)>,
    open_evals: OrdSet<(Index, EvalId)>,
    deployments_by_job: OrdMap<(JobKey, Index), DeploymentId>,
    running_deployments: OrdSet<DeploymentId>,
    draining: OrdSet<NodeId>,
    system_jobs: OrdSet<(JobKey, Index)>,
    scheduled_jobs: OrdSet<(JobKey, Index)>,
    by_age: age::Ages,
    children: Children,
    cohorts: Cohorts,

    /// When each topic that covers a whole table last changed.
    changed: OrdMap<Topic, Index>,
    /// The index at which the rows were loaded. Nothing is known of when they changed before it.
    loaded_at: Index,
    /// What a restore has brought so far.
    incoming: Option<Arc<State>>,
}

impl std::fmt::Debug for State {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "State at index {}", self.index())
    }
}

impl State {
    /// A state without rows, to which [`State::load`] adds those that were stored at `position`.
    pub fn at(position: Position) -> Self {
        let builtin = NamespaceInfo::builtin();
        Self {
            loaded_at: position.index(),
            incoming: position.restores.incoming.map(|_| Arc::new(Self::at(Position::default()))),
            position,
            namespaces: OrdMap::unit(builtin.name.clone(), Arc::new(builtin)),
            node_pools: (NodePool::builtin().into_iter())
                .map(|pool| (pool.name.clone(), Arc::new(pool)))
                .collect(),
            ..Self::default()
        }
    }

    /// Every row, for a snapshot.
    pub fn rows(&self) -> impl Iterator<Item = Row> + '_ {
        (self.nodes.values().cloned().map(Row::Node))
            .chain(self.jobs.values().cloned().map(Row::Job))
            .chain(self.job_versions.values().cloned().map(Row::JobVersion))
            .chain(self.submissions.values().cloned().map(Row::Submission))
            .chain(self.allocs.values().cloned().map(Row::Alloc))
            .chain(self.evals.values().cloned().map(Row::Eval))
            .chain(self.deployments.values().cloned().map(Row::Deployment))
            .chain(self.scaling.values().cloned().map(Row::Scaling))
            .chain(self.services.values().cloned().map(Row::Service))
            .chain(self.acl.rows().map(Row::Acl))
            .chain(self.secrets.rows())
            .chain(self.namespaces.values().cloned().map(Row::Namespace))
            .chain(self.node_pools.values().cloned().map(Row::NodePool))
            .chain([
                Row::SchedulerConfig(self.scheduler_config.clone()),
                Row::LongestTtl(self.longest_ttl),
            ])
    }

    /// How many rows the tables have that can be large.
    pub(crate) fn size(&self) -> usize {
        self.nodes.len() + self.allocs.len() + self.evals.len() + self.job_versions.len()
    }

    pub fn position(&self) -> &Position {
        &self.position
    }

    pub fn index(&self) -> Index {
        self.position.index()
    }

    /// The rules that are in force. Every member of the cluster knows them.
    pub fn version(&self) -> EntryVersion {
        self.position.version
    }

    /// An index from which `topic` has been as it is now. It rises whenever the topic changes.
    pub fn index_of(&self, topic: &Topic) -> Index {
        // What is gone leaves no mark of its own, so its table's stands in.
        let (own, table) = match topic {
            Topic::Node(id) => (self.node(*id).map(|node| node.modify_index), &Topic::Nodes),
            Topic::NodeAllocs(id) => (self.by_node.get(id).map(|n| n.changed), &Topic::Nodes),
            Topic::Assignments(id) => (self.by_node.get(id).map(|n| n.assigned), &Topic::Nodes),
            Topic::Alloc(id) => (self.alloc(*id).map(|alloc| alloc.modify_index), &Topic::Allocs),
            Topic::Eval(id) => (self.eval(*id).map(|eval| eval.modify_index), &Topic::Evals),
            Topic::Deployment(id) => {
                (self.deployment(*id).map(|found| found.modify_index), &Topic::Deployments)
            }
            Topic::Job(key) => (self.by_job.get(key).map(|job| job.changed), &Topic::Jobs),
            Topic::Service(namespace, name) => {
                let service = self.by_service.get(&(namespace.clone(), name.clone()));
                (service.map(|service| service.changed), &Topic::Services)
            }
            Topic::Variable(key) => {
                (self.variable(key).map(|variable| variable.meta.modify_index), &Topic::Variables)
            }
            table => (None, table),
        };
        own.or_else(|| self.changed.get(table).copied()).unwrap_or(0).max(self.loaded_at).max(1)
    }

    pub fn node(&self, id: NodeId) -> Option<&Arc<Node>> {
        self.nodes.get(&id)
    }

    pub fn nodes(
        &self,
        ids: impl RangeBounds<NodeId>,
    ) -> impl DoubleEndedIterator<Item = &Arc<Node>> {
        self.nodes.range(ids).map(|(_, node)| node)
    }

    /// The newest of them, if a machine kept its secret when its ID changed.
    pub fn node_with_secret(&self, secret: NodeSecret) -> Option<&Arc<Node>> {
        let holders = self.by_secret.range((secret, NodeId::MIN)..=(secret, NodeId::MAX));
        holders.filter_map(|(_, id)| self.node(*id)).max_by_key(|node| node.create_index)
    }

    pub fn node_count(&self) -> usize {
        self.nodes.len()
    }

    pub fn draining_nodes(&self) -> impl Iterator<Item = &Arc<Node>> {
        self.draining.iter().filter_map(|id| self.node(*id))
    }

    /// What the node's allocations hold. Every known node has an entry.
    pub fn usage(&self, node: NodeId) -> Option<&Arc<Usage>> {
        self.by_node.get(&node).map(|index| &index.usage)
    }

    /// An index after which the node has gained no room.
    pub fn room_gained_at(&self, node: &Node) -> Index {
        let freed = self.by_node.get(&node.id).map_or(0, |index| index.freed);
        freed.max(node.modify_index).max(self.loaded_at)
    }

    /// The current version of a job. Its status is in its [`JobRecord`].
    pub fn job(&self, key: &JobKey) -> Option<&Arc<Job>> {
        self.job_at(key, self.job_record(key)?.job_modify_index)
    }

    pub fn job_record(&self, key: &JobKey) -> Option<&Arc<JobRecord>> {
        self.jobs.get(key)
    }

    pub fn job_records(
        &self,
        keys: impl RangeBounds<JobKey>,
    ) -> impl DoubleEndedIterator<Item = &Arc<JobRecord>> {
        self.jobs.range(keys).map(|(_, record)| record)
    }

    /// The version that an allocation runs. It is kept while the allocation is, past a purge too.
    pub fn job_of(&self, alloc: &Allocation) -> Option<&Arc<Job>> {
        self.job_at(&alloc.job_key(), alloc.job_modify_index)
    }

    fn job_at(&self, key: &JobKey, job_modify_index: Index) -> Option<&Arc<Job>> {
        self.job_versions.get(&(key.clone(), job_modify_index))
    }

    pub fn job_source(&self, version: &Job) -> Option<&Arc<JobSource>> {
        Some(&self.submissions.get(&(version.key(), version.job_modify_index))?.source)
    }

    /// The stored versions under this key, newest first, those from before a purge included.
    pub fn job_versions(&self, key: &JobKey) -> impl Iterator<Item = &Arc<Job>> + use<'_> {
        self.job_versions
            .range((key.clone(), 0)..=(key.clone(), Index::MAX))
            .rev()
            .map(|(_, job)| job)
    }

    /// The kept versions of the job as it is now registered, newest first.
    pub fn job_history(&self, key: &JobKey) -> impl Iterator<Item = &Arc<Job>> + use<'_> {
        let created = self.job(key).map_or(Index::MAX, |job| job.create_index);
        self.job_versions(key).take_while(move |job| job.job_modify_index >= created)
    }

    /// The version that an automatic revert goes back to.
    pub fn stable_version(&self, key: &JobKey) -> Option<&Arc<Job>> {
        self.job_history(key).find(|job| job.stable && !job.stop)
    }

    pub fn tagged_version(&self, key: &JobKey, name: &str) -> Option<&Arc<Job>> {
        self.job_history(key).find(|job| job.is_tagged(name))
    }

    /// The system jobs that are not stopped.
    pub fn system_jobs(&self) -> impl Iterator<Item = &Arc<Job>> {
        self.current_among(&self.system_jobs)
    }

    /// The jobs that launch on a schedule.
    pub fn scheduled_jobs(&self) -> impl Iterator<Item = &Arc<Job>> {
        self.current_among(&self.scheduled_jobs)
    }

    fn current_among<'a>(
        &'a self,
        versions: &'a OrdSet<(JobKey, Index)>,
    ) -> impl Iterator<Item = &'a Arc<Job>> {
        (versions.iter())
            .filter_map(|(key, index)| self.job(key).filter(|job| job.job_modify_index == *index))
    }

    pub fn job_summary(&self, key: &JobKey) -> Option<BTreeMap<GroupName, GroupSummary>> {
        let job = self.job(key)?;
        let mut summary = self.job_record(key)?.absent.clone();
        for group in &job.task_groups {
            summary.entry(group.name.clone()).or_default();
        }
        // Older counts belong to a purged job of the same name.
        let since = (job.create_index, GroupName::default());
        for ((_, group), counts) in self.by_job.get(key)?.counts.range(since..) {
            let total = summary.entry(group.clone()).or_default();
            total.starting += counts.starting;
            total.running += counts.running;
            total.complete += counts.complete;
            total.failed += counts.failed;
            total.lost += counts.lost;
            total.unknown += counts.unknown;
        }
        Some(summary)
    }

    pub fn alloc(&self, id: AllocId) -> Option<&Arc<Allocation>> {
        self.allocs.get(&id)
    }

    pub fn allocs(
        &self,
        ids: impl RangeBounds<AllocId>,
    ) -> impl DoubleEndedIterator<Item = &Arc<Allocation>> {
        self.allocs.range(ids).map(|(_, alloc)| alloc)
    }

    /// Whether its node is silent or removed, or has said nothing of it since it was.
    pub fn is_cut_off(&self, alloc: &Allocation) -> bool {
        alloc.client_status == ClientStatus::Unknown
            || self.node(alloc.node_id).is_none_or(|node| node.status.is_silent())
    }

    /// The `disconnect` block that the allocation's client knows.
    pub fn disconnect_of(&self, alloc: &Allocation) -> Option<Disconnect> {
        self.job_of(alloc)?.group(&alloc.task_group)?.disconnect
    }

    pub fn node_allocs(&self, node: NodeId) -> impl Iterator<Item = &Arc<Allocation>> {
        self.assignments(node).filter_map(|(id, _)| self.alloc(id))
    }

    pub fn assignments(&self, node: NodeId) -> impl Iterator<Item = (AllocId, Assignment)> {
        let listed = self.by_node.get(&node).into_iter().flat_map(|index| &index.allocs);
        listed.map(|(id, assignment)| (*id, *assignment))
    }

    /// All allocations under this key, those of a purged job included.
    pub fn job_allocs(&self, key: &JobKey) -> impl Iterator<Item = &Arc<Allocation>> + use<'_> {
        let ids = self.by_job.get(key).into_iter().flat_map(|index| &index.allocs);
        ids.filter_map(|id| self.alloc(*id))
    }

    pub fn eval(&self, id: EvalId) -> Option<&Arc<Evaluation>> {
        self.evals.get(&id)
    }

    pub fn evals(
        &self,
        ids: impl RangeBounds<EvalId>,
    ) -> impl DoubleEndedIterator<Item = &Arc<Evaluation>> {
        self.evals.range(ids).map(|(_, eval)| eval)
    }

    pub fn job_evals(&self, key: &JobKey) -> impl Iterator<Item = &Arc<Evaluation>> + use<'_> {
        let ids = self.by_job.get(key).into_iter().flat_map(|index| &index.evals);
        ids.filter_map(|id| self.eval(*id))
    }

    pub fn open_job_evals(&self, key: &JobKey) -> impl Iterator<Item = &Arc<Evaluation>> + use<'_> {
        let ids = self.by_job.get(key).into_iter().flat_map(|index| &index.open_evals);
        ids.filter_map(|id| self.eval(*id))
    }

    /// The open evaluations that were written after `index`, oldest first.
    pub fn open_evals_after(&self, index: Index) -> impl Iterator<Item = &Arc<Evaluation>> {
        self.open_evals.range((index + 1, EvalId::MIN)..).filter_map(|(_, id)| self.eval(*id))
    }

    pub fn service(
        &self,
        namespace: &Namespace,
        id: &ServiceId,
    ) -> Option<&Arc<ServiceRegistration>> {
        self.services.get(&(namespace.clone(), id.clone()))
    }

    /// Every registration, by namespace and then service name.
    pub fn services(&self) -> impl Iterator<Item = &Arc<ServiceRegistration>> {
        self.by_service.values().flat_map(|service| service.instances.values())
    }

    pub fn service_instances(
        &self,
        namespace: &Namespace,
        name: &ServiceName,
    ) -> impl Iterator<Item = &Arc<ServiceRegistration>> + use<'_> {
        let service = self.by_service.get(&(namespace.clone(), name.clone()));
        service.into_iter().flat_map(|service| service.instances.values())
    }

    pub fn alloc_services<'a>(
        &'a self,
        alloc: &'a Allocation,
    ) -> impl Iterator<Item = &'a Arc<ServiceRegistration>> {
        (self.services_by_alloc.range((alloc.id, ServiceId::default())..))
            .take_while(|(owner, _)| *owner == alloc.id)
            .filter_map(|(_, id)| self.service(&alloc.namespace, id))
    }

    pub fn acl(&self) -> &Acl {
        &self.acl
    }

    pub fn namespace(&self, name: &Namespace) -> Option<&Arc<NamespaceInfo>> {
        self.namespaces.get(name)
    }

    /// A job in the namespace that is not dead.
    pub fn job_alive_in(&self, name: &Namespace) -> Option<&Arc<JobRecord>> {
        let jobs = self.job_records(JobKey::new(name.clone(), "")..);
        jobs.take_while(|job| job.key.namespace == *name).find(|job| job.status != JobStatus::Dead)
    }

    pub fn namespaces(&self) -> impl Iterator<Item = &Arc<NamespaceInfo>> {
        self.namespaces.values()
    }

    pub fn node_pool(&self, name: &str) -> Option<&Arc<NodePool>> {
        self.node_pools.get(name)
    }

    pub fn node_pools(&self) -> impl Iterator<Item = &Arc<NodePool>> {
        self.node_pools.values()
    }

    pub fn has_pool_for(&self, job: &Job) -> Result<(), Refusal> {
        let pool = &job.node_pool;
        if pool.is_empty() || self.node_pool(pool).is_some() {
            return Ok(());
        }
        Err(Refusal::JobOutsidePools { job: job.key(), pool: pool.clone() })
    }

    pub fn scheduler_config(&self) -> &Arc<SchedulerConfig> {
        &self.scheduler_config
    }

    /// The longest heartbeat TTL that a node may still be counting on.
    pub fn longest_ttl(&self) -> Span {
        self.longest_ttl
    }
}
