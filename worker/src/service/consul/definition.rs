//! A service, as Consul's agent takes it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use drover_model::{Service, ServiceCheck, ServiceRegistration};
use serde_json::{Value, json};

use crate::env::Environment;
use crate::service::resolve::{Check, or, url_path};

/// The key in a service's metadata that names the node. A worker removes no other's services.
pub const OWNER: &str = "drover-node";
/// How much later than its interval and timeout allow a script's result may come.
const SCRIPT_GRACE: Duration = Duration::from_secs(30);

#[derive(Clone, PartialEq)]
pub struct Definition {
    pub id: String,
    pub check_ids: Vec<String>,
    pub body: Arc<Value>,
}

impl Definition {
    /// `checks` are those of `service`, in its order.
    pub fn new(
        env: &Environment,
        service: &Service,
        resolved: &ServiceRegistration,
        checks: &[Check],
        is_canary: bool,
    ) -> Self {
        let expand_all = |map: &BTreeMap<String, String>| -> BTreeMap<String, String> {
            map.iter().map(|(key, value)| (env.expand(key), env.expand(value))).collect()
        };
        let has_own_meta = is_canary && !service.canary_meta.is_empty();
        let mut meta = expand_all(if has_own_meta { &service.canary_meta } else { &service.meta });
        meta.insert("external-source".to_owned(), "nomad".to_owned());
        meta.insert(OWNER.to_owned(), resolved.node_id.to_string());
        let tagged = expand_all(&service.tagged_addresses)
            .into_iter()
            .map(|(tag, address)| (tag, tagged_address(&address, resolved.port.into())));
        let defined = service.checks.iter().zip(checks).map(|(block, it)| check(env, block, it));
        let body = json!({
            "ID": resolved.id,
            "Name": resolved.service_name,
            "Kind": service.kind,
            "Tags": resolved.tags,
            "Address": resolved.address,
            "Port": resolved.port,
            "Meta": meta,
            "TaggedAddresses": BTreeMap::from_iter(tagged),
            "EnableTagOverride": service.enable_tag_override,
            "Weights": service.weights.as_ref().map(|it| json!({"Passing": it.passing, "Warning": it.warning})),
            "Checks": Vec::from_iter(defined),
        });
        Self {
            id: resolved.id.to_string(),
            check_ids: checks.iter().map(|check| check.pending.id.clone()).collect(),
            body: Arc::new(body),
        }
    }
}

/// Reads `HOST` or `HOST:PORT`.
fn tagged_address(address: &str, service_port: i64) -> Value {
    let split = address.rsplit_once(':').and_then(|(host, port)| {
        Some((host, port.parse().ok().filter(|_| !host.contains(':') || host.ends_with(']'))?))
    });
    let (host, port) = split.unwrap_or((address, service_port));
    json!({"Address": host.trim_matches(['[', ']']), "Port": port})
}

fn check(env: &Environment, block: &ServiceCheck, resolved: &Check) -> Value {
    let address = &resolved.address;
    let mut check = match &*block.kind.to_ascii_lowercase() {
        "script" => {
            let ttl = block.interval.to_std() + block.timeout.to_std() + SCRIPT_GRACE;
            json!({"TTL": format!("{}s", ttl.as_secs())})
        }
        "http" => {
            let (scheme, path) = (env.expand(or(&block.protocol, "http")), env.expand(&block.path));
            let headers = block.header.iter().map(|(name, values)| {
                (env.expand(name), Vec::from_iter(values.iter().map(|value| env.expand(value))))
            });
            json!({
                "HTTP": format!("{scheme}://{address}{}", url_path(&path)),
                "Method": env.expand(&block.method),
                "Header": BTreeMap::from_iter(headers),
                "Body": block.body,
            })
        }
        "grpc" => json!({
            "GRPC": format!("{address}/{}", env.expand(&block.grpc_service)),
            "GRPCUseTLS": block.grpc_use_tls,
        }),
        _ => json!({"TCP": address}),
    };
    let interval =
        if check.get("TTL").is_some() { String::new() } else { block.interval.to_string() };
    let common = [
        ("CheckID", json!(resolved.pending.id)),
        ("Name", json!(resolved.pending.check)),
        ("Interval", json!(interval)),
        ("Timeout", json!(block.timeout.to_string())),
        ("Status", json!(block.initial_status)),
        ("Notes", json!(block.notes)),
        ("TLSServerName", json!(env.expand(&block.tls_server_name))),
        ("TLSSkipVerify", json!(block.tls_skip_verify)),
        ("SuccessBeforePassing", json!(block.success_before_passing)),
        ("FailuresBeforeWarning", json!(block.failures_before_warning)),
        ("FailuresBeforeCritical", json!(block.failures_before_critical)),
    ];
    // An older Consul refuses a key that it does not know, even with no value.
    for (key, value) in common {
        if value != "" && value != 0 && value != false {
            check[key] = value;
        }
    }
    check
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tagged_address_has_the_services_port_unless_it_names_one() {
        for (given, host, port) in
            [("a", "a", 9), ("a:1", "a", 1), ("::1", "::1", 9), ("[::1]:2", "::1", 2)]
        {
            assert_eq!(tagged_address(given, 9), json!({"Address": host, "Port": port}));
        }
    }
}
