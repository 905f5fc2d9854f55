//! Every method that a server answers, with the permission that it needs.

mod alloc;
mod eval;
mod job;
mod job_reads;
mod list;
mod namespace;
mod node;
mod node_reads;
mod operator;
mod service;
mod status;

use drover_model::Access::{Read, Write};
use drover_model::Capability::{AllocLifecycle, ListJobs, ReadJob, SubmitJob};
use drover_model::Permission::{self, *};
use drover_rpc::{Body, Error, Method, methods as m};
use futures::future::BoxFuture;

pub use self::alloc::unknown_alloc;
use crate::pipeline::{Call, Core, Endpoint, Guarded, Origin};

/// An [`Endpoint`] that is not in this table does not compile.
macro_rules! endpoints {
    ($($args:ty: $permission:expr;)*) => {
        $(impl Guarded for $args {
            const PERMISSION: Permission = $permission;
        })*

        /// `None` if there is no such method.
        pub fn dispatch<'a>(
            core: &'a Core,
            origin: Origin,
            call: &'a drover_rpc::Call,
        ) -> Option<BoxFuture<'a, Result<Body, Error>>> {
            match call.method.as_str() {
                $(<$args>::NAME => Some(Box::pin(serve::<$args>(core, origin, call))),)*
                _ => None,
            }
        }
    };
}

endpoints! {
    m::node::Register: Client;
    m::node::UpdateStatus: Client;
    m::node::UpdateAlloc: Client;
    m::node::EmitEvents: Client;
    m::node::GetClientAllocs: Client;
    m::node::Deregister: Node(Write);
    m::node::BatchDeregister: Node(Write);
    m::node::UpdateDrain: Node(Write);
    m::node::UpdateEligibility: Node(Write);
    m::node::Evaluate: Node(Write);
    m::node::GetNode: Node(Read);
    m::node::List: Node(Read);
    m::node::GetAllocs: Node(Read);
    m::node::GetDrain: Node(Read);

    m::alloc::GetAllocs: Client;
    m::alloc::GetAlloc: Namespace(ReadJob);
    m::alloc::List: Namespace(ReadJob);
    m::alloc::Stop: Namespace(AllocLifecycle);

    m::job::Register: Namespace(SubmitJob);
    m::job::Deregister: Namespace(SubmitJob);
    m::job::Evaluate: Namespace(SubmitJob);
    m::job::Validate: Namespace(ReadJob);
    m::job::GetJob: Namespace(ReadJob);
    m::job::GetVersions: Namespace(ReadJob);
    m::job::List: Namespace(ListJobs);
    m::job::GetSummary: Namespace(ReadJob);
    m::job::Allocations: Namespace(ReadJob);
    m::job::Evaluations: Namespace(ReadJob);
    m::job::LatestDeployment: Namespace(ReadJob);

    m::eval::GetEval: Namespace(ReadJob);
    m::eval::List: Namespace(ReadJob);
    m::eval::Allocations: Namespace(ReadJob);

    m::service::Upsert: Client;
    m::service::Delete: Namespace(SubmitJob);
    m::service::List: Namespace(ReadJob);
    m::service::GetService: Namespace(ReadJob);
    m::service::OfJob: Namespace(ReadJob);
    m::service::OfAlloc: Namespace(ReadJob);

    m::namespace::Upsert: Management;
    m::namespace::Delete: Management;
    m::namespace::Get: Namespace(ListJobs);
    m::namespace::List: Namespace(ListJobs);

    m::operator::GetRaft: Management;
    m::operator::RemovePeer: Management;
    m::operator::TransferLeadership: Management;
    m::operator::GetAutopilot: Operator(Read);
    m::operator::GetScheduler: Operator(Read);
    m::operator::SetScheduler: Operator(Write);
    m::operator::GarbageCollect: Management;

    m::status::Ping: Anyone;
    m::status::Leader: Anyone;
    m::status::Peers: Anyone;
    m::status::Regions: Anyone;
    m::status::WhoAmI: Anyone;
    m::status::Members: Node(Read);
    m::status::HasNodeConnection: Server;
}

async fn serve<E: Endpoint>(
    core: &Core,
    origin: Origin,
    incoming: &drover_rpc::Call,
) -> Result<Body, Error> {
    let (options, args) = E::decode(&incoming.request)?;
    let session = incoming.session.as_ref().filter(|_| origin == Origin::Client);
    let speaker = args.speaker(&options).zip(session);
    // Before the call, as it may block for minutes; and after it, as it may register the node.
    let note_speaker = || {
        let Some(((node, secret), session)) = speaker else { return true };
        let state = core.consensus.store().state();
        let proved = state.node(node).is_some_and(|node| node.secret == secret);
        if proved {
            core.connections.note(node, session);
        }
        proved
    };
    let noted = note_speaker();
    let answer = Call::new(core, origin, options).run(&args).await?;
    if !noted {
        note_speaker();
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
