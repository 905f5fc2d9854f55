//! Quotas, and an account of what each one's namespaces use.
//!
//! An account follows from the rows alone, in whatever order they are loaded. Nothing is counted for
//! a namespace without a quota.

mod commands;

use std::sync::Arc;

use drover_model::{
    Allocation, ClaimTarget, HostVolume, Index, JobKey, Namespace, NamespaceInfo, Node, NodeId,
    Quota, QuotaAmounts, QuotaExcess, QuotaLimit, QuotaName, QuotaResource, QuotaStorage,
    QuotaUsage, QuotaUse, SealedVariable, VariableKey,
};
use imbl::{OrdMap, OrdSet};

pub use self::commands::{QuotaCommand, QuotaRefusal};
use super::{RowChange, State, Topic, Topics};

/// An entry lasts while a namespace names the quota.
pub(super) type Accounts = OrdMap<QuotaName, Account>;

#[derive(Clone, Default)]
pub(super) struct Account {
    namespaces: OrdSet<Namespace>,
    allocs: Arc<AllocShares>,
    /// No sum of sizes that callers choose overflows these.
    variable_bytes: i128,
    host_volume_bytes: i128,
}

/// What allocations take of one quota.
#[derive(Clone, Default)]
pub(crate) struct AllocShares {
    /// Of all that have yet to end on their nodes. New work has to fit beside this.
    pub held: QuotaUse,
    /// Without those that are told to stop. This is reported as the quota's use.
    pub live: QuotaUse,
}

impl AllocShares {
    pub fn add(&mut self, pool: &str, amounts: &QuotaAmounts, is_live: bool, times: i64) {
        self.held.add(pool, amounts, times);
        if is_live {
            self.live.add(pool, amounts, times);
        }
    }
}

impl State {
    pub fn quota(&self, name: &QuotaName) -> Option<&Arc<Quota>> {
        self.quotas.get(name)
    }

    pub fn quotas(&self) -> impl Iterator<Item = &Arc<Quota>> {
        self.quotas.values()
    }

