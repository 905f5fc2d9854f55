//! The parts of a task and of a service that only a node acts on, and that the model passes through.

use std::collections::BTreeMap;

use drover_model::{Extra, Service, Span, Task, from_json};
use serde::Deserialize;
use serde::de::DeserializeOwned;

macro_rules! blocks {
    ($($(#[$doc:meta])* $name:ident { $($(#[$attr:meta])* $field:ident: $type:ty),* $(,)? })*) => {$(
        $(#[$doc])*
        #[derive(Clone, Debug, Default, PartialEq, Deserialize)]
        #[serde(default, rename_all = "PascalCase")]
        pub struct $name { $($(#[$attr])* pub $field: $type),* }
    )*};
}

blocks! {
    TaskBlocks {
        templates: Vec<TemplateBlock>,
        /// The default one, which every task has whether or not it is shown it.
        identity: Identity,
        identities: Vec<Identity>,
        dispatch_payload: DispatchPayload,
        actions: Vec<Action>,
    }

    TemplateBlock {
        source_path: String,
        #[serde(rename = "EmbeddedTmpl")] data: String,
        dest_path: String,
        change_mode: ChangeMode,
        change_signal: String,
        change_script: ChangeScript,
        once: bool,
        splay: Span,
        perms: String,
        uid: Option<i64>,
        gid: Option<i64>,
        left_delim: String,
        right_delim: String,
        #[serde(rename = "Envvars")] is_env: bool,
        wait: Wait,
        err_missing_key: bool,
    }

    ChangeScript { command: String, args: Vec<String>, timeout: Span, fail_on_error: bool }

    Wait { min: Span, max: Span }

    Identity {
        name: String,
        env: bool,
        file: bool,
        filepath: String,
        change_mode: ChangeMode,
        change_signal: String,
    }

    DispatchPayload { file: String }

    Action { name: String, command: String, args: Vec<String> }

    ServiceBlock {
        address: String,
        address_mode: String,
        tags: Vec<String>,
        canary_tags: Vec<String>,
        checks: Vec<CheckBlock>,
    }

    CheckBlock {
        name: String,
        #[serde(rename = "Type")] kind: String,
        task_name: String,
        port_label: String,
        address_mode: String,
        interval: Span,
        timeout: Span,
        protocol: String,
        method: String,
        path: String,
        header: BTreeMap<String, Vec<String>>,
        body: String,
        on_update: String,
        check_restart: CheckRestart,
    }

    /// A limit of zero never restarts.
    CheckRestart { limit: u32, grace: Span }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ChangeMode {
    #[default]
    #[serde(alias = "")]
    Noop,
    Restart,
    Signal,
    Script,
}

impl TaskBlocks {
    pub fn of(task: &Task) -> Result<Self, String> {
        read(&task.extra)
    }
}

impl Identity {
    pub fn is_shown(&self) -> bool {
        self.env || self.file
    }
}

impl ServiceBlock {
    pub fn of(service: &Service) -> Result<Self, String> {
        read(&service.extra)
    }
}

fn read<T: DeserializeOwned>(fields: &Extra) -> Result<T, String> {
    from_json(fields.clone().into()).map_err(|error| format!("cannot read the job: {error}"))
}
