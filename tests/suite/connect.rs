//! Consul's service mesh, with a real Consul.

use drover_tests::{Config, Consul, Job, Mesh, assert_contains, eventually, isolated, text, until};
use serde_json::{Value, json};

#[test]
fn two_services_talk_through_their_sidecars() {
    isolated(|isolation| {
        let mesh = Mesh::start(isolation);
        let server = Config::server("s1").expect(1).start();
        let client = mesh.client("c1", &[&server]).start();
        let api = server.api();
        api.await_node("c1", "ready");
        api.run(&mesh.greeter());
        api.run(&mesh.caller());
        let caller = api.await_alloc("caller", "running");
        Mesh::await_greeting(&client, &caller);

        // A new upstream reaches Consul, and nothing restarts.
        let pids = client.task_pids(&caller);
        let mut request = mesh.caller().request();
        request["Job"]["TaskGroups"][0]["Services"][0]["Connect"]["SidecarService"]["Proxy"] =
            json!({"Upstreams": [{"DestinationName": "later", "LocalBindPort": 7001}]});
        api.put("/v1/jobs", &request).json();
        until("Consul to know the upstream", || {
            mesh.consul.api().get("/v1/catalog/service/caller-sidecar-proxy").text.contains("later")
        });
        assert_eq!(text(&api.await_allocs("caller", "running", 1)[0]["ID"]), caller);
        assert_eq!((pids.len(), client.task_pids(&caller)), (2, pids));
    });
}

fn gateway(name: &str, block: Value) -> Job {
    let service = json!({"Name": name, "PortLabel": "80", "Connect": {"Gateway": block}});
    Job::idle(name)
        .group("Networks", json!([{"Mode": "bridge"}]))
        .group("Services", json!([service]))
}

fn ingress(protocol: &str, service: &str) -> Job {
    let services = json!([{"Name": service, "TLS": {}, "RequestHeaders": {}}]);
    let listener = json!({"Port": 80, "Protocol": protocol, "Services": services});
    gateway("in", json!({"Ingress": {"Listeners": [listener]}}))
}

#[test]
fn a_gateways_entry_is_in_consul_before_its_job_is_stored() {
    let consul = Consul::start();
    let server = Config::server("s1").expect(1).hcl(consul.block()).start();
    let api = server.api();
    eventually("a leader", || api.leader());
    let entry = |path: &str| consul.api().get(&format!("/v1/config/{path}")).json();
    let served = || text(&entry("ingress-gateway/in")["Listeners"][0]["Services"][0]["Name"]);

    api.run(&gateway("out", json!({"Terminating": {"Services": [{"Name": "db"}]}})));
    assert_eq!(entry("terminating-gateway/out")["Services"][0]["Name"], "db");
    api.run(&ingress("tcp", "first"));
    api.run(&ingress("tcp", "second"));
    assert_eq!(served(), "second");

    // Consul knows of no service that speaks HTTP.
    let refused = api.put("/v1/jobs", &ingress("http", "third").request());
    assert_contains!(refused.text, r#"gateway "in""#, "protocol");
    let mut outdated = ingress("tcp", "fourth").request();
    api.put("/v1/job/in/plan", &outdated).json();
    (outdated["EnforceIndex"], outdated["JobModifyIndex"]) = (true.into(), 1.into());
    assert_ne!(api.put("/v1/jobs", &outdated).status, 200);
    assert_eq!((&*served(), &api.get("/v1/job/in").json()["Version"]), ("second", &json!(1)));

    api.put("/v1/job/in/revert", &json!({"JobID": "in", "JobVersion": 0})).json();
    assert_eq!(served(), "first");

    let unaware = Config::server("s2").expect(1).start();
    eventually("a leader", || unaware.api().leader());
    let refused = unaware.api().put("/v1/jobs", &ingress("tcp", "first").request());
    assert_contains!(refused.text, "has no consul block");
}
