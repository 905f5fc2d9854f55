//! Accounts for the claims that allocations hold, and remembers where capacity was freed.

use std::sync::Arc;

use drover_model::{Allocation, ClaimTarget, Index, Job, ResourceClaim};
use imbl::{OrdMap, OrdSet};

use super::{State, Topic, Topics};

/// When each target last gained capacity.
#[derive(Clone, Default)]
pub(super) struct Freed {
    by_target: OrdMap<ClaimTarget, Index>,
    by_index: OrdSet<(Index, ClaimTarget)>,
}

impl Freed {
    pub fn forget(&mut self, target: ClaimTarget) {
        if let Some(index) = self.by_target.remove(&target) {
            self.by_index.remove(&(index, target));
        }
    }
}

impl State {
    /// An index after which the target has gained no capacity.
    pub fn freed_at(&self, target: &ClaimTarget) -> Index {
        self.nodes.indexes.freed.by_target.get(target).copied().unwrap_or(0).max(self.loaded_at)
    }

    /// The targets that may have gained capacity after `index`, latest first. It leaves out what
    /// happened before the rows were loaded, which [`State::index_of`] counts as a change of all.
    pub fn freed_after(&self, index: Index) -> impl Iterator<Item = &ClaimTarget> {
        let latest_first = self.nodes.indexes.freed.by_index.iter().rev();
        latest_first.take_while(move |(at, _)| *at > index).map(|(_, target)| target)
    }

    pub(super) fn note_freed(&mut self, target: ClaimTarget, topics: &mut Topics) {
        if matches!(&target, ClaimTarget::Quota(namespace) if self.quota_name(namespace).is_none())
        {
            return;
        }
        let (index, freed) = (self.position.index(), &mut self.nodes.indexes.freed);
        if freed.by_target.get(&target) != Some(&index) {
            freed.forget(target.clone());
            freed.by_target.insert(target.clone(), index);
            freed.by_index.insert((index, target));
        }
        self.touch(Topic::Capacity, topics);
    }

    /// Releases the claims of an allocation's old row, and counts those of its new one.
    pub(super) fn move_claims(&mut self, rows: [Option<&Allocation>; 2], topics: &mut Topics) {
        let [old, new] = rows.map(|row| move || row.into_iter().flat_map(Allocation::claims));
        if old().eq(new()) {
            return;
        }
        for (claim, is_held) in old().map(|it| (it, false)).chain(new().map(|it| (it, true))) {
            match claim {
                ResourceClaim::Node(id, resources) => {
                    let node = self.nodes.indexes.allocs.entry(id).or_default();
                    let usage = Arc::make_mut(&mut node.usage);
                    if is_held { usage.add(resources) } else { usage.remove(resources) }
                }
                ResourceClaim::HostVolume { mount, holder, .. } => {
                    self.count_mount(holder, mount, is_held, topics);
                }
                // `count_alloc_in_quota` does it, since a quota also tells what is stopping.
                ResourceClaim::Quota(_) => {}
            }
        }
        old().for_each(|claim| self.note_freed(claim.target(), topics));
    }

    /// A job whose priority falls may lose what it holds to jobs that could not evict it before.
    pub(super) fn note_lowered_priority(&mut self, job: &Job, topics: &mut Topics) {
        let key = job.key();
        let before = self.job_versions(&key).find(|it| it.job_modify_index < job.job_modify_index);
        if before.is_some_and(|before| before.priority > job.priority) {
            let claims = self.job_allocs(&key).flat_map(|alloc| alloc.claims());
            for target in Vec::from_iter(claims.map(|claim| claim.target())) {
                self.note_freed(target, topics);
            }
        }
    }
}
