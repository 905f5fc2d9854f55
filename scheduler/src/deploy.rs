//! Puts the job's deployment into a plan.

use std::collections::BTreeMap;

use drover_model::{Deployment, DeploymentStatus, GroupName, Plan};
use drover_storage::State;

use crate::random::Random;

/// `unsuitable` counts the nodes that a system group turned out not to belong on.
pub(crate) fn record(
    state: &State,
    plan: &mut Plan,
    deployment: Option<Deployment>,
    unsuitable: &BTreeMap<GroupName, u32>,
    random: &mut Random,
) {
    let running = deployment.filter(|deployment| deployment.status == DeploymentStatus::Running);
    let Some(mut deployment) = running else { return };
    let is_new = deployment.id.is_unset();
    deployment.task_groups.retain(|name, group| {
        let suitable = group.desired_total.saturating_sub(*unsuitable.get(name).unwrap_or(&0));
        // A version that has lost all its nodes has not thereby succeeded.
        group.desired_total = suitable.max(1);
        suitable > 0 || !is_new
    });
    let unplanned = state.unplanned_deployment(&plan.job).map(|known| known.id);
    let is_news = match state.deployment(deployment.id) {
        Some(known) => **known != deployment || !plan.placements.is_empty(),
        None => !deployment.task_groups.is_empty() || unplanned.is_some(),
    };
    if is_news {
        deployment.id = deployment.id.get().or(unplanned).unwrap_or_else(|| random.id());
        plan.deployment = Some(deployment);
    }
}
