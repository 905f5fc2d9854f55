//! Finding servers in Consul's catalog.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;

use drover_config::Port;
use drover_model::authority;
use serde::Deserialize;

use super::{Consul, ConsulError, REGION};
use crate::MAX_ADDRESSES;
use crate::http::escape;

const MAX_DATACENTERS: usize = 16;

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Entry {
    address: String,
    service_address: String,
    service_port: u16,
    service_meta: Option<BTreeMap<String, String>>,
}

impl Consul {
    /// This region's servers, other than `own`, in the nearest datacenter that has any.
    ///
    /// Their health does not count, since a server is unhealthy until it has found the others.
    pub async fn servers(
        &self,
        port: Port,
        own: Option<SocketAddr>,
    ) -> Result<Vec<String>, ConsulError> {
        let datacenters: Vec<String> = self.get("catalog/datacenters").await?;
        let (service, tag) = (escape(&self.0.service), port.name());
        let mut failure = None;
        for datacenter in datacenters.iter().take(MAX_DATACENTERS).map(|name| escape(name)) {
            let path = format!("catalog/service/{service}?tag={tag}&dc={datacenter}&stale");
            match self.get(&path).await.map(|entries| addresses(entries, &self.0.region, own)) {
                Ok(found) if found.is_empty() => {}
                Ok(found) => return Ok(found),
                Err(error) => failure = failure.or(Some(error)),
            }
        }
        failure.map_or(Ok(Vec::new()), Err)
    }
}

fn addresses(entries: Vec<Entry>, region: &str, own: Option<SocketAddr>) -> Vec<String> {
    let is_of_region = |entry: &&Entry| {
        let named = entry.service_meta.as_ref().and_then(|meta| meta.get(REGION));
        named.is_none_or(|named| named == region)
    };
    let addresses = entries.iter().filter(is_of_region).map(|entry| {
        let host = Some(&entry.service_address).filter(|host| !host.is_empty());
        authority(host.unwrap_or(&entry.address), entry.service_port)
    });
    let own = own.map(|own| own.to_string());
    let others = BTreeSet::from_iter(addresses.filter(|address| Some(address) != own.as_ref()));
    others.into_iter().take(MAX_ADDRESSES).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn this_server_other_regions_and_repeats_are_left_out() {
        let entries = [("", "eu"), ("::2", "eu"), ("::2", "eu"), ("::3", "us"), ("::4", "eu")];
        let entries = entries.map(|(address, region)| {
            json!({"Address": "10.0.0.1", "ServiceAddress": address, "ServicePort": 1,
                   "ServiceMeta": {"region": region}})
        });
        let entries = serde_json::from_value(json!(entries)).unwrap();
        assert_eq!(addresses(entries, "eu", "[::4]:1".parse().ok()), ["10.0.0.1:1", "[::2]:1"]);
    }
}
