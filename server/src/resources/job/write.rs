//! The `Job` methods that submit, check and stop jobs.

use std::sync::Arc;

use drover_model::{ALL_NODE_POOLS, Capability, Index, Job, JobId, JobKey, JobProblems, JobSource};
use drover_rpc::ErrorKind;
use drover_rpc::methods::job::*;
use drover_storage::{Applied, Command, Precondition, Preserve, State};

use super::order::{permit_order, step_warning};
use super::write_gateway_entries;
use crate::blocking::run_blocking;
use crate::resources::identity::vault::permit_vault_policies;
use crate::resources::prelude::*;

pub fn job_key(call: &Call<'_>, id: &JobId) -> Result<JobKey, Error> {
    require(!id.is_empty(), "missing job ID")?;
    Ok(JobKey::new(call.options.namespace.clone(), id.clone()))
}

/// The version that a caller's `enforce_index` names, if it gave one.
pub fn seen_at(job: &JobKey, enforce_index: Option<Index>) -> Option<Precondition> {
    Some(Precondition::JobVersion { job_modify_index: enforce_index?, job: job.clone() })
}

/// An operator can close the cluster to new work from all but management tokens.
pub fn require_open_registration(call: &Call<'_>) -> Result<(), Error> {
    const CLOSED: &str =
        "Job registration, dispatch, and scale are disabled by the scheduler configuration";
    let is_exempt = call.core.config.acl.enabled && call.caller().is_management();
    let is_closed = call.state_before_commit().scheduler_config().reject_job_registration;
    if is_closed && !is_exempt { Err(Error::new(ErrorKind::Denied, CLOSED)) } else { Ok(()) }
}

/// A token that is denied a node pool can start no work there.
pub fn permit_pool(call: &Call<'_>, job: &Job) -> Result<(), Error> {
    let pool = &job.node_pool;
    if call.caller().may_run_in_pool(pool) {
        return Ok(());
    }
    let part = if pool == ALL_NODE_POOLS { "part of " } else { "" };
    Err(Error::denied_because(format_args!("the token's policies deny {part}node pool {pool:?}")))
}

/// The same for a stored job. If there is none, the command says so.
pub fn permit_pool_of(call: &Call<'_>, key: &JobKey) -> Result<(), Error> {
    call.state_before_commit().job(key).map_or(Ok(()), |job| permit_pool(call, job))
}

/// Completes and checks a submitted job, giving it back with warnings for its author.
pub async fn admit(
    call: &Call<'_>,
    job: &Option<Job>,
) -> Result<Result<(Job, Vec<String>), JobProblems>, Error> {
    let mut job = required(job.clone(), "missing job for registration")?;
    let namespace = &call.options.namespace;
    if !job.namespace.is_empty() && job.namespace != *namespace {
        let (asked, own) = (&**namespace, &*job.namespace);
        return Err(Error::invalid(format_args!(
            "mismatched request namespace in request: {asked:?}, {own:?}"
        )));
    }
    (job.namespace, job.region) = (namespace.clone(), call.options.region.clone());
    if job.node_pool.is_empty()
        && let Some(info) = call.core.ungated_state().namespace(namespace)
    {
        job.node_pool = info.node_pool_config.default_pool().to_owned();
    }
    let config = call.core.config.clone();
    let admitted = run_blocking(call.core.job_checks.clone().acquire_owned().await, move || {
        let warnings = [job.admit()?, job.integrate(&config.integrations())?].concat();
        Ok((job, warnings))
    });
    admitted.await
}

impl Endpoint for Register {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let eval_priority = eval_priority(self.eval_priority)?;
        require_open_registration(call)?;
        let (job, mut warnings) = admit(call, &self.job).await?.map_err(Error::invalid)?;
        permit(call.caller().may_run(&job))?;
        permit_pool(call, &job)?;
        let vault_token = self.job.as_ref().and_then(|job| job.vault_token.as_deref());
        permit_vault_policies(call, &job, vault_token.unwrap_or_default()).await?;
        let leader = call.leader()?;
        let state = call.state_before_commit();
        permit_order(call, &state, &job)?;
        warnings.extend(step_warning(&state, &job));
        if let Some((info, priority)) = state.namespace(&job.namespace).zip(eval_priority) {
            info.admits_priority(priority).map_err(Error::invalid)?;
        }
        let preserve =
            Preserve { counts: self.preserve_counts, resources: self.preserve_resources };
        let preserve = Some(preserve).filter(|what| *what != Preserve::default());
        if !self.preserve_resources {
            warnings.extend(oversubscription_warnings(&state, &job));
        }
        let key = job.key();
        let enforce_index = self.enforce_index.then_some(self.job_modify_index);
        // A submission that is about to be refused for its index must leave Consul as it is.
        let current = state.job(&key).map_or(0, |current| current.job_modify_index);
        if enforce_index.is_none_or(|index| index == current) {
            write_gateway_entries(call, &job).await?;
        }
        let source = source(self, call.core.config.server.job_max_source_size, &mut warnings)
            .or_else(|| source_before_stop(&state, &job));
        let command = Command::RegisterJob {
            job: Arc::new(job),
            source,
            enforce_index,
            eval_priority,
            preserve,
        };
        let applied = leader.commit(command).await?;
        // The stock CLI would otherwise show no sign of the wait, or none until it is over.
        warnings.extend(call.state_after(&applied).hold_reason(&key));
        let mut answer = submitted(call, &key, applied);
        answer.value.warnings = warning_text(&warnings);
        Ok(answer)
    }
}

