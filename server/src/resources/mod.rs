//! Every method that a server answers, with the permission that it needs.

pub mod acl;
pub mod agent;
mod alloc;
mod browse;
pub mod client;
mod deployment;
mod eval;
pub mod event;
mod identity;
pub mod job;
mod keyring;
pub mod metrics;
mod namespace;
pub mod node;
mod operator;
mod pool;
mod scaling;
mod search;
mod service;
pub mod snapshot;
mod status;
mod statuses;
pub mod ui;
mod variable;
mod version;

use std::net::SocketAddr;

use drover_model::Access::{Read, Write};
use drover_model::Capability::*;
use drover_model::Operation::{KeyringDelete, KeyringRead, KeyringRotate};
use drover_model::Permission::{self, *};
use drover_model::{PoolCapability, Principal};
use drover_rpc::{Body, Error, Method, methods as m};
use futures::future::BoxFuture;
use tokio::task::spawn_blocking;

pub use self::acl::token_as_json;
pub use self::alloc::unknown_alloc;
pub use self::job::read::shown as shown_job;
use crate::pipeline::{Call, Core, Endpoint, Guarded, Names, Origin, Subject};

/// Encoding more would hold up the heartbeats that share the thread.
const MAX_ROWS_INLINE: usize = 256;

/// An [`Endpoint`] that is not in this table does not compile.
///
/// After the permission comes the argument that names what the call is about. A method that finds
/// something by its ID alone needs one: otherwise the request's namespace is checked, not its own.
macro_rules! endpoints {
    ($($args:ty: $permission:expr $(, $subject:ident)?;)*) => {
        $(impl Guarded for $args {
            const PERMISSION: Permission = $permission;
            const SLOT: usize = crate::metrics::slot_of(Self::NAME);

            fn subjects(&self) -> Vec<Subject> {
                None$(.or(Some(self.$subject.subjects())))?.unwrap_or_default()
            }
        })*

        pub const NAMES: &[&str] = &[$(<$args>::NAME),*];

        /// `None` if there is no such method.
        pub fn dispatch<'a>(
            core: &'a Core,
            origin: Origin,
            from: SocketAddr,
            call: &'a drover_rpc::Call,
        ) -> Option<BoxFuture<'a, Result<Body, Error>>> {
            match call.method.as_str() {
                $(<$args>::NAME => Some(Box::pin(serve::<$args>(core, origin, from, call))),)*
                _ => None,
            }
        }
    };
}

