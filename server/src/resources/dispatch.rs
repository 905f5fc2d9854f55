//! The tables of endpoints, and the way from an RPC call to one of them.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::LazyLock;

use drover_model::Principal;
use drover_rpc::{Body, Error};
use futures::future::BoxFuture;

use super::ALL;
use crate::Core;
use crate::blocking::run_blocking;
use crate::pipeline::{Call, Endpoint, Origin, authenticate};

/// Encoding more would hold up the heartbeats that share the thread.
const MAX_ROWS_INLINE: usize = 256;

/// Gives each method of a module of `drover_rpc::methods` its permission and its subjects, and
/// defines `ENDPOINTS`. The table does not compile if it lacks one of that module's methods.
///
/// The subjects are the arguments that name what the call is about: `one(field)`, `each(list)`,
/// `each(list.field)` or `none`. With `none`, rights are checked in the request's namespace, so a
/// method that finds something by its ID alone must name that ID.
macro_rules! endpoints {
    ($module:ident; $($args:ident: $permission:expr, $count:ident $(($($field:tt)+))?;)*) => {
        const ENDPOINTS: &[$crate::resources::EndpointEntry] =
            &[$($crate::resources::EndpointEntry::of::<drover_rpc::methods::$module::$args>()),*];

        const _: fn(drover_rpc::methods::$module::MethodName) = |method| match method {
            $(drover_rpc::methods::$module::MethodName::$args => {})*
        };

        $(impl $crate::pipeline::Guarded for drover_rpc::methods::$module::$args {
            const PERMISSION: drover_model::Permission = {
                #[allow(unused_imports)]
                use drover_model::{Access::*, Capability::*, Operation::*, Permission::*};
                $permission
            };
            const SLOT: usize = $crate::resources::dispatch::slot_of::<Self>();

            fn subjects(&self) -> $crate::pipeline::Subjects {
                endpoints!(@$count self $($($field)+)?)
            }
        })*
    };
    (@none $args:ident) => { Vec::new() };
    (@one $args:ident $field:ident) => { vec![std::sync::Arc::new($args.$field.to_owned())] };
    (@each $args:ident $list:ident $(. $field:tt)?) => {
        $crate::pipeline::subjects($args.$list.iter().map(|item| item$(.$field)?.to_owned()))
    };
}

pub(super) use endpoints;

type Answering<'a> = BoxFuture<'a, Result<Body, Error>>;

pub struct EndpointEntry {
    name: &'static str,
    serve: for<'a> fn(&'a Core, Origin, SocketAddr, &'a drover_rpc::Call) -> Answering<'a>,
}

impl EndpointEntry {
    pub const fn of<E: Endpoint>() -> Self {
        Self {
            name: E::NAME,
            serve: |core, origin, from, call| Box::pin(serve::<E>(core, origin, from, call)),
        }
    }
}

fn entries() -> impl Iterator<Item = &'static EndpointEntry> {
    ALL.iter().flat_map(|resource| resource.endpoints)
}

/// In the order of their slots.
pub fn endpoint_names() -> impl Iterator<Item = &'static str> {
    entries().map(|entry| entry.name)
}

/// Finds a method's position among all endpoints, at compile time.
pub const fn slot_of<M: drover_rpc::Method>() -> usize {
    let (mut resource, mut row, mut slot) = (0, 0, 0);
    loop {
        let endpoints = ALL[resource].endpoints;
        if row == endpoints.len() {
            (resource, row) = (resource + 1, 0);
        } else if endpoints[row].name.eq_ignore_ascii_case(M::NAME) {
            return slot;
        } else {
            (row, slot) = (row + 1, slot + 1);
        }
    }
}

/// `None` if there is no such method.
pub fn dispatch<'a>(
    core: &'a Core,
    origin: Origin,
    from: SocketAddr,
    call: &'a drover_rpc::Call,
) -> Option<Answering<'a>> {
    static BY_NAME: LazyLock<HashMap<&str, &EndpointEntry>> =
        LazyLock::new(|| entries().map(|entry| (entry.name, entry)).collect());
    BY_NAME.get(call.method.as_str()).map(|entry| (entry.serve)(core, origin, from, call))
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
    let claimed_node = args.claimed_node(&call.options).zip(session);
    // Note a node's connection before the call, which may block for minutes. If that fails, try
    // again after the call, which may have registered the node.
    let note_connection = || {
        let Some((claim @ (node, _), session)) = claimed_node else { return true };
        let state = core.ungated_state();
        let proved = authenticate(&call, &state, Some(claim), &[]) == Principal::Node(node);
        if proved {
            core.network.nodes.note(node, session, from);
        }
        proved
    };
    let noted = note_connection();
    let answer = match call.run(&args).await {
        Err(error) if origin == Origin::Client => E::on_error(error)?,
        reply => reply?,
    };
    if !noted {
        note_connection();
    }
    if E::row_count(&answer.value) > MAX_ROWS_INLINE {
        return run_blocking((), move || answer.encode()).await;
    }
    Ok(answer.encode())
}
