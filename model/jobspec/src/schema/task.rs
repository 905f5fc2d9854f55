//! The blocks of a task.

use super::Kind::{Bool, Config, Duration, Fixed, Label, Many, One, Text};
use super::job::{AFFINITY, CONSTRAINT, CONSUL, NETWORK, RESTART};
use super::service::SERVICE;
use super::{COUNT, Field, INT, Json, Schema, TEXT_MAP, TEXTS, finish};

blocks! {
    TASK {
        _ Name: Label = "", driver Driver: Text = "", user User: Text = "", kind Kind: Text = "",
        leader Leader: Bool = false, kill_timeout KillTimeout: Duration,
        kill_signal KillSignal: Text = "", shutdown_delay ShutdownDelay: Duration = 0,
        config Config: Config, env Env: TEXT_MAP, meta Meta: TEXT_MAP,
        constraint Constraints: Many(CONSTRAINT), affinity Affinities: Many(AFFINITY),
        resources Resources: One(RESOURCES), restart RestartPolicy: One(RESTART),
        lifecycle Lifecycle: One(LIFECYCLE), logs LogConfig: One(LOGS),
        service Services: Many(SERVICE), artifact Artifacts: Many(ARTIFACT),
        template Templates: Many(TEMPLATE), volume_mount VolumeMounts: Many(VOLUME_MOUNT),
        vault Vault: One(VAULT), consul Consul: One(CONSUL), secret Secrets: Many(SECRET),
        identity Identities: Many(IDENTITY), _ Identity: One(IDENTITY),
        dispatch_payload DispatchPayload: One(DISPATCH_PAYLOAD), action Actions: Many(ACTION),
        scaling ScalingPolicies: Many(TASK_SCALING), schedule Schedule: One(SCHEDULE),
        csi_plugin CSIPluginConfig: One(CSI_PLUGIN) = absent,
    } => finish::task;

    RESOURCES {
        cpu CPU: INT, cores Cores: INT, memory MemoryMB: INT, memory_max MemoryMaxMB: INT,
        disk DiskMB: INT, secrets SecretsMB: INT, iops IOPS: INT, network Networks: Many(NETWORK),
        device Devices: Many(DEVICE), numa NUMA: One(NUMA),
    };
    DEVICE {
        _ Name: Label = "", count Count: COUNT, constraint Constraints: Many(CONSTRAINT),
        affinity Affinities: Many(AFFINITY),
    };
    NUMA { affinity Affinity: Text = "", devices Devices: TEXTS };

    LIFECYCLE { hook Hook: Text = "", sidecar Sidecar: Bool = false }
        => |lifecycle| finish::require(lifecycle, "Hook", "hook");
    LOGS {
        max_files MaxFiles: INT, max_file_size MaxFileSizeMB: INT, enabled Enabled: Bool,
        disabled Disabled: Bool,
    };
    DISPATCH_PAYLOAD { file File: Text = "" };
    ACTION { _ Name: Label = "", command Command: Text = "", args Args: TEXTS }
        => |action| finish::require(action, "Command", "command");

    ARTIFACT {
        source GetterSource: Text, destination RelativeDest: Text, mode GetterMode: Text,
        insecure GetterInsecure: Bool, chown Chown: Bool = false, options GetterOptions: TEXT_MAP,
        headers GetterHeaders: TEXT_MAP,
    };

    TEMPLATE {
        source SourcePath: Text, destination DestPath: Text, data EmbeddedTmpl: Text,
        change_mode ChangeMode: Text, change_signal ChangeSignal: Text, once Once: Bool,
        splay Splay: Duration, perms Perms: Text, uid Uid: INT, gid Gid: INT, env Envvars: Bool,
        left_delimiter LeftDelim: Text, right_delimiter RightDelim: Text,
        vault_grace VaultGrace: Duration, error_on_missing_key ErrMissingKey: Bool,
        change_script ChangeScript: One(CHANGE_SCRIPT), wait Wait: One(WAIT),
    } => finish::template;
    CHANGE_SCRIPT {
        command Command: Text, args Args: TEXTS, timeout Timeout: Duration,
        fail_on_error FailOnError: Bool,
    } => finish::change_script;
    WAIT { min Min: Duration, max Max: Duration };

    VOLUME_MOUNT {
        volume Volume: Text, destination Destination: Text, read_only ReadOnly: Bool,
        propagation_mode PropagationMode: Text, selinux_label SELinuxLabel: Text,
    };
    CSI_PLUGIN {
        id ID: Text = "", type Type: Text = "", mount_dir MountDir: Text = "",
        stage_publish_base_dir StagePublishBaseDir: Text = "",
        health_timeout HealthTimeout: Duration = 0,
    };

    VAULT {
        policies Policies: TEXTS, role Role: Text = "", namespace Namespace: Text,
        cluster Cluster: Text = "", env Env: Bool, disable_file DisableFile: Bool,
        change_mode ChangeMode: Text, change_signal ChangeSignal: Text,
        allow_token_expiration AllowTokenExpiration: Bool,
    } => finish::vault;
    SECRET {
        _ Name: Label = "", provider Provider: Text = "", path Path: Text = "",
        config Config: Config, env Env: TEXT_MAP,
    };
    IDENTITY {
        name Name: Text = "", aud Audience: TEXTS, change_mode ChangeMode: Text = "",
        change_signal ChangeSignal: Text = "", env Env: Bool = false, file File: Bool = false,
        filepath Filepath: Text = "", service_name ServiceName: Text = "", ttl TTL: Duration = 0,
    };

    TASK_SCALING {
        _ Type: Label = "", min Min: INT, max Max: INT, enabled Enabled: Bool,
        policy Policy: Config, _ ID: Fixed = "", _ Namespace: Fixed = "", _ Target: Fixed,
        _ CreateIndex: COUNT = 0, _ ModifyIndex: COUNT = 0,
    } => finish::task_scaling;
    SCHEDULE { cron Cron: One(CRON) };
    CRON { start Start: Text = "", end End: Text = "", timezone Timezone: Text = "" };
}
