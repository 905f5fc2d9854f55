//! Puts rows into the tables and takes them out, keeping all that is derived from them in step.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use drover_model::{
    AllocId, Allocation, ClientStatus, EvalId, Evaluation, GroupName, GroupSummary, Index, Job,
    JobKey, JobType, Node, NodeId, ServiceId, ServiceRegistration, Usage,
};
use imbl::{OrdMap, OrdSet};

use super::State;
use crate::row::Key;
use crate::{JobRecord, Row, Topic};

/// What a run of commands did: the rows to write or delete, and the topics whose readers to wake.
#[derive(Default)]
pub(crate) struct Changes {
    pub rows: HashMap<Key, Option<Row>>,
    /// The last form of those whose removal is an event.
    pub removed: Vec<Row>,
    pub topics: HashSet<Topic>,
}

/// What a node's list says of an allocation. It is kept with the node, since the whole list is sent
/// for each change, and a million allocations are slow to look through.
#[derive(Clone, Copy, PartialEq)]
pub struct Assignment {
    pub alloc_modify_index: Index,
    pub has_predecessor: bool,
}

impl Assignment {
    fn of(alloc: &Allocation) -> Self {
        let has_predecessor = !alloc.previous_allocation.is_unset();
        Self { alloc_modify_index: alloc.alloc_modify_index, has_predecessor }
    }
}

#[derive(Clone, Default)]
pub(super) struct NodeIndex {
    pub allocs: OrdMap<AllocId, Assignment>,
    pub usage: Arc<Usage>,
    pub changed: Index,
    pub assigned: Index,
    /// When an allocation last gave up its resources.
    pub freed: Index,
}

#[derive(Clone, Default)]
pub(super) struct JobIndex {
    pub allocs: OrdSet<AllocId>,
    pub live_allocs: u32,
    /// Allocations by job version and group. A version with an entry is in use.
    pub counts: OrdMap<(Index, GroupName), GroupSummary>,
    pub evals: OrdSet<EvalId>,
    pub open_evals: OrdSet<EvalId>,
    pub changed: Index,
}

#[derive(Clone, Default)]
pub(super) struct ServiceIndex {
    pub instances: OrdMap<ServiceId, Arc<ServiceRegistration>>,
    pub changed: Index,
}

/// The counter in `summary` for allocations with this status.
pub(crate) fn count(summary: &mut GroupSummary, status: ClientStatus) -> &mut u32 {
    match status {
        ClientStatus::Pending => &mut summary.starting,
        ClientStatus::Running => &mut summary.running,
        ClientStatus::Complete => &mut summary.complete,
        ClientStatus::Failed => &mut summary.failed,
        ClientStatus::Lost => &mut summary.lost,
        ClientStatus::Unknown => &mut summary.unknown,
    }
}

type Topics = HashSet<Topic>;

impl State {
    /// Adds a stored row. Rows may come in any order.
    pub fn load(&mut self, mut row: Row) {
        if let Row::Node(node) = &mut row {
            self.share_description(Arc::make_mut(node));
        }
        self.set(&row.key(), Some(row), &mut Topics::new());
    }

    /// Lets a node share its description with one of its kind, or failing that with any.
    pub(crate) fn share_description(&self, node: &mut Node) {
        let any = || self.nodes.get_min().map(|(_, other)| &**other);
        self.cohorts.example_for(node).or_else(any).inspect(|other| node.share_with(other));
    }

