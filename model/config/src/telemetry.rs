//! The `telemetry` block. Drover serves its metrics, and sends them nowhere.

use std::time::Duration;

use super::read::Setting::Set;
use super::read::{Field, Outcome, Section, Unused};
use super::settings::field;
use crate::hcl1::Value;

#[derive(Clone, Debug, PartialEq)]
pub struct TelemetryConfig {
    /// On by default, unlike Nomad's, since it costs nothing until it is asked for.
    pub prometheus_metrics: bool,
    /// Leaves out the label `host`.
    pub disable_hostname: bool,
    pub use_node_name: bool,
    /// This and the next make the built-in worker serve metrics.
    pub publish_node_metrics: bool,
    pub publish_allocation_metrics: bool,
    pub disable_dispatched_job_summary_metrics: bool,
    pub disable_quota_utilization_metrics: bool,
    /// The stretch of time that the counters and samples of the JSON form cover.
    pub in_memory_collection_interval: Duration,
    /// Whether a metric is shown that no prefix matches.
    pub filter_default: bool,
    /// Beginnings of names, each with whether it is shown.
    pub prefix_filter: Vec<(String, bool)>,
}

impl Default for TelemetryConfig {
    fn default() -> Self {
        Self {
            prometheus_metrics: true,
            disable_hostname: false,
            use_node_name: false,
            publish_node_metrics: false,
            publish_allocation_metrics: false,
            disable_dispatched_job_summary_metrics: false,
            disable_quota_utilization_metrics: false,
            in_memory_collection_interval: Duration::from_secs(10),
            filter_default: true,
            prefix_filter: Vec::new(),
        }
    }
}

impl TelemetryConfig {
    /// The longest matching prefix decides. If two are equal, the one that hides the metric wins.
    pub fn shows(&self, name: &str) -> bool {
        let matching = self.prefix_filter.iter().filter(|(prefix, _)| name.starts_with(prefix));
        let closest = matching.max_by_key(|(prefix, shown)| (prefix.len(), !shown));
        closest.map_or(self.filter_default, |(_, shown)| *shown)
    }
}

pub(super) const TELEMETRY: Section = Section {
    honoured: &[
        field!(telemetry / prometheus_metrics),
        field!(telemetry / disable_hostname),
        field!(telemetry / use_node_name),
        field!(telemetry / publish_node_metrics),
        field!(telemetry / publish_allocation_metrics),
        field!(telemetry / disable_dispatched_job_summary_metrics),
        field!(telemetry / disable_quota_utilization_metrics),
        field!(telemetry / in_memory_collection_interval),
        field!(telemetry / filter_default),
        field!(telemetry / prefix_filter, replace_prefixes),
    ],
    unused: Unused::Keys(
        "circonus_api_app circonus_api_token circonus_api_url circonus_broker_id
         circonus_broker_select_tag circonus_check_display_name
         circonus_check_force_metric_activation circonus_check_id circonus_check_instance_id
         circonus_check_search_tag circonus_check_tags circonus_submission_interval
         circonus_submission_url collection_interval datadog_address datadog_tags
         disable_allocation_hook_metrics disable_rpc_rate_metrics_labels in_memory_retention_period
         include_alloc_metadata_in_metrics allowed_metadata_keys_in_metrics
         statsd_address statsite_address",
    ),
};

fn replace_prefixes(prefixes: &mut Vec<(String, bool)>, value: &Value) -> Outcome {
    let read = |rule: &str| match rule.split_at_checked(1) {
        Some((sign @ ("+" | "-"), prefix)) => Ok((prefix.to_owned(), sign == "+")),
        _ => Err(format!("must have + or - before each prefix, and has {rule:?}")),
    };
    let rules = value.texts()?.into_iter().filter(|rule| !rule.is_empty());
    *prefixes = rules.map(read).collect::<Result<_, _>>()?;
    Ok(())
}
