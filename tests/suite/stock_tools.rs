//! Programs that were written for Nomad's API.

use drover_tests::{Address, Api, Cluster, Config, Job, Program, repository, until};
use serde_json::json;

#[test]
fn python_nomad_registers_watches_and_stops_a_job() {
    let cluster = Cluster::start(1);
    let _worker = Config::worker("w1", &[&cluster[0]]).spawn();
    cluster[0].api().await_node("w1", "ready");
    let script = repository("tests/tools/python_nomad.py").display().to_string();
    let said = cluster[0].cli(Program::Python, &[&script]).finish().ok();
    assert_eq!(said, "evaluation complete\njob running\nlisted snake\nfound snake\njob dead\n");
}

#[test]
fn traefik_routes_a_request_to_a_task() {
    let cluster = Cluster::start(1);
    let (server, api) = (&cluster[0], cluster[0].api());
    let _worker = Config::worker("w1", &[server]).spawn();
    let front = Address::fresh().http;
    let _traefik = server.cli(
        Program::Traefik,
        &[
            "--global.checkNewVersion=false",
            "--global.sendAnonymousUsage=false",
            &format!("--entryPoints.web.address={front}"),
            &format!("--providers.nomad.endpoint.address=http://{}", server.address().http),
            "--providers.nomad.exposedByDefault=false",
            "--providers.nomad.refreshInterval=1s",
        ],
    );

    let script = format!(
        "cd $NOMAD_TASK_DIR; printf $NOMAD_ALLOC_ID > who
         exec timeout 300 '{}' -m http.server --bind $NOMAD_IP_http $NOMAD_PORT_http",
        Program::Python.path().display()
    );
    let tags = ["traefik.enable=true", "traefik.http.routers.web.rule=Path(`/who`)"];
    let service = json!({"Name": "web", "Provider": "nomad", "PortLabel": "http", "Tags": tags});
    let job = Job::service("web").script(&script).dynamic_port("http").memory(256);
    api.run(&job.group("Services", json!([service])));
    let alloc = api.await_alloc("web", "running");

    let ask = || Api::new(front).request("GET", "/who", "").ok();
    until("Traefik to reach the task", || ask().is_some_and(|answer| answer.text == alloc));
    api.delete("/v1/job/web").json();
    until("Traefik to drop the route", || ask().is_some_and(|answer| answer.status == 404));
}
