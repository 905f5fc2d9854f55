//! Namespaces, and the settings of the whole region.

use std::borrow::Cow;
use std::sync::Arc;

use drover_model::{AutopilotConfig, Job, Namespace, NamespaceInfo, SchedulerConfig, Span};

use super::{RowChange, State, Topic, Topics};
use crate::{CsiRefusal, EntryVersion, HostVolumeRefusal, Refusal};

impl State {
    pub fn namespace(&self, name: &Namespace) -> Option<&Arc<NamespaceInfo>> {
        self.namespaces.get(name)
    }

    pub fn namespaces(&self) -> impl Iterator<Item = &Arc<NamespaceInfo>> {
        self.namespaces.values()
    }

    /// The first name of a namespace that is not less than `from`.
    pub fn first_namespace_from(&self, from: &str) -> Option<&str> {
        self.namespaces.range(Namespace::from(from)..).next().map(|(name, _)| &**name)
    }

    pub fn check_namespace_is_unused(&self, name: &Namespace) -> Result<(), Refusal> {
        if self.has_csi_volumes_in(name) {
            return Err(CsiRefusal::NamespaceHasVolumes(name.clone()).into());
        }
        if let Some(job) = self.job_alive_in(name) {
            return Err(Refusal::NamespaceInUse(job.key.clone()));
        }
        if self.namespace_host_volumes(name).next().is_some() {
            return Err(HostVolumeRefusal::InNamespace(name.clone()).into());
        }
        if self.has_variables_in(name) {
            return Err(Refusal::NamespaceHasVariables(name.clone()));
        }
        Ok(())
    }

    /// Whether the job's namespace admits new work of it. What runs already is never asked.
    pub fn check_namespace_limits(&self, job: &Job) -> Result<(), Refusal> {
        let info = self.namespace(&job.namespace).filter(|_| self.version() >= EntryVersion::V2);
        info.map_or(Ok(()), |info| info.admits(job).map_err(Refusal::NamespaceLimit))
    }

    /// The cluster's settings, with those of the job's node pool laid over them.
    pub fn scheduler_config_for(&self, job: &Job) -> Cow<'_, SchedulerConfig> {
        let mut config = Cow::Borrowed(&**self.scheduler_config());
        let pool = self.node_pool(&job.node_pool);
        if let Some(own) = pool.and_then(|pool| pool.scheduler_configuration.as_ref()) {
            own.apply_to(config.to_mut());
        }
        config
    }

    pub fn scheduler_config(&self) -> &Arc<SchedulerConfig> {
        self.scheduler_config.get(&()).expect("a built-in row that no command removes")
    }

    /// `None` until it is set through the API.
    pub fn autopilot_config(&self) -> Option<AutopilotConfig> {
        self.autopilot_config.get(&()).copied()
    }

    /// The longest heartbeat TTL that a node may still be counting on.
    pub fn longest_ttl(&self) -> Span {
        *self.longest_ttl.get(&()).expect("a built-in row that no command removes")
    }

    pub(super) fn namespace_changed(
        &mut self,
        change: RowChange<Arc<NamespaceInfo>>,
        topics: &mut Topics,
    ) {
        self.touch(Topic::Acl, topics);
        self.move_to_quota(&change, topics);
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
