//! Nomad Enterprise's quotas. The numbers of its kinds of record are not published, so these are
//! known by the fields that its API documents.

use std::collections::BTreeSet;
use std::sync::Arc;

use drover_model::{Quota, QuotaSpec, Region};
use drover_rpc::Body;
use drover_storage::Row;
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::Subject;
use crate::records::Records;

pub enum QuotaRecord {
    Spec(QuotaSpec),
    /// Drover counts afresh.
    Usage,
}

pub fn recognize(body: &Body) -> Option<QuotaRecord> {
    #[derive(Deserialize)]
    #[serde(rename_all = "PascalCase")]
    struct Shape {
        limits: Option<IgnoredAny>,
        used: Option<IgnoredAny>,
    }
    match body.decode().ok()? {
        Shape { limits: Some(_), .. } => body.decode().ok().map(QuotaRecord::Spec),
        Shape { used, .. } => used.map(|_| QuotaRecord::Usage),
    }
}

/// Makes the quotas' rows. A namespace whose quota is not among them loses it.
pub fn add_rows(Records { quotas, rows, report, .. }: &mut Records, region: &Region) {
    let mut carried = BTreeSet::new();
    for mut spec in quotas.drain(..) {
        let name = spec.name.clone();
        if let Err(why) = spec.admit() {
            report.lose(Subject::Restrictions, format_args!("Quota {:?}: {why}", &*name));
            continue;
        }
        rows.push(Row::Quota(Arc::new(Quota { spec, region: region.clone() })));
        carried.insert(name);
    }
    for row in rows {
        if let Row::Namespace(info) = row
            && !(info.quota.is_empty() || carried.contains(&info.quota))
        {
            let what = format!("The quota of namespace {:?}", &*info.name);
            report.lose(Subject::Restrictions, what);
            Arc::make_mut(info).quota = Default::default();
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_quota_is_carried_and_a_namespace_whose_quota_is_missing_is_reported() {
        let limit = json!({"Region": "global", "RegionLimit": {"CPU": 500}, "VariablesLimit": 2});
        let mut records = Records::default();
        for (kind, record) in [
            (64, json!({"Name": "team", "Quota": "small"})),
            (64, json!({"Name": "other", "Quota": "gone"})),
            (90, json!({"Name": "small", "Limits": [limit]})),
            (91, json!({"Name": "small", "Used": {"hash": limit}})),
        ] {
            records.add(kind, &Body::encode(&record)).unwrap();
        }
        add_rows(&mut records, &"global".into());
        let [Row::Namespace(team), Row::Namespace(other), Row::Quota(quota)] = &records.rows[..]
        else {
            panic!("{:?}", records.rows)
        };
        assert_eq!([&*team.quota, &*other.quota], ["small", ""]);
        let limits = &quota.limit().unwrap().region_limit;
        assert_eq!([limits.cpu_mhz, limits.storage.variables_mb], [500, 2]);
        let losses = Vec::from_iter(records.report.losses.iter().map(|loss| &*loss.what));
        assert_eq!(losses, [r#"The quota of namespace "other""#]);
    }
}
