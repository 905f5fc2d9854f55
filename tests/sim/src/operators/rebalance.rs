//! Rebalances all jobs again and again, and at times cancels that or changes the algorithm.

use std::time::Duration;

use drover_model::{DEFAULT_NODE_POOL, SchedulerAlgorithm, SchedulerConfig};
use drover_rpc::methods::operator::SetScheduler;
use drover_rpc::methods::rebalance::{Cancel, Start};
use rand::random_ratio;

use super::Operator;
use crate::workload::any;

/// About as long as a replacement takes to become healthy.
const MID_MOVE: Duration = Duration::from_millis(1500);

pub async fn run(operator: Operator) {
    let pool = || Some(DEFAULT_NODE_POOL.to_owned());
    while operator.pause(operator.pace / 2).await {
        // What one algorithm has placed, the other wants to move.
        if random_ratio(1, 2) {
            let scheduler_algorithm =
                any(&[SchedulerAlgorithm::Binpack, SchedulerAlgorithm::Spread]);
            let present = SchedulerConfig::clone(operator.witness.newest().scheduler_config());
            let config = SchedulerConfig { scheduler_algorithm, ..present };
            operator.attempt(&SetScheduler { config, check_index: false }).await;
        }
        operator.note(DEFAULT_NODE_POOL, format_args!("Rebalance"));
        operator.attempt(&Start { node_pool: pool(), ..Start::default() }).await;
        if random_ratio(1, 4) && operator.pause(MID_MOVE).await {
            operator.note(DEFAULT_NODE_POOL, format_args!("CancelRebalance"));
            operator.attempt(&Cancel { node_pool: pool(), ..Cancel::default() }).await;
        }
    }
}
