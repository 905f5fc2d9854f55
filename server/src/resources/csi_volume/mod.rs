//! `CSIVolume.*`

mod external;
mod read;
mod routes;
mod write;

use std::sync::Arc;

use drover_model::{Capability, CsiVolume, CsiVolumeId, CsiVolumeKey, Level, Permission};
use drover_storage::State;
use serde_json::{Value, json};

pub use self::read::health as plugin_health;
pub use self::routes::list;
use self::routes::routes;
use super::prelude::*;

pub const RESOURCE: Resource = Resource { endpoints: ENDPOINTS, routes, search: Some(SEARCH) };

pub const LISTS: Permission = Permission::AnyOf(&[
    Permission::Namespace(Capability::CsiListVolume),
    Permission::Namespace(Capability::CsiReadVolume),
    Permission::Namespace(Capability::CsiMountVolume),
    Permission::Namespace(Capability::ListJobs),
]);
const READS_PLUGINS: Permission = Permission::Plugin(Level::Read);
const WRITES: Permission =
    Permission::AllOf(&[Permission::Namespace(Capability::CsiWriteVolume), READS_PLUGINS]);

endpoints! {
    csi_volume;
    List: LISTS, none;
    Get: AnyOf(&[Namespace(CsiReadVolume), Namespace(CsiMountVolume), Namespace(ReadJob)]), one(id);
    Register: WRITES, each(volumes);
    Create: WRITES, each(volumes);
    Deregister: WRITES, each(volume_ids);
    Delete: WRITES, each(volume_ids);
    Claim: Client, one(alloc_id);
    Unpublish: AnyOf(&[Client, AllOf(&[Namespace(CsiMountVolume), READS_PLUGINS])]), each(claim.node_id);
    ListExternal: AllOf(&[LISTS, READS_PLUGINS]), none;
    CreateSnapshot: WRITES, each(snapshots.source_volume_id);
    DeleteSnapshot: WRITES, none;
    ListSnapshots: AllOf(&[LISTS, READS_PLUGINS]), none;
}

subject!(CsiVolumeId, "CSIVolume", |_, _| Scope::Request);

/// A volume's file may name its namespace.
impl Subject for CsiVolume {
    fn scope<'a>(&'a self, _: &'a State) -> Scope<'a> {
        if self.namespace.is_empty() { Scope::Request } else { Scope::Own(Some(&self.namespace)) }
    }

    fn label(&self, _: &State) -> Value {
        json!({"CSIVolume": self.id, "Namespace": self.namespace})
    }
}

fn volume_key(call: &Call<'_>, id: &CsiVolumeId) -> Result<CsiVolumeKey, Error> {
    require(!id.is_empty(), "missing volume ID")?;
    Ok(CsiVolumeKey::new(&call.options.namespace, id.clone()))
}

/// The volumes that may have the prefix, and are yet to be listed.
fn in_range(scan: &Scan) -> Result<impl DoubleEndedIterator<Item = &Arc<CsiVolume>>, Error> {
    let keys = scan.name_range(|namespace, id| CsiVolumeKey { namespace, id: id.into() })?;
    Ok(keys.into_iter().flat_map(|keys| scan.state.csi_volumes(keys)))
}

const FINDS_VOLUMES: &[Capability] = &[
    Capability::CsiListVolume,
    Capability::CsiReadVolume,
    Capability::ListJobs,
    Capability::ReadJob,
];
const SEARCH: Search = Search {
    context: Context::Volumes,
    is_allowed: |scan| may_search(scan, FINDS_VOLUMES),
    by_prefix: |scan, found| {
        found.add(in_range(scan)?, |it| {
            is_visible(scan, &it.namespace, FINDS_VOLUMES).then_some(&it.id)
        })
    },
    by_name: Some(|scan, found| {
        for volume in scan.walk(in_range(scan)?) {
            if is_visible(scan, &volume.namespace, FINDS_VOLUMES) {
                found.offer(Context::Volumes, &volume.id, &[&volume.namespace]);
            }
        }
        Ok(())
    }),
};
