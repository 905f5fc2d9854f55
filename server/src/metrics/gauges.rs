//! Gauges that are worked out for each scrape. None of them walks the allocations.

use drover_actors::{BrakeState, Liveness, RaftStatus};
use drover_gossip::Status;
use drover_model::{Amounts, Capability, JobStatus, NodeStatus, Timestamp};
use drover_rpc::tls::CertificateFile;
use drover_storage::State;

use super::{Scrape, Series};
use crate::Core;

type Gauges = Vec<Series<'static>>;

/// Only the leader tells of the cluster as a whole, so that a sum over all servers is right.
pub(super) fn all(scrape: &Scrape) -> Gauges {
    let core = &*scrape.core;
    let raft = core.consensus.status();
    let mut all = own(core, &raft);
    all.extend(certificates(core));
    if let Some(liveness) = scrape.liveness {
        let state = core.ungated_state();
        all.extend(
            [leader_actors(core, liveness), followers(core, &raft), nodes(&state)]
                .into_iter()
                .flatten(),
        );
        all.extend(jobs(scrape, &state));
        all.extend(super::quotas::all(scrape, &state));
        let tasks = core.leadership.current().into_iter().flat_map(|it| it.task_statuses());
        all.extend(tasks.map(|(name, status)| {
            let help = "Rounds in a row that a task has failed";
            Series::gauge("drover.leader_task.failures", help, status.failures.into())
                .with("task", name)
        }));
    }
    all
}

fn table<const N: usize>(rows: [(&'static str, &'static str, u64); N]) -> Gauges {
    rows.map(|(name, help, value)| Series::gauge(name, help, value as f64)).into()
}

fn own(core: &Core, raft: &RaftStatus) -> Gauges {
    let leader = core.consensus.leader();
    #[rustfmt::skip]
    let mut all = table([
        ("nomad.raft.lastIndex", "The last entry in the log", raft.last_log_index),
        ("nomad.raft.appliedIndex", "The last entry applied", raft.applied_index),
        ("nomad.raft.peers", "Servers in Raft", raft.servers.len() as u64),
        ("drover.raft.term", "The current term", raft.term),
        ("drover.raft.has_leader", "1 while this server knows a leader", leader.is_some().into()),
        ("drover.raft.is_leader", "1 while this server leads", (leader == Some(core.identity.id)).into()),
        ("drover.rpc.connected_nodes", "Nodes connected to this server", core.network.nodes.count() as u64),
        ("drover.events.streams", "Open event streams", core.streams.count() as u64),
    ]);
    let members = core.network.directory.members();
    all.extend([Status::Alive, Status::Leaving, Status::Left, Status::Failed].map(|status| {
        let count = members.iter().filter(|member| member.status == status).count();
        Series::gauge("drover.members", "Servers of all regions", count as f64)
            .with("status", status)
    }));
    all
}

fn certificates(core: &Core) -> Gauges {
    let (mut all, now) = (Gauges::new(), Timestamp::now());
    for file in CertificateFile::ALL {
        let Some(life) = core.network.tls.lifetime(file) else { continue };
        let each = [
            ("drover.tls.seconds_left", "Time until a certificate expires", life.seconds_left(now)),
            ("drover.tls.life_left", "The part of its life that is left", life.part_left(now)),
        ];
        all.extend(
            each.map(|(name, help, it)| Series::gauge(name, help, it).with("file", file.key())),
        );
    }
    all
}

#[rustfmt::skip]
fn leader_actors(core: &Core, Liveness { tracked, silent, brake }: Liveness) -> Gauges {
    let actors = core.consensus.metrics();
    table([
        ("nomad.nomad.heartbeat.active", "Nodes that owe heartbeats", tracked as u64),
        ("drover.heartbeat.silent", "Nodes past their TTL and not yet down", silent as u64),
        ("drover.heartbeat.brake", "1 while most nodes are silent", (brake != BrakeState::Off).into()),
        ("nomad.nomad.broker.total_ready", "Jobs that wait for a scheduler", actors.evals_ready.get()),
        ("nomad.nomad.broker.total_unacked", "Jobs being scheduled", actors.evals_running.get()),
        ("nomad.nomad.broker.total_waiting", "Evaluations that are not yet due", actors.evals_delayed.get()),
        ("nomad.nomad.blocked_evals.total_blocked", "Jobs that wait for room", actors.evals_blocked.get()),
        ("nomad.nomad.autopilot.healthy", "1 while every server is healthy", actors.servers_healthy.get()),
        ("nomad.nomad.autopilot.failure_tolerance", "Voters that may fail", actors.failure_tolerance.get()),
    ])
}

