//! The arguments and replies of each method, under Nomad's names.

pub mod acl;
pub mod alloc;
pub mod browse;
pub mod client;
pub mod cluster;
pub mod csi_client;
pub mod csi_plugin;
pub mod csi_volume;
pub mod deployment;
pub mod eval;
pub mod event;
pub mod host_volume;
pub mod identity;
pub mod job;
pub mod keyring;
pub mod login;
pub mod namespace;
pub mod node;
pub mod operator;
pub mod pool;
pub mod quota;
pub mod rebalance;
pub mod run;
pub mod scaling;
pub mod search;
pub mod service;
pub mod status;
pub mod statuses;
pub mod task_api;
pub mod variable;
pub mod version;
pub mod visitor;

/// Binds argument types to their names, kinds and replies.
macro_rules! methods {
    ($($kind:ident $name:literal: $args:ident => $reply:ty;)*) => {
        /// This module's methods. Whoever answers them matches on it, so that none is forgotten.
        pub enum MethodName { $($args),* }

        $(impl $crate::Method for $args {
            const NAME: &'static str = $name;
            const KIND: $crate::Kind = $crate::Kind::$kind;
            type Reply = $reply;
        })*
    };
}

/// Declares messages: every field is public, optional, and in PascalCase unless it is renamed.
macro_rules! messages {
    ($($(#[$doc:meta])* $name:ident { $($(#[$attr:meta])* $field:ident: $type:ty),* $(,)? })*) => {$(
        $(#[$doc])*
        #[derive(Clone, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
        #[serde(default, rename_all = "PascalCase")]
        pub struct $name { $($(#[$attr])* pub $field: $type),* }
    )*};
}

use {messages, methods};
