//! The HTTP routes of CSI volumes.

use drover_model::{CsiSecrets, CsiVolume};
use drover_rpc::methods::csi_volume::*;
use serde_json::{Value, json};

use crate::resources::prelude::*;

pub fn routes(routes: &mut Routes) {
    routes.put("/v1/volumes", register);
    routes.get("/v1/volume/csi/*", async |r| {
        r.reply_or_404(Get { id: r.name() }, "volume", |one| one.volume.map(shown)).await
    });
    routes.put("/v1/volume/csi/*", register);
    routes.put("/v1/volume/csi/*/create", async |r| {
        r.reply_with(Create { volumes: volumes(&r).await? }, all_shown).await
    });
    routes.delete("/v1/volume/csi/*", async |r| {
        r.reply_empty(Deregister { volume_ids: vec![r.name()], force: r.is_set("force")? }).await
    });
    routes.delete("/v1/volume/csi/*/delete", async |r| {
        r.reply_empty(Delete { volume_ids: vec![r.name()], secrets: secrets(&r)? }).await
    });
    routes.delete("/v1/volume/csi/*/detach", async |r| {
        let node_id = required(r.param("node")?, "detach requires node ID")?;
        let claim = Some(Claimant { node_id, ..Claimant::default() });
        r.reply_empty(Unpublish { volume_id: r.name(), claim }).await
    });
    routes.get("/v1/volumes/external", async |r| {
        r.reply(ListExternal { plugin_id: r.text("plugin_id").into() }).await
    });
    routes.get("/v1/volumes/snapshot", async |r| {
        r.reply(ListSnapshots { plugin_id: r.text("plugin_id").into(), secrets: secrets(&r)? })
            .await
    });
    routes.put("/v1/volumes/snapshot", async |r| {
        let (mut create, shared) = (r.body::<CreateSnapshot>().await?, secrets(&r)?);
        create.snapshots.iter_mut().for_each(|it| it.secrets = shared.overridden_by(&it.secrets));
        r.reply(create).await
    });
    routes.delete("/v1/volumes/snapshot", async |r| {
        let (id, plugin_id) = (r.text("snapshot_id").to_owned(), r.text("plugin_id").into());
        let snapshot = Snapshot { id, plugin_id, secrets: secrets(&r)?, ..Snapshot::default() };
        r.reply_empty(DeleteSnapshot { snapshots: vec![snapshot] }).await
    });
}

/// The route that lists volumes of either type comes here for `type=csi`.
pub async fn list(request: Request) -> Response {
    let node_id = request.param("node_id")?.unwrap_or_default();
    let list = List { plugin_id: request.text("plugin_id").into(), node_id };
    request.reply_with(list, |list| list.volumes).await
}

async fn register(request: Request) -> Response {
    request.reply_with(Register { volumes: volumes(&request).await? }, all_shown).await
}

/// As in Nomad, the ID in the path does not count.
async fn volumes(request: &Request) -> Result<Vec<CsiVolume>, Error> {
    Ok(request.body::<Register>().await?.volumes)
}

/// From a header of the form `key=value,key=value`.
fn secrets(request: &Request) -> Result<CsiSecrets, Error> {
    const MALFORMED: &str = "X-Nomad-CSI-Secrets must be key=value pairs, parted by commas";
    let Some(header) = request.http.headers().get("x-nomad-csi-secrets") else {
        return Ok(CsiSecrets::default());
    };
    let pairs = required(str::from_utf8(header.as_bytes()).ok(), MALFORMED)?.split(',');
    let pairs = pairs.filter(|pair| !pair.is_empty()).map(|pair| {
        let (key, value) = required(pair.split_once('='), MALFORMED)?;
        Ok((key.to_owned(), value.to_owned()))
    });
    pairs.collect::<Result<_, Error>>().map(CsiSecrets)
}

fn all_shown(Volumes { volumes }: Volumes) -> Value {
    json!({"Volumes": Vec::from_iter(volumes.into_iter().map(shown))})
}

/// Over HTTP the two maps hold only IDs, and the stubs are in one list.
fn shown(mut view: VolumeView) -> Value {
    let holders = [&mut view.read_allocs, &mut view.write_allocs].map(std::mem::take);
    let mut shown = json!(view);
    for (field, holders) in ["ReadAllocs", "WriteAllocs"].into_iter().zip(&holders) {
        shown[field] = holders.keys().map(|id| (id.to_string(), Value::Null)).collect();
    }
    shown["Allocations"] = holders.iter().flatten().map(|(_, holder)| json!(holder.stub)).collect();
    shown["Secrets"] = Value::Null;
    shown
}
