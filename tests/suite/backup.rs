//! Saving and restoring snapshots.

use std::fs::{self, File};
use std::io::Write;
use std::net::TcpStream;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use drover_model::{AllocId, Allocation, from_json};
use drover_storage::{Position, Row, Snapshot, State, write_snapshot};
use drover_tests::{
    ACLS, Agent, Api, Cluster, Config, Job, Program, ROOT_TOKEN, SHORT_TTL, SimNode,
    assert_contains, eventually, is_running, text, until, woken,
};
use serde_json::json;

const SAVE: &str = "operator snapshot save";
const RESTORE: &str = "operator snapshot restore";

#[test]
fn three_servers_go_back_to_a_snapshot_and_their_clients_follow() {
    let mut cluster = Cluster::secured(3, "");
    let (leader, follower) = (&cluster[cluster.leader()], &cluster[cluster.followers()[0]]);
    let stock = Config::stock_client("c1", &[follower]).hcl(ACLS).start();
    let worker = Config::worker("w1", &[follower]).spawn();
    let (api, clients) = (follower.root(), [&stock, &worker]);
    let kept = clients.map(|client| run_on(api, client, "kept"));
    let stopped = clients.map(|client| run_on(api, client, "stopped"));
    set_variable(api, "before");
    let operator = api.grant("operator", r#"operator { policy = "write" }"#);

    let files = tempfile::tempdir().unwrap();
    let file = |name: &str| files.path().join(name).display().to_string();
    leader.nomad_as(ROOT_TOKEN, &format!("{SAVE} {}", file("leader"))).ok();
    follower.nomad_as(&operator, &format!("{SAVE} -stale {}", file("stale"))).ok();
    stock.nomad_as(ROOT_TOKEN, &format!("{SAVE} {}", file("client"))).ok();
    assert_contains!(stock.nomad_as("", &format!("{SAVE} {}", file("no"))).failed(), "403");
    let save = format!("{SAVE} -token {ROOT_TOKEN} {}", file("own"));
    assert_contains!(drover(follower, &save).ok(), "holds secrets");
    assert_contains!(drover(follower, &save).failed(), "exists");
    assert_eq!(mode(&File::open(file("own")).unwrap()), 0o600);
    for name in ["leader", "stale", "client", "own"] {
        let held =
            drover(leader, &format!("operator snapshot inspect -json {}", file(name))).json();
        assert_eq!([&held["Counts"]["Jobs"], &held["Counts"]["Variables"]], [4, 1], "{name}");
        assert_eq!(held["ClusterID"].as_str(), api.cluster_id().as_deref());
    }

    for (client, (_, pid)) in clients.iter().zip(&stopped) {
        api.delete(&format!("/v1/job/stopped-{}", client.name())).json();
        api.await_alloc(&format!("stopped-{}", client.name()), "complete");
        assert!(!is_running(*pid));
    }
    let later = clients.map(|client| run_on(api, client, "later"));
    set_variable(api, "after");
    let later_token = api.grant("later", r#"node { policy = "read" }"#);

    let whole = fs::read(file("own")).unwrap();
    let changed =
        |at: usize| [&whole[..at], &[whole[at] + 1 - whole[at] % 2 * 2], &whole[at + 1..]].concat();
    let newer = [&whole[..19], &[200], &whole[20..]].concat();
    for (bytes, reason) in [
        (&whole[..whole.len() - 1], "damaged or cut off"),
        (&changed(whole.len() / 2), "damaged or cut off"),
        (&newer, "format version 200"),
        (b"\x1f\x8b\x08\0\0\0\0\0\0\xff", "drover operator import"),
        (b"a letter", "not a Drover snapshot"),
    ] {
        fs::write(file("bad"), bytes).unwrap();
        let restore = format!("{RESTORE} {}", file("bad"));
        assert_contains!(follower.nomad_as(ROOT_TOKEN, &restore).failed(), "400", reason);
        assert_contains!(drover(follower, &restore).failed(), reason);
    }
    let restore = format!("{RESTORE} {}", file("client"));
    assert_contains!(follower.nomad_as(&operator, &restore).failed(), "403");
    assert_eq!(variable(api), "after");

    // Nothing about namespaces has changed, and their watcher is woken all the same.
    let (peers, id) = (api.await_voters(3), api.cluster_id());
    let seen = api.get("/v1/jobs").index.unwrap();
    let mut events = api.events(&format!("topic=Job&index={seen}"));
    let watch = || api.get(&format!("/v1/namespaces?stale&index={seen}")).index.unwrap();
    let index = woken(watch, || stock.nomad_as(ROOT_TOKEN, &restore).ok());
    assert!(index > seen + (1 << 32) && index < 1 << 53, "{index}");
    assert_eq!((api.await_voters(3).keys().eq(peers.keys()), api.cluster_id()), (true, id));
    let gap = events.find(|event| event.get("Gap").is_some()).unwrap();
    assert!(gap["Gap"]["To"].as_u64().unwrap() > seen + (1 << 32), "{gap}");
    assert_eq!(api.with_token(&later_token).get("/v1/nodes").status, 403);

    for (n, client) in clients.iter().enumerate() {
        until("later work to be stopped", || !is_running(later[n].1));
        eventually("stopped work to be replaced", || {
            let running = api.await_alloc(&format!("stopped-{}", client.name()), "running");
            (running != stopped[n].0).then(|| client.task_pid(&running))
        });
        assert_eq!(client.task_pids(&kept[n].0), [kept[n].1]);
        assert_eq!(api.await_alloc(&format!("kept-{}", client.name()), "running"), kept[n].0);
    }

    // Each server has it on its own disk.
    cluster
        .servers
        .iter()
        .for_each(|server| drop(server.root().get(&at("/v1/jobs", index)).json()));
    cluster.servers.iter_mut().for_each(Agent::kill);
    for server in &mut cluster.servers {
        server.start();
        let jobs = server.root().column(&at("/v1/jobs", index), "ID");
        assert_eq!(jobs, ["kept-c1", "kept-w1", "stopped-c1", "stopped-w1"]);
        let read = server.root().get(&at("/v1/var/secret", index)).json();
        assert_eq!(read["Items"]["value"], "before");
        server.kill();
    }
}

#[test]
fn a_new_cluster_takes_over_from_a_snapshot_once_it_has_the_key_file() {
    let files = tempfile::tempdir().unwrap();
    let (key, file) = (files.path().join("key"), files.path().join("snap").display().to_string());
    fs::write(&key, "A".repeat(43) + "=").unwrap();
    let keyring = format!("keyring \"aead\" {{ key_file = {key:?} }}");
    let mut old = Config::server("old").expect(1).hcl(SHORT_TTL).hcl(&keyring).start();
    let (stock, worker) = (Config::stock_client("c1", &[&old]), Config::worker("w1", &[&old]));
    let clients = [stock.start(), worker.spawn()];
    let kept = clients.each_ref().map(|client| run_on(old.api(), client, "kept"));
    let forgotten = clients.each_ref().map(|client| run_on(old.api(), client, "forgotten"));
    let _gone = SimNode::ready("gone", &old);
    set_variable(old.api(), "before");
    drover(&old, &format!("{SAVE} {file}")).ok();
    let inspected = drover(&old, &format!("operator snapshot inspect {file}")).ok();
    assert_contains!(inspected, "Needs a key file = true", "holds secrets");
    for (client, (alloc, _)) in clients.iter().zip(&forgotten) {
        old.api().delete(&format!("/v1/job/forgotten-{}?purge=true", client.name())).json();
        until("its client to forget it", || {
            assert_eq!(old.api().status("PUT", "/v1/system/gc", ""), 200);
            !client.data_dir().join("alloc").join(alloc).exists()
        });
    }
    old.kill();

    let restore = format!("{RESTORE} {file}");
    let elsewhere = Config::server("far").expect(1).region("west").hcl(&keyring).start();
    assert_contains!(drover(&elsewhere, &restore).failed(), r#"of region "global""#);
    drop(elsewhere);

    let grace = r#"server { failover_heartbeat_ttl = "20s" }"#;
    let mut new =
        Config::server("new").at(old.address()).expect(1).hcl(SHORT_TTL).hcl(grace).start();
    let api = new.api();
    assert_contains!(drover(&new, &restore).failed(), "no key_file", r#"keyring "aead""#);
    new.kill();
    new.reconfigure(|config| config.hcl(&keyring));
    new.start();
    // They come to know the empty cluster and its keys first.
    clients.iter().for_each(|client| drop(api.await_node(client.name(), "ready")));
    let id = api.cluster_id();

    assert_contains!(drover(&new, &restore).ok(), "is stopped", "Restored the snapshot");
    assert_eq!((variable(api), api.cluster_id()), ("before".to_owned(), id));
    api.await_node("gone", "ready");
    for (client, (alloc, pid)) in clients.iter().zip(&kept) {
        run_on(api, client, "next");
        assert_eq!(client.task_pids(alloc), [*pid]);
    }
    // It runs as a new allocation if the client still had the end of the old one to report.
    for (client, (_, pid)) in clients.iter().zip(&forgotten) {
        let allocs = format!("/v1/job/forgotten-{}/allocations", client.name());
        until("the forgotten job to run again", || {
            let ids = api.column(&allocs, "ID");
            matches!(Vec::from_iter(ids.iter().flat_map(|id| client.task_pids(id)))[..], [new] if new != *pid)
        });
    }
    api.await_node("gone", "down");
    for (client, (alloc, _)) in clients.iter().zip(&kept) {
        assert_eq!(&api.await_alloc(&format!("kept-{}", client.name()), "running"), alloc);
    }
}

#[test]
fn a_restore_that_loses_its_caller_or_its_leader_is_all_or_nothing() {
    const NAMESPACES: usize = 100;

    let mut cluster =
        Cluster::with(3, "server {\n raft_snapshot_threshold = 20\n raft_trailing_logs = 5\n}");
    let (leader, follower) = (cluster.leader(), cluster.followers()[0]);
    let api = cluster[follower].api();
    // Each fills an entry of the log.
    let file = enlarged(&cluster[follower], NAMESPACES, |n| {
        let namespace = json!({"Name": format!("n{n}"), "Description": "x".repeat(256 << 10)});
        Row::Namespace(from_json(namespace).unwrap())
    });
    let restore = ["operator", "snapshot", "restore", &file];
    api.run(&Job::idle("later"));
    let view = |api: Api| {
        let index = api.get("/v1/jobs").index.unwrap();
        let last = api.status("GET", &at(&format!("/v1/namespace/n{}", NAMESPACES - 1), index), "");
        let first = api.status("GET", &at("/v1/namespace/n0", index), "");
        [api.get(&at("/v1/job/later", index)).status, first, last]
    };
    let (old, new) = ([200, 404, 404], [404, 200, 200]);

    let mut upload = TcpStream::connect(cluster[leader].address().http).unwrap();
    let head = "PUT /v1/operator/snapshot HTTP/1.1\r\nHost: drover\r\nContent-Length: 99\r\n\r\n";
    until("an upload to be under way", || {
        let status = api.status("PUT", "/v1/operator/snapshot", "second");
        if status != 409 {
            upload = TcpStream::connect(cluster[leader].address().http).unwrap();
            upload.write_all(head.as_bytes()).unwrap();
        }
        status == 409
    });
    drop(upload);
    until("its turn to end", || api.status("PUT", "/v1/operator/snapshot", "third") == 400);

    let logged = api.raft_stat("last_log_index");
    let restoring = cluster[follower].cli(Program::Drover, &restore);
    until("rows to reach the log", || api.raft_stat("last_log_index") > logged + 3);
    cluster[leader].kill();
    let outcome = restoring.finish();
    cluster[leader].start();
    cluster.leader();
    let views = Vec::from_iter(cluster.servers.iter().map(|server| view(server.api())));
    // On a loaded machine, the restore may have been quicker than this test.
    assert!(views == [new; 3] || (views == [old; 3] && outcome.code == Some(1)), "{views:?}");
    if views[0] == old {
        assert!(
            cluster.servers.iter().any(|s| s.log().contains("abandoning an unfinished restore"))
        );
    }

    // A server that misses a restore is sent its result.
    let absent = cluster.followers()[0];
    cluster[absent].kill();
    cluster.running()[0].drover(&restore).ok();
    cluster[absent].start();
    cluster.servers.iter().for_each(|server| until("the new state", || view(server.api()) == new));
}

#[test]
fn scheduled_snapshots_keep_the_last_few_of_their_own_cluster() {
    let schedule = "server { snapshots {\n interval = \"1s\"\n retain = 2\n} }";
    let server = Config::server("s1").expect(1).hcl(schedule).start();
    let directory = server.data_dir().join("drover-snapshots");
    server.await_log("saved a scheduled snapshot");
    let foreign = directory.join("drover-00000000-20200101T000000Z-1.snap");
    fs::write(&foreign, "of a lost cluster").unwrap();
    server.api().run(&Job::idle("web"));
    let saves = || server.log().matches("saved a scheduled snapshot").count();
    let so_far = saves();
    until("more snapshots", || saves() > so_far + 2);

    // The files come and go, and for a moment there is one more.
    let kept = eventually("two snapshots and nothing else", || {
        let paths = fs::read_dir(&directory).unwrap().map(|entry| entry.unwrap().path());
        let own = paths.filter(|path| *path != foreign).map(|path| {
            let is_whole = path.extension().is_some_and(|ending| ending == "snap");
            File::open(path).ok().filter(|_| is_whole)
        });
        own.collect::<Option<Vec<_>>>().filter(|files| files.len() == 2)
    });
    assert!(foreign.exists());
    assert_eq!(mode(&File::open(&directory).unwrap()), 0o700);
    for file in kept {
        assert_eq!(mode(&file), 0o600);
        let rows = Snapshot::open(file).unwrap().next_rows(usize::MAX).unwrap();
        assert!(rows.iter().any(|row| matches!(row, Row::Job(job) if &*job.key.id == "web")));
    }
}

#[test]
#[ignore = "takes minutes"]
fn a_large_state_is_restored_and_saved_in_little_more_memory_than_it_takes() {
    const ALLOCS: usize = if cfg!(debug_assertions) { 100_000 } else { 1_000_000 };
    const MIB: u64 = 1 << 20;

    let mut server = Config::server("s1").expect(1).start();
    let node = SimNode::ready("n1", &server);
    server.api().run(&Job::service("web"));
    let alloc: Allocation = from_json(server.api().alloc(node.await_allocs(1)[0])).unwrap();
    let alloc = Allocation { client_status: "complete".parse().unwrap(), ..alloc };
    let file = enlarged(&server, ALLOCS, |_| {
        Row::Alloc(Allocation { id: AllocId::random(), ..alloc.clone() }.into())
    });
    let run = |server: &Agent, verb: &str, file: &str| {
        let address = format!("-address={}", server.address().http);
        let mut command = Command::new(Program::Drover.path());
        command.env_clear().args(["operator", "snapshot", verb, &address, file]);
        assert!(command.output().unwrap().status.success(), "{verb}");
        server.peak_memory() / MIB
    };

    let restoring = run(&server, "restore", &file);
    server.kill();
    server.start();
    let loading = server.peak_memory() / MIB;
    let saving = run(&server, "save", &format!("{file}.again"));
    println!("peak MiB: {loading} to load, {saving} to save, {restoring} to restore");
    assert!(saving < loading + 64 && restoring < loading + 256);
    assert_eq!(server.api().node(node.id())["Name"], "n1");
}

#[track_caller]
fn drover(agent: &Agent, command: &str) -> drover_tests::Output {
    agent.drover(&Vec::from_iter(command.split(' ')))
}

/// Runs the job `name-CLIENT` on that client, and gives its allocation and its process.
#[track_caller]
fn run_on(api: Api, client: &Agent, name: &str) -> (String, u32) {
    let id = format!("{name}-{}", client.name());
    let only =
        json!([{"LTarget": "${node.unique.name}", "Operand": "=", "RTarget": client.name()}]);
    api.run(&Job::service(&id).set("Constraints", only));
    let alloc = api.await_alloc(&id, "running");
    let pid = client.task_pid(&alloc);
    (alloc, pid)
}

#[track_caller]
fn set_variable(api: Api, value: &str) {
    api.put("/v1/var/secret", &json!({"Items": {"value": value}})).json();
}

#[track_caller]
fn variable(api: Api) -> String {
    text(&api.get("/v1/var/secret").json()["Items"]["value"])
}

/// A read of the server's own state, at `index` or later.
fn at(path: &str, index: u64) -> String {
    format!("{path}?stale&index={}&wait=3s", index.max(2) - 1)
}

fn mode(file: &File) -> u32 {
    file.metadata().unwrap().permissions().mode() & 0o777
}

/// Saves a snapshot with `count` more rows, and gives its path.
fn enlarged(server: &Agent, count: usize, row: impl Fn(usize) -> Row) -> String {
    let path = server.dir().join("large.snap").display().to_string();
    drover(server, &format!("{SAVE} {path}")).ok();
    let mut saved = Snapshot::open(File::open(&path).unwrap()).unwrap();
    let mut state = State::at(Position::default());
    let rows = saved.next_rows(usize::MAX).unwrap().into_iter().chain((0..count).map(row));
    rows.for_each(|row| state.load(row));
    write_snapshot(&state, &saved.header, &Default::default(), File::create(&path).unwrap())
        .unwrap();
    path
}
