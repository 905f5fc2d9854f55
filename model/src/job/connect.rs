//! The `connect` block of a service, for Consul's service mesh.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{LogConfig, Resources, Service, VolumeMount, WorkloadIdentity};
use crate::schema::blocks;
use crate::{Extra, Span};

blocks! {
    pub struct Connect {
        gateway: Option<Gateway> as "Gateway", hcl("gateway");
        native: bool as "Native", hcl("native");
        sidecar_service: Option<SidecarService> as "SidecarService", hcl("sidecar_service");
        sidecar_task: Option<SidecarTask> as "SidecarTask", hcl("sidecar_task");
    }

    pub struct SidecarService {
        disable_default_tcp_check: bool as "DisableDefaultTCPCheck",
            hcl("disable_default_tcp_check");
        meta: BTreeMap<String, String> as "Meta", hcl("meta");
        port: String as "Port", hcl("port");
        proxy: Option<SidecarProxy> as "Proxy", hcl("proxy");
        tags: Vec<String> as "Tags", hcl("tags");
    }

    pub struct SidecarTask {
        config: Extra as "Config", hcl("config");
        driver: String as "Driver", hcl("driver");
        env: BTreeMap<String, String> as "Env", hcl("env");
        identities: Vec<WorkloadIdentity> as "Identities", hcl("identity"), item("Identity");
        kill_signal: String as "KillSignal", hcl("kill_signal");
        kill_timeout: Option<Span> as "KillTimeout", hcl("kill_timeout");
        log_config: Option<LogConfig> as "LogConfig", hcl("logs");
        meta: BTreeMap<String, String> as "Meta", hcl("meta");
        name: String as "Name", hcl("name");
        resources: Option<Resources> as "Resources", hcl("resources");
        shutdown_delay: Option<Span> as "ShutdownDelay", hcl("shutdown_delay");
        user: String as "User", hcl("user");
        volume_mounts: Vec<VolumeMount> as "VolumeMounts", hcl("volume_mount"), item("VolumeMount");
    }

    pub struct SidecarProxy {
        config: Extra as "Config", hcl("config");
        expose: Option<Expose> as "Expose", hcl("expose");
        local_service_address: String as "LocalServiceAddress", hcl("local_service_address");
        local_service_port: i64 as "LocalServicePort", hcl("local_service_port");
        transparent_proxy: Option<TransparentProxy> as "TransparentProxy", hcl("transparent_proxy");
        upstreams: Vec<Upstream> as "Upstreams", hcl("upstreams");
    } input {
        Value as "ExposeConfig", api, file_only;
    }

    pub struct Expose {
        paths: Vec<ExposedPath> as "Paths", hcl("path");
    } input {
        Value as "Path", api, file_only;
    }

    pub struct ExposedPath {
        listener_port: String as "ListenerPort", hcl("listener_port");
        local_path_port: i64 as "LocalPathPort", hcl("local_path_port");
        path: String as "Path", hcl("path");
        protocol: String as "Protocol", hcl("protocol");
    }

    pub struct Upstream {
        config: Extra as "Config", hcl("config");
        datacenter: String as "Datacenter", hcl("datacenter");
        destination_name: String as "DestinationName", hcl("destination_name");
        destination_namespace: String as "DestinationNamespace", hcl("destination_namespace");
        destination_partition: String as "DestinationPartition", hcl("destination_partition");
        destination_peer: String as "DestinationPeer", hcl("destination_peer");
        destination_type: String as "DestinationType", hcl("destination_type");
        local_bind_address: String as "LocalBindAddress", hcl("local_bind_address");
        local_bind_port: i64 as "LocalBindPort", hcl("local_bind_port");
        local_bind_socket_mode: String as "LocalBindSocketMode", hcl("local_bind_socket_mode");
        local_bind_socket_path: String as "LocalBindSocketPath", hcl("local_bind_socket_path");
        mesh_gateway: Option<UpstreamMeshGateway> as "MeshGateway", hcl("mesh_gateway");
    }

    pub struct UpstreamMeshGateway {
        mode: String as "Mode", hcl("mode");
    }

    pub struct TransparentProxy {
        exclude_inbound_ports: Vec<String> as "ExcludeInboundPorts", hcl("exclude_inbound_ports");
        exclude_outbound_cidrs: Vec<String> as "ExcludeOutboundCIDRs", hcl("exclude_outbound_cidrs");
        exclude_outbound_ports: Vec<u16> as "ExcludeOutboundPorts", hcl("exclude_outbound_ports"),
            file_range(0, 65_535);
        exclude_uids: Vec<String> as "ExcludeUIDs", hcl("exclude_uids");
        no_dns: bool as "NoDNS", hcl("no_dns");
        outbound_port: u16 as "OutboundPort", hcl("outbound_port"), file_range(0, 65_535);
        uid: String as "UID", hcl("uid");
    }

    pub struct Gateway {
        ingress: Option<IngressGateway> as "Ingress", hcl("ingress");
        mesh: Option<MeshGateway> as "Mesh", hcl("mesh");
        proxy: Option<GatewayProxy> as "Proxy", hcl("proxy");
        terminating: Option<TerminatingGateway> as "Terminating", hcl("terminating");
    }

    pub struct GatewayProxy {
        config: Extra as "Config", hcl("config");
        connect_timeout: Option<Span> as "ConnectTimeout", hcl("connect_timeout");
        dns_discovery_type: String as "EnvoyDNSDiscoveryType", hcl("envoy_dns_discovery_type");
        bind_addresses: BTreeMap<String, GatewayBindAddress> as "EnvoyGatewayBindAddresses",
            hcl("envoy_gateway_bind_addresses");
        bind_tagged_addresses: bool as "EnvoyGatewayBindTaggedAddresses",
            hcl("envoy_gateway_bind_tagged_addresses");
        no_default_bind: bool as "EnvoyGatewayNoDefaultBind", hcl("envoy_gateway_no_default_bind");
    }

    pub struct GatewayBindAddress {
        address: String as "Address", hcl("address");
        name: String as "Name", label;
        port: i64 as "Port", hcl("port");
    }

    pub struct IngressGateway {
        listeners: Vec<IngressListener> as "Listeners", hcl("listener");
        tls: Option<GatewayTls> as "TLS", hcl("tls");
    }

    pub struct GatewayTls {
        cipher_suites: Vec<String> as "CipherSuites", hcl("cipher_suites");
        enabled: bool as "Enabled", hcl("enabled");
        sds: Option<GatewaySds> as "SDS", hcl("sds");
        max_version: String as "TLSMaxVersion", hcl("tls_max_version");
        min_version: String as "TLSMinVersion", hcl("tls_min_version");
    }

    pub struct GatewaySds {
        cert_resource: String as "CertResource", hcl("cert_resource");
        cluster_name: String as "ClusterName", hcl("cluster_name");
    }

    pub struct IngressListener {
        port: i64 as "Port", hcl("port");
        protocol: String as "Protocol", hcl("protocol");
        services: Vec<IngressService> as "Services", hcl("service"), item("Service");
    }

    pub struct IngressService {
        hosts: Vec<String> as "Hosts", hcl("hosts");
        max_concurrent_requests: Option<u64> as "MaxConcurrentRequests",
            hcl("max_concurrent_requests"), file_range(0, i64::MAX);
        max_connections: Option<u64> as "MaxConnections", hcl("max_connections"),
            file_range(0, i64::MAX);
        max_pending_requests: Option<u64> as "MaxPendingRequests", hcl("max_pending_requests"),
            file_range(0, i64::MAX);
        name: String as "Name", hcl("name"), diff_key;
        request_headers: Option<HeaderModifiers> as "RequestHeaders", hcl("request_headers");
        response_headers: Option<HeaderModifiers> as "ResponseHeaders", hcl("response_headers");
        tls: Option<GatewayTls> as "TLS", hcl("tls");
    }

    pub struct HeaderModifiers {
        add: BTreeMap<String, String> as "Add", hcl("add");
        remove: Vec<String> as "Remove", hcl("remove");
        set: BTreeMap<String, String> as "Set", hcl("set");
    }

    pub struct TerminatingGateway {
        services: Vec<LinkedService> as "Services", hcl("service"), item("Service");
    }

    pub struct LinkedService {
        ca_file: String as "CAFile", hcl("ca_file");
        cert_file: String as "CertFile", hcl("cert_file");
        key_file: String as "KeyFile", hcl("key_file");
        name: String as "Name", hcl("name"), diff_key;
        sni: String as "SNI", hcl("sni");
    }

    pub struct MeshGateway {}
}

