//! How each job is doing. Its allocations are counted as they change, so a reading visits only
//! those that keep failing.

use drover_model::{
    AllocId, Allocation, ClientStatus, DeploymentStatus, DesiredStatus, Index, Job, JobCondition,
    JobHealth, JobKey, JobStatus, RolloutTrouble, RunOutcome, Timestamp,
};
use imbl::OrdSet;

use super::gate::GateStage;
use super::{JobRecord, State};

/// One job's allocations.
#[derive(Clone, Default)]
pub(super) struct Tallies {
    /// By job version. Few are in use at a time.
    by_version: Vec<(Index, Tally)>,
    /// By the time until which they are.
    unsteady: OrdSet<(Timestamp, AllocId)>,
}

#[derive(Clone, Copy, Default, PartialEq)]
struct Tally {
    standings: [u32; Standing::COUNT],
    restarts: u64,
}

/// What an allocation means for its job. One that is stopped or replaced means nothing.
#[derive(Clone, Copy, PartialEq)]
enum Standing {
    Starting,
    Running,
    Unhealthy,
    /// It runs beside the job's count.
    Canary,
    Unknown,
    Done,
    Failed,
    Lost,
}

impl Standing {
    const COUNT: usize = Self::Lost as usize + 1;

    fn of(alloc: &Allocation) -> Option<Self> {
        let is_wanted = alloc.desired_status == DesiredStatus::Run;
        let is_replaced = !alloc.next_allocation.is_unset();
        Some(match alloc.client_status {
            ClientStatus::Lost if !is_replaced => Self::Lost,
            ClientStatus::Failed if is_wanted && !is_replaced => Self::Failed,
            ClientStatus::Unknown if is_wanted && !is_replaced => Self::Unknown,
            ClientStatus::Complete if is_wanted && !is_replaced => Self::Done,
            ClientStatus::Pending | ClientStatus::Running if is_wanted => match alloc.healthy() {
                _ if alloc.is_canary() => Self::Canary,
                Some(false) => Self::Unhealthy,
                _ if alloc.client_status == ClientStatus::Running => Self::Running,
                _ => Self::Starting,
            },
            _ => return None,
        })
    }
}

impl Tallies {
    pub fn add(&mut self, alloc: &Allocation) {
        self.count(alloc, 1);
        self.unsteady.extend(alloc.unsteady_until().map(|until| (until, alloc.id)));
    }

    pub fn remove(&mut self, alloc: &Allocation) {
        self.count(alloc, -1);
        if let Some(until) = alloc.unsteady_until() {
            self.unsteady.remove(&(until, alloc.id));
        }
    }

    fn count(&mut self, alloc: &Allocation, step: i32) {
        let Some(standing) = Standing::of(alloc) else { return };
        let version = alloc.job_modify_index;
        let at = self.by_version.binary_search_by_key(&version, |(version, _)| *version);
        let at = at.unwrap_or_else(|at| {
            self.by_version.reserve_exact(1);
            self.by_version.insert(at, (version, Tally::default()));
            at
        });
        let tally = &mut self.by_version[at].1;
        super::adjust(&mut tally.standings[standing as usize], step);
        if !alloc.is_terminal() {
            // A node may report any number.
            let restarts = i64::from(u32::try_from(alloc.restarts()).unwrap_or(u32::MAX));
            tally.restarts = tally.restarts.saturating_add_signed(restarts * i64::from(step));
        }
        if *tally == Tally::default() {
            self.by_version.remove(at);
        }
    }

    fn since(&self, version: Index) -> impl Iterator<Item = &Tally> {
        self.by_version.iter().filter(move |(at, _)| *at >= version).map(|(_, tally)| tally)
    }

    fn total(&self, standing: Standing, since: Index) -> u64 {
        self.since(since).map(|tally| u64::from(tally.standings[standing as usize])).sum()
    }
}

