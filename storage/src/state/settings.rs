//! Namespaces, and the settings of the whole region.

use std::sync::Arc;

use drover_model::{Namespace, NamespaceInfo, SchedulerConfig, Span};

use super::{RowChange, State, Topic, Topics};

impl State {
    pub fn namespace(&self, name: &Namespace) -> Option<&Arc<NamespaceInfo>> {
        self.namespaces.get(name)
    }

    pub fn namespaces(&self) -> impl Iterator<Item = &Arc<NamespaceInfo>> {
        self.namespaces.values()
    }

    pub fn scheduler_config(&self) -> &Arc<SchedulerConfig> {
        self.scheduler_config.get(&()).expect("a built-in row that no command removes")
    }

    /// The longest heartbeat TTL that a node may still be counting on.
    pub fn longest_ttl(&self) -> Span {
        *self.longest_ttl.get(&()).expect("a built-in row that no command removes")
    }

    pub(super) fn namespace_changed(
        &mut self,
        _: RowChange<Arc<NamespaceInfo>>,
        topics: &mut Topics,
    ) {
        self.touch(Topic::Acl, topics);
    }

    /// A blocked job may now be allowed to preempt.
    pub(super) fn config_changed(
        &mut self,
        _: RowChange<Arc<SchedulerConfig>>,
        topics: &mut Topics,
    ) {
        self.touch(Topic::Capacity, topics);
    }
}
