//! Registers the CSI volumes, and has two jobs contend for one of them.

use std::time::Duration;

use drover_model::{CsiVolume, from_json};
use drover_rpc::Method;
use drover_rpc::methods::alloc::Stop;
use drover_rpc::methods::csi_volume::Register;
use drover_rpc::methods::job::Deregister;
use rand::random;
use rand::seq::IteratorRandom;
use serde_json::json;
use tokio::time::sleep;

use super::{Operator, RETRY_PAUSE};
use crate::caller::dawdle;
use crate::storage::PLUGIN;
use crate::workload::{any, contender, volumes};
use crate::world::now;

/// Often, so that faults meet releases at each of their steps.
const PACE: Duration = Duration::from_secs(2);
const CONTENDERS: [&str; 2] = ["contender-0", "contender-1"];

#[derive(Clone, Copy, Debug)]
enum Action {
    Run,
    Stop,
    /// Has any allocation with a claim replaced.
    Move,
}

/// It sets things right for the last time at `last_word`, when no restore can undo that.
pub async fn run(operator: Operator, last_word: Duration) {
    register_missing(&operator).await;
    while operator.pause(PACE).await {
        let (job, action) = (any(&CONTENDERS), any(&[Action::Run, Action::Stop, Action::Move]));
        operator.note(job, action);
        match action {
            Action::Run => drop(operator.submit(contender(job), false).await),
            Action::Stop => operator.attempt(&stop(&operator, job)).await,
            Action::Move => move_a_holder(&operator).await,
        }
    }
    sleep(last_word.saturating_sub(now())).await;
    register_missing(&operator).await;
    insist(&operator, &stop(&operator, CONTENDERS[0])).await;
}

async fn move_a_holder(operator: &Operator) {
    let state = operator.witness.newest();
    let claims = state.csi_volumes(..).flat_map(|volume| state.csi_claims(&volume.key()));
    let holder = claims.map(|claim| claim.alloc_id).choose(&mut rand::rng());
    if let Some(alloc_id) = holder {
        operator.witness.asked_to_stop(alloc_id);
        operator.attempt(&Stop { alloc_id, no_shutdown_delay: false }).await;
    }
}

fn stop(operator: &Operator, job: &str) -> Deregister {
    operator.witness.may_forget(contender(job).key());
    Deregister { job_id: job.into(), purge: random(), ..Deregister::default() }
}

/// All at once, since each takes a call to the plugin.
async fn register_missing(operator: &Operator) {
    let state = operator.witness.newest();
    let registrations = volumes().map(|(id, mode)| {
        let capability = json!({"AccessMode": mode, "AttachmentMode": "file-system"});
        let volume =
            json!({"ID": id, "Namespace": "default", "PluginID": PLUGIN, "RequestedCapabilities": [capability]});
        from_json::<CsiVolume>(volume).expect("a volume")
    });
    let missing = registrations.filter(|volume| state.csi_volume(&volume.key()).is_none());
    let register = async |volume| insist(operator, &Register { volumes: vec![volume] }).await;
    futures::future::join_all(missing.map(register)).await;
}

async fn insist<M: Method>(operator: &Operator, args: &M) {
    while operator.call(args).await.is_err() {
        dawdle(RETRY_PAUSE).await;
    }
}