endpoints! {
    m::acl::Bootstrap: Anyone;
    m::acl::UpsertPolicies: Management, policies;
    m::acl::DeletePolicies: Management, names;
    m::acl::ListPolicies: Recognized;
    m::acl::GetPolicy: Recognized, name;
    m::acl::GetPolicies: Recognized, names;
    m::acl::GetClaimPolicies: Workload;
    m::acl::UpsertRoles: Management, roles;
    m::acl::DeleteRoles: Management, ids;
    m::acl::ListRoles: Recognized;
    m::acl::GetRole: Recognized, id;
    m::acl::GetRoleByName: Recognized, name;
    m::acl::GetRoles: Recognized, ids;
    m::acl::UpsertTokens: Management, tokens;
    m::acl::DeleteTokens: Management, accessors;
    m::acl::ListTokens: Management;
    m::acl::GetToken: Recognized, accessor;
    m::acl::ResolveToken: Anyone;
    m::acl::GetReplica: Management;

    m::node::Register: Client, node;
    m::node::UpdateStatus: Client, node_id;
    m::node::UpdateAlloc: Client, alloc;
    m::node::EmitEvents: Client, node_events;
    m::node::GetClientAllocs: Client, node_id;
    m::node::Deregister: Node(Write), node_id;
    m::node::BatchDeregister: Node(Write), node_ids;
    m::node::UpdateDrain: AnyOf(&[Node(Write), Client]), node_id;
    m::node::UpdateEligibility: Node(Write), node_id;
    m::node::Evaluate: Node(Write), node_id;
    m::node::GetNode: AnyOf(&[Node(Read), AnyClient]), node_id;
    m::node::List: Node(Read);
    m::node::GetAllocs: Node(Read), node_id;
    m::node::GetDrain: Node(Read), node_id;

    m::alloc::GetAllocs: Client, alloc_ids;
    m::alloc::GetAlloc: AnyOf(&[Namespace(ReadJob), AnyClient]), alloc_id;
    m::alloc::List: Namespace(ReadJob);
    m::alloc::Stop: Namespace(AllocLifecycle), alloc_id;

    m::job::Register: Namespace(RegisterJob), job;
    m::job::Deregister: Namespace(DeregisterJob), job_id;
    m::job::Evaluate: Namespace(EvaluateJob), job_id;
    m::job::Dispatch: Namespace(DispatchJob), job_id;
    m::job::ForceLaunch: Namespace(ForcePeriodicJob), job_id;
    m::job::Explain: Namespace(ReadJob), job_id;
    m::job::Validate: Namespace(ReadJob), job;
    m::job::GetJob: Namespace(ReadJob), job_id;
    m::job::List: Namespace(ListJobs);
    m::job::GetSummary: Namespace(ReadJob), job_id;
    m::job::Allocations: Namespace(ReadJob), job_id;
    m::job::Evaluations: Namespace(ReadJob), job_id;
    m::job::GetSubmission: Namespace(ReadJob), job_id;
    m::job::GetActions: Namespace(ReadJob), job_id;
    m::statuses::List: Namespace(ReadJob);

    m::search::ByPrefix: Recognized;
    m::search::ByText: Recognized;

    m::version::GetVersions: Namespace(ReadJob), job_id;
    m::version::Plan: Namespace(PlanJob), job;
    m::version::Revert: Namespace(RevertJob), job_id;
    m::version::SetStable: Namespace(StableJob), job_id;
    m::version::Tag: Namespace(TagJobVersion), job_id;

    m::scaling::Scale: Namespace(ScaleJob), job_id;
    m::scaling::GetStatus: Namespace(ReadJobScaling), job_id;
    m::scaling::ListPolicies:
        AnyOf(&[Namespace(ListScalingPolicies), AllOf(&[Namespace(ListJobs), Namespace(ReadJob)])]);
    m::scaling::GetPolicy: Namespace(ReadScalingPolicy), id;

    m::deployment::GetDeployment: Namespace(ReadJob), deployment_id;
    m::deployment::List: Namespace(ReadJob);
    m::deployment::Allocations: Namespace(ReadJob), deployment_id;
    m::deployment::OfJob: Namespace(ReadJob), job_id;
    m::deployment::LatestOfJob: Namespace(ReadJob), job_id;
    m::deployment::Promote: Namespace(PromoteDeployment), deployment_id;
    m::deployment::Pause: Namespace(PauseDeployment), deployment_id;
    m::deployment::Fail: Namespace(FailDeployment), deployment_id;
    m::deployment::SetAllocHealth: Namespace(SetAllocHealth), deployment_id;
    m::deployment::Unblock: Namespace(UnblockDeployment), deployment_id;

    m::eval::GetEval: Namespace(ReadJob), eval_id;
    m::eval::List: Namespace(ReadJob);
    m::eval::Allocations: Namespace(ReadJob), eval_id;
    m::eval::Count: Namespace(ReadJob);
    m::eval::Delete: Management, eval_ids;

    m::browse::Nodes: Node(Read);
    m::browse::Jobs: Namespace(ListJobs);
    m::browse::Allocs: Namespace(ReadJob);
    m::browse::Deployments: Namespace(ReadJob);
    m::browse::Evals: Namespace(ReadJob);

    m::service::Upsert: Client, services;
    m::service::Delete: AnyOf(&[Namespace(DeleteService), Client]), id;
    m::service::List: AnyOf(&[Namespace(ReadJob), Workload]);
    m::service::GetService: AnyOf(&[Namespace(ReadJob), Workload]);
    m::service::OfJob: Namespace(ReadJob), job_id;
    m::service::OfAlloc: Namespace(ReadJob), alloc_id;

    m::identity::SignIdentities: Client, identities;
    m::identity::DeriveVaultToken: Client, node_id;
    m::identity::Introduce: Node(Write), node_name;

    m::keyring::Rotate: Operation(KeyringRotate);
    m::keyring::Delete: Operation(KeyringDelete), key_id;
    m::keyring::List: Operation(KeyringRead);
    m::keyring::ListPublic: Anyone;
    m::keyring::GetConfig: Anyone;

    m::variable::Apply: Recognized, var;
    m::variable::RenewLock: Recognized, path;
    m::variable::Read: Recognized, path;
    m::variable::List: Recognized;

    m::namespace::Upsert: Management, namespaces;
    m::namespace::Delete: Management, namespaces;
    m::namespace::Get: Recognized, name;
    m::namespace::List: Recognized;

    m::pool::Upsert: NodePool(PoolCapability::Write), node_pools;
    m::pool::Delete: NodePool(PoolCapability::Delete), names;
    m::pool::Get: NodePool(PoolCapability::Read), name;
    m::pool::List: Recognized;
    m::pool::ListNodes: AllOf(&[NodePool(PoolCapability::Read), Node(Read)]), name;
    m::pool::ListJobs: Namespace(ListJobs);

    m::operator::GetRaft: Management;
    m::operator::RemovePeer: Management;
    m::operator::TransferLeadership: Management;
    m::operator::GetAutopilot: Operator(Read);
    m::operator::GetHealth: Operator(Read);
    m::operator::GetScheduler: Operator(Read);
    m::operator::SetScheduler: Operator(Write);
    m::operator::GarbageCollect: Management;
    m::operator::ReconcileSummaries: Management;

    m::status::Ping: Anyone;
    m::status::Leader: Anyone;
    m::status::Peers: Anyone;
    m::status::Regions: Anyone;
    m::status::WhoAmI: Recognized;
    m::status::Members: Node(Read);
    m::status::HasNodeConnection: Server;
    m::status::CommittedIndex: Server;
}

