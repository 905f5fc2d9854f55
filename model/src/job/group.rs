//! A task group, and the small blocks inside it.

use std::collections::BTreeMap;

use super::{
    Affinity, Constraint, Disconnect, MigrateStrategy, Network, ReschedulePolicy, RestartPolicy,
    Service, Spread, Task, TaskSecret, TaskVault, UpdateStrategy,
};
use crate::schema::Preset::{EmptyBlock, Number, True, Word};
use crate::schema::{AMOUNT, Block, Schema, blocks, closed_blocks};
use crate::{DEFAULT_CLUSTER, Extra, GroupName, Index, Span};

blocks! {
    pub struct TaskGroup {
        name: GroupName as "Name", label, null, always, no_diff;
        count: u32 as "Count", hcl("count"), always, optional;
        constraints: Vec<Constraint> as "Constraints", hcl("constraint"), always, item("Constraint");
        affinities: Vec<Affinity> as "Affinities", hcl("affinity"), always, item("Affinity");
        spreads: Vec<Spread> as "Spreads", hcl("spread"), always, item("Spread");
        tasks: Vec<Task> as "Tasks", hcl("task"), always, no_diff;
        networks: Vec<Network> as "Networks", hcl("network"), always, item("Network");
        services: Vec<Service> as "Services", hcl("service"), always, item("Service");
        volumes: BTreeMap<String, VolumeRequest> as "Volumes", hcl("volume"), always, item("Volume");
        ephemeral_disk: EphemeralDisk as "EphemeralDisk", hcl("ephemeral_disk"), always,
            or(EmptyBlock);
        restart_policy: RestartPolicy as "RestartPolicy", hcl("restart"), always;
        reschedule_policy: Option<ReschedulePolicy> as "ReschedulePolicy", hcl("reschedule"), always;
        update: Option<UpdateStrategy> as "Update", hcl("update"), always;
        migrate: Option<MigrateStrategy> as "Migrate", hcl("migrate"), always;
        disconnect: Option<Disconnect> as "Disconnect", hcl("disconnect"), always;
        shutdown_delay: Option<Span> as "ShutdownDelay", hcl("shutdown_delay"), always;
        meta: BTreeMap<String, String> as "Meta", hcl("meta"), always;
        consul: Option<Box<ConsulOptions>> as "Consul", hcl("consul");
        /// This and the next two came before the `disconnect` block.
        max_client_disconnect: Span as "MaxClientDisconnect", hcl("max_client_disconnect"), null;
        prevent_reschedule_on_lost: bool as "PreventRescheduleOnLost",
            hcl("prevent_reschedule_on_lost"), null;
        scaling: Option<Box<ScalingSpec>> as "Scaling", hcl("scaling");
        stop_after_client_disconnect: Option<Span> as "StopAfterClientDisconnect",
            hcl("stop_after_client_disconnect"), zero_is_unset, null;
    } input {
        TaskVault as "Vault", hcl("vault"), shorthand;
        Vec<TaskSecret> as "Secrets", hcl("secret"), shorthand;
        Span as "MaxRunDuration", hcl("max_run_duration"), omitted;
    }

    pub struct VolumeRequest {
        kind: String as "Type", hcl("type"), always;
        source: String as "Source", hcl("source"), always;
        read_only: bool as "ReadOnly", hcl("read_only"), always;
        per_alloc: bool as "PerAlloc", hcl("per_alloc"), always;
        access_mode: String as "AccessMode", hcl("access_mode");
        attachment_mode: String as "AttachmentMode", hcl("attachment_mode");
        mount_options: Option<MountOptions> as "MountOptions", hcl("mount_options");
        name: String as "Name", label, diff_key;
        sticky: bool as "Sticky", hcl("sticky");
    }

    pub struct MountOptions {
        fs_type: String as "FSType", hcl("fs_type");
        mount_flags: Vec<String> as "MountFlags", hcl("mount_flags");
    }

    /// The `consul` block of a group or a task.
    pub struct ConsulOptions {
        cluster: String as "Cluster", hcl("cluster"), bounded, or(Word(DEFAULT_CLUSTER));
        namespace: String as "Namespace", hcl("namespace");
        partition: String as "Partition", hcl("partition"), bounded;
    }

    /// The `scaling` block of a group or a task.
    pub struct ScalingSpec {
        enabled: Option<bool> as "Enabled", hcl("enabled"), or(True);
        max: Option<i64> as "Max", hcl("max");
        min: Option<i64> as "Min", hcl("min");
        policy: Extra as "Policy", hcl("policy");
        /// The names of the blocks around it.
        target: BTreeMap<String, String> as "Target", api, dropped, no_diff;
        kind: String as "Type", hcl("type"), or(Word("horizontal")), diff_key;
    } input {
        String as "ID", api, dropped;
        String as "Namespace", api, dropped;
        Index as "CreateIndex", api_checked, dropped;
        Index as "ModifyIndex", api_checked, dropped;
    }
}

closed_blocks! {
    #[derive(Copy)]
    pub struct EphemeralDisk {
        size_mb: i64 as "SizeMB", hcl("size"), kind(AMOUNT), optional, or(Number(300));
        sticky: bool as "Sticky", hcl("sticky"), null;
        migrate: bool as "Migrate", hcl("migrate"), null;
    }
}

impl ScalingSpec {
    /// In a task, the block's label gives its type.
    pub const IN_TASK: Schema =
        Schema { name: "ScalingSpec in a task", labelled_by: Some("Type"), ..Self::SCHEMA };
}

impl TaskGroup {
    /// Whether a deployment updates it, a few allocations at a time.
    pub fn rolls(&self) -> bool {
        self.update.is_some_and(|update| update.max_parallel > 0)
    }

    /// Whether each slot has volumes of its own.
    pub fn has_data_by_slot(&self) -> bool {
        self.volumes.values().any(|volume| volume.sticky || volume.per_alloc)
    }

    /// Its `consul` block, unless that holds only defaults.
    pub fn custom_consul(&self) -> Option<&ConsulOptions> {
        self.consul.as_deref().filter(|ConsulOptions { cluster, namespace, partition, extra }| {
            let is_default_cluster = matches!(&**cluster, "" | DEFAULT_CLUSTER);
            !(is_default_cluster
                && namespace.is_empty()
                && partition.is_empty()
                && extra.is_empty())
        })
    }

    /// How long a client lets one of its allocations run.
    pub fn max_run_duration(&self) -> Option<Span> {
        self.extra.get("MaxRunDuration")?.as_i64().map(Span)
    }

    /// Its own services, and then its tasks'.
    pub fn all_services(&self) -> impl Iterator<Item = &Service> {
        self.services.iter().chain(self.tasks.iter().flat_map(|task| &task.services))
    }
}