    /// Replaces the row under `key`, or removes it.
    pub(crate) fn set(&mut self, key: &Key, row: Option<Row>, topics: &mut Topics) {
        match (key, row) {
            (_, Some(Row::Node(node))) => self.set_node(node.id, Some(node), topics),
            (Key::Node(id), None) => self.set_node(*id, None, topics),

            (_, Some(Row::Job(record))) => self.set_job(&record.key.clone(), Some(record), topics),
            (Key::Job(key), None) => self.set_job(key, None, topics),

            (_, Some(Row::JobVersion(job))) => self.add_job_version(job, topics),
            (Key::JobVersion(key, index), None) => {
                self.job_versions.remove(&(key.clone(), *index));
                self.system_jobs.remove(&(key.clone(), *index));
                self.scheduled_jobs.remove(&(key.clone(), *index));
            }

            (_, Some(Row::Submission(row))) => {
                self.change_job(&row.job, topics, |_| {});
                self.submissions.insert((row.job.clone(), row.job_modify_index), row);
            }
            (Key::Submission(key, index), None) => {
                self.submissions.remove(&(key.clone(), *index));
            }

            (_, Some(Row::Alloc(alloc))) => self.set_alloc(alloc.id, Some(alloc), topics),
            (Key::Alloc(id), None) => self.set_alloc(*id, None, topics),

            (_, Some(Row::Eval(eval))) => self.set_eval(eval.id, Some(eval), topics),
            (Key::Eval(id), None) => self.set_eval(*id, None, topics),

            (_, Some(Row::Deployment(row))) => self.set_deployment(row.id, Some(row), topics),
            (Key::Deployment(id), None) => self.set_deployment(*id, None, topics),

            (_, Some(Row::Scaling(row))) => self.set_scaling(&row.job.clone(), Some(row), topics),
            (Key::Scaling(key), None) => self.set_scaling(key, None, topics),

            (_, Some(Row::Service(service))) => {
                let key = (service.namespace.clone(), service.id.clone());
                if let Some(old) = self.services.insert(key, service.clone()) {
                    self.index_service(&old, false, topics);
                }
                self.index_service(&service, true, topics);
            }
            (Key::Service(namespace, id), None) => {
                if let Some(old) = self.services.remove(&(namespace.clone(), id.clone())) {
                    self.index_service(&old, false, topics);
                }
            }

            (_, Some(Row::Acl(row))) => {
                self.acl.put(row);
                self.touch(Topic::Acl, topics);
            }
            (Key::Acl(key), None) => {
                self.acl.remove(key);
                self.touch(Topic::Acl, topics);
            }
            (_, Some(Row::RootKey(key))) => self.set_root_key(key.id, Some(key), topics),
            (Key::RootKey(id), None) => self.set_root_key(*id, None, topics),

            (_, Some(Row::Variable(new))) => self.set_variable(&new.meta.key(), Some(new), topics),
            (Key::Variable(key), None) => self.set_variable(key, None, topics),

            (_, Some(Row::VaultAccessor(token))) => {
                self.set_vault_accessor(&token.accessor.clone(), Some(token), topics);
            }
            (Key::VaultAccessor(name), None) => self.set_vault_accessor(name, None, topics),

            (_, Some(Row::Namespace(namespace))) => {
                self.namespaces.insert(namespace.name.clone(), namespace);
                self.touch(Topic::Namespaces, topics);
                self.touch(Topic::Acl, topics);
            }
            (Key::Namespace(name), None) => {
                self.namespaces.remove(name);
                self.touch(Topic::Namespaces, topics);
                self.touch(Topic::Acl, topics);
            }

            (_, Some(Row::NodePool(pool))) => {
                self.node_pools.insert(pool.name.clone(), pool);
                self.touch(Topic::NodePools, topics);
            }
            (Key::NodePool(name), None) => {
                self.node_pools.remove(name);
                self.touch(Topic::NodePools, topics);
            }

            (_, Some(Row::SchedulerConfig(config))) => {
                self.scheduler_config = config;
                // A blocked job may now be allowed to preempt.
                self.touch(Topic::Capacity, topics);
                self.touch(Topic::SchedulerConfig, topics);
            }
            (_, Some(Row::LongestTtl(ttl))) => self.longest_ttl = ttl,
            (Key::SchedulerConfig | Key::LongestTtl, None) => {
                unreachable!("settings are never removed")
            }
        }
    }

    pub(super) fn touch(&mut self, table: Topic, topics: &mut Topics) {
        self.changed.insert(table.clone(), self.position.index());
        topics.insert(table);
    }

