//! Judges a call. No server turns a caller away for want of what the leader already knows.

use std::sync::Arc;

use drover_model::{Caller, NodeId, NodeSecret, Permission};
use drover_rpc::methods::status::CommittedIndex;
use drover_rpc::{Error, Kind, Options};
use drover_storage::State;
use tokio::time::timeout;

use super::dyn_endpoint::{Errand, Facts};
use super::grant::{Demand, Pass};
use super::{Call, Origin, Subject};

pub(super) struct Verdict {
    pub pass: Arc<Pass>,
    pub outcome: Result<(), Error>,
}

impl Call<'_> {
    /// By this server's state, whatever its age.
    pub(super) fn judge(&self, args: &dyn Errand) -> Verdict {
        let state = self.core.consensus.store().state();
        let Facts { permission, kind, .. } = *args.facts();
        let demand = self.demand(permission, args.subjects(), kind == Kind::Write);
        let mut verdict = self.weigh(&state, demand, args.speaker(&self.options));
        if verdict.outcome.is_err() {
            let caller = verdict.pass.caller.clone();
            verdict.outcome = args.appeal(self, &caller, &state);
            if verdict.outcome.is_ok() {
                let demand = Arc::new(Demand {
                    permission: Permission::Anyone,
                    ..Demand::clone(&verdict.pass.demand)
                });
                verdict.pass = Arc::new(Pass { caller, demand });
            }
        }
        verdict
    }

    /// For what is no endpoint: a call to a node, or a route about this server itself.
    pub async fn authorize(
        &self,
        action: &str,
        permission: Permission,
        subjects: Vec<Subject>,
        writes: bool,
    ) -> Result<Arc<Pass>, Error> {
        let judge = || {
            let demand = self.demand(permission, subjects.clone(), writes);
            self.weigh(&self.core.consensus.store().state(), demand, None)
        };
        let Verdict { pass, outcome } = self.settle(judge).await?;
        self.audit(action, &pass, outcome.is_ok())?.note(&outcome);
        outcome.map(|()| pass)
    }

    /// Lets a refusal stand only once this server has caught up with the leader.
    pub(super) async fn settle(&self, judge: impl Fn() -> Verdict) -> Result<Verdict, Error> {
        let verdict = judge();
        if verdict.outcome.is_ok() || !self.is_worth_asking(&verdict) {
            return Ok(verdict);
        }
        match Box::pin(self.catch_up_with_leader()).await {
            Ok(()) => Ok(judge()),
            Err(_) if verdict.pass.is_recognized() => Ok(verdict),
            Err(error) => Err(error),
        }
    }

    /// Whether the leader may know better. Without one, only a caller who is unknown here, or
    /// has seen a later state, waits for an election.
    pub(super) fn is_worth_asking(&self, refusal: &Verdict) -> bool {
        let consensus = &self.core.consensus;
        consensus.leader().is_some_and(|id| id != self.core.identity.id)
            || !refusal.pass.is_recognized()
            || consensus.store().state().index() < self.options.min_query_index
    }

    /// Returns once this server has all that was committed before the call.
    pub async fn catch_up_with_leader(&self) -> Result<(), Error> {
        let Self { core, .. } = self;
        let caught_up = async {
            let leader = core.consensus.leader().ok_or_else(Error::no_leader)?;
            if leader == core.identity.id {
                return core.consensus.confirm_leadership().await;
            }
            let member = core.directory.member(leader).ok_or_else(Error::no_leader)?;
            let session = core.peers.session(&member.profile).await?;
            let answer = session.call(&Options::default(), &CommittedIndex {}).await;
            core.consensus
                .store()
                .reaches(answer.map_err(|_| Error::no_leader())?.meta.index)
                .await;
            Ok(())
        };
        timeout(self.hold(), caught_up).await.map_err(|_| Error::no_leader())?
    }

    fn demand(&self, permission: Permission, subjects: Vec<Subject>, writes: bool) -> Demand {
        Demand {
            permission,
            subjects,
            namespace: self.options.namespace.clone(),
            writes,
            from_server: self.origin != Origin::Client,
            enforced: self.core.config.acl.enabled,
        }
    }

    fn weigh(&self, state: &State, demand: Demand, node: Option<(NodeId, NodeSecret)>) -> Verdict {
        let principal = self.authenticate(state, node, &demand.subjects);
        let pass = Pass::new(principal, Arc::new(demand), state);
        let outcome = if pass.is_good(state) { Ok(()) } else { Err(Error::denied()) };
        Verdict { pass: Arc::new(pass), outcome }
    }

    /// Judges the call again, by the state that it is about to be answered from.
    pub(super) fn renew(&self, state: &State) -> Result<(), Error> {
        let mut pass = self.pass.lock();
        if let Some(pass) = &mut *pass {
            *pass = Arc::new(pass.renewed(state).ok_or_else(Error::denied)?);
        }
        Ok(())
    }

    /// `None` until the call has reached its endpoint.
    pub fn pass(&self) -> Option<Arc<Pass>> {
        self.pass.lock().clone()
    }

    /// Who is calling, and with what rights. Inside a read, as of the state that it looks at.
    pub fn caller(&self) -> Caller {
        self.pass().map(|pass| pass.caller.clone()).unwrap_or_default()
    }
}

/// For what an endpoint demands beyond its permission.
pub fn permit(allowed: bool) -> Result<(), Error> {
    if allowed { Ok(()) } else { Err(Error::denied()) }
}
