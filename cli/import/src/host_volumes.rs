//! Which allocations mount dynamic host volumes, and the claims of sticky groups.
//!
//! Nomad leaves its claims out of a snapshot, so they are worked out from the allocations.

use std::cmp::Reverse;
use std::sync::Arc;

use drover_model::{
    Allocation, HostVolume, HostVolumeClaim, HostVolumeMount, Job, VolumeClaimId, VolumeRequest,
};
use drover_storage::Row;

use crate::Import;
use crate::jobs::describe;

impl Import<'_> {
    pub(crate) fn add_host_volume_mounts(&mut self) {
        let volumes = self.state.host_volumes(..).map(|volume| volume.node_id);
        let nodes = std::collections::BTreeSet::from_iter(volumes);
        let allocs = nodes.into_iter().flat_map(|node| self.state.node_allocs(node));
        let mut allocs = Vec::from_iter(allocs.cloned());
        // The allocation that has a slot now, or had it last, says where its data is.
        allocs.sort_by_key(|alloc| (alloc.is_terminal(), Reverse(alloc.create_index)));
        allocs.iter().for_each(|alloc| self.add_mounts(alloc));

        let state = self.state.clone();
        let jobs = state.job_records(..).filter_map(|record| state.job(&record.key));
        jobs.for_each(|job| self.warn_of_unknown_claims(job));
    }

    fn add_mounts(&mut self, alloc: &Allocation) {
        let Some(job) = self.state.job_of(alloc).cloned() else { return };
        let Some(group) = job.group(&alloc.task_group) else { return };
        let mut mounts = Vec::new();
        for asked in group.host_volumes() {
            let Some(volume) = self.volume_for(alloc, asked) else { continue };
            let mut claim = VolumeClaimId::default();
            if asked.sticky && !job.kind.on_every_node() && self.has_claim(alloc, &volume) {
                claim = VolumeClaimId::random();
                let row = HostVolumeClaim::new(claim, alloc, &volume);
                self.state.load(Row::HostVolumeClaim(Arc::new(row)));
            }
            let access = asked.mount_access();
            HostVolumeMount { volume: volume.id, access, claim }.add_to(&mut mounts);
        }
        if !mounts.is_empty() {
            let alloc = Allocation { host_volume_mounts: mounts, ..alloc.clone() };
            self.state.load(Row::Alloc(Arc::new(alloc)));
        }
    }

    /// A volume that is younger than the allocation has only taken the name of the one it used.
    fn volume_for(&self, alloc: &Allocation, asked: &VolumeRequest) -> Option<Arc<HostVolume>> {
        let name = asked.host_volume_name(alloc.slot());
        let mut volumes = self.state.node_host_volumes(alloc.node_id);
        volumes.find(|it| it.name == name && it.create_index < alloc.create_index).cloned()
    }

    /// Whether its job is not purged, and no later allocation has taken its slot or its volume.
    fn has_claim(&self, alloc: &Allocation, volume: &HostVolume) -> bool {
        let key = alloc.job_key();
        let supersedes = |claim: &Arc<HostVolumeClaim>| {
            (&claim.task_group_name, &claim.volume_name) == (&alloc.task_group, &volume.name)
                && (claim.alloc_name.slot() == alloc.slot()
                    || (claim.volume_id == volume.id && alloc.is_terminal()))
        };
        self.state.job(&key).is_some_and(|job| job.create_index <= alloc.job_modify_index)
            && !self.state.job_volume_claims(&key).any(supersedes)
    }

    fn warn_of_unknown_claims(&mut self, job: &Job) {
        if job.is_parent() || job.kind.on_every_node() {
            return;
        }
        for group in &job.task_groups {
            for name in group.host_volumes().filter(|it| it.sticky).map(|it| &it.source) {
                let claims = self.state.job_volume_claims(&job.key());
                let claims = claims
                    .filter(|it| it.task_group_name == group.name && it.volume_name == *name)
                    .count();
                let volumes = self.state.namespace_host_volumes(&job.namespace);
                let volumes = volumes.filter(|volume| volume.name == *name).count();
                if volumes > 1 && claims < volumes.min(group.count.max(1) as usize) {
                    self.report.warn(format_args!(
                        "{}: group {:?} has too few allocations to tell which volumes named \
                         {name:?} hold its data, and the snapshot has no claims. Run it under \
                         Nomad first, or constrain it to the nodes that have its data",
                        describe(&job.key()),
                        &*group.name
                    ));
                }
            }
        }
    }
}
