//! The blocks of a job and of a group.

use super::Kind::{Bool, Config, Duration, Fixed, Keyed, Label, Many, One, Text};
use super::service::SERVICE;
use super::task::{TASK, VAULT};
use super::{COUNT, Field, INT, Json, PERCENT, Schema, TEXT_MAP, TEXTS, WEIGHT, finish};

blocks! {
    JOB {
        _ Label: Label = absent, id ID: Text, name Name: Text, region Region: Text,
        namespace Namespace: Text, type Type: Text, priority Priority: INT,
        all_at_once AllAtOnce: Bool, datacenters Datacenters: TEXTS, node_pool NodePool: Text,
        meta Meta: TEXT_MAP,
        constraint Constraints: Many(CONSTRAINT), affinity Affinities: Many(AFFINITY),
        spread Spreads: Many(SPREAD), group TaskGroups: Many(GROUP),
        task Tasks: Many(TASK) = absent,
        update Update: One(UPDATE), reschedule Reschedule: One(RESCHEDULE),
        migrate Migrate: One(MIGRATE), periodic Periodic: One(PERIODIC),
        parameterized ParameterizedJob: One(PARAMETERIZED),
        multiregion Multiregion: One(MULTIREGION), ui UI: One(UI), vault Vault: One(VAULT) = absent,
        _ Stop: Fixed, _ ParentID: Fixed, _ Dispatched: Fixed = false, _ Payload: Fixed,
        _ DispatchIdempotencyToken: Fixed, _ ConsulNamespace: Fixed, _ VaultNamespace: Fixed,
        _ NomadTokenID: Fixed, _ Status: Fixed, _ StatusDescription: Fixed, _ Stable: Fixed,
        _ Version: Fixed, _ VersionTag: Fixed, _ SubmitTime: Fixed, _ CreateIndex: Fixed,
        _ ModifyIndex: Fixed, _ JobModifyIndex: Fixed,
    } => finish::job;

    GROUP {
        _ Name: Label, count Count: INT, meta Meta: TEXT_MAP,
        shutdown_delay ShutdownDelay: Duration,
        stop_after_client_disconnect StopAfterClientDisconnect: Duration,
        max_client_disconnect MaxClientDisconnect: Duration,
        prevent_reschedule_on_lost PreventRescheduleOnLost: Bool,
        constraint Constraints: Many(CONSTRAINT), affinity Affinities: Many(AFFINITY),
        spread Spreads: Many(SPREAD), task Tasks: Many(TASK), volume Volumes: Keyed(VOLUME),
        network Networks: Many(NETWORK), service Services: Many(SERVICE),
        restart RestartPolicy: One(RESTART), reschedule ReschedulePolicy: One(RESCHEDULE),
        disconnect Disconnect: One(DISCONNECT), ephemeral_disk EphemeralDisk: One(EPHEMERAL_DISK),
        update Update: One(UPDATE), migrate Migrate: One(MIGRATE), consul Consul: One(CONSUL),
        scaling Scaling: One(GROUP_SCALING), vault Vault: One(VAULT) = absent,
    } => finish::group;

    CONSTRAINT {
        attribute LTarget: Text = "", value RTarget: Text = "", operator Operand: Text = "",
        distinct_hosts distinct_hosts: Bool = absent,
        distinct_property distinct_property: Text = absent,
        regexp regexp: Text = absent, version version: Text = absent, semver semver: Text = absent,
        set_contains set_contains: Text = absent,
        set_contains_all set_contains_all: Text = absent,
        set_contains_any set_contains_any: Text = absent,
    } => finish::comparison;

    AFFINITY {
        attribute LTarget: Text = "", value RTarget: Text = "", operator Operand: Text = "",
        weight Weight: WEIGHT,
        regexp regexp: Text = absent, version version: Text = absent, semver semver: Text = absent,
        set_contains set_contains: Text = absent,
        set_contains_all set_contains_all: Text = absent,
        set_contains_any set_contains_any: Text = absent,
    } => finish::comparison;

    SPREAD {
        attribute Attribute: Text = "", weight Weight: WEIGHT, target SpreadTarget: Many(TARGET),
    };
    TARGET { _ Value: Label = "", percent Percent: PERCENT = 0 };

    UPDATE {
        stagger Stagger: Duration, max_parallel MaxParallel: INT, health_check HealthCheck: Text,
        min_healthy_time MinHealthyTime: Duration, healthy_deadline HealthyDeadline: Duration,
        progress_deadline ProgressDeadline: Duration, canary Canary: INT,
        auto_revert AutoRevert: Bool, auto_promote AutoPromote: Bool,
    };
    MIGRATE {
        max_parallel MaxParallel: INT, health_check HealthCheck: Text,
        min_healthy_time MinHealthyTime: Duration, healthy_deadline HealthyDeadline: Duration,
    };
    RESCHEDULE {
        attempts Attempts: INT, interval Interval: Duration, delay Delay: Duration,
        delay_function DelayFunction: Text, max_delay MaxDelay: Duration, unlimited Unlimited: Bool,
    };
    RESTART {
        attempts Attempts: INT, interval Interval: Duration, delay Delay: Duration, mode Mode: Text,
        render_templates RenderTemplates: Bool,
    };
    DISCONNECT {
        lost_after LostAfter: Duration, stop_on_client_after StopOnClientAfter: Duration,
        replace Replace: Bool, reconcile Reconcile: Text,
    };

    PERIODIC {
        enabled Enabled: Bool, cron Spec: Text, crons Specs: TEXTS, _ SpecType: Fixed,
        prohibit_overlap ProhibitOverlap: Bool, time_zone TimeZone: Text,
    } => finish::periodic;
    PARAMETERIZED {
        payload Payload: Text = "", meta_required MetaRequired: TEXTS,
        meta_optional MetaOptional: TEXTS,
    };

    MULTIREGION { strategy Strategy: One(STRATEGY), region Regions: Many(REGION) };
    STRATEGY { max_parallel MaxParallel: INT, on_failure OnFailure: Text };
    REGION {
        _ Name: Label = "", count Count: INT, datacenters Datacenters: TEXTS,
        node_pool NodePool: Text = "", meta Meta: TEXT_MAP,
    };

    UI { description Description: Text = "", link Links: Many(LINK) };
    LINK { label Label: Text = "", url URL: Text = "" };

    CONSUL {
        namespace Namespace: Text = "", cluster Cluster: Text = "", partition Partition: Text = "",
    };

    EPHEMERAL_DISK { sticky Sticky: Bool, migrate Migrate: Bool, size SizeMB: INT };
    VOLUME {
        _ Name: Label = "", type Type: Text = "", source Source: Text = "",
        read_only ReadOnly: Bool = false, sticky Sticky: Bool = false,
        access_mode AccessMode: Text = "", attachment_mode AttachmentMode: Text = "",
        per_alloc PerAlloc: Bool = false, mount_options MountOptions: One(MOUNT_OPTIONS),
    };
    MOUNT_OPTIONS { fs_type FSType: Text = "", mount_flags MountFlags: TEXTS };

    NETWORK {
        mode Mode: Text = "", hostname Hostname: Text = "", device Device: Text = "",
        cidr CIDR: Text = "", ip IP: Text = "", mbits MBits: INT, dns DNS: One(DNS),
        cni CNI: One(CNI), port DynamicPorts: Many(PORT), reserved_ports ReservedPorts: Many(PORT),
    } => finish::network;
    PORT {
        _ Label: Label = "", static Value: INT = 0, to To: INT = 0,
        host_network HostNetwork: Text = "", ignore_collision IgnoreCollision: Bool = false,
    };
    DNS { servers Servers: TEXTS, searches Searches: TEXTS, options Options: TEXTS };
    CNI { args Args: TEXT_MAP };

    GROUP_SCALING {
        min Min: INT, max Max: INT, enabled Enabled: Bool, type Type: Text = "",
        policy Policy: Config, _ ID: Fixed = "", _ Namespace: Fixed = "", _ Target: Fixed,
        _ CreateIndex: COUNT = 0, _ ModifyIndex: COUNT = 0,
    } => finish::group_scaling;
}
