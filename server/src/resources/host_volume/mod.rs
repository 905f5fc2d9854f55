//! Dynamic host volumes, and the claims of groups whose volumes are sticky.

mod write;

use std::sync::Arc;

use drover_model::{Capability, HostVolume, HostVolumeClaim, HostVolumeId, VolumeClaimId};
use drover_rpc::methods::host_volume::*;
use drover_storage::{Command, HostVolumeCommand, State, Topic};
use serde_json::{Value, json};

pub use self::write::BusyVolumes;
use super::prelude::*;

pub const RESOURCE: Resource = Resource { endpoints: ENDPOINTS, routes, search: Some(SEARCH) };

endpoints! {
    host_volume;
    Create: Namespace(HostVolumeCreate), one(volume);
    Register: Namespace(HostVolumeRegister), one(volume);
    Delete: Namespace(HostVolumeDelete), one(volume_id);
    Get: Namespace(HostVolumeRead), one(id);
    List: AnyOf(&[Namespace(HostVolumeRead), AllNamespaces]), none;
    ListClaims: Namespace(HostVolumeRead), none;
    DeleteClaim: Namespace(HostVolumeWrite), one(claim_id);
}

subject!(HostVolumeId, "HostVolume", |id, state| {
    Scope::Own(state.host_volume(*id).map(|volume| &volume.namespace))
});

subject!(VolumeClaimId, "HostVolumeClaim", |id, state| {
    Scope::Own(state.host_volume_claim(*id).map(|claim| &claim.namespace))
});

/// A specification cannot reach a volume in another namespace, since the state refuses the move.
impl Subject for HostVolume {
    fn scope<'a>(&'a self, _: &'a State) -> Scope<'a> {
        if self.namespace.is_empty() { Scope::Request } else { Scope::Own(Some(&self.namespace)) }
    }

    fn label(&self, _: &State) -> Value {
        json!({ "HostVolume": self.name })
    }
}

impl Endpoint for Get {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        call.read(Topic::HostVolumes, |state| {
            let view = |volume: &Arc<HostVolume>| {
                let holders = state.host_volume_holders(volume.id);
                let allocs = holders.filter_map(|(id, _)| state.alloc(id));
                let allocations = super::alloc::stubs(state, allocs).allocations;
                VolumeView { volume: volume.clone(), allocations }
            };
            Ok(OneVolume { volume: state.host_volume(self.id).map(view) })
        })
        .await
    }
}

impl Endpoint for List {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let Self { node_id, node_pool } = self.clone();
        let page = move |scan: &Scan| {
            let is_asked_for = |volume: &&Arc<HostVolume>| {
                node_id.get().is_none_or(|node| node == volume.node_id)
                    && (node_pool.is_empty() || node_pool == volume.node_pool)
                    && (scan.has_prefix(&volume.name) || scan.has_prefix(&volume.id.to_string()))
            };
            scan.sorted_page(
                scan.walk(scan.state.host_volumes(..)).filter(is_asked_for),
                |volume| volume.id.to_string(),
                |volume| Ok(scan.listed(&volume.namespace, volume)?.map(|it| (&*it).into())),
            )
        };
        call.list(Topic::HostVolumes, page, |volumes| VolumeStubs { volumes }).await
    }

    fn row_count(reply: &VolumeStubs) -> usize {
        reply.volumes.len()
    }
}

impl Endpoint for ListClaims {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let Self { job_id, task_group, volume_name } = self.clone();
        let page = move |scan: &Scan| {
            let is_asked_for = |claim: &&Arc<HostVolumeClaim>| {
                (job_id.is_empty() || job_id == claim.job_id)
                    && (task_group.is_empty() || task_group == claim.task_group_name)
                    && (volume_name.is_empty() || volume_name == claim.volume_name)
            };
            let all = scan
                .id_range::<VolumeClaimId>()?
                .into_iter()
                .flat_map(|ids| scan.state.host_volume_claims(ids));
            scan.page(
                all.filter(is_asked_for),
                |claim| claim.id.to_string(),
                |claim| scan.listed(&claim.namespace, claim),
            )
        };
        call.list(Topic::HostVolumeClaims, page, |claims| VolumeClaims { claims }).await
    }

    fn row_count(reply: &VolumeClaims) -> usize {
        reply.claims.len()
    }
}

impl Endpoint for DeleteClaim {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let id = required(self.claim_id.get(), "missing claim ID to delete")?;
        call.write(Command::HostVolume(HostVolumeCommand::ReleaseClaim(id))).await
    }
}

fn routes(routes: &mut Routes) {
    routes.get("/v1/volumes", async |r| match r.text("type") {
        "host" => list(r).await,
        "csi" => super::csi_volume::list(r).await,
        "" => r.respond(None, &serde_json::json!([])),
        _ => Err(Error::invalid("type must be csi or host")),
    });
    routes.put("/v1/volume/host/create", async |r| r.reply(r.body::<Create>().await?).await);
    routes.put("/v1/volume/host/register", async |r| r.reply(r.body::<Register>().await?).await);
    routes.get("/v1/volume/host/*", async |r| {
        r.reply_or_404(Get { id: r.id()? }, "volume", |one| one.volume).await
    });
    routes.delete("/v1/volume/host/*", delete);
    routes.delete("/v1/volume/host/*/delete", delete);
    routes.get("/v1/volumes/claims", async |r| {
        let list = ListClaims {
            job_id: r.text("job_id").into(),
            task_group: r.text("task_group").into(),
            volume_name: r.text("volume_name").into(),
        };
        r.reply_with(list, |list| list.claims).await
    });
    routes.delete("/v1/volumes/claim/*", async |r| {
        r.reply_empty(DeleteClaim { claim_id: r.id()? }).await
    });
}

async fn list(request: Request) -> Response {
    let node_id = request.param("node_id")?.unwrap_or_default();
    let list = List { node_id, node_pool: request.text("node_pool").to_owned() };
    request.reply_with(list, |list| list.volumes).await
}

async fn delete(request: Request) -> Response {
    request.reply(Delete { volume_id: request.id()?, force: request.is_set("force")? }).await
}

const READ: &[Capability] = &[Capability::HostVolumeRead];

const SEARCH: Search = Search {
    context: Context::HostVolumes,
    is_allowed: |scan| may_search(scan, READ),
    by_prefix: |scan, found| {
        let rows = found.id_range::<HostVolumeId>().flat_map(|ids| scan.state.host_volumes(ids));
        found.add(rows, |volume| is_visible(scan, &volume.namespace, READ).then_some(volume.id))
    },
    by_name: Some(|scan, found| {
        let all = scan.walk(scan.state.host_volumes(..));
        for volume in all.filter(|volume| is_visible(scan, &volume.namespace, READ)) {
            found.offer(Context::HostVolumes, &volume.name, &[&volume.namespace, &volume.id]);
        }
        Ok(())
    }),
};
