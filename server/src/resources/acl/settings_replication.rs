//! Copies node pools, quotas and namespaces from the authoritative region.

use std::collections::BTreeSet;
use std::sync::Arc;

use drover_model::{Namespace, NamespaceInfo, NodePool, Quota, QuotaSpec, Region};
use drover_storage::{Command, QuotaCommand, State};

pub struct Settings {
    pub node_pools: Vec<Arc<NodePool>>,
    pub quotas: Vec<QuotaSpec>,
    pub namespaces: Vec<Arc<NamespaceInfo>>,
}

impl Settings {
    /// The commands that make `state` match. A row comes after what it names, and goes before it.
    pub fn commands(&self, state: &State, region: &Region) -> Vec<Command> {
        let pools = self.changed_pools(state).map(|pool| Command::PutNodePools(vec![pool]));
        let quotas = self.changed_quotas(state, region).map(|it| QuotaCommand::Put(vec![it]));
        let namespaces = self.changed_namespaces(state).map(|it| Command::PutNamespaces(vec![it]));
        let puts = pools.chain(quotas.map(Command::Quota)).chain(namespaces);
        // During an upgrade, what needs the new version waits without holding up the rest.
        let known = |command: &Command| command.since() <= state.version();
        puts.chain(self.deletions(state)).filter(known).collect()
    }

    fn changed_pools(&self, state: &State) -> impl Iterator<Item = NodePool> {
        let theirs = self.node_pools.iter().filter(|pool| !NodePool::is_builtin(&pool.name));
        let copies = theirs.map(|pool| NodePool { replicated: true, ..NodePool::clone(pool) });
        copies.filter(|copy| {
            let NodePool { create_index, modify_index, .. } = *copy;
            let own = state.node_pool(&copy.name).map(|own| NodePool::clone(own));
            own.is_none_or(|own| NodePool { create_index, modify_index, ..own } != *copy)
        })
    }

    fn changed_quotas(&self, state: &State, region: &Region) -> impl Iterator<Item = Quota> {
        let changed = self.quotas.iter().filter(|theirs| {
            let QuotaSpec { create_index, modify_index, .. } = **theirs;
            let own = state.quota(&theirs.name).map(|own| own.spec.clone());
            own.is_none_or(|own| QuotaSpec { create_index, modify_index, ..own } != **theirs)
        });
        changed.map(|spec| Quota { spec: spec.clone(), region: region.clone() })
    }

    fn changed_namespaces(&self, state: &State) -> impl Iterator<Item = NamespaceInfo> {
        self.namespaces.iter().map(|info| NamespaceInfo::clone(info)).filter(|theirs| {
            // `extra` holds the fields that this build does not know, and is never stored.
            let NamespaceInfo { create_index, modify_index, ref extra, .. } = *theirs;
            let own = state.namespace(&theirs.name).map(|own| NamespaceInfo::clone(own));
            own.is_none_or(|own| {
                NamespaceInfo { create_index, modify_index, extra: extra.clone(), ..own } != *theirs
            })
        })
    }

    /// What is still in use here stays until it no longer is.
    fn deletions(&self, state: &State) -> Vec<Command> {
        let listed: BTreeSet<&Namespace> = self.namespaces.iter().map(|it| &it.name).collect();
        let unlisted = state.namespaces().filter(|info| !listed.contains(&info.name));
        let (gone, kept): (Vec<_>, Vec<_>) =
            unlisted.partition(|info| state.check_namespace_is_unused(&info.name).is_ok());
        let namespaces = gone.iter().map(|info| Command::DeleteNamespaces(vec![info.name.clone()]));

        let needed = self.quotas.iter().map(|spec| &spec.name);
        let needed = BTreeSet::from_iter(needed.chain(kept.iter().map(|info| &info.quota)));
        let quotas = (state.quotas().map(|it| &it.spec.name).filter(|it| !needed.contains(it)))
            .map(|name| Command::Quota(QuotaCommand::Delete(vec![name.clone()])));

        let listed = BTreeSet::from_iter(self.node_pools.iter().map(|pool| &pool.name));
        let pools = (state.node_pools().filter(|it| it.replicated && !listed.contains(&it.name)))
            .filter(|pool| state.check_pool_is_unused(&pool.name).is_ok())
            .map(|pool| Command::DeleteNodePools(vec![pool.name.clone()]));
        namespaces.chain(quotas).chain(pools).collect()
    }
}
