//! Following an evaluation, and explaining what it could not place.

use std::collections::BTreeMap;
use std::process::ExitCode;

use anyhow::{Context, Result};
use drover_model::{EvalId, EvalStatus, Evaluation, GroupName, PlacementMetrics};
use drover_rpc::methods::alloc::AllocStub;

use crate::api::Api;
use crate::table::short;
use crate::terminal::{self, Count, say};

/// Nomad's exit code for a job that was accepted but not wholly placed.
pub const NOT_PLACED: u8 = 2;

/// Waits for the scheduler, and prints what it did.
pub fn follow(api: &Api, id: EvalId) -> Result<ExitCode> {
    let (eval, allocs) = outcome(api, id).context(
        "the change was accepted, but its evaluation cannot be followed (see `drover job status`)",
    )?;
    for alloc in allocs {
        let verb = if alloc.create_index < eval.create_index { "updated" } else { "placed" };
        let (id, node) = (short(alloc.id), short(alloc.node_id));
        say!("Allocation {id} of {} {verb} on {} ({node})", alloc.name, alloc.node_name)?;
    }
    print_failures(&eval.failed_groups)?;
    match eval.status_description.as_str() {
        "" => say!("Evaluation {} {}", short(id), eval.status)?,
        why => say!("Evaluation {} {}: {why}", short(id), eval.status)?,
    }
    if let Some(blocked) = eval.blocked_eval.get() {
        say!("Evaluation {} places the rest once a node can take it", short(blocked))?;
    }
    let placed = eval.failed_groups.is_empty() && eval.status != EvalStatus::Failed;
    Ok(if placed { ExitCode::SUCCESS } else { ExitCode::from(NOT_PLACED) })
}

fn outcome(api: &Api, id: EvalId) -> Result<(Evaluation, Vec<AllocStub>)> {
    let id = id.to_string();
    let mut index = 0;
    loop {
        let reply = api.at(&["evaluation", &id]).after(index).read()?;
        index = reply.index.max(1);
        let eval: Evaluation = reply.decode()?;
        if eval.status != EvalStatus::Pending {
            let mut allocs: Vec<AllocStub> = api.at(&["evaluation", &id, "allocations"]).get()?;
            allocs.sort_by(|one, other| one.name.cmp(&other.name));
            return Ok((eval, allocs));
        }
    }
}

pub fn print_failures(groups: &BTreeMap<GroupName, PlacementMetrics>) -> Result<()> {
    for (group, metrics) in groups {
        let missing = Count(metrics.coalesced_failures.saturating_add(1), "allocation");
        say!("Cannot place {missing} of group \"{group}\":")?;
        reasons(metrics).iter().try_for_each(|reason| terminal::line(&format!("  * {reason}")))?;
    }
    Ok(())
}

fn reasons(metrics: &PlacementMetrics) -> Vec<String> {
    let mut reasons = Vec::new();
    if metrics.nodes_evaluated == 0 {
        reasons.push(
            "no node is ready and eligible in the job's datacenters and node pool; \
             see `drover node status`"
                .to_owned(),
        );
    }
    let empty = metrics.nodes_available.iter().filter(|(_, nodes)| **nodes == 0);
    reasons.extend(empty.map(|(name, _)| format!("datacenter \"{name}\" has no available node")));
    for (counts, what) in [
        (&metrics.constraint_filtered, "ruled out by"),
        (&metrics.class_filtered, "ruled out in class"),
        (&metrics.dimension_exhausted, "out of"),
        (&metrics.class_exhausted, "full in class"),
    ] {
        let line =
            |(name, nodes): (_, &u32)| format!("{} {what} \"{name}\"", Count(*nodes, "node"));
        reasons.extend(counts.iter().map(line));
    }
    reasons
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_cause_gets_a_line() {
        let metrics = PlacementMetrics {
            nodes_evaluated: 3,
            nodes_available: [("dc1".into(), 3), ("dc2".into(), 0)].into(),
            constraint_filtered: [("missing drivers".into(), 1)].into(),
            dimension_exhausted: [("memory".into(), 2)].into(),
            ..PlacementMetrics::default()
        };
        let expected = [
            r#"datacenter "dc2" has no available node"#,
            r#"1 node ruled out by "missing drivers""#,
            r#"2 nodes out of "memory""#,
        ];
        assert_eq!(reasons(&metrics), expected);
        assert!(reasons(&PlacementMetrics::default())[0].starts_with("no node is ready"));
    }
}
