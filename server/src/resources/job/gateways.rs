//! Consul learns what a job's gateways serve before the job is stored.

use drover_discovery::{Consul, ConsulError};
use drover_model::Job;
use drover_rpc::ErrorKind;

use crate::resources::prelude::*;

/// The entries outlive the job, since gateways that run elsewhere may share them.
pub async fn write_gateway_entries(call: &Call<'_>, job: &Job) -> Result<(), Error> {
    for group in &job.task_groups {
        let partition = group.consul.as_ref().map_or("", |consul| consul.partition.as_str());
        for service in group.services.iter().filter(|service| Consul::has_entry_for(service)) {
            let context = format!("cannot write the entry of gateway {:?}", service.name);
            let Some(consul) = &call.core.consul else {
                return Err(Error::invalid(format_args!(
                    "{context} to Consul: the servers' configuration has no consul block"
                )));
            };
            consul.write_gateway(service, partition).await.map_err(|error| {
                let is_refusal = matches!(error, ConsulError::Refused { .. });
                let kind = if is_refusal { ErrorKind::Invalid } else { ErrorKind::Failed };
                Error::new(kind, format_args!("{context}: {error}"))
            })?;
        }
    }
    Ok(())
}
