//! The blocks of a service, with its checks and Consul's service mesh.

use super::Kind::{Bool, Config, Duration, Fixed, Keyed, Label, ListOf, Many, MapOf, One, Text};
use super::task::{IDENTITY, LOGS, RESOURCES, VOLUME_MOUNT};
use super::{COUNT, Field, INT, Json, PORT_NUMBER, Schema, TEXT_MAP, TEXTS};

blocks! {
    SERVICE {
        name Name: Text = "", provider Provider: Text = "", cluster Cluster: Text = "",
        kind Kind: Text = "", task TaskName: Text = "", port PortLabel: Text = "",
        address Address: Text = "", address_mode AddressMode: Text = "",
        on_update OnUpdate: Text = "", tags Tags: TEXTS, canary_tags CanaryTags: TEXTS,
        enable_tag_override EnableTagOverride: Bool = false, meta Meta: TEXT_MAP,
        canary_meta CanaryMeta: TEXT_MAP, tagged_addresses TaggedAddresses: TEXT_MAP,
        check Checks: Many(CHECK), check_restart CheckRestart: One(CHECK_RESTART),
        connect Connect: One(CONNECT), identity Identity: One(IDENTITY),
        weights Weights: One(WEIGHTS),
    };
    WEIGHTS { passing Passing: INT = 0, warning Warning: INT = 0 };

    CHECK {
        name Name: Text = "", type Type: Text = "", task TaskName: Text = "",
        command Command: Text = "", args Args: TEXTS, path Path: Text = "",
        protocol Protocol: Text = "", port PortLabel: Text = "", expose Expose: Bool = false,
        address_mode AddressMode: Text = "", advertise Advertise: Text = "",
        interval Interval: Duration = 0, timeout Timeout: Duration = 0,
        initial_status InitialStatus: Text = "", notes Notes: Text = "",
        tls_server_name TLSServerName: Text = "", tls_skip_verify TLSSkipVerify: Bool = false,
        method Method: Text = "", header Header: MapOf(TEXTS), body Body: Text = "",
        grpc_service GRPCService: Text = "", grpc_use_tls GRPCUseTLS: Bool = false,
        success_before_passing SuccessBeforePassing: INT = 0,
        failures_before_critical FailuresBeforeCritical: INT = 0,
        failures_before_warning FailuresBeforeWarning: INT = 0, on_update OnUpdate: Text = "",
        check_restart CheckRestart: One(CHECK_RESTART),
    };
    CHECK_RESTART {
        limit Limit: INT = 0, grace Grace: Duration, ignore_warnings IgnoreWarnings: Bool = false,
    };

    CONNECT {
        native Native: Bool = false, sidecar_service SidecarService: One(SIDECAR_SERVICE),
        sidecar_task SidecarTask: One(SIDECAR_TASK), gateway Gateway: One(GATEWAY),
    };
    SIDECAR_SERVICE {
        tags Tags: TEXTS, port Port: Text = "", meta Meta: TEXT_MAP, proxy Proxy: One(PROXY),
        disable_default_tcp_check DisableDefaultTCPCheck: Bool = false,
    };
    SIDECAR_TASK {
        name Name: Text = "", driver Driver: Text = "", user User: Text = "", config Config: Config,
        env Env: TEXT_MAP, meta Meta: TEXT_MAP, kill_timeout KillTimeout: Duration,
        kill_signal KillSignal: Text = "", shutdown_delay ShutdownDelay: Duration,
        resources Resources: One(RESOURCES), logs LogConfig: One(LOGS),
        volume_mount VolumeMounts: Many(VOLUME_MOUNT), identity Identities: Many(IDENTITY),
    };
    PROXY {
        local_service_address LocalServiceAddress: Text = "",
        local_service_port LocalServicePort: INT = 0, config Config: Config,
        expose Expose: One(EXPOSE), _ ExposeConfig: Fixed, upstreams Upstreams: Many(UPSTREAM),
        transparent_proxy TransparentProxy: One(TRANSPARENT_PROXY),
    };
    EXPOSE { path Paths: Many(EXPOSED_PATH), _ Path: Fixed };
    EXPOSED_PATH {
        path Path: Text = "", protocol Protocol: Text = "", local_path_port LocalPathPort: INT = 0,
        listener_port ListenerPort: Text = "",
    };
    UPSTREAM {
        destination_name DestinationName: Text = "",
        destination_namespace DestinationNamespace: Text = "",
        destination_peer DestinationPeer: Text = "",
        destination_partition DestinationPartition: Text = "",
        destination_type DestinationType: Text = "", datacenter Datacenter: Text = "",
        local_bind_address LocalBindAddress: Text = "", local_bind_port LocalBindPort: INT = 0,
        local_bind_socket_path LocalBindSocketPath: Text = "",
        local_bind_socket_mode LocalBindSocketMode: Text = "",
        mesh_gateway MeshGateway: One(MESH_GATEWAY), config Config: Config,
    };
    MESH_GATEWAY { mode Mode: Text = "" };
    TRANSPARENT_PROXY {
        uid UID: Text = "", outbound_port OutboundPort: PORT_NUMBER = 0, no_dns NoDNS: Bool = false,
        exclude_inbound_ports ExcludeInboundPorts: TEXTS,
        exclude_outbound_ports ExcludeOutboundPorts: ListOf(PORT_NUMBER),
        exclude_outbound_cidrs ExcludeOutboundCIDRs: TEXTS, exclude_uids ExcludeUIDs: TEXTS,
    };

    GATEWAY {
        proxy Proxy: One(GATEWAY_PROXY), ingress Ingress: One(INGRESS),
        terminating Terminating: One(TERMINATING), mesh Mesh: One(MESH),
    };
    GATEWAY_PROXY {
        connect_timeout ConnectTimeout: Duration, config Config: Config,
        envoy_gateway_bind_tagged_addresses EnvoyGatewayBindTaggedAddresses: Bool = false,
        envoy_gateway_bind_addresses EnvoyGatewayBindAddresses: Keyed(BIND_ADDRESS),
        envoy_gateway_no_default_bind EnvoyGatewayNoDefaultBind: Bool = false,
        envoy_dns_discovery_type EnvoyDNSDiscoveryType: Text = "",
    };
    BIND_ADDRESS { _ Name: Label = "", address Address: Text = "", port Port: INT = 0 };
    INGRESS { tls TLS: One(TLS), listener Listeners: Many(LISTENER) };
    TLS {
        enabled Enabled: Bool = false, tls_min_version TLSMinVersion: Text = "",
        tls_max_version TLSMaxVersion: Text = "", cipher_suites CipherSuites: TEXTS,
        sds SDS: One(SDS),
    };
    SDS { cluster_name ClusterName: Text = "", cert_resource CertResource: Text = "" };
    LISTENER {
        port Port: INT = 0, protocol Protocol: Text = "", service Services: Many(INGRESS_SERVICE),
    };
    INGRESS_SERVICE {
        name Name: Text = "", hosts Hosts: TEXTS, tls TLS: One(TLS),
        request_headers RequestHeaders: One(HEADERS),
        response_headers ResponseHeaders: One(HEADERS),
        max_connections MaxConnections: COUNT, max_pending_requests MaxPendingRequests: COUNT,
        max_concurrent_requests MaxConcurrentRequests: COUNT,
    };
    HEADERS { add Add: TEXT_MAP, set Set: TEXT_MAP, remove Remove: TEXTS };
    TERMINATING { service Services: Many(LINKED_SERVICE) };
    LINKED_SERVICE {
        name Name: Text = "", ca_file CAFile: Text = "", cert_file CertFile: Text = "",
        key_file KeyFile: Text = "", sni SNI: Text = "",
    };
    MESH {};
}
