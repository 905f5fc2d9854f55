//! `Namespace.*`

use std::sync::Arc;

use drover_model::{Namespace, NamespaceInfo};

use super::{messages, methods};
use crate::Empty;

methods! {
    Write "Namespace.UpsertNamespaces": Upsert => Empty;
    Write "Namespace.DeleteNamespaces": Delete => Empty;
    Read "Namespace.GetNamespace": Get => OneNamespace;
    Read "Namespace.ListNamespaces": List => Namespaces;
}

messages! {
    Upsert { namespaces: Vec<NamespaceInfo> }

    Delete { namespaces: Vec<Namespace> }

    Get { name: Namespace }

    OneNamespace { namespace: Option<Arc<NamespaceInfo>> }

    List {}

    Namespaces { namespaces: Vec<Arc<NamespaceInfo>> }
}
