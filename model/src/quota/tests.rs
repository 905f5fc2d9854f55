use serde_json::{Value, json};

use super::*;
use crate::from_json;

fn admitted(limits: Value) -> Result<QuotaSpec, String> {
    let mut spec: QuotaSpec = from_json(json!({"Name": "team", "Limits": limits}))?;
    spec.admit().map(|()| spec)
}

fn limit(resources: Value) -> Value {
    json!({"Region": "global", "RegionLimit": resources})
}

#[test]
fn a_quota_that_could_be_misread_is_refused() {
    let pools = |pools: Value| json!([limit(json!({"NodePools": pools}))]);
    let many = Vec::from_iter((0..65).map(|n| json!({"Region": n.to_string()})));
    for (limits, problem) in [
        (json!([{}]), "each region needs a name"),
        (json!([limit(json!({})), limit(json!({}))]), r#"region "global" is limited twice"#),
        (json!(many), "at most 64 regions"),
        (json!([limit(json!({"Devices": [{"Count": 1}]}))]), "each device needs a name"),
        (json!([limit(json!({"Devices": [{"Name": "gpu", "Count": -1}]}))]), "Count"),
        (json!([limit(json!({"NodePool": "gpu"}))]), "belongs in NodePools"),
        (pools(json!([{"NodePool": "all"}])), "limit the region instead"),
        (pools(json!([{"NodePool": "a", "Storage": {"VariablesMB": 1}}])), "only CPU"),
    ] {
        let refusal = admitted(limits).unwrap_err();
        assert!(refusal.contains(problem), "{refusal}");
    }
}

#[test]
fn zero_is_no_limit_but_for_a_device_and_a_negative_number_allows_nothing() {
    use QuotaResource::*;
    let resources = json!({"CPU": 0, "Cores": -1, "MemoryMB": 5, "MemoryMaxMB": -1, "Devices": [{"Name": "gpu"}]});
    let older = json!([{"Region": "global", "RegionLimit": resources, "VariablesLimit": 7}]);
    let spec = admitted(older).unwrap();
    assert_eq!(
        Vec::from_iter(spec.limits[0].region_limit.bounds()),
        [(Cores, 0), (Memory, 5), (Oversubscription, 0), (Device("gpu".into()), 0), (Variables, 7)]
    );
    assert_eq!(admitted(json!(spec.limits)), Ok(spec));
}
