//! `Namespace.*`

use drover_model::NamespaceInfo;
use drover_rpc::methods::namespace::*;
use drover_rpc::{Answer, Empty, Error};
use drover_storage::{Command, Topic};

use super::require;
use crate::pipeline::scan::Scan;
use crate::pipeline::{Call, Endpoint, Reply, permit};

impl Endpoint for Upsert {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        if call.is_replica() {
            return call.in_authoritative_region(self).await;
        }
        require(!self.namespaces.is_empty(), "must specify at least one namespace")?;
        self.namespaces.iter().try_for_each(NamespaceInfo::validate).map_err(Error::invalid)?;
        let command = Command::PutNamespaces(self.namespaces.clone());
        Ok(Answer::at(call.leader()?.commit(command).await?.index, Empty {}))
    }
}

impl Endpoint for Delete {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        if call.is_replica() {
            return call.in_authoritative_region(self).await;
        }
        require(!self.namespaces.is_empty(), "must specify at least one namespace to delete")?;
        let command = Command::DeleteNamespaces(self.namespaces.clone());
        Ok(Answer::at(call.leader()?.commit(command).await?.index, Empty {}))
    }
}

impl Endpoint for Get {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        call.read(Topic::Namespaces, |state| {
            permit(call.caller().may_see(&self.name))?;
            Ok(OneNamespace { namespace: state.namespace(&self.name).cloned() })
        })
        .await
    }
}

impl Endpoint for List {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let page = |scan: &Scan| {
            let visible = (scan.state.namespaces())
                .filter(|info| scan.has_prefix(&info.name) && scan.caller().may_see(&info.name));
            scan.sorted_page(
                visible,
                |info| info.name.to_string(),
                |info| Ok(scan.keeps(&[info])?.then(|| info.clone())),
            )
        };
        call.list(Topic::Namespaces, page, |namespaces| Namespaces { namespaces }).await
    }
}
