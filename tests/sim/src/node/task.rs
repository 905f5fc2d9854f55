//! One allocation on a node: when it starts and ends, and what the client says of it.

use std::sync::Arc;
use std::time::Duration;

use drover_model::{
    AllocId, AllocReport, Allocation, ClientStatus, CsiVolumeId, Health, HealthCheck, HealthDamper,
    Index, Job, JobType, ServiceHealth, Span, TaskState, TaskStatus, Time, Timestamp,
};
use drover_rpc::methods::alloc::AllocView;
use drover_rpc::methods::client::{CheckResult, CheckStatus};

use super::probes;
use crate::storage::STORAGE;
use crate::workload::{Behavior, group};
use crate::world::now;

const LONGEST_BATCH: Duration = Duration::from_secs(5);
const LONGEST_STOP: Duration = Duration::from_millis(1500);
const LONGEST_SICKNESS: Duration = Duration::from_secs(6);
/// About how many steps a task takes before it falls sick, which one in four does.
const WELL_FOR_STEPS: u32 = 40;

pub struct Task {
    pub alloc: Arc<Allocation>,
    pub job: Arc<Job>,
    /// The `AllocModifyIndex` that was last fetched.
    pub fetched: Index,
    /// The allocations that have to end first. A client waits for them even once it is told to stop.
    pub waits_for: Vec<AllocId>,
    /// A client registers a service before its task starts, and again when the agent does.
    pub is_registered: bool,
    pub is_reported: bool,
    pub status: ClientStatus,
    /// The CSI volumes that it has yet to claim, and those that it has yet to say it is done with.
    unclaimed: Vec<CsiVolumeId>,
    pub unmounted: Vec<CsiVolumeId>,
    behavior: Behavior,
    is_stopped: bool,
    /// When it ends, and how.
    end: Option<(Duration, ClientStatus)>,
    state: TaskState,
    watched_since: Duration,
    health: Option<Health>,
    /// Its service's check fails until then.
    sick_until: Duration,
    may_fall_sick: bool,
    /// On a node that reports its services' health.
    pub damper: Option<HealthDamper>,
    /// When to register once more, after a call that may yet take effect.
    pub repeat_at: Option<Duration>,
}

fn volumes(alloc: &Allocation, job: &Job) -> Vec<CsiVolumeId> {
    group(job).csi_requests().map(|request| request.csi_volume(alloc.slot())).collect()
}

impl Drop for Task {
    fn drop(&mut self) {
        self.unmount();
    }
}

impl Task {
    pub fn new(AllocView { alloc, job, .. }: &AllocView, reports_health: bool) -> Self {
        let before = alloc.previous_allocation.get().into_iter();
        let mut task = Self {
            alloc: alloc.clone(),
            job: job.clone(),
            fetched: alloc.alloc_modify_index,
            waits_for: before.chain(alloc.preempted_allocations.iter().copied()).collect(),
            is_registered: false,
            is_reported: false,
            status: ClientStatus::Pending,
            unclaimed: volumes(alloc, job),
            unmounted: Vec::new(),
            behavior: Behavior::Works,
            is_stopped: false,
            end: None,
            state: TaskState::default(),
            watched_since: now(),
            health: None,
            sick_until: Duration::ZERO,
            may_fall_sick: rand::random_ratio(1, 4),
            damper: reports_health.then(|| HealthDamper::new(ServiceHealth::Pending)),
            repeat_at: None,
        };
        if alloc.is_terminal() {
            task.waits_for.clear();
            task.stop();
        }
        task
    }

    pub fn update(&mut self, AllocView { alloc, job, .. }: &AllocView) {
        self.fetched = alloc.alloc_modify_index;
        // Of an allocation that the servers have lost sight of, a client keeps only the index.
        if alloc.client_status == ClientStatus::Unknown && !alloc.is_terminal() {
            self.is_reported = false;
            return;
        }
        if alloc.deployment_id != self.alloc.deployment_id {
            (self.health, self.watched_since) = (None, now());
        }
        (self.alloc, self.job) = (alloc.clone(), job.clone());
        if alloc.is_terminal() {
            self.stop();
        }
    }

    fn stop(&mut self) {
        if !std::mem::replace(&mut self.is_stopped, true) {
            self.end = Some((now() + LONGEST_STOP.mul_f64(rand::random()), ClientStatus::Complete));
        }
    }

    pub fn fail(&mut self) {
        if self.status == ClientStatus::Running && !self.is_stopped {
            self.end = Some((now(), ClientStatus::Failed));
        }
    }

    pub fn has_service_to_register(&self) -> bool {
        let is_due = self.waits_for.is_empty() && !self.is_stopped && !self.status.is_terminal();
        is_due && !self.is_registered && !self.job.kind.runs_to_completion()
    }

    /// A client claims one after another.
    pub fn volume_to_claim(&self) -> Option<CsiVolumeId> {
        let is_due = self.waits_for.is_empty() && !self.is_stopped && !self.status.is_terminal();
        self.unclaimed.first().filter(|_| is_due).cloned()
    }

