//! The drivers that the built-in worker has, and the keys of their `config` blocks.

use serde_json::Value;

use crate::Task;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DriverKind {
    Docker,
    Exec,
    Podman,
    RawExec,
}

impl DriverKind {
    pub const ALL: [Self; 4] = [Self::Docker, Self::Exec, Self::Podman, Self::RawExec];

    pub fn name(self) -> &'static str {
        match self {
            Self::Docker => "docker",
            Self::Exec => "exec",
            Self::Podman => "podman",
            Self::RawExec => "raw_exec",
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| kind.name() == name)
    }

    pub fn runs_images(self) -> bool {
        matches!(self, Self::Docker | Self::Podman)
    }

    /// The keys that the built-in worker honours.
    fn honoured(self) -> impl Iterator<Item = &'static str> {
        let keys = match self {
            Self::Docker => {
                "args auth auth_soft_fail cap_add cap_drop command cpu_cfs_period cpu_hard_limit
                 devices dns_options dns_search_domains dns_servers entrypoint extra_hosts
                 force_pull group_add healthchecks hostname image image_pull_timeout init ipc_mode
                 labels logging memory_hard_limit mount mounts network_mode oom_score_adj pid_mode
                 pids_limit port_map ports privileged readonly_rootfs security_opt shm_size sysctl
                 ulimit uts_mode volumes work_dir"
            }
            Self::Podman => {
                "args auth auth_soft_fail cap_add cap_drop command cpu_cfs_period cpu_hard_limit
                 devices dns entrypoint extra_hosts force_pull hostname image image_pull_timeout
                 init labels logging network_mode pids_limit port_map ports privileged
                 readonly_rootfs security_opt shm_size sysctl tmpfs ulimit volumes working_dir"
            }
            Self::Exec => "args cap_add cap_drop command ipc_mode pid_mode work_dir",
            Self::RawExec => "args command oom_score_adj work_dir",
        };
        keys.split_whitespace()
    }

    /// Every key that a stock client's driver knows.
    pub fn keys(self) -> impl Iterator<Item = &'static str> {
        let others = match self {
            Self::Docker => {
                "advertise_ipv6_address cgroupns container_exists_attempts cpuset_cpus interactive
                 ipv4_address ipv6_address isolation load mac_address network_aliases runtime
                 storage_opt tty userns_mode volume_driver"
            }
            Self::Podman => {
                "apparmor_profile arch init_path ipc_mode ipv4_address ipv6_address
                 memory_reservation memory_swap memory_swappiness os selinux_opts socket static_ips
                 static_mac tty userns variant"
            }
            Self::Exec => "",
            Self::RawExec => "cgroup_v1_override cgroup_v2_override denied_envvars",
        };
        self.honoured().chain(others.split_whitespace())
    }
}

impl Task {
    pub fn driver_kind(&self) -> Option<DriverKind> {
        DriverKind::named(&self.driver)
    }

    /// Whether the built-in worker gives it a root directory of its own.
    pub fn is_contained(&self) -> bool {
        self.driver_kind().is_some_and(|kind| kind != DriverKind::RawExec)
    }

    /// Describes the first setting in `config` that only a stock client can honour.
    pub fn setting_for_stock_clients(&self) -> Option<String> {
        let kind = self.driver_kind()?;
        let mut given = self.config.iter().filter(|(_, value)| !is_unset(value));
        given.find_map(|(key, value)| {
            let setting = || format!("the {} setting {key:?}", kind.name());
            if !kind.honoured().any(|known| known == key) {
                return Some(setting());
            }
            let value = value_for_stock_clients(key, value)?;
            Some(format!("{} with {value:.80?}", setting()))
        })
    }
}

fn is_unset(value: &Value) -> bool {
    match value {
        Value::Null | Value::Bool(false) => true,
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        _ => false,
    }
}

/// A value that has yet to be interpolated passes, and the worker checks what it becomes.
fn value_for_stock_clients<'a>(key: &str, value: &'a Value) -> Option<&'a str> {
    let items = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
    let field = |name: &'static str| items.iter().filter_map(move |item| item[name].as_str());
    let mut texts = items.iter().filter_map(Value::as_str);
    let is_none_of = |known: &'static [&'static str]| {
        move |text: &&str| !text.is_empty() && !text.contains("${") && !known.contains(text)
    };
    let is_dockers_socket = |text: &&str| {
        text.split(':').next().is_some_and(|source| source.ends_with("/run/docker.sock"))
    };
    match key {
        "image" => {
            texts.find(|it| it.starts_with("oci-archive:") || it.starts_with("docker-archive:"))
        }
        "network_mode" => texts.find(is_none_of(&["bridge", "default", "host", "none"])),
        "pid_mode" | "ipc_mode" | "uts_mode" => texts.find(is_none_of(&["host", "private"])),
        "security_opt" => texts.find(is_none_of(&[
            "no-new-privileges",
            "no-new-privileges:true",
            "no-new-privileges=true",
        ])),
        "logging" => {
            field("type").chain(field("driver")).find(is_none_of(&["json-file", "local", "nomad"]))
        }
        "volumes" => texts.find(is_dockers_socket),
        "mount" | "mounts" => (items.iter().map(|it| it["type"].as_str().unwrap_or("volume")))
            .find(is_none_of(&["bind", "tmpfs"]))
            .or_else(|| field("source").find(is_dockers_socket)),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::from_json;

    #[test]
    fn what_needs_docker_itself_is_named() {
        for (config, expected) in [
            (json!({"image": "a", "tty": false, "network_mode": "${meta.mode}"}), None),
            (json!({"logging": [{"type": "json-file"}], "mount": [{"type": "bind"}]}), None),
            (json!({"load": "a.tar"}), Some(r#""load""#)),
            (json!({"network_mode": "mine"}), Some(r#""network_mode" with "mine""#)),
            (json!({"logging": [{"type": "syslog"}]}), Some(r#""logging" with "syslog""#)),
            (json!({"mount": [{"source": "a"}]}), Some(r#""mount" with "volume""#)),
            (
                json!({"volumes": ["a:/a", "/run/docker.sock:/s"]}),
                Some(r#""volumes" with "/run/docker.sock:/s""#),
            ),
        ] {
            let task: Task = from_json(json!({"Driver": "docker", "Config": config})).unwrap();
            let expected = expected.map(|it| format!("the docker setting {it}"));
            assert_eq!(task.setting_for_stock_clients(), expected);
        }
    }
}
