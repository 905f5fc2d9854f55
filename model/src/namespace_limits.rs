//! Which jobs a namespace admits: their drivers, network modes, node pool and priority.

use serde::{Deserialize, Serialize};

use crate::job::PRIORITIES;
use crate::{
    ALL_NODE_POOLS, DEFAULT_NODE_POOL, Job, Namespace, NamespaceInfo, NodePool, wildcard_match,
};

/// The `meta` key with a namespace's highest priority. Nomad's tools would drop a field of its own.
pub const MAX_PRIORITY_META: &str = "drover_max_priority";
const MAX_LISTED: usize = 256;
const MAX_ENTRY_BYTES: usize = 128;

/// An empty list of what is enabled enables everything.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct NamespaceCapabilities {
    pub enabled_task_drivers: Vec<String>,
    pub disabled_task_drivers: Vec<String>,
    pub enabled_network_modes: Vec<String>,
    pub disabled_network_modes: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct NodePoolConfig {
    /// The pool of a job that names none.
    pub default: String,
    /// Patterns. `None` allows every pool, and an empty list only the default one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub allowed: Option<Vec<String>>,
    pub denied: Vec<String>,
}

/// What a namespace does not admit. The text starts as Nomad's does, and then names the limit.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[error("used {what} is not allowed in namespace {:?}, by its {limit}", &**namespace)]
pub struct LimitBreach {
    what: String,
    namespace: Namespace,
    limit: String,
}

impl NamespaceCapabilities {
    pub fn is_unset(&self) -> bool {
        *self == Self::default()
    }