    fn set_node(&mut self, id: NodeId, node: Option<Arc<Node>>, topics: &mut Topics) {
        if node.as_ref().is_some_and(|node| node.drain_strategy.is_some()) {
            self.draining.insert(id);
        } else {
            self.draining.remove(&id);
        }
        if node.as_ref().is_some_and(|node| node.accepts_work()) {
            self.touch(Topic::Capacity, topics);
        }
        self.nodes.get(&id).inspect(|old| self.cohorts.remove(old));
        node.as_ref().inspect(|new| self.cohorts.add(new));
        // A node never changes its secret.
        if let Some(secret) = node.as_ref().or(self.nodes.get(&id)).map(|node| node.secret) {
            set_member(&mut self.by_secret, (secret, id), node.is_some());
        }
        let added_or_removed = match node {
            Some(node) => self.nodes.insert(id, node).is_none(),
            None => self.nodes.remove(&id).is_some(),
        };
        if added_or_removed {
            self.change_node(id, true, topics, |_| {});
        }
        self.touch(Topic::Nodes, topics);
        topics.insert(Topic::Node(id));
    }

    fn set_job(&mut self, key: &JobKey, new: Option<Arc<JobRecord>>, topics: &mut Topics) {
        let old = match &new {
            Some(record) => self.jobs.insert(key.clone(), record.clone()),
            None => self.jobs.remove(key),
        };
        old.as_ref().inspect(|old| self.children.remove(old));
        new.as_ref().inspect(|new| self.children.add(new));
        self.change_job(key, topics, |_| {});
        if let Some(parent) = new.or(old).and_then(|record| record.parent_key()) {
            self.change_job(&parent, topics, |_| {});
        }
    }

    fn add_job_version(&mut self, job: Arc<Job>, topics: &mut Topics) {
        let key = (job.key(), job.job_modify_index);
        if job.schedule().is_some() {
            self.scheduled_jobs.insert(key.clone());
            self.touch(Topic::Schedules, topics);
        }
        if job.kind == JobType::System && !job.stop {
            self.system_jobs.insert(key.clone());
        }
        self.job_versions.insert(key, job);
    }

    fn set_alloc(&mut self, id: AllocId, new: Option<Arc<Allocation>>, topics: &mut Topics) {
        let old = match &new {
            Some(alloc) => self.allocs.insert(id, alloc.clone()),
            None => self.allocs.remove(&id),
        };
        let (old, new) = (old.as_deref(), new.as_deref());
        // An allocation never changes its node or its job.
        let Some(either) = new.or(old) else { return };
        self.by_age.allocs.note(id, [old, new].map(|alloc| Some(alloc?.create_index)));

        let [held, holds] = [old, new]
            .map(|alloc| alloc.filter(|a| a.holds_resources()).map(|a| &a.allocated_resources));
        let [was, is] = [old, new].map(|alloc| alloc.map(Assignment::of));
        let freed = (held.is_some() && held != holds).then(|| self.position.index());
        self.change_node(either.node_id, was != is, topics, |node| {
            node.freed = freed.unwrap_or(node.freed);
            match is {
                _ if was == is => {}
                Some(assignment) => _ = node.allocs.insert(id, assignment),
                None => _ = node.allocs.remove(&id),
            }
            if held != holds {
                let usage = Arc::make_mut(&mut node.usage);
                held.inspect(|resources| usage.remove(resources));
                holds.inspect(|resources| usage.add(resources));
            }
        });
        if freed.is_some() {
            self.touch(Topic::Capacity, topics);
        }

        self.change_job(&either.job_key(), topics, |job| {
            set_member(&mut job.allocs, id, new.is_some());
            old.inspect(|alloc| job.tally(alloc, -1));
            new.inspect(|alloc| job.tally(alloc, 1));
        });
        self.touch(Topic::Allocs, topics);
        topics.insert(Topic::Alloc(id));
    }

    fn set_eval(&mut self, id: EvalId, new: Option<Arc<Evaluation>>, topics: &mut Topics) {
        let old = match &new {
            Some(eval) => self.evals.insert(id, eval.clone()),
            None => self.evals.remove(&id),
        };
        let Some(either) = new.as_ref().or(old.as_ref()) else { return };
        self.by_age.evals.note(id, [&old, &new].map(|eval| Some(eval.as_ref()?.create_index)));
        if let Some(old) = &old {
            self.open_evals.remove(&(old.modify_index, id));
        }
        let open = new.as_ref().filter(|eval| eval.is_open());
        if let Some(open) = open {
            self.open_evals.insert((open.modify_index, id));
        }
        self.change_job(&either.job_key(), topics, |job| {
            set_member(&mut job.evals, id, new.is_some());
            set_member(&mut job.open_evals, id, open.is_some());
        });
        self.touch(Topic::Evals, topics);
        topics.insert(Topic::Eval(id));
    }

