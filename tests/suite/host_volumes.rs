//! Dynamic and sticky host volumes, with stock clients and the stock CLI.

use std::fs;
use std::path::PathBuf;

use drover_tests::{Agent, Api, Cluster, Config, Job, SimNode, assert_contains, text, until};
use serde_json::{Value, json};

/// `raw_exec` mounts nothing, but its group is placed by the volume all the same.
pub fn sticky_job(id: &str) -> Job {
    let volume = json!({"Name": "v", "Type": "host", "Source": "data", "Sticky": true});
    Job::service(id).group("Volumes", json!({"v": volume}))
}

/// Has `mkdir` make a volume named `data` on each of two nodes, and waits until both are ready.
pub fn create_two(api: Api) {
    for _ in 0..2 {
        let volume = json!({"Volume": {"Name": "data", "PluginID": "mkdir"}});
        api.put("/v1/volume/host/create", &volume).json();
    }
    until("both volumes", || api.column("/v1/volumes?type=host", "State") == ["ready"; 2]);
}

fn nomad(agent: &Agent, command: &str) -> drover_tests::Output {
    agent.nomad(&Vec::from_iter(command.split(' ')))
}

#[test]
fn a_sticky_host_volume_holds_its_group_among_two_nodes() {
    let mut cluster = Cluster::start(3);
    let clients = ["c1", "c2"].map(|name| Config::stock_client(name, &cluster.running()).start());
    let (leader, follower) = (cluster.leader(), cluster.followers()[0]);
    let api = cluster[follower].api();
    clients.iter().for_each(|client| drop(api.await_node(client.name(), "ready")));

    // The job comes first, and is woken by its volume.
    api.run(&sticky_job("db"));
    api.await_blocked("db");
    create_two(api);
    let home = api.await_allocs("db", "running", 1).remove(0);
    let claim = api.get("/v1/volumes/claims").json()[0].take();
    let [node, volume, claim_id] = [&home["NodeID"], &claim["VolumeID"], &claim["ID"]].map(text);
    let status = nomad(&clients[0], &format!("volume status -type host {volume}")).ok();
    assert_contains!(status, &node, "ready", &text(&home["ID"])[..8]);
    let delete = format!("volume delete -type host {volume}");
    assert_contains!(nomad(&clients[0], &delete).failed(), "in use by allocations");

    // The claim outlasts the job's allocations, a collection and the leader.
    api.delete("/v1/job/db").json();
    api.await_alloc("db", "complete");
    api.put("/v1/system/gc", &Value::Null).json();
    assert_contains!(nomad(&clients[0], &delete).failed(), "has the data of db.main[0]");
    cluster[leader].kill();
    cluster.leader();
    let server = &cluster[follower];
    nomad(server, &format!("node eligibility -disable {node}")).ok();
    api.run(&sticky_job("db"));
    api.await_blocked("db");
    assert_contains!(server.drover(&["job", "explain", "db"]).stdout, &claim_id, "is ineligible");
    nomad(server, &format!("node eligibility -enable {node}")).ok();
    assert_eq!(api.await_allocs("db", "running", 1)[0]["NodeID"], node);

    // A drain does not move it either, until the operator gives its data up.
    nomad(server, &format!("node drain -enable -force -yes -detach {node}")).ok();
    api.await_allocs("db", "running", 0);
    api.await_blocked("db");
    assert_contains!(nomad(&clients[0], "volume claim list -job db").ok(), &claim_id[..8]);
    nomad(&clients[0], &format!("volume claim delete -y {claim_id}")).ok();
    assert_ne!(api.await_allocs("db", "running", 1)[0]["NodeID"], node);
    let path =
        PathBuf::from(text(&api.get(&format!("/v1/volume/host/{volume}")).json()["HostPath"]));
    assert!(path.is_dir());
    until("the node to be reachable", || nomad(server, &delete).code == Some(0));
    assert!(!path.exists());
}

#[test]
fn the_next_writer_waits_for_a_lost_one_on_a_node_that_returns() {
    let cluster = Cluster::with(1, drover_tests::SHORT_TTL);
    let (api, client) = (cluster[0].api(), Config::stock_client("c1", &[&cluster[0]]).start());
    api.await_node("c1", "ready");
    let mode = "single-node-single-writer";
    let capability = json!({"AccessMode": mode, "AttachmentMode": "file-system"});
    let volume =
        json!({"Name": "data", "PluginID": "mkdir", "RequestedCapabilities": [capability]});
    api.put("/v1/volume/host/create", &json!({"Volume": volume})).json();
    let log = client.dir().join("writers");
    let writer = |id: &str| {
        let script = format!(
            "trap 'sleep 3; echo stop >>{0}; exit' INT TERM; echo start >>{0}; while :; do sleep 0.1; done",
            log.display()
        );
        let volume = json!({"Name": "v", "Type": "host", "Source": "data", "AccessMode": mode});
        let job = Job::service(id).script(&script).task("KillTimeout", 30_000_000_000_u64);
        job.group("Volumes", json!({"v": volume}))
    };
    let await_starts = |count| {
        let text = || fs::read_to_string(&log).unwrap_or_default();
        until("a writer to start", || text().matches("start").count() == count);
        text()
    };
    let lose_node = || {
        client.freeze();
        api.await_node("c1", "down");
        client.thaw();
    };
    api.run(&writer("db"));
    await_starts(1);
    lose_node();
    assert_eq!(await_starts(2), "start\nstop\nstart\n");

    api.run(&writer("rival").set("Priority", 55));
    api.await_blocked("rival");
    lose_node();
    assert_eq!(await_starts(3), "start\nstop\nstart\nstop\nstart\n");
}

