//! CSI plugins. A plugin's row sums up the nodes and the jobs that run it.

use std::collections::BTreeSet;
use std::sync::Arc;

use drover_model::{
    CsiInstance, CsiPluginId, CsiPluginSummary, CsiRole, Index, Job, JobKey, Node, NodeId,
    TaskGroup,
};
use imbl::{OrdMap, OrdSet};

use crate::event::{EventName, Events};
use crate::state::{RowChange, Topics};
use crate::{EventPayload, EventSubject, EventTopic, EventType, Row, State, Topic};

pub(in crate::state) const EVENTS: Events<Arc<CsiPluginSummary>> = Events {
    written: event,
    removed: event,
    subject: |it| Some(EventSubject::new(&it.id, EventPayload::Row(Row::CsiPlugin(it.clone())))),
};

fn event(_: &Arc<CsiPluginSummary>, cause: Option<EventType>) -> Option<EventName> {
    Some((EventTopic::CsiPlugin, cause?))
}

#[derive(Clone, Default)]
pub(in crate::state) struct Indexes {
    /// The nodes that report a plugin. They go on doing so after it has stopped.
    reported: OrdSet<(CsiPluginId, CsiRole, NodeId)>,
    healthy: OrdMap<(CsiPluginId, CsiRole), OrdSet<NodeId>>,
    /// The job versions that run a plugin, current or not.
    versions: OrdSet<(JobKey, Index)>,
}

impl Indexes {
    fn list(&mut self, node: &Node, is_listed: bool) {
        for role in CsiRole::ALL {
            for (id, instance) in node.csi_instances(role) {
                let key = (CsiPluginId::from(id.as_str()), role);
                let healthy = self.healthy.entry(key.clone()).or_default();
                if is_listed && instance.healthy && !node.status.is_silent() {
                    healthy.insert(node.id);
                } else {
                    healthy.remove(&node.id);
                }
                if healthy.is_empty() {
                    self.healthy.remove(&key);
                }
                let entry = (key.0, role, node.id);
                if is_listed {
                    self.reported.insert(entry);
                } else {
                    self.reported.remove(&entry);
                }
            }
        }
    }
}

impl State {
    pub fn csi_plugin(&self, id: &CsiPluginId) -> Option<&Arc<CsiPluginSummary>> {
        self.csi_plugins.get(id)
    }

