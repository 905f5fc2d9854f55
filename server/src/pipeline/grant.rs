//! Whether a caller may do what it asks, at first and for as long as the call lasts.

use std::sync::Arc;

use drover_actors::Store;
use drover_model::{Caller, Namespace, Permission, Principal, Rights, Timestamp};
use drover_storage::{State, Topic};

use super::{Scope, Subjects};

/// What a call asks for.
#[derive(Clone)]
pub struct AccessRequest {
    pub permission: Permission,
    /// If there are none, the call is about the request's namespace.
    pub subjects: Subjects,
    pub namespace: Namespace,
    pub writes: bool,
    pub from_server: bool,
    pub acls_enabled: bool,
}

/// What a caller asks for, and its rights as of one state.
pub struct Grant {
    pub caller: Caller,
    pub request: Arc<AccessRequest>,
}

impl Grant {
    pub(super) fn new(principal: Principal, request: Arc<AccessRequest>, state: &State) -> Self {
        let principal = current(principal, state);
        let rights =
            if request.acls_enabled { state.acl().rights(&principal) } else { Rights::All };
        Self { caller: Caller { principal, rights }, request }
    }

    /// The same grant in a later state, unless it is no longer valid.
    pub fn renewed(&self, state: &State) -> Option<Self> {
        let renewed = Self::new(self.caller.principal.clone(), self.request.clone(), state);
        renewed.is_valid(state).then_some(renewed)
    }

    pub(super) fn is_valid(&self, state: &State) -> bool {
        let writes_for_other_node =
            self.request.writes && self.caller.node().is_some() && !self.owns_all(state);
        !writes_for_other_node && self.has(self.request.permission, state)
    }

    fn has(&self, permission: Permission, state: &State) -> bool {
        let Self { caller, request } = self;
        let AccessRequest { subjects, namespace: requested, .. } = &**request;
        match permission {
            Permission::Anyone => true,
            Permission::Recognized => caller.is_management() || self.is_recognized(),
            Permission::Client => caller.node().is_some() && self.owns_all(state),
            Permission::AnyClient => caller.node().is_some(),
            Permission::Workload => caller.workload().is_some(),
            Permission::AllNamespaces => &**requested == Namespace::ALL && self.is_recognized(),
            Permission::Server => request.from_server,
            Permission::Namespace(wanted) if subjects.is_empty() => {
                caller.may(Some(requested).filter(|requested| &***requested != Namespace::ALL), wanted)
            }
            Permission::Namespace(wanted) => {
                subjects.iter().all(|it| match it.scope(state) {
Scope::Own(namespace) => caller.may(namespace, wanted),
Scope::Request | Scope::Named(_) => caller.may(Some(requested), wanted),
})
            }
            Permission::NodePool(wanted) if subjects.is_empty() => caller.may_in_pool(None, wanted),
            Permission::NodePool(wanted) => subjects.iter().all(
                |it| matches!(it.scope(state), Scope::Named(pool) if caller.may_in_pool(Some(pool), wanted)),
            ),
            Permission::Node(access) => caller.may_on_nodes(access),
            Permission::Plugin(level) => caller.may_on_plugins(level),
            Permission::Agent(access) => caller.may_on_agents(access),
            Permission::Operator(access) => caller.may_operate(access),
            Permission::Quota(access) => caller.may_on_quotas(access),
            Permission::Operation(operation) => caller.may_perform(operation),
            Permission::Management => caller.is_management(),
            Permission::AnyOf(choices) => choices.iter().any(|choice| self.has(*choice, state)),
            Permission::AllOf(parts) => parts.iter().all(|part| self.has(*part, state)),
        }
    }

    /// Whether the method's permission reaches into `namespace`, for a list that spans several.
    pub fn covers(&self, namespace: &Namespace) -> bool {
        fn covers(caller: &Caller, permission: Permission, namespace: &Namespace) -> bool {
            match permission {
                Permission::Namespace(wanted) => caller.may(Some(namespace), wanted),
                Permission::Workload => caller.workload().is_some(),
                Permission::AllNamespaces => false,
                Permission::AnyOf(all) => all.iter().any(|one| covers(caller, *one, namespace)),
                Permission::AllOf(all) => all.iter().all(|one| covers(caller, *one, namespace)),
                _ => caller.may_see(namespace),
            }
        }
        covers(&self.caller, self.request.permission, namespace)
    }

    pub(super) fn is_recognized(&self) -> bool {
        !matches!(self.caller.principal, Principal::Unknown | Principal::Lapsed)
    }

    /// Whether the call names nothing of another node's.
    fn owns_all(&self, state: &State) -> bool {
        let AccessRequest { subjects, namespace, .. } = &*self.request;
        let mut owners = subjects.iter().filter_map(|it| it.owner(state, namespace));
        owners.all(|owner| Some(owner) == self.caller.node())
    }

    /// Whether a change of the ACLs, or the passing of time, can take it away.
    pub fn is_revocable(&self) -> bool {
        self.request.acls_enabled && self.caller.node().is_none()
    }

    /// Returns as soon as the grant is no longer valid.
    #[expect(clippy::disallowed_methods)]
    pub async fn revoked(self: Arc<Self>, store: Store) {
        if !self.is_revocable() {
            return std::future::pending().await;
        }
        loop {
            let (index, renewed) = {
                let state = store.state();
                (state.index(), self.renewed(&state))
            };
            let Some(Self { caller, .. }) = renewed else { return };
            let expires = async {
                let Some(expiry) = caller.expiry() else { return std::future::pending().await };
                tokio::time::sleep((expiry - Timestamp::now()).to_std()).await;
            };
            let task_changes = async {
                let Some(task) = caller.workload() else { return std::future::pending().await };
                store.changes(&Topic::Alloc(task.alloc), index).await;
            };
            tokio::select! {
                () = store.changes(&Topic::Acl, index) => {}
                () = expires => {}
                () = task_changes => {}
            }
        }
    }
}

/// Replaces a token with its present version, and marks a principal that has expired.
fn current(principal: Principal, state: &State) -> Principal {
    match principal {
        Principal::Token(token) => match state.acl().token(token.accessor) {
            Some(token) if token.is_expired(Timestamp::now()) => Principal::Lapsed,
            Some(token) => Principal::Token(token.clone()),
            None => Principal::Unknown,
        },
        Principal::Workload(workload)
            if workload.expiry.is_some_and(|expiry| expiry <= Timestamp::now())
                || state.alloc(workload.alloc).is_none_or(|it| it.client_status.is_terminal()) =>
        {
            Principal::Lapsed
        }
        principal => principal,
    }
}
