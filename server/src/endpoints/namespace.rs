//! `Namespace.*`

use drover_model::NamespaceInfo;
use drover_rpc::methods::namespace::*;
use drover_rpc::{Answer, Empty, Error};
use drover_storage::{Command, State, Topic};

use super::list::Page;
use super::require;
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
        let page = |state: &State| {
            let (caller, prefix) = (call.caller(), &call.options.prefix);
            let matching = (state.namespaces())
                .filter(|info| info.name.starts_with(prefix) && caller.may_see(&info.name));
            Page::of(matching.cloned(), |info| info.name.to_string(), &call.options)
        };
        call.list(Topic::Namespaces, page, |namespaces| Namespaces { namespaces }).await
    }
}