/// What a service's proxy is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProxyKind {
    Sidecar,
    Ingress,
    Terminating,
    Mesh,
}

impl ProxyKind {
    pub fn prefix(self) -> &'static str {
        match self {
            Self::Sidecar => "connect-proxy",
            Self::Ingress => "connect-ingress",
            Self::Terminating => "connect-terminating",
            Self::Mesh => "connect-mesh",
        }
    }

    pub fn task_name(self, service: &str) -> String {
        format!("{}-{service}", self.prefix())
    }

    /// Tells a client to prepare the task as this service's proxy.
    pub fn task_kind(self, service: &str) -> String {
        format!("{}:{service}", self.prefix())
    }
}

impl Service {
    /// Whether its own task speaks the mesh's protocol, with no proxy.
    pub fn is_native(&self) -> bool {
        self.connect.as_ref().is_some_and(|connect| connect.native)
    }

    pub fn sidecar(&self) -> Option<&SidecarService> {
        self.connect.as_ref()?.sidecar_service.as_ref()
    }

    pub fn gateway(&self) -> Option<&Gateway> {
        self.connect.as_ref()?.gateway.as_ref()
    }

    pub fn transparent_proxy(&self) -> Option<&TransparentProxy> {
        self.sidecar()?.proxy.as_ref()?.transparent_proxy.as_ref()
    }

    pub fn proxy_kind(&self) -> Option<ProxyKind> {
        match (self.sidecar(), self.gateway()) {
            (Some(_), _) => Some(ProxyKind::Sidecar),
            (_, Some(Gateway { ingress: Some(_), .. })) => Some(ProxyKind::Ingress),
            (_, Some(Gateway { terminating: Some(_), .. })) => Some(ProxyKind::Terminating),
            (_, Some(Gateway { mesh: Some(_), .. })) => Some(ProxyKind::Mesh),
            _ => None,
        }
    }
}
