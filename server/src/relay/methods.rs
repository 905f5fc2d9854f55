//! The methods that a node answers.

use drover_model::Access::{Read, Write};
use drover_model::Capability::*;
use drover_model::Permission::{self, Agent, AllOf, Namespace, Node};

pub struct NodeMethod {
    /// As a server is asked it.
    pub name: &'static str,
    pub permission: Permission,
}

impl NodeMethod {
    /// As the node is asked it.
    pub(super) fn name_on_node(&self) -> String {
        self.name.replacen("ClientAllocations.", "Allocations.", 1)
    }

    /// Whether the arguments name an allocation, and not the node itself.
    pub(super) fn is_about_an_alloc(&self) -> bool {
        matches!(self.permission, Namespace(_))
    }

    pub(super) fn writes(&self) -> bool {
        !matches!(
            self.permission,
            Namespace(ReadJob | ReadFs | ReadLogs) | Node(Read) | Agent(Read)
        )
    }
}

macro_rules! node_methods {
    ($list:ident { $($constant:ident = $name:literal: $permission:expr;)* }) => {
        $(pub const $constant: &NodeMethod = &NodeMethod { name: $name, permission: $permission };)*
        const $list: &[&NodeMethod] = &[$($constant),*];
    };
}

node_methods!(PLAIN {
    LIST_FILES = "FileSystem.List": Namespace(ReadFs);
    STAT_FILE = "FileSystem.Stat": Namespace(ReadFs);
    ALLOC_STATS = "ClientAllocations.Stats": Namespace(ReadJob);
    CHECKS = "ClientAllocations.Checks": Namespace(ReadJob);
    RESTART = "ClientAllocations.Restart": Namespace(AllocLifecycle);
    SIGNAL = "ClientAllocations.Signal": Namespace(AllocLifecycle);
    COLLECT_ALLOC = "ClientAllocations.GarbageCollect": Namespace(CollectAlloc);
    COLLECT_ALL = "ClientAllocations.GarbageCollectAll": Node(Write);
    HOST_STATS = "ClientStats.Stats": Node(Read);
    READ_META = "NodeMeta.Read": Node(Read);
    APPLY_META = "NodeMeta.Apply": Node(Write);
    READ_IDENTITY = "NodeIdentity.Get": Node(Read);
    RENEW_IDENTITY = "NodeIdentity.Renew": Node(Write);
});

node_methods!(STREAMING {
    LOGS = "FileSystem.Logs": Namespace(ReadLogs);
    STREAM_FILE = "FileSystem.Stream": Namespace(ReadFs);
    EXEC = "Allocations.Exec": Namespace(AllocExec);
    MONITOR = "Agent.Monitor": Agent(Read);
});

pub(super) const EXEC_ON_THE_HOST: Permission =
    AllOf(&[Namespace(AllocExec), Namespace(AllocNodeExec)]);

pub fn plain_method(name: &str) -> Option<&'static NodeMethod> {
    PLAIN.iter().copied().find(|method| method.name == name)
}

pub fn plain_names() -> impl Iterator<Item = &'static str> {
    PLAIN.iter().map(|method| method.name)
}

pub fn streaming_method(name: &str) -> Option<&'static NodeMethod> {
    STREAMING.iter().copied().find(|method| method.name == name)
}

#[cfg(test)]
pub fn all() -> impl Iterator<Item = String> {
    let plain = PLAIN.iter().map(|method| format!("RPC {}", method.name));
    plain.chain(STREAMING.iter().map(|method| format!("STREAM {}", method.name)))
}
