//! The configuration entries that tell Consul what an ingress or a terminating gateway serves.

use drover_model::Service;
use serde_json::{Value, json};

use super::{Consul, ConsulError};

impl Consul {
    /// Whether a service needs [`Consul::write_gateway`].
    pub fn has_entry_for(service: &Service) -> bool {
        service.gateway().is_some_and(|it| it.ingress.is_some() || it.terminating.is_some())
    }

    /// An empty `partition` stands for that of the Consul agent.
    pub async fn write_gateway(
        &self,
        service: &Service,
        partition: &str,
    ) -> Result<(), ConsulError> {
        match entry(service, partition) {
            Some(entry) => self.put("config", &entry).await,
            None => Ok(()),
        }
    }
}

fn entry(service: &Service, partition: &str) -> Option<Value> {
    let gateway = service.gateway()?;
    let (kind, mut entry) = match (&gateway.ingress, &gateway.terminating) {
        (Some(ingress), _) => ("ingress-gateway", json!(ingress)),
        (None, terminating) => ("terminating-gateway", json!(terminating.as_ref()?)),
    };
    (entry["Kind"], entry["Name"]) = (kind.into(), service.name.as_str().into());
    if !partition.is_empty() {
        entry["Partition"] = partition.into();
    }
    drop_empty_blocks(&mut entry);
    Some(entry)
}

/// Consul refuses a key that it does not know, however empty, and older versions know fewer.
fn drop_empty_blocks(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(drop_empty_blocks),
        Value::Object(members) => members.retain(|_, member| {
            drop_empty_blocks(member);
            member.as_object().is_none_or(|block| !block.is_empty())
        }),
        _ => {}
    }
}
