//! This server itself. None of these routes needs a leader.

use actix_web::HttpResponse;
use actix_web::http::StatusCode;
use drover_actors::{BrakeState, RaftStatus};
use drover_gossip::{Key, KeyOperation, KeyReport, Status};
use drover_model::Access::{Read, Write};
use drover_model::Permission::{Agent, Anyone};
use drover_model::Span;
use serde_json::{Value, json};

use super::operator::raft_servers;
use super::prelude::*;
use crate::membership::describe;
use crate::{Core, membership};

pub const RESOURCE: Resource = Resource { endpoints: &[], routes, search: None };

const MAX_JOIN_ADDRESSES: usize = 64;

fn routes(routes: &mut Routes) {
    routes.get("/v1/agent/self", agent_self);
    routes.put("/v1/agent/reload", reload);
    routes.get("/v1/agent/health", health);
    routes.get("/v1/agent/servers", servers);
    routes.put("/v1/agent/servers", async |r| {
        r.authorize(Agent(Write)).await?;
        Err(Error::unsupported(
            "Drover does not support changing a worker's servers through the API",
        ))
    });
    routes.put("/v1/agent/join", join);
    routes.put("/v1/agent/force-leave", async |r| {
        r.authorize(Agent(Write)).await?;
        let name = required(r.param("node")?, "missing node to force leave")?;
        r.core.network.members.force_leave(name, r.is_set("prune")?).await?;
        Ok(HttpResponse::Ok().finish())
    });
    routes.get("/v1/agent/keyring/list", async |r| keys(&r, None).await);
    routes.put("/v1/agent/keyring/install", async |r| keys(&r, Some(KeyOperation::Install)).await);
    routes.put("/v1/agent/keyring/use", async |r| keys(&r, Some(KeyOperation::Use)).await);
    routes.put("/v1/agent/keyring/remove", async |r| keys(&r, Some(KeyOperation::Remove)).await);
}

/// The RPC addresses that the worker in this process knows, or else those of the region's
/// servers.
async fn servers(request: Request) -> Response {
    request.authorize(Agent(Read)).await?;
    let mut addresses = match &request.core.worker {
        Some(stats) => {
            let known = stats().remove("known_servers").unwrap_or_default();
            Vec::from_iter(known.split_terminator(',').map(str::to_owned))
        }
        None => Vec::from_iter(raft_servers(&request.core).into_iter().map(|it| it.address)),
    };
    addresses.sort();
    request.respond(None, &addresses)
}

async fn join(request: Request) -> Response {
    // A server without a cluster knows no tokens.
    let is_alone = request.core.identity.cluster().is_none();
    request.authorize(if is_alone { Anyone } else { Agent(Write) }).await?;
    let hosts: Vec<_> = request.values("address").map(str::to_owned).collect();
    if !(1..=MAX_JOIN_ADDRESSES).contains(&hosts.len()) {
        let most = MAX_JOIN_ADDRESSES;
        return Err(Error::invalid(format_args!("missing address to join: give 1 to {most}")));
    }
    let joined = membership::join(&request.core, &hosts).await;
    let count = joined.count + usize::from(joined.found_itself);
    // The stock CLI takes any error for a failure of the whole.
    let error = if count == 0 { joined.failures.join("; ") } else { String::new() };
    request.respond(None, &json!({ "num_joined": count, "error": error }))
}

async fn reload(request: Request) -> Response {
    request.authorize(Agent(Write)).await?;
    let mut message = "agent configuration reloaded".to_owned();
    let pending = request.core.reloads.ask().await?;
    if !pending.is_empty() {
        message += &format!("; restart the agent to apply: {}", pending.join(", "));
    }
    request.respond(None, &json!({ "message": message }))
}

async fn key(request: &Request) -> Result<Key, Error> {
    let body = request.json(&["Key"]).await?;
    body["Key"].as_str().unwrap_or_default().parse().map_err(Error::invalid)
}

/// Even a listing needs the right to write, since it shows the keys.
async fn keys(request: &Request, change: Option<fn(Key) -> KeyOperation>) -> Response {
    request.authorize(Agent(Write)).await?;
    let operation = match change {
        Some(change) => change(key(request).await?),
        None => KeyOperation::List,
    };
    let KeyReport { members, keys, failures } =
        request.core.network.members.manage_keys(operation).await?;
    if !failures.is_empty() {
        let causes: Vec<_> =
            failures.iter().map(|(name, cause)| format!("{name}: {cause}")).collect();
        let (failed, causes) = (causes.len(), causes.join("; "));
        return Err(Error::failed(format_args!(
            "{failed}/{members} nodes reported failure: {causes}"
        )));
    }
    request.respond(None, &json!({ "Messages": failures, "Keys": keys, "NumNodes": members }))
}

