//! Looks after the cluster as a whole: preemption, drained nodes, garbage, backups.

use std::time::Duration;

use drover_model::{PreemptionConfig, SchedulerConfig, Timestamp};
use drover_rpc::methods::operator::{GarbageCollect, SetScheduler};
use drover_rpc::{Error, Limits, StreamFrame};
use drover_storage::{SnapshotHeader, State, write_snapshot};
use rand::random;
use tokio::time::timeout;

use super::Operator;
use crate::workload::{any, steady};

pub const RESTORE_TIME: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug)]
enum Action {
    SetPreemption,
    Undrain,
    Collect,
    /// Saves a snapshot, or restores the one that was saved.
    SaveOrRestore,
}

pub async fn run(operator: Operator, restores: bool) {
    use Action::*;
    operator.submit_until_taken(steady()).await;
    let mut actions = vec![SetPreemption, Undrain, Undrain, Collect];
    actions.extend([SaveOrRestore; 3].into_iter().filter(|_| restores));
    let mut saved = None;
    while operator.pause(operator.pace / 2).await {
        let (action, state) = (any(&actions), operator.witness.newest());
        operator.note("cluster", action);
        match action {
            SetPreemption => operator.attempt(&any_preemption()).await,
            Undrain => {
                for node in state.nodes(..).filter(|node| node.last_drain.is_some() && random()) {
                    operator.undrain(node.id).await;
                }
            }
            Collect => operator.attempt(&GarbageCollect {}).await,
            SaveOrRestore => match saved.take() {
                None => saved = Some(snapshot(&state)),
                Some(file) => drop(timeout(RESTORE_TIME, restore(&operator, file)).await),
            },
        }
    }
}

fn any_preemption() -> SetScheduler {
    let preemption_config = PreemptionConfig {
        service_scheduler_enabled: random(),
        batch_scheduler_enabled: random(),
        system_scheduler_enabled: random(),
        sysbatch_scheduler_enabled: random(),
    };
    let config = SchedulerConfig { preemption_config, ..SchedulerConfig::default() };
    SetScheduler { config, check_index: false }
}

/// Written here, since a server does it on a thread that blocks, which the simulation cannot run
/// beside its own.
fn snapshot(state: &State) -> Vec<u8> {
    let header = SnapshotHeader {
        index: state.index(),
        taken_at: Timestamp::now(),
        region: "global".into(),
        ..SnapshotHeader::default()
    };
    let mut file = Vec::new();
    write_snapshot(state, &header, &Default::default(), &mut file).expect("memory to write to");
    file
}

async fn restore(operator: &Operator, file: Vec<u8>) -> Result<(), Error> {
    let mut wire = operator.caller.stream("Operator.SnapshotRestore").await?;
    wire.write(&StreamFrame::encode(Ok(file))).await?;
    wire.write(&StreamFrame::encode(Err(Error::failed("EOF")))).await?;
    wire.expect(Limits::HEADER).await?;
    Ok(())
}
