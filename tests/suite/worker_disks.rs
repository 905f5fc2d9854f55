//! Sticky disks on the built-in worker, through quick updates, restarts and broken transfers.

use std::fs;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};

use drover_model::MigrateToken;
use drover_tests::{
    Agent, Api, Cluster, Config, Job, PATIENCE, assert_contains, eventually, items, text, until,
};
use nix::sys::signal::Signal;
use serde_json::json;

use crate::worker::{SECOND, await_event, await_file, gate, open_gate};

/// The versions of one job. Each adds to a trail on its disk as it starts and as it stops, and
/// stops only once the test allows it.
struct Versions<'a> {
    server: &'a Agent,
    disk: &'static str,
    count: u64,
}

impl<'a> Versions<'a> {
    fn new(server: &'a Agent, disk: &'static str) -> Self {
        Self { server, disk, count: 0 }
    }

    /// Runs the next version on this node, and gives its allocation.
    #[track_caller]
    fn place_on(&mut self, node: &str) -> String {
        let (api, version, wait) = (self.server.api(), self.count, gate(self.server, "stop"));
        self.count += 1;
        let script = format!(
            "note() {{ echo $1 | tee -a local/trail >>$NOMAD_ALLOC_DIR/data/trail; }}
             trap '{wait}; note stop{version}; exit' INT
             note start{version}; for i in $(seq 3000); do sleep 0.1; done"
        );
        let place = json!([{"LTarget": "${node.unique.name}", "Operand": "=", "RTarget": node}]);
        api.await_node(node, "ready");
        api.run(
            &(Job::service("db").script(&script).task("KillTimeout", 30 * SECOND))
                .set("Constraints", place)
                .group("Update", json!({"MaxParallel": 0}))
                .group("EphemeralDisk", json!({self.disk: true})),
        );
        eventually("a placement", || {
            let allocs = items(api.read("/v1/job/db/allocations")?);
            allocs.iter().find(|it| it["JobVersion"] == version).map(|it| text(&it["ID"]))
        })
    }

    #[track_caller]
    fn start_on(&mut self, node: &Agent) -> String {
        let alloc = self.place_on(node.name());
        await_file(node, &alloc, "alloc/data/trail", "start0");
        self.server.api().await_alloc("db", "running")
    }

    fn allow_stop(&self) {
        open_gate(self.server, "stop");
    }

    /// The last version started after the first had stopped, and has its disk.
    #[track_caller]
    fn assert_handed_on(&self, node: &Agent, alloc: &str) {
        let last = format!("start{}\n", self.count - 1);
        for path in ["main/local/trail", "alloc/data/trail"] {
            assert_eq!(await_file(node, alloc, path, &last), format!("start0\nstop0\n{last}"));
        }
    }
}

/// Waits until the node has the allocation and has decided what to do with it.
#[track_caller]
fn await_queued(api: Api, alloc: &str) {
    let events = eventually("a wait or a start", || {
        let events = api.alloc(alloc)["TaskStates"]["main"]["Events"].to_string();
        (events.contains("Waiting for allocation") || events.contains("Started")).then_some(events)
    });
    assert!(!events.contains("Started"), "it has started beside the first: {events}");
}

#[test]
fn a_sticky_disk_passes_through_replacements_that_never_start() {
    let cluster = Cluster::start(1);
    let (server, api) = (&cluster[0], cluster[0].api());
    let mut worker = Config::worker("w1", &[server]).hcl("client { gc_max_allocs = 0 }").spawn();
    let mut versions = Versions::new(server, "Sticky");
    versions.start_on(&worker);
    for _ in 0..2 {
        await_queued(api, &versions.place_on("w1"));
    }
    // Two more are stopped before the worker hears of them.
    worker.terminate();
    versions.place_on("w1");
    versions.place_on("w1");
    let last = versions.place_on("w1");
    worker.spawn();
    await_queued(api, &last);
    worker.kill();
    worker.spawn();
    assert_eq!(api.put("/v1/system/gc", &json!({})).status, 200);
    versions.allow_stop();
    versions.assert_handed_on(&worker, &last);
    until("the others to end", || {
        let allocs = items(api.get("/v1/job/db/allocations").json());
        allocs.iter().all(|it| it["ID"] == last || it["ClientStatus"] == "complete")
    });
}

#[test]
fn a_disk_migrates_through_replacements_that_never_start() {
    let cluster = Cluster::start(1);
    let (server, api) = (&cluster[0], cluster[0].api());
    let [first, mut second] = ["w1", "w2"].map(|name| Config::worker(name, &[server]).spawn());
    let stock = Config::stock_client("c1", &[server]).start();
    api.await_node("c1", "ready");
    let mut versions = Versions::new(server, "Migrate");
    versions.start_on(&first);
    await_queued(api, &versions.place_on("w2"));
    await_queued(api, &versions.place_on("w1"));
    // This one is stopped before its worker hears of it, and needs a token all the same.
    second.terminate();
    versions.place_on("w2");
    let last = versions.place_on("c1");
    second.spawn();
    second.await_log("node registered");
    versions.allow_stop();
    versions.assert_handed_on(&stock, &last);
}

#[derive(Clone, Copy)]
enum Fault {
    NotFound,
    /// After the head and a few whole blocks of the body.
    Cut,
}

