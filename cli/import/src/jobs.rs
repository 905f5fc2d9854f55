//! A job with its versions, sources, evaluations, deployments and scaling.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::{Result, ensure};
use drover_model::{
    Allocation, ChildSummary, Deployment, DeploymentStatus, Evaluation, GroupName, GroupSummary,
    Index, Job, JobKey, JobScaling, JobSource, JobStatus, ScalingEvent, ScalingPolicy,
    ScalingPolicyId, Time, Trigger,
};
use drover_rpc::Body;
use drover_storage::{JobRecord, Row, Submission};
use serde::Deserialize;

use crate::{Import, Subject};

/// The type of the evaluations with which Nomad collects its garbage.
const CORE_EVAL_TYPE: &str = "_core";

/// All that a snapshot holds under one job's name.
#[derive(Default)]
pub struct JobRecords {
    /// `None` if the job is purged.
    pub current: Option<Job>,
    /// Those of its history, and those that only an allocation still has.
    pub versions: BTreeMap<Index, Job>,
    pub allocs: Vec<Allocation>,
    pub summary: NomadJobSummary,
    pub launch: PeriodicLaunch,
    pub policies: Vec<ScalingPolicy>,
    pub scaling: ScalingEvents,
    /// By the number of the version that each made.
    sources: BTreeMap<u64, JobSource>,
    evals: Vec<Evaluation>,
    deployments: Vec<Deployment>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct NomadJobSummary {
    summary: BTreeMap<GroupName, GroupSummary>,
    children: ChildSummary,
}

/// A periodic job's latest launch.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct PeriodicLaunch {
    launch: Time,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct ScalingEvents {
    scaling_events: BTreeMap<GroupName, Vec<ScalingEvent>>,
}

impl JobRecords {
    pub fn add_version(&mut self, job: Job) {
        self.versions.insert(job.job_modify_index, job);
    }

    pub fn add_source(&mut self, body: &Body) -> Result<()> {
        #[derive(Deserialize)]
        #[serde(rename_all = "PascalCase")]
        struct Of {
            version: u64,
        }
        self.sources.insert(body.decode::<Of>()?.version, body.decode()?);
        Ok(())
    }

