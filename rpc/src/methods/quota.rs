//! `Quota.*`

use drover_model::{QuotaName, QuotaSpec, QuotaUsage};

use super::{messages, methods};
use crate::Empty;

methods! {
    Write "Quota.UpsertQuotaSpecs": Upsert => Empty;
    Write "Quota.DeleteQuotaSpecs": Delete => Empty;
    Read "Quota.GetQuotaSpec": Get => OneQuota;
    Read "Quota.ListQuotaSpecs": List => Quotas;
    Read "Quota.GetQuotaUsage": GetUsage => OneUsage;
    Read "Quota.ListQuotaUsages": ListUsages => Usages;
}

messages! {
    Upsert { quotas: Vec<QuotaSpec> }

    Delete { names: Vec<QuotaName> }

    Get { name: QuotaName }

    OneQuota { quota: Option<QuotaSpec> }

    List {}

    Quotas { quotas: Vec<QuotaSpec> }

    GetUsage { name: QuotaName }

    OneUsage { usage: Option<QuotaUsage> }

    ListUsages {}

    Usages { usages: Vec<QuotaUsage> }
}
