//! `ServiceRegistration.*`

use std::collections::BTreeSet;
use std::sync::Arc;

use drover_model::{AllocId, JobId, Namespace, ServiceId, ServiceName, ServiceRegistration};

use super::{messages, methods};
use crate::Empty;

methods! {
    Write "ServiceRegistration.Upsert": Upsert => Empty;
    Write "ServiceRegistration.DeleteByID": Delete => Empty;
    Read "ServiceRegistration.List": List => Listing;
    Read "ServiceRegistration.GetService": GetService => Instances;
    Read "Job.GetServiceRegistrations": OfJob => Instances;
    Read "Alloc.GetServiceRegistrations": OfAlloc => Instances;
}

messages! {
    Upsert { services: Vec<ServiceRegistration> }

    Delete { #[serde(rename = "ID")] id: ServiceId }

    List {}

    Listing { services: Vec<NamespaceServices> }

    NamespaceServices { namespace: Namespace, services: Vec<ServiceStub> }

    ServiceStub { service_name: ServiceName, tags: BTreeSet<String> }

    GetService {
        service_name: ServiceName,
        /// Drover's addition, for DNS: the name and the namespace may be in another case.
        #[serde(rename = "DroverAnyCase", skip_serializing_if = "std::ops::Not::not")]
        any_case: bool,
        /// `N|key` picks N instances, the same ones for the same key.
        choose: String,
        /// Includes the instances that are withheld.
        all: bool,
    }

    OfJob { #[serde(rename = "JobID")] job_id: JobId }

    OfAlloc { #[serde(rename = "AllocID")] alloc_id: AllocId }

    Instances { services: Vec<Arc<ServiceRegistration>> }
}
