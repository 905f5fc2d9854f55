//! The `Node` methods that change something. Their error texts are Nomad's.

use std::sync::Arc;
use std::time::Duration;

use drover_config::Enforcement;
use drover_model::{
    Access, AllocReport, Caller, DrainRecord, DrainStrategy, Eligibility, Node, NodeId, NodeSecret,
    NodeStatus, Principal, Span,
};
use drover_rpc::methods::node::*;
use drover_rpc::{ErrorKind, Options};
use drover_storage::{Applied, Command, DrainChange, Precondition, Refusal, State};

use crate::resources::identity::{identity_needs_renewal, node_identity};
use crate::resources::prelude::*;

impl Endpoint for Register {
    const IS_IDEMPOTENT: bool = true;

    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let mut node = required(self.node.clone(), "missing node for client registration")?;
        node.admit().map_err(Error::invalid)?;
        let (leader, id) = (call.leader()?, node.id);
        let caller = call.caller();
        if call.core.config.acl.enforcement == Enforcement::Warn
            && caller.node() != Some(id)
            && !token_admits(call, &caller, &node)
        {
            tracing::warn!(node = %id, name = node.name, "a new node has no introduction token");
        }
        let applied = leader.change_node(id, Command::RegisterNode(Arc::new(node))).await?;
        let (ttl, _) = leader.heartbeat(id, None).await?;
        let mut answer = with_heartbeat_info(call, id, ttl, update(Some(applied)));
        answer.value.signed_identity = node_identity(call, id);
        Ok(answer)
    }

    fn claimed_node(&self, _: &Options) -> Option<(NodeId, NodeSecret)> {
        self.node.as_ref().map(|node| (node.id, node.secret))
    }

    /// A known node is authenticated by the secret in its body, so this one is new or an impostor.
    fn on_denied(&self, call: &Call<'_>, caller: &Caller, state: &State) -> Result<(), Error> {
        let Some(node) = &self.node else { return Ok(()) };
        if state.node(node.id).is_some() && !node.secret.is_unset() {
            return Err(Error::new(ErrorKind::Denied, Refusal::NodeSecretMismatch));
        }
        let acl = &call.core.config.acl;
        let needs_a_token = match acl.enforcement {
            _ if acl.enforce_node => true,
            Enforcement::None => false,
            Enforcement::Warn => matches!(caller.principal, Principal::Introduced(_)),
            Enforcement::Strict => true,
        };
        if needs_a_token && !token_admits(call, caller, node) {
            return Err(super::admission::refusal(call, caller, node));
        }
        Ok(())
    }
}

/// Whether the caller's token lets this new node in.
fn token_admits(call: &Call<'_>, caller: &Caller, node: &Node) -> bool {
    match &caller.principal {
        Principal::Introduced(introduction) => introduction.admits(node),
        _ => call.core.config.acl.enabled && caller.may_register_nodes(),
    }
}

impl Endpoint for UpdateStatus {
    const IS_IDEMPOTENT: bool = true;

    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let (id, status) = heartbeat(self)?;
        let (ttl, applied) = call.leader()?.heartbeat(id, Some(status)).await?;
        let mut answer = with_heartbeat_info(call, id, ttl, update(applied));
        if self.force_identity_renewal || identity_needs_renewal(call) {
            answer.value.signed_identity = node_identity(call, id);
        }
        Ok(answer)
    }

    fn claimed_node(&self, options: &Options) -> Option<(NodeId, NodeSecret)> {
        Some((self.node_id, options.auth_token.parse().unwrap_or_default()))
    }

    /// A stock client registers again after `node not found`, and never after `Permission denied`.
    fn on_denied(&self, _: &Call<'_>, caller: &Caller, state: &State) -> Result<(), Error> {
        let (id, _) = heartbeat(self)?;
        if state.node(id).is_none() || caller.principal == Principal::Lapsed {
            return Err(Error::not_found(Refusal::NodeNotFound));
        }
        Err(Error::denied())
    }
}

fn heartbeat(args: &UpdateStatus) -> Result<(NodeId, NodeStatus), Error> {
    let id = required(args.node_id.get(), "missing node ID for client status update")?;
    Ok((id, args.status.parse().map_err(Error::invalid)?))
}

impl Endpoint for Deregister {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let id = required(self.node_id.get(), "missing node ID for client deregistration")?;
        Ok(update(Some(call.leader()?.deregister_nodes(vec![id]).await?)))
    }
}

impl Endpoint for BatchDeregister {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        require(!self.node_ids.is_empty(), "missing node IDs for client deregistration")?;
        Ok(update(Some(call.leader()?.deregister_nodes(self.node_ids.clone()).await?)))
    }
}