    /// Each list under its key in a namespace's file: for drivers and then for network modes, what
    /// is enabled and what is disabled.
    pub fn lists(&self) -> [[(&'static str, &[String]); 2]; 2] {
        [
            [
                ("enabled_task_drivers", &self.enabled_task_drivers[..]),
                ("disabled_task_drivers", &self.disabled_task_drivers[..]),
            ],
            [
                ("enabled_network_modes", &self.enabled_network_modes[..]),
                ("disabled_network_modes", &self.disabled_network_modes[..]),
            ],
        ]
    }
}

impl NodePoolConfig {
    pub fn is_unset(&self) -> bool {
        *self == Self::default()
    }

    pub fn default_pool(&self) -> &str {
        if self.default.is_empty() { DEFAULT_NODE_POOL } else { &self.default }
    }

    /// The list that keeps jobs out of `pool`, if one does. `all` reaches every pool, present or
    /// future, so any denial covers it, and a pattern that just happens to match does not allow it.
    fn barred_by(&self, pool: &str) -> Option<(&'static str, &[String])> {
        let is_all = pool == ALL_NODE_POOLS;
        let allows = |pattern: &String| match is_all {
            true => pattern == pool || pattern == "*",
            false => wildcard_match(pattern, pool),
        };
        if self.denied.iter().any(|pattern| is_all || wildcard_match(pattern, pool)) {
            return Some(("denied", &self.denied[..]));
        }
        let allowed = self.allowed.as_deref().filter(|_| pool != self.default_pool())?;
        (!allowed.iter().any(allows)).then_some(("allowed", allowed))
    }
}

impl NamespaceInfo {
    /// Whether it sets anything that Drover 0.1 would not enforce.
    pub fn has_limits(&self) -> bool {
        !(self.quota.is_empty() && self.capabilities.is_unset() && self.node_pool_config.is_unset())
            || self.meta.contains_key(MAX_PRIORITY_META)
    }

    pub fn max_priority(&self) -> Option<i32> {
        self.meta.get(MAX_PRIORITY_META)?.parse().ok().filter(|it| PRIORITIES.contains(it))
    }

    pub(crate) fn check_limits(&self) -> Result<(), String> {
        let pools @ NodePoolConfig { default, allowed, denied } = &self.node_pool_config;
        let of_pools =
            [("allowed", allowed.as_deref().unwrap_or_default()), ("denied", &denied[..])];
        for (key, list) in self.capabilities.lists().into_iter().flatten().chain(of_pools) {
            let is_name = |entry: &String| (1..=MAX_ENTRY_BYTES).contains(&entry.len());
            if list.len() > MAX_LISTED || !list.iter().all(is_name) {
                return Err(format!(
                    "{key} may list up to {MAX_LISTED} names of 1 to {MAX_ENTRY_BYTES} bytes"
                ));
            }
        }
        NodePool::check_name(pools.default_pool())?;
        if allowed.is_some() && !denied.is_empty() {
            Err("node_pool_config cannot have both allowed and denied".to_owned())
        } else if !default.is_empty() && pools.barred_by(default).is_some() {
            Err(format!("node_pool_config denies its own default, {default:?}"))
        } else if self.meta.contains_key(MAX_PRIORITY_META) && self.max_priority().is_none() {
            let (low, high) = PRIORITIES.into_inner();
            Err(format!("meta.{MAX_PRIORITY_META} must be a whole number from {low} to {high}"))
        } else {
            Ok(())
        }
    }

    /// Gives the first limit that `job` breaks.
    pub fn admits(&self, job: &Job) -> Result<(), LimitBreach> {
        self.admits_priority(job.priority)?;
        self.admits_pool(&job.node_pool)?;
        let [drivers, modes] = self.capabilities.lists();
        let admits_mode = |kind, mode: &str| {
            self.enables(modes, kind, if mode.is_empty() { "host" } else { mode })
        };
        for group in &job.task_groups {
            for task in &group.tasks {
                self.enables(drivers, "task driver", &task.driver)?;
                let mut networks = task.resources.networks.iter();
                networks.try_for_each(|it| admits_mode("task network mode", &it.mode))?;
            }
            group.networks.iter().try_for_each(|it| admits_mode("group network mode", &it.mode))?;
        }
        Ok(())
    }

    pub fn admits_pool(&self, pool: &str) -> Result<(), LimitBreach> {
        let Some((key, list)) = self.node_pool_config.barred_by(pool) else { return Ok(()) };
        Err(self
            .breach(format!("node pool {pool:?}"), format!("node_pool_config.{key} = {list:?}")))
    }

    pub fn admits_priority(&self, priority: i32) -> Result<(), LimitBreach> {
        let Some(most) = self.max_priority().filter(|most| priority > *most) else { return Ok(()) };
        let limit = format!("meta.{MAX_PRIORITY_META} = {most}");
        Err(self.breach(format!("priority {priority}"), limit))
    }

    fn enables(
        &self,
        [enabled, disabled]: [(&str, &[String]); 2],
        kind: &str,
        name: &str,
    ) -> Result<(), LimitBreach> {
        let lists = |list: &[String]| list.iter().any(|entry| entry == name);
        let (key, list) = if lists(disabled.1) {
            disabled
        } else if enabled.1.is_empty() || lists(enabled.1) {
            return Ok(());
        } else {
            enabled
        };
        Err(self.breach(format!("{kind} {name:?}"), format!("capabilities.{key} = {list:?}")))
    }

    fn breach(&self, what: String, limit: String) -> LimitBreach {
        LimitBreach { what, namespace: self.name.clone(), limit }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::from_json;

    fn namespace(block: &str, settings: Value) -> NamespaceInfo {
        from_json(json!({"Name": "team", block: settings})).unwrap()
    }

    #[test]
    fn a_pool_is_admitted_by_the_lists_and_all_reaches_no_further_than_they_do() {
        for (config, admitted) in [
            (json!({}), "default gpu-1 arm all"),
            (json!({"Allowed": []}), "default"),
            (json!({"Default": "arm", "Allowed": ["gpu-*"]}), "gpu-1 arm"),
            (json!({"Allowed": ["a*"]}), "default arm"),
            (json!({"Allowed": ["all"]}), "default all"),
            (json!({"Allowed": ["*"]}), "default gpu-1 arm all"),
            (json!({"Denied": ["default"]}), "gpu-1 arm"),
            (json!({"Denied": ["later"]}), "default gpu-1 arm"),
        ] {
            let namespace = namespace("NodePoolConfiguration", config.clone());
            let admits = |pool: &&str| {
                namespace.admits(&Job { node_pool: (*pool).into(), ..Job::default() }).is_ok()
            };
            let pools = ["default", "gpu-1", "arm", "all"].into_iter().filter(admits);
            assert_eq!(Vec::from_iter(pools).join(" "), admitted, "{config}");
        }
    }

    #[test]
    fn a_refusal_names_what_is_used_and_the_limit() {
        let task = json!({"Driver": "exec", "Resources": {"Networks": [{"Mode": "bridge"}]}});
        let job = json!({"TaskGroups": [{"Tasks": [task], "Networks": [{}]}]});
        let job: Job = from_json(job).unwrap();
        let refusal = |settings| {
            let breach = namespace("Capabilities", settings).admits(&job).err();
            breach.map(|it| it.to_string().replace(r#" is not allowed in namespace "team","#, ""))
        };
        assert_eq!(refusal(json!({"EnabledTaskDrivers": ["exec"]})), None);
        for (settings, expected) in [
            (
                json!({"EnabledTaskDrivers": ["docker"]}),
                r#"used task driver "exec" by its capabilities.enabled_task_drivers = ["docker"]"#,
            ),
            (
                json!({"EnabledTaskDrivers": ["exec"], "DisabledTaskDrivers": ["exec"]}),
                r#"used task driver "exec" by its capabilities.disabled_task_drivers = ["exec"]"#,
            ),
            (
                json!({"DisabledNetworkModes": ["host"]}),
                r#"used group network mode "host" by its capabilities.disabled_network_modes = ["host"]"#,
            ),
            (
                json!({"EnabledNetworkModes": ["host"]}),
                r#"used task network mode "bridge" by its capabilities.enabled_network_modes = ["host"]"#,
            ),
        ] {
            assert_eq!(refusal(settings).unwrap(), expected);
        }
    }

    #[test]
    fn limits_that_cannot_hold_are_refused() {
        let pools = "NodePoolConfiguration";
        for (block, settings, problem) in [
            (pools, json!({"Allowed": [], "Denied": ["a"]}), "both"),
            (pools, json!({"Default": "all", "Denied": ["a"]}), "its own default"),
            (pools, json!({"Default": "a b"}), "invalid node pool"),
            ("Capabilities", json!({"EnabledTaskDrivers": [""]}), "enabled_task_drivers may list"),
            ("Meta", json!({MAX_PRIORITY_META: "high"}), "from 1 to 100"),
            ("Meta", json!({MAX_PRIORITY_META: "0"}), "from 1 to 100"),
        ] {
            let refusal = namespace(block, settings).validate().unwrap_err();
            assert!(refusal.contains(problem), "{refusal}");
        }
    }
}
