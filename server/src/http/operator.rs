//! The cluster as a whole.

use actix_web::http::StatusCode;
use drover_model::{Access, Permission, SchedulerConfig};
use drover_rpc::Error;
use drover_rpc::methods::operator::*;
use drover_rpc::methods::status;
use serde_json::json;

use super::{Request, Response, Routes};

pub fn routes(routes: &mut Routes) {
    routes.get("/v1/status/leader", async |r| r.part(status::Leader {}, |leader| leader).await);
    routes.get("/v1/status/peers", async |r| r.part(status::Peers {}, |peers| peers).await);
    routes.get("/v1/regions", async |r| r.part(status::Regions {}, |regions| regions).await);

    routes.get("/v1/operator/raft/configuration", async |r| r.whole(GetRaft {}).await);
    routes.delete("/v1/operator/raft/peer", async |r| r.done(RemovePeer { peer: peer(&r)? }).await);
    routes.put("/v1/operator/raft/transfer-leadership", async |r| {
        r.whole(TransferLeadership { peer: peer(&r)? }).await
    });
    routes.get("/v1/operator/autopilot/configuration", autopilot);
    routes.put("/v1/operator/autopilot/configuration", async |r| {
        r.authorize(Permission::Operator(Access::Write)).await?;
        Err(Error::unsupported(
            "set autopilot in the servers' configuration files, not through the API",
        ))
    });
    routes.get("/v1/operator/autopilot/health", health);
    routes.get("/v1/operator/scheduler/configuration", async |r| r.whole(GetScheduler {}).await);
    routes.put("/v1/operator/scheduler/configuration", async |r| {
        let (mut config, expected): (SchedulerConfig, _) = (r.body().await?, r.param("cas")?);
        config.modify_index = expected.unwrap_or_default();
        r.whole(SetScheduler { config, check_index: expected.is_some() }).await
    });
    routes.put("/v1/system/gc", async |r| r.done(GarbageCollect {}).await);
    routes.put("/v1/system/reconcile/summaries", async |r| r.done(ReconcileSummaries {}).await);
}

fn peer(request: &Request) -> Result<PeerRef, Error> {
    let id = request.param("id")?.unwrap_or_default();
    Ok(PeerRef { id, address: request.text("address").to_owned() })
}

/// For autopilot alone, the API writes durations as text.
async fn autopilot(request: Request) -> Response {
    let shown = |config: AutopilotConfig| {
        let mut shown = json!(config);
        shown["LastContactThreshold"] = config.last_contact_threshold.to_string().into();
        shown["ServerStabilizationTime"] = config.server_stabilization_time.to_string().into();
        shown
    };
    request.part(GetAutopilot {}, shown).await
}

async fn health(request: Request) -> Response {
    let health = request.call(GetHealth {}).await?.value;
    let mut shown = json!(health);
    for (position, server) in health.servers.iter().enumerate() {
        let shown = &mut shown["Servers"][position];
        shown["LastContact"] = server.last_contact.to_string().into();
        shown["SerfStatus"] = json!(GOSSIP_STATUSES.get(server.serf_status));
    }
    let mut response = request.respond(None, &shown)?;
    if !health.healthy {
        *response.status_mut() = StatusCode::TOO_MANY_REQUESTS;
    }
    Ok(response)
}
