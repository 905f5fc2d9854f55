//! What earlier releases wrote is read whole, and what later ones write is refused.

mod fixture;

use std::fs::{self, File};
use std::path::Path;
use std::process::Command;

use drover_rpc::{Body, Limits, Protocol, Wire};
use drover_storage::{Disk, Recovery, Row, Snapshot};
use drover_tests::{ACLS, Config, Running, assert_contains, items, repository, text, until};
use serde_json::{Value, json};

const FIXTURES: &str = "tests/fixtures";
const DATABASE: &str = "server/drover-server";
const SNAPSHOT: &str = "state.snap";
/// The rows of the snapshot, and of the database once its log is applied, one on each line.
const ROWS: &str = "rows.jsonl";

#[test]
fn every_fixture_opens_whole() {
    let current = repository(FIXTURES).join(env!("CARGO_PKG_VERSION"));
    if std::env::var_os("UPDATE_FIXTURES").is_some() {
        fixture::generate(&current);
    }
    // A version has none until just before its release.
    if let Ok(rows) = fs::read_to_string(current.join(ROWS)) {
        for kind in kinds_of_row() {
            let is_held = rows.lines().any(|row| row.starts_with(&format!("{{\"{kind}\":")));
            assert!(is_held, "have `fill` make a row of kind {kind}, and run `make fixtures`");
        }
    }
    let fixtures = Vec::from_iter(fs::read_dir(repository(FIXTURES)).unwrap());
    assert!(!fixtures.is_empty());
    for fixture in fixtures {
        // Opening a database changes its files.
        let scratch = tempfile::tempdir().unwrap();
        let copied = scratch.path().join("fixture");
        copy(&fixture.unwrap().path(), &copied);
        let recorded = fs::read_to_string(copied.join(ROWS)).unwrap();
        let recorded: Vec<Value> = recorded.lines().map(|row| row.parse().unwrap()).collect();

        let replayed = Recovery::prepare(Disk::open(&copied.join(DATABASE)).unwrap());
        let replayed = replayed.unwrap().unwrap();
        assert!(replayed.unapplied > 0);
        assert_holds(replayed.state.rows(), &recorded);
        drop(replayed);
        let mut snapshot = Snapshot::open(File::open(copied.join(SNAPSHOT)).unwrap()).unwrap();
        assert_holds(snapshot.next_rows(usize::MAX).unwrap(), &recorded);

        assert_agents_carry_on(&copied, &recorded);
    }
}

fn assert_agents_carry_on(fixture: &Path, recorded: &[Value]) {
    let data_dir = |name| format!("data_dir = {:?}", fixture.join(name));
    let server = Config::server("s1").expect(1).hcl(ACLS).hcl(data_dir("server")).start();
    let api = server.root();
    let assert_serves = || {
        for path in fixture::VARIABLES {
            assert_eq!(api.get(&format!("/v1/var/{path}")).json()["Items"]["path"], path);
        }
    };
    assert_serves();

    // Its task died with the machine. The reports on the new one carry on the old one's events.
    let alloc = recorded.iter().map(|row| &row["Alloc"]).find(|alloc| alloc["JobID"] == "web");
    let id = text(&alloc.unwrap()["ID"]);
    let events = || items(api.alloc(&id)["TaskStates"]["main"]["Events"].take());
    let (before, node) = (events(), text(&api.alloc(&id)["NodeID"]));
    let worker = Config::worker("w1", &[&server]).hcl(data_dir("worker"));
    let mut worker = worker.hcl(r#"client { node_class = "again" }"#).spawn();
    until("the task to start again", || {
        events()[before.len()..].iter().any(|event| event["Type"] == "Started")
    });
    assert_eq!(events()[..before.len()], before);
    assert_eq!([&api.node(&node)["NodeClass"], &api.node(&node)["Meta"]["rack"]], ["again", "7"]);
    assert!(!worker.log().contains("damaged"), "{}", worker.log());
    api.delete("/v1/job/web").json();
    api.await_alloc("web", "complete");
    worker.kill();

    let restore = format!("operator snapshot restore {}", fixture.join(SNAPSHOT).display());
    server.nomad_as(drover_tests::ROOT_TOKEN, &restore).ok();
    assert_eq!(api.get("/v1/job/web").json()["Stop"], false);
    assert_serves();
}

#[test]
fn a_worker_refuses_the_state_of_a_newer_one() {
    let mut worker = Config::worker("w1", &[&Config::server("s1").start()]).spawn();
    worker.await_log("worker started");
    worker.kill();
    let format = worker.data_dir().join("client/format");
    let version: u32 = fs::read_to_string(&format).unwrap().parse().unwrap();
    fs::write(format, (version + 1).to_string()).unwrap();
    worker.spawn();
    assert_eq!(worker.await_exit().code(), Some(1));
    assert_contains!(
        worker.log(),
        &format!("format version {}", version + 1),
        "run a newer Drover"
    );
}

#[tokio::test]
async fn a_server_tells_a_newer_peer_why_it_is_refused() {
    let server = Config::server("s1").start();
    let stream = tokio::net::TcpStream::connect(server.address().rpc).await.unwrap();
    let mut connection: drover_rpc::Connection = Box::new(stream);
    Protocol::Peer.write(&mut connection).await.unwrap();
    let mut wire = Wire::new(connection);
    wire.write(&Body::encode(&json!({"version": 1000, "unheard": "of"}))).await.unwrap();
    let verdict = wire.expect(Limits::HEADER).await.unwrap().decode_exact::<Result<(), String>>();
    assert_contains!(verdict.unwrap().unwrap_err(), "protocol version 1000 is newer", "upgrade");
}

/// A later build may add fields, and nothing else.
#[track_caller]
fn assert_holds(rows: impl IntoIterator<Item = Row>, recorded: &[Value]) {
    let rows = Vec::from_iter(rows.into_iter().map(|row| line(&row).parse::<Value>().unwrap()));
    for old in recorded {
        assert!(rows.iter().any(|new| extends(new, old)), "this row is lost or changed: {old}");
    }
    assert_eq!(rows.len(), recorded.len());
}

fn extends(new: &Value, old: &Value) -> bool {
    match (new, old) {
        (Value::Object(new), Value::Object(old)) => {
            old.iter().all(|(key, old)| new.get(key).is_some_and(|new| extends(new, old)))
        }
        (Value::Array(new), Value::Array(old)) => {
            new.len() == old.len() && new.iter().zip(old).all(|(new, old)| extends(new, old))
        }
        _ => new == old,
    }
}

/// The variants of [`Row`], which serde lists when it is given another.
fn kinds_of_row() -> Vec<String> {
    let error = serde_json::from_value::<Row>(json!("")).unwrap_err().to_string();
    let (_, names) = error.split_once("expected one of").unwrap();
    names.split(',').map(|name| name.trim_matches([' ', '`']).to_owned()).collect()
}

fn line(row: &Row) -> String {
    serde_json::to_string(row).unwrap() + "\n"
}

fn copy(from: &Path, to: &Path) {
    let mut command = Command::new("cp");
    command.arg("-R").args([from, to]);
    Running::start(command).finish().ok();
}
