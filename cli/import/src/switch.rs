//! Prepares the state for its first leader, and tells the operator what that leader will do.

use std::collections::BTreeMap;

use anyhow::Result;
use drover_model::{EvalId, Evaluation, SchedulerConfig, Span, Trigger};
use drover_scheduler::{InFlight, schedule};
use drover_storage::{Command, DeploymentAction, Proposal};

use crate::Import;
use crate::jobs::describe;

/// How long a new leader of Nomad's waits for nodes by default.
const MIN_GRACE: Span = Span::mins(5);
/// By default Nomad paces heartbeats at 50 a second, and may double a node's TTL by chance.
const GRACE_PER_NODE: Span = Span::millis(40);

impl Import<'_> {
    pub(crate) fn prepare_switch(&mut self) -> Result<()> {
        let grace = Span(GRACE_PER_NODE.0 * self.state.node_count() as i64).max(MIN_GRACE);
        self.apply(Command::SetLongestTtl(grace))?;
        // This renews their deadlines, and takes any step that Nomad had yet to take.
        for id in Vec::from_iter(self.state.running_deployments().map(|running| running.id)) {
            self.apply(Command::SteerDeployment(id, DeploymentAction::Resume))?;
        }
        self.resolve_scheduler_pause()?;
        if self.state.acl().tokens().next().is_some() && !self.settings.config.acl.enabled {
            self.report.warn(
                "The snapshot has ACL tokens, but the configuration lacks acl { enabled = true }: \
                 anyone could do anything",
            );
        }
        self.warn_of_unnamed_consul();
        self.dry_run_scheduler();
        Ok(())
    }

    /// Nomad uses a local Consul agent without being told to, and Drover does not.
    fn warn_of_unnamed_consul(&mut self) {
        let nodes = self.state.nodes(..);
        let with_consul = nodes.filter(|it| it.attributes.contains_key("consul.version")).count();
        if with_consul > 0 && !self.settings.config.consul.is_present {
            self.report.warn(format_args!(
                "{with_consul} of the nodes have Consul, but the configuration has no consul block. \
                 Nomad's servers advertised themselves there without one. Add consul {{}}, or a \
                 client that finds its servers through Consul is stranded at its next restart, and \
                 jobs with ingress or terminating gateways cannot be submitted"
            ));
        }
    }

    fn apply(&mut self, command: Command) -> Result<()> {
        self.state.apply_next(Proposal { at: self.now, seed: EvalId::random(), command })?;
        Ok(())
    }

    fn resolve_scheduler_pause(&mut self) -> Result<()> {
        let config = SchedulerConfig::clone(self.state.scheduler_config());
        if config.reject_job_registration {
            self.report.warn("reject_job_registration is on, and stays on");
        }
        if !config.pause_eval_broker {
            self.report.warn(
                "Scheduling was not paused when the snapshot was taken. Clients will kill any \
                 allocation that Nomad has placed since. If Nomad still runs, pause it and save \
                 again: nomad operator scheduler set-config -pause-eval-broker=true",
            );
        } else if self.settings.keep_paused {
            self.report.note(
                "Scheduling stays paused until: \
                 nomad operator scheduler set-config -pause-eval-broker=false",
            );
        } else {
            let config = SchedulerConfig { pause_eval_broker: false, ..config };
            self.apply(Command::SetSchedulerConfig { config, enforce_index: None })?;
            self.report
                .note("Scheduling was paused for the snapshot, and resumes when Drover starts.");
        }
        Ok(())
    }

    /// Runs the scheduler on each job that has work, and commits nothing.
    fn dry_run_scheduler(&mut self) {
        let state = &self.state;
        let is_live = |id| state.alloc(id).is_some_and(|alloc| !alloc.is_terminal());
        for job in state.job_records(..).filter_map(|record| state.job(&record.key)) {
            if state.job_allocs(&job.key()).all(|alloc| alloc.is_terminal()) {
                continue;
            }
            let eval = Evaluation::new(EvalId::random(), job, Trigger::NodeUpdate, self.now);
            let plan = schedule(state, &InFlight::default(), &eval, self.now, 0).plan;
            let replaced = plan.placements.iter().filter_map(|placed| placed.replaces.as_ref());
            let mut reasons = BTreeMap::<_, usize>::new();
            for stop in plan.stops.iter().chain(replaced).filter(|stop| is_live(stop.alloc)) {
                *reasons.entry(&stop.description).or_default() += 1;
            }
            for (reason, count) in reasons {
                self.report.warn(format_args!(
                    "{}: its next evaluation will stop {count} of its allocations: {reason}",
                    describe(&job.key())
                ));
            }
        }
    }
}
