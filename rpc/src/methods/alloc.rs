//! `Alloc.*`

use std::collections::BTreeMap;
use std::sync::Arc;

use drover_model::{
    AllocId, AllocatedResources, Allocation, ClientStatus, DesiredStatus, DesiredTransition,
    EvalId, GroupName, Health, Index, Job, JobId, JobType, Namespace, Network, NodeId,
    RescheduleTracker, SharedMap, TaskState, Timestamp,
};

use super::{messages, methods};

methods! {
    Read "Alloc.GetAlloc": GetAlloc => OneAlloc;
    Read "Alloc.GetAllocs": GetAllocs => AllocViews;
    Read "Alloc.List": List => AllocStubs;
    Write "Alloc.Stop": Stop => Stopped;
}

messages! {
    GetAlloc { #[serde(rename = "AllocID")] alloc_id: AllocId }

    OneAlloc { alloc: Option<AllocView> }

    GetAllocs { #[serde(rename = "AllocIDs")] alloc_ids: Vec<AllocId> }

    AllocViews { allocs: Vec<AllocView> }

    /// An allocation with its job.
    AllocView {
        #[serde(flatten)] alloc: Arc<Allocation>,
        job: Arc<Job>,
        /// An older form of `AllocatedResources`, which the stock CLI still prints from.
        resources: FlatResources,
        task_resources: BTreeMap<String, FlatResources>,
        /// Each task's default identity. Only the allocation's own node is given them.
        #[serde(skip_serializing_if = "BTreeMap::is_empty")] signed_identities: BTreeMap<String, String>,
    }

    FlatResources {
        #[serde(rename = "CPU")] cpu_mhz: i64,
        cores: u16,
        #[serde(rename = "MemoryMB")] memory_mb: i64,
        #[serde(rename = "MemoryMaxMB")] memory_max_mb: i64,
        #[serde(rename = "DiskMB")] disk_mb: i64,
        networks: Vec<Network>,
    }

    List { fields: Option<StubFields> }

    StubFields { resources: bool, task_states: bool }

    AllocStubs { allocations: Vec<AllocStub> }

    AllocStub {
        #[serde(rename = "ID")] id: AllocId,
        #[serde(rename = "EvalID")] eval_id: EvalId,
        name: String,
        namespace: Namespace,
        #[serde(rename = "NodeID")] node_id: NodeId,
        node_name: String,
        #[serde(rename = "JobID")] job_id: JobId,
        job_type: JobType,
        job_version: u64,
        task_group: GroupName,
        #[serde(skip_serializing_if = "Option::is_none")] allocated_resources: Option<Arc<AllocatedResources>>,
        desired_status: DesiredStatus,
        desired_description: String,
        desired_transition: DesiredTransition,
        client_status: ClientStatus,
        client_description: String,
        task_states: Option<SharedMap<TaskState>>,
        deployment_status: Option<Health>,
        #[serde(rename = "FollowupEvalID")] followup_eval_id: EvalId,
        next_allocation: AllocId,
        preempted_allocations: Vec<AllocId>,
        preempted_by_allocation: AllocId,
        reschedule_tracker: Option<RescheduleTracker>,
        create_index: Index,
        modify_index: Index,
        create_time: Timestamp,
        modify_time: Timestamp,
    }

    Stop { #[serde(rename = "AllocID")] alloc_id: AllocId, no_shutdown_delay: bool }

    Stopped { #[serde(rename = "EvalID")] eval_id: EvalId }
}

impl StubFields {
    /// What a stub has when the caller does not say.
    pub const USUAL: Self = Self { resources: false, task_states: true };
}

impl AllocView {
    pub fn new(alloc: &Arc<Allocation>, job: &Arc<Job>) -> Self {
        let given = &alloc.allocated_resources;
        let task_resources: BTreeMap<_, _> = (given.tasks.iter())
            .map(|(name, task)| {
                let flat = FlatResources {
                    cpu_mhz: task.cpu.cpu_shares,
                    cores: task.cpu.reserved_cores.len() as u16,
                    memory_mb: task.memory.mb,
                    memory_max_mb: task.memory.max_mb,
                    networks: task.networks.clone(),
                    ..FlatResources::default()
                };
                (name.clone(), flat)
            })
            .collect();
        let total = |of: fn(&FlatResources) -> i64| task_resources.values().map(of).sum();
        let resources = FlatResources {
            cpu_mhz: total(|task| task.cpu_mhz),
            cores: given.cores().count() as u16,
            memory_mb: total(|task| task.memory_mb),
            memory_max_mb: total(|task| task.memory_max_mb.max(task.memory_mb)),
            disk_mb: given.shared.disk_mb,
            networks: (given.tasks.values().flat_map(|task| &task.networks))
                .chain(&given.shared.networks)
                .cloned()
                .collect(),
        };
        let signed_identities = BTreeMap::new();
        Self {
            alloc: alloc.clone(),
            job: job.clone(),
            resources,
            task_resources,
            signed_identities,
        }
    }
}

impl AllocStub {
    pub fn new(alloc: &Allocation, job: &Job, fields: &StubFields) -> Self {
        Self {
            id: alloc.id,
            eval_id: alloc.eval_id,
            name: alloc.name.to_string(),
            namespace: alloc.namespace.clone(),
            node_id: alloc.node_id,
            node_name: alloc.node_name.clone(),
            job_id: alloc.job_id.clone(),
            job_type: job.kind,
            job_version: job.version,
            task_group: alloc.task_group.clone(),
            allocated_resources: fields.resources.then(|| alloc.allocated_resources.clone()),
            desired_status: alloc.desired_status,
            desired_description: alloc.desired_description.clone(),
            desired_transition: alloc.desired_transition,
            client_status: alloc.client_status,
            client_description: alloc.client_description.clone(),
            task_states: fields.task_states.then(|| alloc.task_states.clone()),
            deployment_status: alloc.deployment_status.clone(),
            followup_eval_id: alloc.followup_eval_id,
            next_allocation: alloc.next_allocation,
            preempted_allocations: alloc.preempted_allocations.clone(),
            preempted_by_allocation: alloc.preempted_by_allocation,
            reschedule_tracker: alloc.reschedule_tracker.clone(),
            create_index: alloc.create_index,
            modify_index: alloc.modify_index,
            create_time: alloc.create_time,
            modify_time: alloc.modify_time,
        }
    }
}