impl Endpoint for UpdateDrain {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let node = required(self.node_id.get(), "missing node ID for drain update")?;
        require(self.node_event.is_none(), "node event must not be set")?;
        let at_once = DrainStrategy { deadline: Span::secs(-1), ..DrainStrategy::default() };
        let strategy = self.drain_strategy.or(self.drain.then_some(at_once));
        // A node may start its own drain. Ending one is for operators.
        permit(strategy.is_some() || call.caller().may_on_nodes(Access::Write))?;
        let change = DrainChange {
            node,
            strategy,
            mark_eligible: self.mark_eligible,
            meta: self.meta.clone(),
        };
        let seen = last_drain(node, self.enforce_last_drain.as_ref());
        let command = call.guard(Command::SetDrain(change), seen)?;
        Ok(update(Some(call.leader()?.change_node(node, command).await?)))
    }
}

impl Endpoint for UpdateEligibility {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let node =
            required(self.node_id.get(), "missing node ID for setting scheduling eligibility")?;
        require(self.node_event.is_none(), "node event must not be set")?;
        let eligibility: Eligibility = self.eligibility.parse().map_err(Error::invalid)?;
        let known = call.gated_state().await?.node(node).cloned();
        if let Some(known) = known.filter(|known| known.scheduling_eligibility == eligibility) {
            let unchanged = Update { node_modify_index: known.modify_index, ..Update::default() };
            return Ok(Answer::at(known.modify_index, unchanged));
        }
        let seen = last_drain(node, self.enforce_last_drain.as_ref());
        let command = call.guard(Command::SetEligibility { node, eligibility }, seen)?;
        Ok(update(Some(call.leader()?.change_node(node, command).await?)))
    }
}

fn last_drain(node: NodeId, seen: Option<&DrainRecord>) -> Option<Precondition> {
    Some(Precondition::LastDrain { node, updated_at: seen?.updated_at })
}

impl Endpoint for Evaluate {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let node = required(self.node_id.get(), "missing node ID for evaluation")?;
        Ok(update(Some(call.commit(Command::EvaluateNode(node)).await?)))
    }
}

impl Endpoint for UpdateAlloc {
    const IS_IDEMPOTENT: bool = true;

    fn validate(&self) -> Result<(), Error> {
        require(!self.alloc.is_empty(), "must update at least one allocation")?;
        require(self.evals.is_empty(), "evals field must not be set")
    }

    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let (node_id, state) = (call.caller().node(), call.state_before_commit());
        let node_id = node_id.ok_or_else(Error::denied)?;
        // A client repeats a refused batch for ever, so one stray report must not hold up the rest.
        // With the caller's ID on it, it is skipped.
        let is_stray = |report: &AllocReport| {
            state.alloc(report.id).is_some_and(|alloc| alloc.node_id != node_id)
        };
        permit(!self.alloc.iter().all(is_stray))?;
        drop(state);
        let reports = self.alloc.iter().map(|report| AllocReport { node_id, ..report.clone() });
        Ok(Answer::at(call.leader()?.report(reports.collect()).await?, Empty {}))
    }
}

impl Endpoint for EmitEvents {
    fn validate(&self) -> Result<(), Error> {
        require(!self.node_events.is_empty(), "no node events given")?;
        if let Some((node, _)) = self.node_events.iter().find(|(_, events)| events.is_empty()) {
            return Err(Error::invalid(format_args!("no node events given for node \"{node}\"")));
        }
        Ok(())
    }

    fn on_denied(&self, _: &Call<'_>, _: &Caller, state: &State) -> Result<(), Error> {
        let all_known = self.node_events.keys().all(|id| state.node(*id).is_some());
        Err(if all_known { Error::denied() } else { Error::not_found(Refusal::NodeNotFound) })
    }

    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let command = Command::RecordNodeEvents(self.node_events.clone());
        Ok(Answer::at(call.leader()?.commit_for_node(command).await?.index, Empty {}))
    }
}

/// Its index is 0 if nothing was written, or a client would log that it had missed a heartbeat.
fn update(applied: Option<Applied>) -> Answer<Update> {
    let Applied { index, evals, .. } = applied.unwrap_or_default();
    let eval_create_index = if evals.is_empty() { 0 } else { index };
    let update = Update {
        eval_ids: evals,
        eval_create_index,
        node_modify_index: index,
        ..Update::default()
    };
    Answer::at(index, update)
}

/// Adds the heartbeat TTL and the list of servers.
fn with_heartbeat_info(
    call: &Call<'_>,
    id: NodeId,
    ttl: Duration,
    mut answer: Answer<Update>,
) -> Answer<Update> {
    let (core, update) = (call.core, &mut answer.value);
    let state = core.ungated_state();
    let servers = core.live_servers().into_iter();
    update.heartbeat_ttl = ttl.into();
    update.leader_rpc_addr = core.profile.rpc_address.to_string();
    update.servers = servers
        .map(|server| ServerInfo {
            address: server.rpc_address.to_string(),
            datacenter: server.datacenter,
        })
        .collect();
    update.num_nodes = state.node_count() as u32;
    update.scheduling_eligibility =
        state.node(id).map(|node| node.scheduling_eligibility).unwrap_or_default();
    answer
}
