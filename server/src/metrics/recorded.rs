//! The names of what the actors record. Those that start with `nomad` mean what Nomad's do.

use drover_model::JobType;

use super::Value::{Counter, Timer};
use super::{Series, Value};
use crate::Core;

pub(super) fn all(core: &Core) -> Vec<Series<'_>> {
    let actors = core.consensus.metrics();
    let scheduler = |kind| Timer(actors.scheduler(kind));
    const SCHEDULING: &str = "Milliseconds to work out a plan";
    #[rustfmt::skip]
    let table: [(_, _, Value<'_>); 14] = [
        ("nomad.raft.apply", "Commands proposed", Counter(&actors.proposals)),
        ("nomad.raft.commitTime", "Milliseconds to commit and apply a command", Timer(&actors.commit)),
        ("drover.raft.apply_batch", "Milliseconds to apply a batch of entries", Timer(&actors.apply_batch)),
        ("drover.raft.leader_changes", "Times a leader took over", Counter(&actors.leader_changes)),
        ("nomad.nomad.heartbeat.invalidate", "Nodes that missed a heartbeat", Counter(&actors.expired_nodes)),
        ("nomad.nomad.broker.wait_time", "Milliseconds that an evaluation waited", Timer(&actors.eval_wait)),
        ("nomad.nomad.worker.invoke_scheduler.service", SCHEDULING, scheduler(JobType::Service)),
        ("nomad.nomad.worker.invoke_scheduler.batch", SCHEDULING, scheduler(JobType::Batch)),
        ("nomad.nomad.worker.invoke_scheduler.system", SCHEDULING, scheduler(JobType::System)),
        ("nomad.nomad.worker.invoke_scheduler.sysbatch", SCHEDULING, scheduler(JobType::SysBatch)),
        ("nomad.nomad.plan.submit", "Milliseconds from a plan to its verdict", Timer(&actors.plan_submit)),
        ("nomad.nomad.plan.evaluate", "Milliseconds to check a plan", Timer(&actors.plan_check)),
        ("nomad.nomad.plan.apply", "Milliseconds to commit a batch of plans", Timer(&actors.plan_commit)),
        ("nomad.nomad.plan.node_rejected", "Placements overtaken", Counter(&actors.rejected_placements)),
    ];
    let mut all = Vec::from(table.map(|(name, help, value)| Series::new(name, help, value)));
    all.extend(core.telemetry.calls.series());

    let mailboxes = &actors.mailboxes;
    for (kind, meter) in [
        ("fsm", &mailboxes.fsm),
        ("member_tracker", &mailboxes.member_tracker),
        ("node", &mailboxes.node),
        ("heartbeats", &mailboxes.heartbeats),
        ("batch_updater", &mailboxes.batch_updater),
        ("scheduler_worker", &mailboxes.scheduler_worker),
        ("plan_applier", &mailboxes.plan_applier),
    ] {
        let (depth, wait) = (meter.depth.get() as f64, Timer(&meter.wait));
        let depth = Series::gauge("drover.mailbox.depth", "Messages that wait for an actor", depth);
        let wait = Series::new("drover.mailbox.wait_time", "Milliseconds that one waited", wait);
        all.extend([depth, wait].map(|series| series.with("kind", kind)));
    }
    all
}
