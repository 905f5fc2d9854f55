//! The list of quotas, each with its use in this region.

use drover_model::{Quota, QuotaLimit, QuotaResource};
use drover_rpc::methods::browse::*;
use drover_storage::{State, Topic};

use super::{Keywords, NaturalOrder, paginate};
use crate::resources::may_read_quota;
use crate::resources::prelude::*;

impl Endpoint for Quotas {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let asked = self.clone();
        call.scan(Topic::QuotaUsage, move |scan| {
            let (state, search) = (&scan.state, Keywords::new(&asked.sieve)?);
            let found: Vec<_> = (scan.walk(state.quotas()))
                .filter(|it| search.matches_name(&[&it.spec.name, &it.spec.description]))
                .filter(|it| may_read_quota(scan.caller(), state, &it.spec.name))
                .map(|it| (&it.spec, limits(state, it)))
                .collect();
            paginate(
                scan,
                &asked.sieve,
                found.iter(),
                |(_, lines)| fullness(lines),
                |(spec, _)| NaturalOrder(&spec.name),
                |(spec, lines)| {
                    let namespaces = state.quota_namespaces(&spec.name);
                    Some(QuotaRow {
                        name: spec.name.clone(),
                        description: spec.description.clone(),
                        state: fullness(lines).to_owned(),
                        namespaces: namespaces
                            .filter(|it| scan.caller().may_see(it))
                            .cloned()
                            .collect(),
                        lines: lines.clone(),
                    })
                },
            )
        })
        .await
    }
}

fn limits(state: &State, quota: &Quota) -> Vec<QuotaUseRow> {
    let used = state.quota_usage(quota).used.into_values().next();
    quota.limit().zip(used).map(|(limit, used)| beside_use(limit, &used)).unwrap_or_default()
}

/// Each resource that is limited.
fn beside_use(limit: &QuotaLimit, used: &QuotaLimit) -> Vec<QuotaUseRow> {
    let rows = limit.lines(used).filter_map(|line| {
        let mut row = QuotaUseRow {
            node_pool: line.node_pool.to_owned(),
            resource: line.resource.to_string(),
            unit: line.resource.unit().trim().to_owned(),
            used: line.used,
            limit: line.limit?,
        };
        // Every task has a hard limit, so "none" is about what goes beyond its `memory`.
        if line.resource == QuotaResource::MemoryMax && row.limit == 0 {
            row.used -= used.scopes().find(|it| it.node_pool == line.node_pool)?.memory_mb;
            row.resource.push_str(" beyond memory");
        }
        Some(row)
    });
    rows.collect()
}

fn fullness(lines: &[QuotaUseRow]) -> &'static str {
    match lines {
        [] => "unlimited",
        _ if lines.iter().any(|it| it.used > it.limit) => "exceeded",
        _ if lines.iter().any(|it| it.limit > 0 && it.used == it.limit) => "full",
        _ => "within",
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn a_quota_is_as_full_as_its_fullest_limit() {
        let of = |amounts: Value| drover_model::from_json(json!({"RegionLimit": amounts})).unwrap();
        let used: QuotaLimit = of(json!({"CPU": 100, "MemoryMB": 64, "MemoryMaxMB": 64}));
        for (limit, wanted) in [
            (json!({}), "unlimited"),
            (json!({"CPU": 101, "Cores": -1}), "within"),
            (json!({"MemoryMaxMB": -1}), "within"),
            (json!({"CPU": 101, "MemoryMB": 64}), "full"),
            (json!({"CPU": -1, "MemoryMB": 64}), "exceeded"),
        ] {
            assert_eq!(fullness(&beside_use(&of(limit.clone()), &used)), wanted, "{limit}");
        }
    }
}
