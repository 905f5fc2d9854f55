//! The commands in the Raft log. A new domain gets an enum of its own, as [`crate::AclCommand`] is.

use std::collections::BTreeMap;
use std::sync::Arc;

use drover_model::*;

use crate::command::*;
use crate::state::with_domains;
use crate::{EntryVersion, Key, KeyChange, Precondition, Row};

with_domains! { commands! { for txn; pub enum Command {
    RegisterNode(node: Arc<Node>) since V1, cause Some(NodeRegistration)
        => txn.register_node(Arc::unwrap_or_clone(node))?;
    SetNodeStatus { node: NodeId, status: NodeStatus } since V1, cause Some(NodeEvent)
        => txn.set_node_status(node, status)?;
    /// Marks a node down for missing its heartbeat.
    ExpireNode(node: NodeId) since V1, cause Some(NodeEvent) => txn.expire_node(node)?;
    DeregisterNodes(nodes: Vec<NodeId>) since V1, cause Some(NodeDeregistration)
        => txn.deregister_nodes(&nodes)?;
    SetDrain(change: DrainChange) since V1, cause Some(NodeDrain) => txn.set_drain(change)?;
    /// Ends the drain that began at `started_at`, and no later one.
    FinishDrain { node: NodeId, started_at: Time, deadline_reached: bool }
        since V1, cause Some(NodeDrain) => txn.finish_drain(node, started_at, deadline_reached)?;
    SetEligibility { node: NodeId, eligibility: Eligibility } since V1, cause Some(NodeDrain)
        => txn.set_eligibility(node, eligibility)?;
    EvaluateNode(node: NodeId) since V1, cause Some(EvaluationUpdated)
        => txn.evaluate_node(&txn.node(node)?);
    RecordNodeEvents(events: BTreeMap<NodeId, Vec<NodeEvent>>) since V1, cause Some(NodeEvent)
        => txn.record_node_events(events)?;

    /// With `enforce_index`, succeeds only if that is the current version's index; 0 means no job.
    RegisterJob {
        job: Arc<Job>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        source: Option<Arc<JobSource>>,
        enforce_index: Option<Index>,
        eval_priority: Option<i32>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        preserve: Option<Preserve>,
    } since if preserve.is_some() || job.uses_csi() || job.has_ports_in_tasks() || job.names_jobs() {
        V2
    } else {
        V1
    },
        cause Some(JobRegistered) => {
        let job = txn.with_preserved(Arc::unwrap_or_clone(job), preserve)?;
        txn.submit_job(job, source, enforce_index, eval_priority)?;
    };
    StopJob { job: JobKey, purge: bool, no_shutdown_delay: bool, eval_priority: Option<i32> }
        since V1, cause Some(JobDeregistered)
        => txn.stop_job(&job, purge, no_shutdown_delay, eval_priority)?;
    EvaluateJob { job: JobKey, force_reschedule: bool } since V1, cause Some(AllocationMoved)
        => txn.evaluate_job(&job, force_reschedule)?;
    /// `suffix` makes the new job's ID unique.
    DispatchJob { job: JobKey, arguments: Arguments, suffix: String }
        since V1, cause Some(JobRegistered) => txn.dispatch_job(&job, arguments, &suffix)?;
    LaunchJobs(launches: Vec<Launch>) since V1, cause Some(JobRegistered)
        => launches.into_iter().for_each(|launch| txn.launch(launch));
    /// Launches a periodic job now, whatever its schedule and its running children.
    ForceLaunch(job: JobKey) since V1, cause Some(JobRegistered) => txn.force_launch(&job)?;
    ChangeVersion {
        job: JobKey,
        version: u64,
        change: VersionChange,
        /// With it, succeeds only if the version is still the one that the caller looked at.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        seen: Option<SeenVersion>,
    } since if seen.is_some() { V2 } else { V1 },
        cause matches!(change, VersionChange::Revert { .. }).then_some(JobRegistered)
        => txn.change_version(&job, version, change, seen)?;
    /// Records the event, and sets the group's count if the event has one.
    ScaleJob { job: JobKey, group: GroupName, event: ScalingEvent, enforce_index: Option<Index> }
        since V1, cause Some(JobRegistered) => txn.scale_job(&job, group, event, enforce_index)?;

    SteerDeployment(id: DeploymentId, action: DeploymentAction) since V1, cause Some(match action {
        DeploymentAction::Promote(_) => DeploymentPromotion,
        DeploymentAction::SetHealth { .. } => DeploymentAllocHealth,
        DeploymentAction::Pause | DeploymentAction::Resume | DeploymentAction::Fail => {
            DeploymentStatusUpdate
        }
    }) => txn.steer_deployment(id, action)?;
    /// Fails those that are past their progress deadline.
    ExpireDeployments(ids: Vec<DeploymentId>) since V1, cause Some(DeploymentStatusUpdate)
        => txn.expire_deployments(ids);

    ApplyPlans(plans: Vec<Plan>) since V1, cause Some(PlanResult) => txn.apply_plans(plans);
    ReportAllocs(reports: Vec<AllocReport>) since V1, cause Some(AllocationUpdated)
        => reports.into_iter().for_each(|report| txn.report(report));
    /// Asks the scheduler to stop and replace these.
    MigrateAllocs { allocs: Vec<AllocId>, trigger: Trigger, no_shutdown_delay: bool }
        since V1, cause Some(AllocationMoved)
        => txn.migrate_allocs(&allocs, trigger, no_shutdown_delay);
    /// Asks the scheduler to replace these, and to leave them running meanwhile.
    HandOverAllocs(allocs: Vec<AllocId>) since V1, cause Some(AllocationMoved)
        => txn.start_replacements_first(&allocs);

    StartRebalances(planned: Vec<Rebalance>) since V2, cause None => txn.start_rebalances(planned);
    StepMoves(steps: Vec<crate::MoveStep>) since V2, cause Some(AllocationMoved)
        => txn.step_moves(steps);
    CancelRebalances(jobs: Vec<JobKey>) since V2, cause Some(AllocationMoved)
        => txn.cancel_rebalances(&jobs);

    RegisterServices(services: Vec<ServiceRegistration>)
        since if services.iter().any(|it| it.health.is_some()) { V2 } else { V1 }, cause None
        => txn.register_services(services)?;
    DeregisterService { namespace: Namespace, id: ServiceId } since V1, cause None
        => txn.deregister_service(namespace, id)?;
    SetServiceHealth(changes: Vec<HealthChange>) since V2, cause None
        => changes.into_iter().for_each(|change| txn.change_service_health(change));
    /// Tells the nodes of stops that were held back.
    ReleaseStops { allocs: Vec<AllocId>, seen: Index } since V2, cause Some(AllocationUpdated)
        => txn.release_stops(&allocs, seen);

    ChangeKeyring(change: KeyChange) since change.since(), cause change.cause()
        => change.apply(txn)?;
    WriteVariable(write: VariableWrite) since V1, cause Some(VariableUpdated)
        => txn.write_variable(write)?;
    AddVaultAccessors(tokens: Vec<VaultAccessor>) since V1, cause None
        => tokens.into_iter().for_each(|token| txn.put(Row::VaultAccessor(token.into())));
    /// Forgets tokens that Vault has revoked.
    RemoveVaultAccessors(names: Vec<String>) since V1, cause None
        => names.into_iter().for_each(|name| txn.remove(Key::VaultAccessor(name)));

    PutNamespaces(all: Vec<NamespaceInfo>)
        since if all.iter().any(|it| it.has_extra_claims() || it.has_limits()) { V2 } else { V1 },
        cause None => txn.put_namespaces(all)?;
    DeleteNamespaces(names: Vec<Namespace>) since V1, cause None => txn.delete_namespaces(names)?;
    PutNodePools(pools: Vec<NodePool>)
        since if pools.iter().any(NodePool::has_settings) { V2 } else { V1 }, cause None
        => pools.into_iter().for_each(|pool| txn.put_pool(pool));
    DeleteNodePools(names: Vec<String>) since V1, cause None => txn.delete_pools(names)?;
    SetSchedulerConfig { config: SchedulerConfig, enforce_index: Option<Index> }
        since if config.node_limit_for_feasibility_checks > 0 { V2 } else { V1 }, cause None
        => txn.set_scheduler_config(config, enforce_index)?;
    SetAutopilotConfig { config: AutopilotConfig, enforce_index: Option<Index> }
        since V2, cause None => txn.set_autopilot_config(config, enforce_index)?;
    /// Tells the next leader the longest heartbeat TTL that this one has granted.
    SetLongestTtl(ttl: Span) since V1, cause None => txn.put(Row::LongestTtl(ttl));

    /// Applies the command only if the precondition holds.
    Guarded(precondition: Precondition, command: Box<Command>)
        since command.since().max(V2), cause command.cause() => {
        precondition.check(txn.state)?;
        command.apply(txn)?;
    };

    Collect(garbage: Garbage) since V1, cause Some(JobCollected) => txn.collect(garbage);
    /// Ends the wait for the standard error of each of these runs.
    AddStderr(fetched: Vec<RunStderr>) since V2, cause None
        => fetched.into_iter().for_each(|stderr| txn.add_stderr(stderr));
    /// Forgets the periods of the history that begin at this time or earlier.
    ForgetHistory(until: Timestamp) since V2, cause None => txn.forget_history(until);
    /// Removes evaluations, even open ones, at an operator's request.
    DeleteEvals(ids: Vec<EvalId>) since V1, cause None
        => ids.into_iter().for_each(|id| txn.delete_eval(id));
    Restore(step: RestoreStep) since V1, cause None => txn.restore(step)?;
    /// Puts a version in force, for every entry after this one.
    Upgrade(version: EntryVersion) since *version, cause None
        => txn.state.position.version = version.max(txn.version);
}}}