impl State {
    /// For a parent, it visits each child that is kept.
    pub fn job_health(&self, key: &JobKey, now: Timestamp) -> Option<JobHealth> {
        let (record, job) = (self.job_record(key)?, self.job(key)?);
        let health = match job.is_parent() {
            true => self.health_of_children(job, now),
            false => self.own_health(record, job, now),
        };
        Some(if job.stop {
            JobHealth { condition: JobCondition::Stopped, ..health }
        } else {
            health
        })
    }

    /// How a batch job has ended, unless it was stopped. A failure that was retried does not count.
    pub fn job_outcome(&self, key: &JobKey) -> Option<RunOutcome> {
        let record = self.job_record(key).filter(|record| record.status == JobStatus::Dead)?;
        let job = self.job(key).filter(|job| !job.stop && !job.is_parent())?;
        // Nothing of a dead job is unsteady, so the time does not matter.
        match self.own_health(record, job, Timestamp(i64::MAX)).condition {
            JobCondition::Failed => Some(RunOutcome::Failed),
            JobCondition::Complete => Some(RunOutcome::Complete),
            _ => None,
        }
    }

    fn own_health(&self, record: &JobRecord, job: &Job, now: Timestamp) -> JobHealth {
        let none = Tallies::default();
        let tallies = self.jobs.indexes.work.get(&record.key).map_or(&none, |it| &*it.tallies);
        // While a version is held back, the one before says what should run. A batch job's work is
        // done anew for each version.
        let serving = self.serving_version(&record.key).filter(|_| !job.kind.runs_to_completion());
        let job: &Job = serving.map_or(job, |serving| serving);
        // Earlier allocations are of a purged job of the same name.
        let ever = |standing| tallies.total(standing, job.create_index);
        let current = |standing| tallies.total(standing, job.job_modify_index);
        let [mut running, mut starting] = [Standing::Running, Standing::Starting].map(ever);
        let mut unsteady = ever(Standing::Unhealthy);
        let live = running + starting + unsteady;
        let recent = tallies.unsteady.range((now, AllocId::MAX)..);
        let recent = recent.filter_map(|(_, id)| self.alloc(*id));
        for alloc in recent.filter(|alloc| alloc.job_modify_index >= job.create_index) {
            let counted = match Standing::of(alloc) {
                Some(Standing::Running) => &mut running,
                Some(Standing::Starting) => &mut starting,
                _ => continue,
            };
            *counted = counted.saturating_sub(1);
            unsteady += 1;
        }

        let is_dead = record.status == JobStatus::Dead;
        let queued = record.absent.values().map(|it| u64::from(it.queued)).sum();
        let queued = if is_dead { 0 } else { queued };
        let done = if job.kind.runs_to_completion() { current(Standing::Done) } else { 0 };
        let (unknown, failed) = (ever(Standing::Unknown), current(Standing::Failed));
        let (wanted, failed) = if job.kind.on_every_node() {
            // What was lost with its node is wanted nowhere else.
            (live + unknown + done + failed + queued, failed)
        } else {
            let wanted = job.total_count();
            let missing = wanted.saturating_sub(live + unknown + done + queued);
            (wanted, (ever(Standing::Failed) + ever(Standing::Lost)).min(missing))
        };
        let mut health = JobHealth {
            condition: JobCondition::default(),
            wanted,
            up: running.min(wanted),
            done,
            unsteady,
            failed,
            unknown,
            queued,
            restarts: tallies.since(job.create_index).map(|tally| tally.restarts).sum(),
            rollout: self.rollout_trouble(&record.key),
        };
        let is_deploying = self.current_deployment(&record.key).is_some_and(|it| it.is_active());
        // A step's run that was stopped is not replaced, and an abandoned version never ran.
        let is_undone = (job.is_step_run() && done < wanted)
            || health.rollout == Some(RolloutTrouble::Abandoned);
        health.condition = match is_dead && job.kind.runs_to_completion() {
            true if failed > 0 || is_undone => JobCondition::Failed,
            true if done > 0 || wanted > 0 => JobCondition::Complete,
            _ => condition(&health, job, is_deploying, is_dead),
        };
        health
    }