fn followers(core: &Core, raft: &RaftStatus) -> Gauges {
    let others = raft.servers.iter().filter(|(id, _)| **id != core.identity.id);
    let lag = others.map(|(id, server)| {
        let behind = raft.last_log_index.saturating_sub(server.matched.unwrap_or(0));
        let lag =
            Series::gauge("drover.raft.peer_lag", "Entries that a server lacks", behind as f64);
        lag.with("peer", &server.peer.name).with("peer_id", id)
    });
    lag.collect()
}

fn nodes(state: &State) -> Gauges {
    use NodeStatus::*;
    let mut counts = [Initializing, Ready, Down, Disconnected].map(|status| (status, 0));
    let (mut allocs, mut held, mut offered) = (0, Amounts::default(), Amounts::default());
    for node in state.nodes(..) {
        counts.iter_mut().filter(|(status, _)| *status == node.status).for_each(|(_, n)| *n += 1);
        if let Some(usage) = state.usage(node.id).filter(|_| node.status == Ready) {
            allocs += u64::from(usage.allocs);
            (held, offered) = (held.plus(usage.amounts), offered.plus(node.capacity()));
        }
    }
    let mut all =
        table([("drover.allocations", "Allocations that hold room on ready nodes", allocs)]);
    all.extend(counts.map(|(status, count)| {
        Series::gauge("drover.nodes", "Nodes", f64::from(count)).with("status", status)
    }));
    for (name, help, amounts) in [
        ("drover.resources.allocated", "What allocations hold on ready nodes", held),
        ("drover.resources.capacity", "What ready nodes offer", offered),
    ] {
        let Amounts { cpu_mhz, memory_mb, disk_mb } = amounts;
        let each = [("cpu_mhz", cpu_mhz), ("memory_mb", memory_mb), ("disk_mb", disk_mb)];
        all.extend(
            each.map(|(it, sum)| Series::gauge(name, help, sum as f64).with("resource", it)),
        );
    }
    all
}

/// A job's name is shown only to a caller who may list it.
fn jobs(Scrape { core, caller, .. }: &Scrape, state: &State) -> Gauges {
    let count = |status| state.job_records(..).filter(|job| job.status == status).count() as u64;
    let mut all = table([
        ("nomad.nomad.job_status.pending", "Pending jobs", count(JobStatus::Pending)),
        ("nomad.nomad.job_status.running", "Running jobs", count(JobStatus::Running)),
        ("nomad.nomad.job_status.dead", "Dead jobs", count(JobStatus::Dead)),
    ]);
    let hides_dispatched = core.config.telemetry.disable_dispatched_job_summary_metrics;
    let shown = state.job_records(..).map(|record| &record.key).filter(|key| {
        caller.may(Some(&key.namespace), Capability::ListJobs)
            && !(hides_dispatched && state.job(key).is_some_and(|job| job.dispatched))
    });
    for key in shown {
        for (group, counts) in state.job_summary(key).unwrap_or_default() {
            let each = [
                ("nomad.nomad.job_summary.queued", counts.queued),
                ("nomad.nomad.job_summary.starting", counts.starting),
                ("nomad.nomad.job_summary.running", counts.running),
                ("nomad.nomad.job_summary.complete", counts.complete),
                ("nomad.nomad.job_summary.failed", counts.failed),
                ("nomad.nomad.job_summary.lost", counts.lost),
                ("nomad.nomad.job_summary.unknown", counts.unknown),
            ];
            all.extend(each.map(|(name, count)| {
                Series::gauge(name, "A group's allocations with this status", count.into())
                    .with("job", &key.id)
                    .with("namespace", &key.namespace)
                    .with("task_group", &group)
            }));
        }
    }
    all
}