/// The job's text, if it is to be kept.
fn source(asked: &Register, most: usize, warnings: &mut Vec<String>) -> Option<Arc<JobSource>> {
    let source = asked.submission.clone().filter(|sent| most > 0 && !sent.source.is_empty())?;
    let size = source.size();
    if size > most {
        warnings.push(format!(
            "job source size of {size} bytes exceeds maximum of {most} and will be discarded"
        ));
    }
    (size <= most).then_some(source)
}

/// `nomad job start` submits the stopped job again, without its text.
fn source_before_stop(state: &State, job: &Job) -> Option<Arc<JobSource>> {
    let stopped = state.job(&job.key()).filter(|current| current.stop)?;
    let is_only_started = stopped.same_spec(&Job { stop: true, ..job.clone() });
    state.job_source(stopped).filter(|_| is_only_started).cloned()
}

impl Endpoint for Deregister {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let job = job_key(call, &self.job_id)?;
        permit(!self.purge || call.caller().may(Some(&job.namespace), Capability::PurgeJob))?;
        if let Some(namespace) = call.state_before_commit().namespace(&job.namespace) {
            namespace.admits_priority(self.eval_priority).map_err(Error::invalid)?;
        }
        let command = Command::StopJob {
            job: job.clone(),
            purge: self.purge,
            no_shutdown_delay: self.no_shutdown_delay,
            eval_priority: eval_priority(self.eval_priority)?,
        };
        let seen = seen_at(&job, self.enforce_index);
        match call.commit(call.guard(command, seen)?).await {
            Ok(applied) => Ok(submitted(call, &job, applied)),
            // As in Nomad, so that a caller can repeat a purge whose answer it never got.
            Err(error) if error.kind == ErrorKind::NotFound => {
                Ok(Answer::at(0, Submitted::default()))
            }
            Err(error) => Err(error),
        }
    }
}

impl Endpoint for Evaluate {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let job = job_key(call, &self.job_id)?;
        permit_pool_of(call, &job)?;
        let force_reschedule = self.eval_options.force_reschedule;
        let command = Command::EvaluateJob { job: job.clone(), force_reschedule };
        Ok(submitted(call, &job, call.commit(command).await?))
    }
}

impl Endpoint for Validate {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let check = |job: &Job| {
            let state = call.core.ungated_state();
            let admitted =
                state.check_namespace_limits(job).and_then(|()| state.check_node_pool(job));
            admitted.map_err(|refusal| refusal.to_string())?;
            permit_order(call, &state, job).map_err(|denial| denial.message)?;
            state.check_order(job).map_err(|refusal| refusal.to_string())?;
            permit_pool(call, job).map_err(|denial| denial.message)
        };
        let validation = match admit(call, &self.job).await? {
            Ok((job, warnings)) => match check(&job) {
                Ok(()) => Validation::passed(warning_text(&warnings)),
                Err(refusal) => Validation::from(&JobProblems::one(refusal)),
            },
            Err(problems) => Validation::from(&problems),
        };
        Ok(Answer::at(0, validation))
    }
}

/// Zero leaves the job's own.
fn eval_priority(asked: i32) -> Result<Option<i32>, Error> {
    require((0..=100).contains(&asked), "Eval priority must be between 1 and 100 inclusively")?;
    Ok((asked > 0).then_some(asked))
}

pub fn submitted(call: &Call<'_>, key: &JobKey, applied: Applied) -> Answer<Submitted> {
    let state = call.state_after(&applied);
    // The job may have changed again since, and that change is not the caller's.
    let version =
        state.job_versions(key).map(|job| job.job_modify_index).find(|at| *at <= applied.index);
    let submitted = Submitted {
        eval_id: applied.evals.first().copied().unwrap_or_default(),
        eval_create_index: applied.index,
        job_modify_index: version.filter(|_| state.job(key).is_some()).unwrap_or(applied.index),
        warnings: String::new(),
    };
    Answer::at(applied.index, submitted)
}

fn oversubscription_warnings(state: &State, job: &Job) -> Vec<String> {
    if state.scheduler_config_for(job).memory_oversubscription_enabled {
        return Vec::new();
    }
    let tasks =
        job.task_groups.iter().flat_map(|group| group.tasks.iter().map(move |task| (group, task)));
    tasks
        .filter(|(_, task)| task.resources.memory_max_mb != 0)
        .map(|(group, task)| {
            let task = format!("{}.{}", group.name, task.name);
            format!("Memory oversubscription is not enabled; Task {task:?} memory_max value will be ignored")
        })
        .collect()
}

pub fn warning_text(warnings: &[String]) -> String {
    let list: String = warnings.iter().map(|warning| format!("\n* {warning}")).collect();
    match warnings.len() {
        0 => String::new(),
        1 => format!("1 warning:\n{list}"),
        count => format!("{count} warnings:\n{list}"),
    }
}
