//! A task, and the small blocks inside it.

use std::collections::BTreeMap;

use super::{
    Affinity, Constraint, ConsulOptions, DispatchPayload, RestartPolicy, ScalingSpec, Service,
    TaskArtifact, TaskNetwork, TaskSecret, TaskTemplate, TaskVault, WorkloadIdentity,
};
use crate::keyword::keywords;
use crate::schema::Preset::{EmptyBlock, Number, Seconds, Word};
use crate::schema::{AMOUNT, COUNT, Kind, blocks, closed_blocks};
use crate::{Extra, Span};

keywords! {
    Hook "invalid lifecycle hook:" {
        Prestart = "prestart",
        Poststart = "poststart",
        Poststop = "poststop",
    }

    /// What happens to a task when one of its templates, identities or tokens changes.
    ChangeMode "invalid change_mode:" {
        Noop = "noop",
        Restart = "restart",
        Signal = "signal",
        Script = "script",
    }
}

blocks! {
    pub struct Task {
        name: String as "Name", label, always, bounded, no_diff;
        driver: String as "Driver", hcl("driver"), always;
        user: String as "User", hcl("user"), always;
        /// The driver's settings, which only the client can check.
        config: Extra as "Config", hcl("config"), always;
        env: BTreeMap<String, String> as "Env", hcl("env"), always;
        meta: BTreeMap<String, String> as "Meta", hcl("meta"), always;
        constraints: Vec<Constraint> as "Constraints", hcl("constraint"), always, item("Constraint");
        affinities: Vec<Affinity> as "Affinities", hcl("affinity"), always, item("Affinity");
        services: Vec<Service> as "Services", hcl("service"), always, item("Service");
        resources: Resources as "Resources", hcl("resources"), always, or(EmptyBlock);
        restart_policy: RestartPolicy as "RestartPolicy", hcl("restart"), always;
        lifecycle: Option<Lifecycle> as "Lifecycle", hcl("lifecycle"), always;
        leader: bool as "Leader", hcl("leader"), always;
        kill_signal: String as "KillSignal", hcl("kill_signal"), always;
        kill_timeout: Span as "KillTimeout", hcl("kill_timeout"), always, optional, or(Seconds(5));
        shutdown_delay: Span as "ShutdownDelay", hcl("shutdown_delay"), always;
        /// Never optional: a stock client panics without it.
        log_config: LogConfig as "LogConfig", hcl("logs"), always, or(EmptyBlock);
        actions: Vec<TaskAction> as "Actions", hcl("action"), item("Action");
        artifacts: Vec<TaskArtifact> as "Artifacts", hcl("artifact"), item("Artifact");
        csi_plugin: Option<Box<CsiPlugin>> as "CSIPluginConfig", hcl("csi_plugin"), omitted;
        consul: Option<Box<ConsulOptions>> as "Consul", hcl("consul");
        dispatch_payload: Option<DispatchPayload> as "DispatchPayload", hcl("dispatch_payload");
        /// The named ones.
        identities: Vec<WorkloadIdentity> as "Identities", hcl("identity"), item("Identity");
        /// Every admitted task has one, whether or not the task is shown it.
        default_identity: Option<WorkloadIdentity> as "Identity", api_checked, or(EmptyBlock);
        /// Its role in Consul's service mesh.
        kind: String as "Kind", hcl("kind");
        scaling_policies: Vec<ScalingSpec> as "ScalingPolicies", hcl("scaling"), item("Scaling"),
            kind(Kind::List(&Kind::Block(&ScalingSpec::IN_TASK)));
        schedule: Option<Box<TaskSchedule>> as "Schedule", hcl("schedule");
        secrets: Vec<TaskSecret> as "Secrets", hcl("secret"), item("Secret");
        templates: Vec<TaskTemplate> as "Templates", hcl("template"), item("Template");
        vault: Option<Box<TaskVault>> as "Vault", hcl("vault");
        volume_mounts: Vec<VolumeMount> as "VolumeMounts", hcl("volume_mount"), item("VolumeMount");
    }

    pub struct Resources {
        cpu_mhz: i64 as "CPU", hcl("cpu"), always, kind(AMOUNT), optional;
        /// Whole cores, in place of `cpu_mhz`.
        cores: u16 as "Cores", hcl("cores"), null, always;
        memory_mb: i64 as "MemoryMB", hcl("memory"), always, kind(AMOUNT), optional, or(Number(300));
        memory_max_mb: i64 as "MemoryMaxMB", hcl("memory_max"), null, always, kind(AMOUNT);
        devices: Vec<DeviceRequest> as "Devices", hcl("device"), item("Device");
        iops: i64 as "IOPS", hcl("iops"), null;
        numa: Option<Box<Numa>> as "NUMA", hcl("numa");
        networks: Vec<TaskNetwork> as "Networks", hcl("network"), item("Network");
        /// The size of the secrets directory, if the task sets one. It is memory beside `memory_mb`.
        secrets_mb: i64 as "SecretsMB", hcl("secrets"), null, kind(COUNT);
    } input {
        i64 as "DiskMB", hcl("disk"), null, dropped;
    }

    pub struct Numa {
        affinity: String as "Affinity", hcl("affinity"), or(Word("none"));
        devices: Vec<String> as "Devices", hcl("devices");
    }

    pub struct TaskAction {
        args: Vec<String> as "Args", hcl("args");
        command: String as "Command", hcl("command");
        name: String as "Name", label, bounded, diff_key;
    }

    pub struct VolumeMount {
        destination: String as "Destination", hcl("destination"), null, diff_key;
        propagation_mode: String as "PropagationMode", hcl("propagation_mode"), null,
            or(Word("private"));
        read_only: bool as "ReadOnly", hcl("read_only"), null;
        selinux_label: String as "SELinuxLabel", hcl("selinux_label"), null;
        volume: String as "Volume", hcl("volume"), null;
    }

    pub struct CsiPlugin {
        health_timeout: Span as "HealthTimeout", hcl("health_timeout"), or(Seconds(30));
        id: String as "ID", hcl("id");
        mount_dir: String as "MountDir", hcl("mount_dir"), or(Word("/csi"));
        stage_publish_base_dir: String as "StagePublishBaseDir", hcl("stage_publish_base_dir"),
            or(Word("/local/csi"));
        kind: String as "Type", hcl("type");
    }

    pub struct TaskSchedule {
        cron: Option<TaskScheduleCron> as "Cron", hcl("cron");
    }

    pub struct TaskScheduleCron {
        end: String as "End", hcl("end");
        start: String as "Start", hcl("start");
        timezone: String as "Timezone", hcl("timezone");
    }
}

closed_blocks! {
    pub struct DeviceRequest {
        /// `type`, `vendor/type` or `vendor/type/model`.
        name: String as "Name", label, bounded, diff_key;
        count: u32 as "Count", hcl("count"), file_range(0, i64::MAX), optional, or(Number(1));
        constraints: Vec<Constraint> as "Constraints", hcl("constraint"), item("Constraint");
        affinities: Vec<Affinity> as "Affinities", hcl("affinity"), item("Affinity");
    }

    #[derive(Copy)]
    pub struct Lifecycle {
        hook: Hook as "Hook", hcl("hook");
        sidecar: bool as "Sidecar", hcl("sidecar");
    }

    #[derive(Copy)]
    pub struct LogConfig {
        max_files: u32 as "MaxFiles", hcl("max_files"), optional, or(Number(10));
        max_file_size_mb: u32 as "MaxFileSizeMB", hcl("max_file_size"), optional, or(Number(10));
        disabled: bool as "Disabled", hcl("disabled"), null;
    } input {
        bool as "Enabled", hcl("enabled"), null, file_only;
    }
}