async fn serve<E: Endpoint>(
    core: &Core,
    origin: Origin,
    from: SocketAddr,
    incoming: &drover_rpc::Call,
) -> Result<Body, Error> {
    let (options, args) = E::decode(&incoming.request)?;
    let call = Call::new(core, origin, options).coming_from(Some(from));
    let session = incoming.session.as_ref().filter(|_| origin == Origin::Client);
    let speaker = args.speaker(&call.options).zip(session);
    // Before the call, as it may block for minutes; and after it, as it may register the node.
    let note_speaker = || {
        let Some((speaker @ (node, _), session)) = speaker else { return true };
        let state = core.consensus.store().state();
        let proved = call.authenticate(&state, Some(speaker), &[]) == Principal::Node(node);
        if proved {
            core.connections.note(node, session);
        }
        proved
    };
    let noted = note_speaker();
    let answer = match call.run(&args).await {
        Err(error) if origin == Origin::Client => E::failure(error)?,
        reply => reply?,
    };
    if !noted {
        note_speaker();
    }
    if E::length(&answer.value) > MAX_ROWS_INLINE {
        return spawn_blocking(move || answer.encode()).await.map_err(Error::failed);
    }
    Ok(answer.encode())
}

/// An ID that the caller has to give. `missing` says which.
pub fn named<T>(id: Option<T>, missing: &str) -> Result<T, Error> {
    id.ok_or_else(|| Error::invalid(missing))
}

fn require(holds: bool, problem: &str) -> Result<(), Error> {
    named(holds.then_some(()), problem)
}