fn advertised(api: Api, node: &Agent) -> SocketAddr {
    text(&api.node(api.await_node(node.name(), "ready"))["HTTPAddr"]).parse().unwrap()
}

fn read_head(from: &mut impl BufRead) -> io::Result<String> {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") && from.read_line(&mut head)? > 0 {}
    Ok(head)
}

/// Starts a worker whose disks are fetched through a relay, which spoils the first requests.
fn worker_behind_relay(server: &Agent, faults: &'static [Fault]) -> Agent {
    let worker = Config::worker("w1", &[server]).unreachable_http().spawn();
    let front = advertised(server.api(), &worker);
    let (listener, back) =
        (TcpListener::bind(front).unwrap(), (worker.address().http.ip(), front.port()));
    let relay = move |mut caller: TcpStream, fault: Option<&Fault>| {
        let request = read_head(&mut BufReader::new(&caller))?;
        let limit = match fault {
            Some(Fault::NotFound) => return caller.write_all(b"HTTP/1.1 404 Not Found\r\n\r\n"),
            Some(Fault::Cut) => 8 * 512,
            None => u64::MAX,
        };
        let mut source = BufReader::new(TcpStream::connect(back)?);
        source.get_mut().write_all(request.as_bytes())?;
        caller.write_all(read_head(&mut source)?.as_bytes())?;
        io::copy(&mut source.take(limit), &mut caller).map(drop)
    };
    std::thread::spawn(move || {
        for (number, caller) in listener.incoming().flatten().enumerate() {
            // The caller sees the failure.
            let _ = relay(caller, faults.get(number));
        }
    });
    worker
}

/// Each is one block of an archive.
fn add_empty_files(node: &Agent, alloc: &str) {
    for number in 0..100 {
        fs::write(node.data_dir().join(format!("alloc/{alloc}/alloc/data/{number}")), "").unwrap();
    }
}

fn files_in_data(node: &Agent, alloc: &str) -> usize {
    fs::read_dir(node.data_dir().join(format!("alloc/{alloc}/alloc/data"))).unwrap().count()
}

#[test]
fn a_fetch_is_repeated_after_a_404_a_cut_and_a_restart_of_the_source() {
    let cluster = Cluster::start(1);
    let (server, api) = (&cluster[0], cluster[0].api());
    let mut source = worker_behind_relay(server, &[Fault::NotFound, Fault::Cut]);
    let target = Config::worker("w2", &[server]).spawn();
    let mut versions = Versions::new(server, "Migrate");
    add_empty_files(&source, &versions.start_on(&source));
    versions.allow_stop();
    let moved = versions.place_on("w2");
    await_event(api, &moved, "answered 404");
    source.kill();
    source.spawn();
    versions.assert_handed_on(&target, &moved);
    assert_eq!(files_in_data(&target, &moved), 101);
}

#[test]
fn a_stock_client_does_not_take_a_cut_transfer_for_a_whole_disk() {
    let cluster = Cluster::start(1);
    let server = &cluster[0];
    let source = worker_behind_relay(server, &[Fault::Cut]);
    let stock = Config::stock_client("c1", &[server]).start();
    let mut versions = Versions::new(server, "Migrate");
    add_empty_files(&source, &versions.start_on(&source));
    versions.allow_stop();
    let moved = versions.place_on("c1");
    await_file(&stock, &moved, "alloc/data/trail", "start1");
    assert_eq!(files_in_data(&stock, &moved), 1, "only its own trail");
}

#[test]
fn the_one_request_of_a_stock_client_is_served_across_the_sources_start_and_stop() {
    let cluster = Cluster::start(1);
    let (server, api) = (&cluster[0], cluster[0].api());
    let mut worker = Config::worker("w1", &[server]).spawn();
    let mut versions = Versions::new(server, "Migrate");
    let (alloc, address) = (versions.start_on(&worker), advertised(api, &worker));
    // More than the sockets hold.
    let large = vec![b'x'; 32 << 20];
    fs::write(worker.data_dir().join(format!("alloc/{alloc}/main/local/large")), &large).unwrap();
    let secret = fs::read_to_string(worker.data_dir().join("client/secret-id")).unwrap();
    let token = MigrateToken::new(secret.parse().unwrap(), alloc.parse().unwrap()).text();
    api.delete("/v1/job/db").json();
    await_event(api, &alloc, "Sent interrupt");

    // It asks before the new agent can know that the task has ended.
    worker.kill();
    worker.spawn();
    let mut stream = eventually("the port", || TcpStream::connect(address).ok());
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    let path = format!("/v1/client/allocation/{alloc}/snapshot");
    write!(stream, "GET {path} HTTP/1.1\r\nX-Nomad-Token: {token}\r\n\r\n").unwrap();
    versions.allow_stop();
    let mut stream = BufReader::new(stream);
    assert_contains!(read_head(&mut stream).unwrap(), "200 OK");

    worker.signal(Signal::SIGTERM);
    worker.await_log("waiting for sticky disks");
    let mut body = Vec::new();
    stream.read_to_end(&mut body).unwrap();
    assert!(body.len() > large.len() && body.ends_with(b"\r\n0\r\n\r\n"));
    assert!(worker.await_exit().success());
}