    /// Says whether it still wanted the volume.
    pub fn mount(&mut self, volume: &CsiVolumeId) -> bool {
        let is_wanted = self.volume_to_claim().as_ref() == Some(volume);
        if is_wanted {
            STORAGE.lock().mounts.insert((self.unclaimed.remove(0).to_string(), self.alloc.id));
        }
        is_wanted
    }

    fn unmount(&mut self) {
        STORAGE.lock().mounts.retain(|(_, alloc)| *alloc != self.alloc.id);
        self.unmounted = volumes(&self.alloc, &self.job);
    }

    /// Takes the step that is due. A task that starts after `calm` works, whatever its version.
    pub fn advance(&mut self, calm: Duration) {
        if self.status.is_terminal() || !self.waits_for.is_empty() {
            return;
        }
        self.run_check(calm);
        match self.end {
            Some((at, status)) if at <= now() => self.finish(status),
            _ if self.is_stopped => {}
            _ if self.status == ClientStatus::Running => self.watch_health(),
            _ if self.has_service_to_register() || !self.unclaimed.is_empty() => {}
            _ => self.start(if now() < calm { Behavior::of(&self.job) } else { Behavior::Works }),
        }
    }

    fn run_check(&mut self, calm: Duration) {
        let Some(service) = group(&self.job).services.first() else { return };
        if self.may_fall_sick && now() < calm && rand::random_ratio(1, WELL_FOR_STEPS) {
            self.may_fall_sick = false;
            self.sick_until = now() + LONGEST_SICKNESS.mul_f64(rand::random());
        }
        let passes = self.status == ClientStatus::Running
            && self.behavior == Behavior::Works
            && self.sick_until <= now();
        let result = CheckResult {
            status: if passes { CheckStatus::Success } else { CheckStatus::Failure },
            service: service.name.clone(),
            check: service.checks[0].name.clone(),
            ..CheckResult::default()
        };
        probes::record(self.alloc.id, result);
        if let Some(damper) = &mut self.damper {
            let before = damper.health();
            damper.observe(passes, Timestamp::now());
            let is_repeat_due = self.repeat_at.take_if(|at| *at <= now()).is_some();
            self.is_registered &= damper.health() == before && !is_repeat_due;
        }
    }

    fn start(&mut self, behavior: Behavior) {
        (self.status, self.is_reported) = (ClientStatus::Running, false);
        (self.state.state, self.state.started_at) = (TaskStatus::Running, Time(Timestamp::now()));
        (self.behavior, self.watched_since) = (behavior, now());
        self.end = match behavior {
            Behavior::FailsAtOnce => Some((now(), ClientStatus::Failed)),
            Behavior::ExitsAtOnce => Some((now(), ClientStatus::Complete)),
            _ if self.job.kind.runs_to_completion() => {
                Some((now() + LONGEST_BATCH.mul_f64(rand::random()), ClientStatus::Complete))
            }
            _ => None,
        };
    }

    fn finish(&mut self, status: ClientStatus) {
        (self.status, self.is_reported) = (status, false);
        (self.state.state, self.state.finished_at) = (TaskStatus::Dead, Time(Timestamp::now()));
        self.unmount();
        self.state.failed = status == ClientStatus::Failed;
        if !self.is_stopped && self.awaited_verdict().is_some() {
            self.judge(false);
        }
    }

    fn watch_health(&mut self) {
        let Some((min_healthy_time, deadline)) = self.awaited_verdict() else { return };
        let is_healthy = self.behavior == Behavior::Works;
        let wait = if is_healthy { min_healthy_time } else { deadline };
        if self.watched_since + wait.to_std() <= now() {
            self.judge(is_healthy);
        }
    }

    /// The least healthy time and the deadline, if the client owes a verdict. Outside a deployment
    /// it judges services only, by their `migrate` block.
    fn awaited_verdict(&self) -> Option<(Span, Span)> {
        let group = group(&self.job);
        if self.health.is_some() {
            None
        } else if self.alloc.deployment_id.is_unset() {
            let migrate = group.migrate.filter(|_| self.job.kind == JobType::Service)?;
            Some((migrate.min_healthy_time, migrate.healthy_deadline))
        } else {
            let update = group.update.filter(|it| it.health_check != HealthCheck::Manual)?;
            Some((update.min_healthy_time, update.healthy_deadline))
        }
    }

    fn judge(&mut self, healthy: bool) {
        let (healthy, timestamp) = (Some(healthy), Time(Timestamp::now()));
        self.health = Some(Health { healthy, timestamp, ..Health::default() });
        self.is_reported = false;
    }

    /// `None` if there is no news.
    pub fn report(&mut self) -> Option<AllocReport> {
        (!std::mem::replace(&mut self.is_reported, true)).then(|| AllocReport {
            id: self.alloc.id,
            node_id: self.alloc.node_id,
            client_status: self.status,
            task_states: [(group(&self.job).tasks[0].name.clone(), self.state.clone())].into(),
            deployment_status: self.health.clone(),
            ..AllocReport::default()
        })
    }
}
