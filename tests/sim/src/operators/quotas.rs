//! Puts all jobs under one quota, and then raises, lowers and lifts it.

use drover_model::{Namespace, NamespaceInfo, QuotaSpec, from_json};
use drover_rpc::methods::{namespace, quota};
use rand::{random_range, random_ratio};
use serde_json::json;

use super::Operator;

const QUOTA: &str = "all-jobs";

pub async fn run(operator: Operator) {
    loop {
        // From less than a few jobs ask for, to about what the nodes have.
        let (megabytes, is_lifted) = (256 * random_range(4..48), random_ratio(1, 6));
        operator.note(QUOTA, (!is_lifted).then_some(megabytes));
        let limit = json!({"Region": "global", "RegionLimit": {"MemoryMB": megabytes}});
        let spec: QuotaSpec =
            from_json(json!({"Name": QUOTA, "Limits": [limit]})).expect("a quota");
        operator.attempt(&quota::Upsert { quotas: vec![spec] }).await;

        let quota = if is_lifted { "" } else { QUOTA }.into();
        let info = NamespaceInfo { name: Namespace::DEFAULT.into(), quota, ..Default::default() };
        operator.attempt(&namespace::Upsert { namespaces: vec![info] }).await;
        if !operator.pause(operator.pace * 2).await {
            return;
        }
    }
}