    pub fn quota_namespaces(&self, name: &QuotaName) -> impl Iterator<Item = &Namespace> + use<'_> {
        self.quotas.indexes.get(name).into_iter().flat_map(|account| &account.namespaces)
    }

    pub fn quota_name(&self, namespace: &Namespace) -> Option<&QuotaName> {
        if self.quotas.indexes.is_empty() {
            return None;
        }
        self.namespace(namespace).map(|info| &info.quota).filter(|name| !name.is_empty())
    }

    /// The namespace's quota, if that limits this region.
    pub fn quota_limit(&self, namespace: &Namespace) -> Option<(&QuotaName, &QuotaLimit)> {
        let name = self.quota_name(namespace)?;
        Some((name, self.quota(name)?.limit()?))
    }

    /// An index after which the namespace's quota has gained no room, if it has one.
    pub fn quota_gained_at(&self, namespace: &Namespace) -> Option<Index> {
        let sharers = self.quota_namespaces(self.quota_name(namespace)?);
        let freed = sharers.map(|sharer| self.freed_at(&ClaimTarget::Quota(sharer.clone())));
        freed.chain([self.index_of(&Topic::Quotas)]).max()
    }

    pub fn quota_usage(&self, quota: &Quota) -> QuotaUsage {
        let account = self.quotas.indexes.get(&quota.spec.name).cloned().unwrap_or_default();
        let storage = QuotaStorage {
            variables_mb: QuotaStorage::megabytes(account.variable_bytes),
            host_volumes_mb: QuotaStorage::megabytes(account.host_volume_bytes),
        };
        let used = quota.limit().map(|limit| limit.filled_with(&account.allocs.live, storage));
        QuotaUsage {
            name: quota.spec.name.clone(),
            used: used.into_iter().map(|used| (used.hash.clone(), used)).collect(),
            create_index: quota.spec.create_index,
            modify_index: self.index_of(&Topic::QuotaUsage),
        }
    }

    pub(crate) fn quota_shares(&self, name: &QuotaName) -> Option<&AllocShares> {
        self.quotas.indexes.get(name).map(|account| &*account.allocs)
    }

    /// The pool that work on this node counts in, whichever pool its job names.
    pub(crate) fn pool_of(&self, node: NodeId) -> &str {
        self.node(node).map_or("", |node| &node.node_pool)
    }

    /// Whether the namespace may store `growth` more bytes of variables or host volumes. What
    /// shrinks is allowed even over the limit.
    pub(crate) fn check_storage_quota(
        &self,
        namespace: &Namespace,
        resource: QuotaResource,
        growth: i64,
    ) -> Result<(), QuotaRefusal> {
        let Some((name, limit)) = self.quota_limit(namespace) else { return Ok(()) };
        let used = self.quotas.indexes.get(name).map_or(0, |account| match resource {
            QuotaResource::Variables => account.variable_bytes,
            _ => account.host_volume_bytes,
        });
        let needed = QuotaStorage::megabytes(used + i128::from(growth));
        match limit.region_limit.bounds().find(|(limited, _)| *limited == resource) {
            Some((resource, limit)) if growth > 0 && needed > limit => {
                let (quota, node_pool) = (name.clone(), String::new());
                let excess = QuotaExcess { quota, node_pool, resource, needed, limit };
                Err(QuotaRefusal::Exceeded(excess))
            }
            _ => Ok(()),
        }
    }

    pub(super) fn quota_changed(&mut self, _: RowChange<Arc<Quota>>, topics: &mut Topics) {
        self.note_new_limits(topics);
    }

    fn note_new_limits(&mut self, topics: &mut Topics) {
        for topic in [Topic::Quotas, Topic::QuotaUsage, Topic::Capacity, Topic::Acl] {
            self.touch(topic, topics);
        }
    }

    /// Moves all that a namespace uses from its old quota to its new one.
    pub(super) fn move_to_quota(
        &mut self,
        change: &RowChange<Arc<NamespaceInfo>>,
        topics: &mut Topics,
    ) {
        let [old, new] =
            [change.old, change.new].map(|row| row.map(|it| &it.quota).filter(|it| !it.is_empty()));
        if old == new {
            return;
        }
        let namespace = &change.row.name;
        for (name, times) in [(old, -1), (new, 1)] {
            let Some(name) = name else { continue };
            let mut account = self.quotas.indexes.remove(name).unwrap_or_default();
            self.count_namespace(&mut account, namespace, times);
            if times > 0 {
                account.namespaces.insert(namespace.clone());
            } else {
                account.namespaces.remove(namespace);
            }
            if !account.namespaces.is_empty() {
                self.quotas.indexes.insert(name.clone(), account);
            }
        }
        self.nodes.indexes.freed.forget(ClaimTarget::Quota(namespace.clone()));
        self.note_new_limits(topics);
    }

    fn count_namespace(&self, account: &mut Account, namespace: &Namespace, times: i64) {
        let jobs = self.jobs.indexes.work.range(JobKey::new(namespace.clone(), "")..);
        let jobs = jobs.map(|(key, _)| key).take_while(|key| key.namespace == *namespace);
        for alloc in jobs.flat_map(|key| self.job_allocs(key)) {
            account.count_alloc(self.pool_of(alloc.node_id), alloc, times);
        }
        let first = VariableKey { namespace: namespace.clone(), path: String::new() };
        let variables = self.variables(first..).take_while(|it| it.meta.namespace == *namespace);
        let volumes = self.namespace_host_volumes(namespace);
        account.variable_bytes += variables.map(|it| i128::from(times * it.size())).sum::<i128>();
        account.host_volume_bytes +=
            volumes.map(|it| i128::from(times * it.quota_size())).sum::<i128>();
    }

    fn change_account(
        &mut self,
        namespace: &Namespace,
        topics: &mut Topics,
        change: impl FnOnce(&mut Account),
    ) {
        let name = self.quota_name(namespace).cloned();
        if let Some(account) = name.and_then(|name| self.quotas.indexes.get_mut(&name)) {
            change(account);
            self.touch(Topic::QuotaUsage, topics);
        }
    }

    pub(super) fn count_alloc_in_quota(
        &mut self,
        &RowChange { old, new, row }: &RowChange<Arc<Allocation>>,
        topics: &mut Topics,
    ) {
        let [was, is] = [old, new].map(|it| it.map(|it| (it.holds_resources(), it.is_terminal())));
        if was == is || self.quota_name(&row.namespace).is_none() {
            return;
        }
        let pool = self.pool_of(row.node_id).to_owned();
        self.change_account(&row.namespace, topics, |account| {
            old.into_iter().for_each(|alloc| account.count_alloc(&pool, alloc, -1));
            new.into_iter().for_each(|alloc| account.count_alloc(&pool, alloc, 1));
        });
    }

    /// A node that changes its pool takes its allocations' shares along.
    pub(super) fn count_node_in_quotas(
        &mut self,
        change: &RowChange<Arc<Node>>,
        topics: &mut Topics,
    ) {
        let [from, to] = [change.old, change.new].map(|it| it.map_or("", |it| &it.node_pool));
        if from == to || self.quotas.indexes.is_empty() {
            return;
        }
        for alloc in Vec::from_iter(self.node_allocs(change.row.id).cloned()) {
            self.change_account(&alloc.namespace, topics, |account| {
                account.count_alloc(from, &alloc, -1);
                account.count_alloc(to, &alloc, 1);
            });
            self.note_freed(ClaimTarget::Quota(alloc.namespace.clone()), topics);
        }
    }

    pub(super) fn count_variable_in_quota(
        &mut self,
        change: &RowChange<Arc<SealedVariable>>,
        topics: &mut Topics,
    ) {
        let [old, new] = [change.old, change.new].map(|it| it.map_or(0, |it| it.size()));
        self.change_account(&change.row.meta.namespace, topics, |account| {
            account.variable_bytes += i128::from(new - old);
        });
    }

    pub(super) fn count_host_volume_in_quota(
        &mut self,
        change: &RowChange<Arc<HostVolume>>,
        topics: &mut Topics,
    ) {
        let [old, new] = [change.old, change.new].map(|it| it.map_or(0, |it| it.quota_size()));
        self.change_account(&change.row.namespace, topics, |account| {
            account.host_volume_bytes += i128::from(new - old);
        });
    }
}

impl Account {
    fn count_alloc(&mut self, pool: &str, alloc: &Allocation, times: i64) {
        if alloc.holds_resources() {
            let amounts = QuotaAmounts::of(&alloc.allocated_resources);
            Arc::make_mut(&mut self.allocs).add(pool, &amounts, !alloc.is_terminal(), times);
        }
    }
}
