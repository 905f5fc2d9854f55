//! The commands that change quotas.

use std::sync::Arc;

use drover_model::{Namespace, Quota, QuotaExcess, QuotaName};

use crate::apply::Txn;
use crate::command::commands;
use crate::refusal::refusals;
use crate::{Key, Row};

commands! { for txn; pub enum QuotaCommand {
    Put(quotas: Vec<Quota>) since V2, cause None
        => quotas.into_iter().for_each(|quota| txn.put_quota(quota));
    Delete(names: Vec<QuotaName>) since V2, cause None => txn.delete_quotas(names)?;
}}

refusals! { #[derive(thiserror::Error)] pub enum QuotaRefusal {
    #[error("quota {:?} not found", &**.0)]
    NotFound(QuotaName) => NotFound,
    #[error("quota {:?} is in use by namespace {:?}", &**quota, &**namespace)]
    InUse { quota: QuotaName, namespace: Namespace } => Invalid,
    #[error("namespace {:?} using non-existent quota {:?}", &**namespace, &**quota)]
    Missing { quota: QuotaName, namespace: Namespace } => Invalid,
    #[error("{0}")]
    Exceeded(QuotaExcess) => Invalid,
}}

impl Txn<'_> {
    fn put_quota(&mut self, mut quota: Quota) {
        let old = self.state.quota(&quota.spec.name);
        quota.spec.create_index = old.map_or(self.index, |old| old.spec.create_index);
        quota.spec.modify_index = self.index;
        self.put(Row::Quota(Arc::new(quota)));
    }

    fn delete_quotas(&mut self, names: Vec<QuotaName>) -> Result<(), QuotaRefusal> {
        for name in &names {
            self.state.quota(name).ok_or_else(|| QuotaRefusal::NotFound(name.clone()))?;
            if let Some(namespace) = self.state.quota_namespaces(name).next().cloned() {
                return Err(QuotaRefusal::InUse { quota: name.clone(), namespace });
            }
        }
        names.into_iter().for_each(|name| self.remove(Key::Quota(name)));
        Ok(())
    }
}