    fn index_service(
        &mut self,
        service: &Arc<ServiceRegistration>,
        present: bool,
        topics: &mut Topics,
    ) {
        set_member(&mut self.services_by_alloc, (service.alloc_id, service.id.clone()), present);
        let name = (service.namespace.clone(), service.service_name.clone());
        let index = self.by_service.entry(name.clone()).or_default();
        index.changed = self.position.index();
        if present {
            index.instances.insert(service.id.clone(), service.clone());
        } else if index.instances.remove(&service.id).is_some() && index.instances.is_empty() {
            self.by_service.remove(&name);
        }
        self.touch(Topic::Services, topics);
        topics.insert(Topic::Service(name.0, name.1));
    }

    fn change_node(
        &mut self,
        id: NodeId,
        reassigns: bool,
        topics: &mut Topics,
        change: impl FnOnce(&mut NodeIndex),
    ) {
        let node = self.by_node.entry(id).or_default();
        change(node);
        node.changed = self.position.index();
        if reassigns {
            node.assigned = node.changed;
            topics.insert(Topic::Assignments(id));
        }
        if node.allocs.is_empty() && !self.nodes.contains_key(&id) {
            self.by_node.remove(&id);
            self.touch(Topic::Nodes, topics);
        }
        topics.insert(Topic::NodeAllocs(id));
    }

    pub(super) fn change_job(
        &mut self,
        key: &JobKey,
        topics: &mut Topics,
        change: impl FnOnce(&mut JobIndex),
    ) {
        let job = self.by_job.entry(key.clone()).or_default();
        change(job);
        job.changed = self.position.index();
        if job.allocs.is_empty() && job.evals.is_empty() && !self.jobs.contains_key(key) {
            self.by_job.remove(key);
        }
        self.touch(Topic::Jobs, topics);
        topics.insert(Topic::Job(key.clone()));
    }

    /// Whether the job has an allocation that neither side has ended.
    pub(crate) fn has_live_allocs(&self, key: &JobKey) -> bool {
        self.by_job.get(key).is_some_and(|job| job.live_allocs > 0)
    }

    /// Whether any allocation, even one that has ended, is of this version.
    pub fn version_is_in_use(&self, job: &Job) -> bool {
        let version = job.job_modify_index;
        let groups = (version, GroupName::default())..(version + 1, GroupName::default());
        self.by_job.get(&job.key()).is_some_and(|job| job.counts.range(groups).next().is_some())
    }

    /// Whether an allocation of a version before `job` is starting or running.
    pub(crate) fn runs_older_version(&self, job: &Job) -> bool {
        self.by_job.get(&job.key()).is_some_and(|index| {
            let mut older = index.counts.range(..(job.job_modify_index, GroupName::default()));
            older.any(|(_, counts)| counts.starting + counts.running > 0)
        })
    }
}

impl JobIndex {
    fn tally(&mut self, alloc: &Allocation, step: i32) {
        if !alloc.is_terminal() {
            self.live_allocs = self.live_allocs.saturating_add_signed(step);
        }
        let key = (alloc.job_modify_index, alloc.task_group.clone());
        let counts = self.counts.entry(key.clone()).or_default();
        let counter = count(counts, alloc.client_status);
        *counter = counter.saturating_add_signed(step);
        if *counts == GroupSummary::default() {
            self.counts.remove(&key);
        }
    }
}

/// Leaves the set shared with earlier states when it is already right.
fn set_member<T: Ord + Clone>(set: &mut OrdSet<T>, item: T, member: bool) {
    match (set.contains(&item), member) {
        (false, true) => drop(set.insert(item)),
        (true, false) => drop(set.remove(&item)),
        _ => {}
    }
}