async fn health(request: Request) -> Response {
    let core = &request.core;
    let wants =
        |kind| request.text("type").is_empty() || request.values("type").any(|asked| asked == kind);
    let mut parts = Vec::new();
    if wants("server") {
        let leaderless = core.consensus.leader().is_none().then_some("No cluster leader");
        parts.push(("server", core.consensus.repair_under_way().or(leaderless)));
    }
    match &core.worker {
        Some(stats) if wants("client") => {
            let alone = stats().get("known_servers").is_none_or(String::is_empty);
            parts.push(("client", alone.then_some("no known servers")));
        }
        None if !request.text("type").is_empty() && wants("client") => {
            parts.push(("client", Some("client not enabled")));
        }
        _ => {}
    }
    let describe_part = |problem: Option<&str>| json!({ "ok": problem.is_none(), "message": problem.unwrap_or("ok") });
    let report: Value =
        parts.iter().map(|(part, problem)| (*part, describe_part(*problem))).collect();
    let mut response = request.respond(None, &report)?;
    if parts.iter().any(|(_, problem)| problem.is_some()) {
        *response.status_mut() = StatusCode::INTERNAL_SERVER_ERROR;
    }
    Ok(response)
}

async fn agent_self(request: Request) -> Response {
    request.authorize(Agent(Read)).await?;
    let core = &request.core;
    let (config, own) = (&core.config, &core.profile);
    let mut stats = json!({
        "nomad": as_text(server_stats(core)),
        "raft": as_text(raft_stats(core)),
        "serf": as_text(gossip_stats(core).await?),
    });
    if let Some(leader) = core.leadership.current()
        && let Ok(liveness) = leader.liveness().await
    {
        let brake = match liveness.brake {
            BrakeState::Off => "off",
            BrakeState::Engaged => "engaged",
            BrakeState::Exhausted => "exhausted",
        };
        stats["heartbeats"] = as_text(
            json!({ "tracked": liveness.tracked, "silent": liveness.silent, "brake": brake }),
        );
    }
    if let Some(leader) = core.leadership.current() {
        let statuses = leader.task_statuses().into_iter();
        stats["leader_tasks"] = statuses.map(|(name, status)| (name, status.to_string())).collect();
    }
    if let Some(worker) = &core.worker {
        stats["client"] = json!(worker());
    }
    let agent_self = json!({
        "config": {
            "Region": config.region,
            "Datacenter": config.datacenter,
            "NodeName": own.name,
            "Server": { "Enabled": true, "BootstrapExpect": config.server.bootstrap_expect },
            "Client": { "Enabled": config.client.enabled },
            "UI": { "Enabled": config.ui.enabled, "ShowCLIHints": config.ui.show_cli_hints },
            "Version": { "Version": own.build },
        },
        "member": core.network.directory.member(own.id).as_ref().map(describe),
        "stats": stats,
    });
    request.respond(None, &agent_self)
}

fn server_stats(core: &Core) -> Value {
    let leader = raft_servers(core).into_iter().find(|server| server.leader);
    json!({
        "server": true,
        "leader": core.consensus.leader() == Some(core.identity.id),
        "leader_addr": leader.map(|leader| leader.address).unwrap_or_default(),
        "bootstrap": core.config.server.bootstrap_expect == 1,
        "known_regions": core.network.directory.regions().len(),
    })
}

fn raft_stats(core: &Core) -> Value {
    let RaftStatus {
        role,
        term,
        last_log_index,
        commit_index,
        applied_index,
        snapshot_index,
        snapshot_term,
        servers_index,
        servers,
    } = core.consensus.status();
    let position = core.ungated_state().position().clone();
    let peers = servers.iter().filter(|(id, server)| server.voter && **id != core.identity.id);
    let last_contact = core.consensus.last_contact().map(|since| Span::from(since).to_string());
    let listed = raft_servers(core).into_iter().map(|server| {
        let suffrage = if server.voter { "Voter" } else { "Nonvoter" };
        format!("{{Suffrage:{suffrage} ID:{} Address:{}}}", server.id, server.address)
    });
    json!({
        "state": format!("{role:?}"),
        "term": term,
        "last_log_index": last_log_index,
        "commit_index": commit_index,
        "applied_index": applied_index,
        "last_snapshot_index": snapshot_index,
        "last_snapshot_term": snapshot_term,
        "fsm_pending": commit_index.saturating_sub(applied_index),
        "latest_configuration": format!("[{}]", Vec::from_iter(listed).join(" ")),
        "latest_configuration_index": servers_index,
        "protocol_version": 3,
        "last_contact": last_contact.as_deref().unwrap_or("never"),
        "num_peers": peers.count(),
        "entry_version": position.version,
        "digest": position.applied.zip(position.digest).map(|(id, it)| format!("{it} at {}", id.index)).unwrap_or_default(),
    })
}

async fn gossip_stats(core: &Core) -> Result<Value, Error> {
    let members = core.network.directory.members();
    let count = |status| members.iter().filter(|member| member.status == status).count();
    Ok(json!({
        "members": members.len(),
        "failed": count(Status::Failed),
        "left": count(Status::Left),
        "encrypted": core.network.members.primary_key().await?.is_some(),
    }))
}

/// The stock CLI takes only text for a statistic.
fn as_text(mut stats: Value) -> Value {
    let values = stats.as_object_mut().into_iter().flat_map(|stats| stats.values_mut());
    values.filter(|value| !value.is_string()).for_each(|value| *value = value.to_string().into());
    stats
}