    /// The node's instance of a plugin, if it is healthy and has not been told to stop.
    pub fn working_csi_instance<'n>(
        &self,
        node: &'n Node,
        id: &CsiPluginId,
        role: CsiRole,
    ) -> Option<&'n CsiInstance> {
        node.csi_instances(role).get(id).filter(|instance| {
            instance.healthy
                && !node.status.is_silent()
                && self.alloc(instance.alloc_id).is_none_or(|alloc| !alloc.is_terminal())
        })
    }

    /// All the working instances in one role, by node ID.
    pub fn working_csi_instances<'a>(
        &'a self,
        id: &'a CsiPluginId,
        role: CsiRole,
    ) -> impl Iterator<Item = (NodeId, &'a CsiInstance)> {
        let nodes = self.csi_plugins.indexes.healthy.get(&(id.clone(), role)).into_iter().flatten();
        nodes.filter_map(move |node| {
            Some((*node, self.working_csi_instance(self.node(*node)?, id, role)?))
        })
    }

    /// The instances that are healthy or may become so, by node ID.
    pub fn csi_instances<'a>(
        &'a self,
        id: &'a CsiPluginId,
        role: CsiRole,
    ) -> impl Iterator<Item = (NodeId, &'a CsiInstance)> {
        let all = (id.clone(), role, NodeId::MIN)..=(id.clone(), role, NodeId::MAX);
        self.csi_plugins.indexes.reported.range(all).filter_map(move |(.., node)| {
            let node = self.node(*node)?;
            let instance = node.csi_instances(role).get(id)?;
            let runs = self.alloc(instance.alloc_id).is_some_and(|alloc| alloc.holds_resources());
            (runs || (instance.healthy && !node.status.is_silent())).then_some((node.id, instance))
        })
    }

    /// The jobs that run a plugin, and are not stopped.
    fn csi_plugin_jobs(&self) -> impl Iterator<Item = &Arc<Job>> {
        self.current_among(&self.csi_plugins.indexes.versions)
    }

    /// Every plugin that has a row, or should have one.
    pub fn csi_plugin_ids(&self) -> BTreeSet<CsiPluginId> {
        let groups = self.csi_plugin_jobs().flat_map(|job| &job.task_groups);
        let declared = groups.flat_map(|group| group.csi_plugins()).map(|(id, _)| id.into());
        let reported = self.csi_plugins.indexes.healthy.keys().map(|(id, _)| id);
        self.csi_plugins.keys().chain(reported).cloned().chain(declared).collect()
    }

    /// What the plugin's row should be. It has none once no node, job or volume needs it.
    pub fn summarize_csi_plugin(&self, id: &CsiPluginId) -> Option<CsiPluginSummary> {
        let mut summary =
            self.csi_plugin(id).map(|it| CsiPluginSummary::clone(it)).unwrap_or_default();
        summary.id = id.clone();
        let mut is_needed = self.csi_volumes_of(id).next().is_some();
        for role in CsiRole::ALL {
            let nodes = self.csi_plugins.indexes.healthy.get(&(id.clone(), role));
            let healthy = nodes.map_or(0, |nodes| nodes.len() as u32);
            let expected = self.expected_csi_instances(id, role);
            is_needed |= healthy > 0 || expected.is_some();
            let counts = (healthy, healthy.max(expected.unwrap_or(0)));
            match role {
                CsiRole::Controller => {
                    (summary.controllers_healthy, summary.controllers_expected) = counts;
                }
                CsiRole::Node => (summary.nodes_healthy, summary.nodes_expected) = counts,
            }
            let first = nodes.and_then(|nodes| self.node(*nodes.get_min()?));
            if let Some(instance) = first.and_then(|node| node.csi_instances(role).get(id)) {
                summary.provider.clone_from(&instance.provider);
                summary.version.clone_from(&instance.provider_version);
                // As in Nomad, a plugin that is run without its controller needs none.
                if role == CsiRole::Controller {
                    summary.controller_required = instance.requires_controller_plugin;
                }
            }
        }
        is_needed.then_some(summary)
    }

    /// `None` if no job runs the plugin in this role.
    fn expected_csi_instances(&self, id: &CsiPluginId, role: CsiRole) -> Option<u32> {
        let runs_it = |group: &TaskGroup| {
            group.csi_plugins().any(|(plugin, kind)| plugin == &**id && kind.has(role))
        };
        let count = |job: &Job, group: &TaskGroup| {
            if !job.kind.on_every_node() {
                return group.count;
            }
            let summary = self.job_summary(&job.key()).unwrap_or_default();
            summary.get(&group.name).map_or(0, |counts| counts.starting + counts.running)
        };
        let groups = self.csi_plugin_jobs().flat_map(|job| {
            job.task_groups.iter().filter(|group| runs_it(group)).map(move |it| count(job, it))
        });
        groups.reduce(u32::saturating_add)
    }

    /// Volumes are shown with their plugin's health.
    pub(in crate::state) fn csi_plugin_changed(
        &mut self,
        _: RowChange<Arc<CsiPluginSummary>>,
        topics: &mut Topics,
    ) {
        self.touch(Topic::CsiVolumes, topics);
        self.touch(Topic::Capacity, topics);
    }

    // The next three touch the plugins' topic, which has the command sum them up again as it ends.

    pub(in crate::state) fn index_csi_instances(
        &mut self,
        change: &RowChange<Arc<Node>>,
        topics: &mut Topics,
    ) {
        for (node, is_listed) in [(change.old, false), (change.new, true)] {
            let has_any = |node: &&Arc<Node>| {
                CsiRole::ALL.into_iter().any(|role| !node.csi_instances(role).is_empty())
            };
            if let Some(node) = node.filter(has_any) {
                self.csi_plugins.indexes.list(node, is_listed);
                self.touch(Topic::CsiPlugins, topics);
            }
        }
    }

    pub(in crate::state) fn index_csi_plugin_job(
        &mut self,
        change: &RowChange<Arc<Job>>,
        topics: &mut Topics,
    ) {
        if change.row.runs_csi_plugin() {
            let entry = |job: &Arc<Job>| (!job.stop).then(|| (job.key(), job.job_modify_index));
            change.update_set(&mut self.csi_plugins.indexes.versions, entry);
            self.touch(Topic::CsiPlugins, topics);
        }
    }

    pub(in crate::state) fn note_csi_plugin_work(&mut self, job: &JobKey, topics: &mut Topics) {
        let versions = &self.csi_plugins.indexes.versions;
        if !versions.is_empty()
            && versions.range((job.clone(), 0)..=(job.clone(), Index::MAX)).next().is_some()
        {
            self.touch(Topic::CsiPlugins, topics);
        }
    }
}
