//! Each quota's use beside its limits.

use drover_model::QuotaLine;
use drover_storage::State;

use super::{Scrape, Series};
use crate::resources::may_read_quota;

/// A quota is shown only to a caller who may read it.
pub(super) fn all(Scrape { core, caller, .. }: &Scrape, state: &State) -> Vec<Series<'static>> {
    let is_wanted = !core.config.telemetry.disable_quota_utilization_metrics;
    let mut all = Vec::new();
    for quota in
        state.quotas().filter(|it| is_wanted && may_read_quota(caller, state, &it.spec.name))
    {
        let usage = state.quota_usage(quota);
        let Some((limit, used)) = quota.limit().zip(usage.used.values().next()) else { continue };
        for QuotaLine { node_pool, resource, used, limit } in limit.lines(used) {
            let gauge = |name, help, value: i64| {
                Series::gauge(name, help, value as f64)
                    .with("quota", &quota.spec.name)
                    .with("resource", &resource)
                    .with("node_pool", node_pool)
            };
            all.push(gauge("drover.quota.used", "What a quota's namespaces use", used));
            all.extend(limit.map(|most| gauge("drover.quota.limit", "What a quota allows", most)));
        }
    }
    all
}
