//! A service and its checks.

use std::collections::BTreeMap;

use super::WorkloadIdentity;
use super::connect::Connect;
use crate::keyword::keywords;
use crate::schema::Preset::{Number, Word};
use crate::schema::{COUNT, blocks};
use crate::{DEFAULT_CLUSTER, Span};

keywords! {
    ServiceProvider "Service provider must be \"consul\", or \"nomad\"; not" {
        Consul = "consul",
        Nomad = "nomad",
    }
}

blocks! {
    pub struct Service {
        name: String as "Name", hcl("name"), always, bounded, diff_key;
        provider: ServiceProvider as "Provider", hcl("provider"), always;
        port_label: String as "PortLabel", hcl("port"), always;
        address: String as "Address", hcl("address");
        address_mode: String as "AddressMode", hcl("address_mode"), or(Word("auto"));
        canary_meta: BTreeMap<String, String> as "CanaryMeta", hcl("canary_meta");
        canary_tags: Vec<String> as "CanaryTags", hcl("canary_tags");
        /// Admitting the job moves it into each check.
        check_restart: Option<Box<CheckRestart>> as "CheckRestart", hcl("check_restart");
        checks: Vec<ServiceCheck> as "Checks", hcl("check"), item("Check");
        cluster: String as "Cluster", hcl("cluster"), bounded, or(Word(DEFAULT_CLUSTER));
        connect: Option<Box<Connect>> as "Connect", hcl("connect");
        enable_tag_override: bool as "EnableTagOverride", hcl("enable_tag_override");
        identity: Option<Box<WorkloadIdentity>> as "Identity", hcl("identity");
        kind: String as "Kind", hcl("kind");
        meta: BTreeMap<String, String> as "Meta", hcl("meta");
        namespace: String as "Namespace";
        on_update: String as "OnUpdate", hcl("on_update"), bounded, or(Word("require_healthy"));
        tagged_addresses: BTreeMap<String, String> as "TaggedAddresses", hcl("tagged_addresses");
        tags: Vec<String> as "Tags", hcl("tags");
        task_name: String as "TaskName", hcl("task"), bounded;
        weights: Option<ServiceWeights> as "Weights", hcl("weights");
    }

    pub struct ServiceWeights {
        passing: i64 as "Passing", hcl("passing"), kind(COUNT), or(Number(1));
        warning: i64 as "Warning", hcl("warning"), kind(COUNT), or(Number(1));
    }

    pub struct ServiceCheck {
        address_mode: String as "AddressMode", hcl("address_mode");
        args: Vec<String> as "Args", hcl("args");
        body: String as "Body", hcl("body");
        check_restart: Option<CheckRestart> as "CheckRestart", hcl("check_restart");
        command: String as "Command", hcl("command");
        expose: bool as "Expose", hcl("expose");
        failures_before_critical: i64 as "FailuresBeforeCritical", hcl("failures_before_critical"),
            kind(COUNT);
        failures_before_warning: i64 as "FailuresBeforeWarning", hcl("failures_before_warning"),
            kind(COUNT);
        grpc_service: String as "GRPCService", hcl("grpc_service");
        grpc_use_tls: bool as "GRPCUseTLS", hcl("grpc_use_tls");
        header: BTreeMap<String, Vec<String>> as "Header", hcl("header");
        initial_status: String as "InitialStatus", hcl("initial_status");
        interval: Span as "Interval", hcl("interval");
        method: String as "Method", hcl("method");
        name: String as "Name", hcl("name"), diff_key;
        notes: String as "Notes", hcl("notes");
        on_update: String as "OnUpdate", hcl("on_update"), bounded;
        path: String as "Path", hcl("path");
        port_label: String as "PortLabel", hcl("port");
        protocol: String as "Protocol", hcl("protocol");
        success_before_passing: i64 as "SuccessBeforePassing", hcl("success_before_passing"),
            kind(COUNT);
        tls_server_name: String as "TLSServerName", hcl("tls_server_name");
        tls_skip_verify: bool as "TLSSkipVerify", hcl("tls_skip_verify");
        task_name: String as "TaskName", hcl("task"), bounded;
        timeout: Span as "Timeout", hcl("timeout");
        kind: String as "Type", hcl("type");
    } input {
        String as "Advertise", hcl("advertise"), dropped;
    }

    pub struct CheckRestart {
        grace: Option<Span> as "Grace", hcl("grace");
        ignore_warnings: bool as "IgnoreWarnings", hcl("ignore_warnings");
        /// Zero never restarts.
        limit: i64 as "Limit", hcl("limit");
    }
}