    fn rollout_trouble(&self, key: &JobKey) -> Option<RolloutTrouble> {
        match self.gate(key) {
            Some(gate) if gate.is_waiting() => return Some(RolloutTrouble::Held),
            Some(gate) if gate.stage == GateStage::Failed => {
                return Some(RolloutTrouble::Abandoned);
            }
            _ => {}
        }
        let deployment = self.current_deployment(key)?;
        let groups = || deployment.task_groups.values();
        let canaries = || groups().filter(|group| group.awaits_promotion());
        let is_proven = canaries().all(|group| group.healthy_allocs >= group.desired_canaries);
        let needs_operator = canaries().next().is_some() && !deployment.promotes_itself();
        match deployment.status {
            DeploymentStatus::Failed => Some(RolloutTrouble::Failed),
            DeploymentStatus::Paused => Some(RolloutTrouble::Paused),
            DeploymentStatus::Running if needs_operator && is_proven => {
                Some(RolloutTrouble::AwaitsPromotion)
            }
            _ => None,
        }
    }

    /// A parent fails when the newest child that has gone well or badly has gone badly.
    fn health_of_children(&self, parent: &Job, now: Timestamp) -> JobHealth {
        use JobCondition::*;
        let key = |end| JobKey::new(parent.namespace.clone(), format!("{}{end}", parent.id));
        // Their IDs continue the parent's with a slash, which comes just before the zero.
        let records = self.job_records(key('/')..key('0')).filter(|it| it.parent == parent.id);
        let (mut sum, mut newest) = (JobHealth::default(), None);
        for job in records.filter_map(|record| self.job(&record.key)) {
            let Some(child) = self.job_health(&job.key(), now) else { continue };
            *match child.condition {
                Failed => &mut sum.failed,
                Failing | Degraded => &mut sum.unsteady,
                Waiting => &mut sum.queued,
                Deploying | Starting | Running => &mut sum.up,
                Complete => &mut sum.done,
                Idle | Stopped => continue,
            } += 1;
            sum.wanted += 1;
            sum.restarts = sum.restarts.saturating_add(child.restarts);
            if matches!(child.condition, Failing | Failed | Complete) {
                newest = newest.max(Some((job.create_index, child.condition)));
            }
        }
        // A periodic job's next run makes up for a failed one. Each dispatch is work of its own.
        let has_lost_work = sum.failed > 0 && parent.is_parameterized();
        sum.condition = match newest {
            Some((_, Failing | Failed)) => Failing,
            _ if sum.unsteady > 0 || has_lost_work => Degraded,
            _ if sum.queued > 0 => Waiting,
            _ if sum.up > 0 => Running,
            _ => Idle,
        };
        sum
    }
}

fn condition(health: &JobHealth, job: &Job, is_deploying: bool, is_dead: bool) -> JobCondition {
    let JobHealth { wanted, up, done, unsteady, failed, unknown, queued, rollout, .. } = *health;
    let is_short = up + done < wanted;
    let is_hurt = is_short && (unsteady + failed + unknown > 0 || is_dead);
    let lacks_room = is_short && queued > 0;
    match rollout {
        _ if is_hurt && up + done == 0 => JobCondition::Failing,
        Some(RolloutTrouble::Failed) if is_short && up == 0 => JobCondition::Failing,
        Some(RolloutTrouble::Abandoned) if up == 0 => JobCondition::Failing,
        Some(RolloutTrouble::Failed | RolloutTrouble::Abandoned) => JobCondition::Degraded,
        _ if is_hurt => JobCondition::Degraded,
        // A batch job's allocations may well take turns.
        _ if lacks_room && up > 0 && !job.kind.runs_to_completion() => JobCondition::Degraded,
        _ if queued > 0 || rollout.is_some() => JobCondition::Waiting,
        _ if is_deploying => JobCondition::Deploying,
        _ if wanted == 0 => JobCondition::Idle,
        _ if is_short && (up == 0 || !job.kind.runs_to_completion()) => JobCondition::Starting,
        _ => JobCondition::Running,
    }
}
