//! Authorizes a call. A server catches up with the leader before it denies one, in case the
//! caller's token or rights are too new for it.

use std::sync::Arc;

use drover_model::{Caller, NodeId, NodeSecret, Permission};
use drover_rpc::methods::status::CommittedIndex;
use drover_rpc::{Error, Kind, Options};
use drover_storage::State;
use tokio::time::timeout;

use super::endpoint::{DynEndpoint, MethodInfo};
use super::grant::{AccessRequest, Grant};
use super::{Call, Origin, Subjects, audit, authenticate};

pub(super) struct Decision {
    pub grant: Arc<Grant>,
    pub outcome: Result<(), Error>,
}

impl Call<'_> {
    /// Authorizes a call to an endpoint by this server's state, whatever its age.
    pub(super) fn decide(&self, args: &dyn DynEndpoint) -> Decision {
        let state = self.core.ungated_state();
        let MethodInfo { permission, kind, .. } = *args.info();
        let request = self.access_request(permission, args.subjects(), kind == Kind::Write);
        let mut decision = self.check_permission(&state, request, args.claimed_node(&self.options));
        if decision.outcome.is_err() {
            let Grant { caller, request } = &*decision.grant;
            decision.outcome = args.on_denied(self, caller, &state);
            if decision.outcome.is_ok() {
                let request =
                    AccessRequest { permission: Permission::Anyone, ..(**request).clone() };
                decision.grant =
                    Arc::new(Grant { caller: caller.clone(), request: request.into() });
            }
        }
        decision
    }

    /// Authorizes and audits what has no endpoint: a stream, a call to a node, or a route about
    /// this server itself.
    pub async fn authorize(
        &self,
        action: &str,
        permission: Permission,
        subjects: Subjects,
        writes: bool,
    ) -> Result<Arc<Grant>, Error> {
        let decide = || {
            let request = self.access_request(permission, subjects.clone(), writes);
            self.check_permission(&self.core.ungated_state(), request, None)
        };
        let Decision { grant, outcome } = self.confirm_denial(decide).await?;
        audit::begin(self, action, &grant, outcome.is_ok())?.note(&outcome);
        outcome.map_err(|refusal| self.explain_denial(action, &grant, refusal))?;
        Ok(grant)
    }

    /// Runs `decide`. If that denies the call, catches up with the leader and runs it again.
    pub(super) async fn confirm_denial(
        &self,
        decide: impl Fn() -> Decision,
    ) -> Result<Decision, Error> {
        let decision = decide();
        if !self.leader_may_allow(&decision) {
            return Ok(decision);
        }
        match Box::pin(self.catch_up_with_leader()).await {
            Ok(()) => Ok(decide()),
            Err(_) if decision.grant.is_recognized() => Ok(decision),
            Err(error) => Err(error),
        }
    }

    /// Whether this is a denial that a newer state could reverse. With no leader, a caller waits for
    /// an election only if it is unknown here or has seen a later state.
    pub(super) fn leader_may_allow(&self, decision: &Decision) -> bool {
        decision.outcome.is_err()
            && (self.core.remote_leader().is_some()
                || !decision.grant.is_recognized()
                || self.core.index() < self.options.min_query_index)
    }

    /// Returns once this server has all that was committed before the call.
    pub async fn catch_up_with_leader(&self) -> Result<(), Error> {
        let Self { core, .. } = self;
        let caught_up = async {
            let leader = core.consensus.leader().ok_or_else(Error::no_leader)?;
            if leader == core.identity.id {
                return core.consensus.confirm_leadership().await;
            }
            let member = core.network.directory.member(leader).ok_or_else(Error::no_leader)?;
            let session = core.network.session(&member.profile).await?;
            let answer = session.call(&Options::default(), &CommittedIndex {}).await;
            let index = answer.map_err(|_| Error::no_leader())?.meta.index;
            core.consensus.store().reaches(index).await;
            Ok(())
        };
        timeout(self.hold(), caught_up).await.map_err(|_| Error::no_leader())?
    }

    fn access_request(
        &self,
        permission: Permission,
        subjects: Subjects,
        writes: bool,
    ) -> AccessRequest {
        AccessRequest {
            permission,
            subjects,
            namespace: self.options.namespace.clone(),
            writes,
            from_server: self.origin != Origin::Client,
            acls_enabled: self.core.config.acl.enabled,
        }
    }

    fn check_permission(
        &self,
        state: &State,
        request: AccessRequest,
        node: Option<(NodeId, NodeSecret)>,
    ) -> Decision {
        let principal = authenticate(self, state, node, &request.subjects);
        let grant = Grant::new(principal, Arc::new(request), state);
        let outcome = super::permit(grant.is_valid(state));
        Decision { grant: Arc::new(grant), outcome }
    }

    /// Authorizes the call again, by the state that it is about to be answered from.
    pub(super) fn renew_grant(&self, state: &State) -> Result<(), Error> {
        if let Some(grant) = &mut *self.grant.lock() {
            *grant = Arc::new(grant.renewed(state).ok_or_else(Error::denied)?);
        }
        Ok(())
    }

    /// `None` until the call has reached its endpoint.
    pub(super) fn grant(&self) -> Option<Arc<Grant>> {
        self.grant.lock().clone()
    }

    /// Who is calling, and with what rights. Inside a read, this is as of the state being read.
    pub fn caller(&self) -> Caller {
        self.grant().map(|grant| grant.caller.clone()).unwrap_or_default()
    }
}