    pub fn add_eval(&mut self, body: &Body) -> Result<()> {
        #[derive(Deserialize)]
        #[serde(rename_all = "PascalCase")]
        struct Written {
            r#type: String,
            triggered_by: String,
            #[serde(flatten)]
            rest: Evaluation,
        }
        let Written { r#type, triggered_by, rest } = body.decode()?;
        if r#type != CORE_EVAL_TYPE {
            // The triggers that Drover lacks all mean that Nomad is retrying.
            let triggered_by = match triggered_by.as_str() {
                "alloc-reschedule" => Trigger::AllocFailure,
                word => word.parse().unwrap_or(Trigger::QueuedAllocs),
            };
            self.evals.push(Evaluation { kind: r#type.parse()?, triggered_by, ..rest });
        }
        Ok(())
    }

    pub fn add_deployment(&mut self, body: &Body) -> Result<()> {
        #[derive(Deserialize)]
        #[serde(rename_all = "PascalCase")]
        struct Written {
            status: String,
            #[serde(flatten)]
            rest: Deployment,
        }
        let Written { status, rest } = body.decode()?;
        self.deployments.push(Deployment {
            // The statuses that Drover lacks belong to multi-region deployments.
            status: status.parse().unwrap_or(DeploymentStatus::Paused),
            // Nomad's `JobModifyIndex` also rises when only the job's status changes.
            job_modify_index: rest.job_spec_modify_index,
            ..rest
        });
        Ok(())
    }
}

impl Import<'_> {
    pub(crate) fn add_job(&mut self, key: JobKey, mut records: JobRecords) -> Result<()> {
        let current = records.current.take().map(|job| {
            let (index, status) = (job.job_modify_index, job.status);
            records.versions.entry(index).or_insert(job);
            (index, status)
        });
        let Some(versions) = self.adopt_versions(&key, current, &mut records)? else {
            return Ok(());
        };
        versions.into_iter().for_each(|job| self.state.load(Row::JobVersion(Arc::new(job))));
        records.evals.into_iter().for_each(|eval| self.state.load(Row::Eval(Arc::new(eval))));
        self.add_allocs(records.allocs, &records.deployments);
        let Some((job_modify_index, status)) = current else { return Ok(()) };

        let record = JobRecord { key: key.clone(), job_modify_index, status, ..Default::default() };
        self.state.load(Row::Job(Arc::new(record.clone())));
        let job = self.state.job(&key).expect("the current version is loaded").clone();
        let ChildSummary { pending, running, dead } = records.summary.children;
        self.state.load(Row::Job(Arc::new(JobRecord {
            absent: self.absent(&key, records.summary.summary),
            parent: job.parent_id.clone(),
            idempotency_token: job.dispatch_idempotency_token.clone(),
            children: pending.saturating_add(running).saturating_add(dead),
            launched_until: records.launch.launch.0.max(job.submit_time),
            modify_index: job.modify_index,
            modify_time: self.now,
            ..record
        })));
        self.add_sources(&key, records.sources);
        self.add_deployments(&job, records.deployments);
        self.add_scaling(&job, &records.policies, records.scaling);
        Ok(())
    }

    /// The versions to keep, or `None` if the job cannot be carried.
    fn adopt_versions(
        &mut self,
        key: &JobKey,
        current: Option<(Index, JobStatus)>,
        records: &mut JobRecords,
    ) -> Result<Option<Vec<Job>>> {
        let config = self.settings.config;
        let in_use: BTreeSet<_> = records.allocs.iter().map(|a| a.job_modify_index).collect();
        let (name, mut kept) = (describe(key), Vec::new());
        // The current version comes first. If it is unsupported, the older ones are not reported.
        for (index, mut job) in std::mem::take(&mut records.versions).into_iter().rev() {
            ensure!(
                job.region == config.region,
                "it is of region {:?}, and the configuration has region = {:?}",
                &*job.region,
                &*config.region
            );
            let problems = job.adopt(&config.integrations());
            let unsupported = problems.unsupported.join("; ");
            match current.filter(|(current, _)| *current == index) {
                Some(_) if !unsupported.is_empty() => {
                    let live = records.allocs.iter().filter(|alloc| !alloc.is_terminal()).count();
                    let what = format!("{name}, whose {live} live allocations would be stopped");
                    self.report.lose(Subject::Jobs, format_args!("{what}: {unsupported}"));
                    return Ok(None);
                }
                Some((_, status)) => {
                    let is_submitted = status != JobStatus::Dead && job.parent_id.is_empty();
                    if is_submitted && !problems.outdated.is_empty() {
                        let outdated = problems.outdated.join("; ");
                        self.report.warn(format_args!(
                            "{name} is carried, but mend this before you submit it again: {outdated}"
                        ));
                    }
                }
                None if unsupported.is_empty() => {}
                // Allocations still run it, so it is kept, but no failed deployment may revert to it.
                None if in_use.contains(&index) => job.stable = false,
                None => {
                    let what = format!("{name}, version {}: {unsupported}", job.version);
                    self.report.lose(Subject::JobVersions, what);
                    continue;
                }
            }
            kept.push(job);
        }
        Ok(Some(kept))
    }

    /// What Nomad's summary counts beyond the allocations that are still stored.
    fn absent(
        &self,
        key: &JobKey,
        summary: BTreeMap<GroupName, GroupSummary>,
    ) -> BTreeMap<GroupName, GroupSummary> {
        let stored = self.state.job_summary(key).unwrap_or_default();
        let absent = summary.into_iter().map(|(group, all)| {
            let stored = stored.get(&group).copied().unwrap_or_default();
            let absent = GroupSummary {
                queued: all.queued,
                complete: all.complete.saturating_sub(stored.complete),
                failed: all.failed.saturating_sub(stored.failed),
                lost: all.lost.saturating_sub(stored.lost),
                ..GroupSummary::default()
            };
            (group, absent)
        });
        absent.filter(|(_, counts)| *counts != GroupSummary::default()).collect()
    }

    fn add_sources(&mut self, key: &JobKey, mut sources: BTreeMap<u64, JobSource>) {
        let rows = self.state.job_history(key).filter_map(|job| {
            let source = Arc::new(sources.remove(&job.version)?);
            Some(Submission { job: key.clone(), job_modify_index: job.job_modify_index, source })
        });
        Vec::from_iter(rows).into_iter().for_each(|row| self.state.load(Row::Submission(row)));
    }

    fn add_deployments(&mut self, job: &Job, mut deployments: Vec<Deployment>) {
        // Drover keeps one deployment for each job version. Nomad starts another if all of the
        // version's allocations are gone.
        deployments.sort_by_key(|deployment| deployment.create_index);
        let latest: BTreeMap<_, _> =
            deployments.into_iter().map(|found| (found.job_modify_index, found)).collect();
        for mut deployment in latest.into_values() {
            if deployment.is_active() && deployment.job_modify_index != job.job_modify_index {
                // Nomad leaves this to its scheduler, which was paused.
                deployment.status = DeploymentStatus::Cancelled;
                deployment.status_description = "Cancelled due to newer version of job".to_owned();
            } else if deployment.is_active() {
                // Nomad goes on counting a healthy allocation after it has ended.
                let proven = self.state.deployment_allocs(&deployment).filter(|a| a.is_proven());
                let proven: Vec<_> = proven.map(|alloc| alloc.task_group.clone()).collect();
                for (name, group) in &mut deployment.task_groups {
                    group.healthy_allocs = proven.iter().filter(|of| *of == name).count() as u32;
                }
            }
            self.state.load(Row::Deployment(Arc::new(deployment)));
        }
    }

    /// Autoscalers know a policy by its ID.
    fn add_scaling(&mut self, job: &Job, known: &[ScalingPolicy], events: ScalingEvents) {
        let stamp = |policy: ScalingPolicy| {
            let twin =
                known.iter().find(|k| (&k.kind, &k.target) == (&policy.kind, &policy.target));
            let fresh = || (ScalingPolicyId::random(), job.create_index, job.job_modify_index);
            let (id, create_index, modify_index) =
                twin.map_or_else(fresh, |twin| (twin.id, twin.create_index, twin.modify_index));
            ScalingPolicy { id, create_index, modify_index, ..policy }
        };
        let policies: Vec<_> = job.scaling_policies().map(stamp).collect();
        let events = events.scaling_events;
        if !policies.is_empty() || !events.is_empty() {
            self.state.load(Row::Scaling(Arc::new(JobScaling {
                job: job.key(),
                policies,
                events,
            })));
        }
    }
}

pub fn describe(key: &JobKey) -> String {
    format!("Job {:?} in namespace {:?}", &*key.id, &*key.namespace)
}