#[test]
fn the_stock_cli_creates_registers_updates_and_deletes_host_volumes() {
    let cluster = Cluster::start(1);
    let (server, api) = (&cluster[0], cluster[0].api());
    let client = Config::stock_client("c1", &[server]).start();
    let node = api.await_node("c1", "ready");
    api.put("/v1/namespace", &json!({"Name": "team"})).json();
    let mut events = api.events("topic=HostVolume&namespace=team");
    let submit = |agent: &Agent, verb: &str, fields: &str| {
        let spec = format!("type = \"host\"\nnamespace = \"team\"\n{fields}");
        fs::write(agent.dir().join("volume.hcl"), spec).unwrap();
        nomad(agent, &format!("volume {verb} volume.hcl"))
    };
    let listed = |field| api.column("/v1/volumes?type=host&namespace=*", field);

    let on_node = format!("node_id = {node:?}");
    let kept = format!("name = \"kept\"\n{on_node}\nhost_path = {:?}", server.dir());
    for (verb, fields, error) in [
        ("create", "name = \"a\"\nplugin_id = \"none\"", "1 lack the plugin"),
        ("create", &format!("name = \"a\"\nplugin_id = \"none\"\n{on_node}"), "no such plugin"),
        ("create", "name = \"a\"\ncapacity_min = \"2M\"\ncapacity_max = \"1M\"", "must be larger"),
        ("create", &format!("name = {:?}", "a".repeat(129)), "longer than 128"),
        ("register", &format!("name = \"a\"\n{on_node}\nhost_path = \"/nonexistent\""), "verify"),
    ] {
        assert_contains!(submit(&client, verb, fields).failed(), error);
    }
    assert!(listed("ID").is_empty());

    assert_contains!(submit(server, "create", "name = \"made\"").ok(), "ready");
    let made = listed("ID").remove(0);
    submit(&client, "register", &kept).ok();
    assert_contains!(submit(server, "register", &kept).failed(), "already exists on node");
    let update = format!("id = {made:?}\ncapacity_max = \"1M\"\nname = ");
    submit(server, "create", &format!("{update}\"made\"")).ok();
    assert_contains!(
        submit(server, "create", &format!("{update}\"b\"")).failed(),
        "cannot be updated"
    );
    let stored = api.get(&format!("/v1/volume/host/{made}")).json();
    assert_eq!(stored["RequestedCapacityMaxBytes"], 1_000_000);

    let status = nomad(server, "volume status -type host -namespace team").ok();
    assert_contains!(status, "made", "kept", "mkdir");
    let search = json!({"Prefix": made[..8], "Context": "host_volumes"});
    let found = api.put("/v1/search?namespace=team", &search).json();
    assert_eq!(found["Matches"]["host_volumes"], json!([made]));
    assert_contains!(api.delete("/v1/namespace/team").text, "host volume");

    for id in listed("ID") {
        nomad(&client, &format!("volume delete -type host -namespace team {id}")).ok();
    }
    assert!(listed("ID").is_empty() && server.dir().exists());
    let seen = events.through(|it| it["Key"] == made && it["Type"] == "HostVolumeDeleted");
    let states =
        seen.iter().filter(|it| it["Key"] == made).map(|it| &it["Payload"]["Volume"]["State"]);
    let mut states = Vec::from_iter(states);
    states.dedup();
    assert_eq!(states, ["pending", "ready", "unavailable"]);
}

#[test]
fn a_volume_whose_node_is_gone_is_forgotten_only_by_force_and_can_be_registered_again() {
    let cluster = Cluster::start(1);
    let api = cluster[0].api();
    let mut client = Config::stock_client("c1", &[&cluster[0]]).start();
    let (node, other) = (api.await_node("c1", "ready"), SimNode::ready("other", &cluster[0]));
    let create = |volume: Value| api.put("/v1/volume/host/create", &json!({"Volume": volume}));
    let volume = create(json!({"Name": "data"})).json()["Volume"].take();
    let path = format!("/v1/volume/host/{}", text(&volume["ID"]));
    until("the volume", || api.get(&path).json()["State"] == "ready");
    let moved = json!({"ID": volume["ID"], "Name": "data", "NodeID": other.id()});
    assert_contains!(create(moved).text, "node ID of a volume cannot be updated");

    client.kill();
    until("a refusal", || api.delete(&path).text.contains("No path to node"));
    assert_eq!(api.get(&path).json()["State"], "ready");
    api.delete(&format!("{path}?force=true")).json();
    assert_eq!(api.get(&path).status, 404);

    client.start();
    until("the node to take the volume back", || {
        api.put("/v1/volume/host/register", &json!({"Volume": volume})).status == 200
    });
    until("the volume", || api.get(&path).json()["State"] == "ready");
    assert_eq!(api.get(&path).json()["NodeID"], node);
}
