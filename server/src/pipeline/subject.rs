//! What a call is about. This decides in which namespace, or on which node, the caller needs rights.

use std::sync::Arc;

use drover_model::{Namespace, NodeId};
use drover_storage::State;
use serde_json::Value;

/// An ID or a name among a method's arguments. The resource that owns the type implements this.
pub trait Subject: Send + Sync {
    fn scope<'a>(&'a self, state: &'a State) -> Scope<'a>;

    /// How the audit log shows it.
    fn label(&self, state: &State) -> Value;

    /// The node that it belongs to, if any. A node may change only what is its own.
    fn owner(&self, _: &State, _requested: &Namespace) -> Option<NodeId> {
        None
    }
}

/// Where the caller needs rights in order to act on a subject.
pub enum Scope<'a> {
    /// In the request's namespace. This is wrong for an object that is found by its ID alone.
    Request,
    /// In the object's own namespace, which is `None` if the object does not exist.
    Own(Option<&'a Namespace>),
    /// In the node pool of this name, or in the request's namespace if the method needs no pool.
    Named(&'a str),
}

pub type Subjects = Vec<Arc<dyn Subject>>;

/// Drops consecutive repeats.
pub fn subjects<S: Subject + PartialEq + 'static>(keys: impl IntoIterator<Item = S>) -> Subjects {
    let mut keys = Vec::from_iter(keys);
    keys.dedup();
    keys.into_iter().map(|key| Arc::new(key) as _).collect()
}

/// Implements [`Subject`] for a key, from its kind in the audit log, its scope and any owner.
macro_rules! subject {
    ($key:ty, $kind:literal, |$id:pat_param, $state:pat_param| $scope:expr $(, $owner:item)?) => {
        impl $crate::pipeline::Subject for $key {
            fn scope<'a>(&'a self, $state: &'a drover_storage::State) -> Scope<'a> {
                let $id = self;
                $scope
            }

            fn label(&self, _: &drover_storage::State) -> serde_json::Value {
                serde_json::json!({ $kind: self })
            }

            $($owner)?
        }
    };
}

pub(crate) use subject;

subject!(String, "Name", |name, _| Scope::Named(name));
