//! A full disk and damaged files: a clear error, no silent loss, and a way back.

use std::fs;
use std::path::{Path, PathBuf};

use drover_tests::{
    Agent, Api, Cluster, Config, Job, QUICK_AUTOPILOT, assert_contains, eventually, isolated, items,
};
use serde_json::json;

#[test]
fn a_full_disk_stops_the_server_and_loses_nothing() {
    isolated(|isolation| {
        let mut server = Config::server("s1").expect(1).prepare();
        let (api, disk) = (server.api(), server.data_dir().display().to_string());
        fs::create_dir(&disk).unwrap();
        isolation.run(&format!("mount -t tmpfs -o size=200m tmpfs {disk}"));
        server.start();
        api.run(&Job::idle("before"));

        let filler = server.data_dir().join("filler");
        fill_disk(&filler);
        // RocksDB takes room for its log ahead of time, and that has to run out too.
        let large = |id: &str| Job::idle(id).set("Meta", json!({"filler": "x".repeat(500_000)}));
        let mut acknowledged = vec!["before".to_owned()];
        for id in (0..1000).map(|n| format!("job-{n}")) {
            match api.request("PUT", "/v1/jobs", &large(&id).request().to_string()) {
                Ok(response) if response.status == 200 => acknowledged.push(id),
                _ => break,
            }
        }
        assert_eq!(server.await_exit().code(), Some(1));
        assert_contains!(last_words(&server), "the disk is full", &disk, "Make room");
        // It may have given back a file that it could not finish.
        fill_disk(&filler);
        assert_contains!(refusal(&mut server), "the disk is full", &disk, "Make room");

        fs::remove_file(filler).unwrap();
        server.start();
        api.run(&Job::idle("after"));
        api.await_jobs(&acknowledged);
    });
}

#[test]
fn a_write_that_a_crash_tore_is_dropped_with_a_warning() {
    let mut server = Config::server("s1").expect(1).start();
    let jobs = write(server.api(), "job");
    server.kill();
    // The start of one more record.
    change(&newest(&server, ".log"), |log| log.extend_from_within(..10));

    server.start();
    assert_contains!(server.log(), "dropping the torn end of the write-ahead log");
    server.api().run(&Job::idle("after"));
    server.api().await_jobs(&jobs);
}

#[test]
fn a_damaged_server_refuses_to_start_and_is_rebuilt_from_its_peers() {
    let mut cluster = Cluster::with(3, QUICK_AUTOPILOT);
    let (api, damaged) = (cluster[cluster.leader()].api(), cluster.followers()[0]);
    let server = &mut cluster[damaged];
    let name = format!("{}.global", server.name());
    let old_id = api.await_voters(3)[&name].id.clone();
    // A restart moves the first jobs from the write-ahead log into tables.
    let mut jobs = write(api, "early");
    server.api().await_jobs(&jobs);
    server.kill();
    server.start();
    jobs.extend(write(api, "late"));
    server.api().await_jobs(&jobs);
    // One more syncs all that those wrote, so that the middle of the log is something promised.
    api.run(&Job::idle("last"));
    jobs.push("last".to_owned());
    server.api().await_jobs(&jobs);
    server.kill();

    let sound = server.dir().join("sound");
    copy(&server.database(), &sound);
    let flip: fn(&mut Vec<u8>) = |bytes| {
        let middle = bytes.len() / 2;
        bytes[middle] ^= 1;
    };
    let halve: fn(&mut Vec<u8>) = |bytes| bytes.truncate(bytes.len() / 2);
    let [log, manifest] = [".log", "MANIFEST"].map(|kind| newest(server, kind));
    let table = files(server, ".sst").into_iter().find(|file| holds_the_state(file)).unwrap();
    for file in [&log, &table, &manifest] {
        for harm in [Some(flip), Some(halve), None] {
            copy(&sound, &server.database());
            harm.map_or_else(|| fs::remove_file(file).unwrap(), |harm| change(file, harm));
            let advice = "Move drover-server out of data_dir";
            assert_contains!(refusal(server), "the server's data is damaged", advice);
        }
    }
    let data_dir = server.data_dir().display().to_string();
    let recover = server.drover(&["operator", "raft", "recover", "-data-dir", &data_dir, "-yes"]);
    assert_contains!(recover.failed(), "the server's data is damaged");

    // It has a new ID, so nobody counts on what the old one promised.
    fs::rename(server.database(), server.dir().join("damaged")).unwrap();
    server.start();
    eventually("the new server to replace its former self", || {
        api.raft_peers().filter(|peers| peers[&name].id != old_id && peers[&name].voter)
    });
    server.api().await_jobs(&jobs);
}

#[test]
fn servers_are_rebuilt_in_turn_as_soon_as_each_votes() {
    let mut cluster = Cluster::with(3, QUICK_AUTOPILOT);
    let api = cluster[cluster.leader()].api();
    let jobs = write(api, "job");
    for follower in cluster.followers() {
        let server = &mut cluster[follower];
        let name = format!("{}.global", server.name());
        let old_id = api.await_voters(3)[&name].id.clone();
        server.kill();
        fs::remove_dir_all(server.database()).unwrap();
        server.start();
        let voters = eventually("the new server to vote", || {
            let listed = api.get("/v1/operator/raft/configuration?stale").json()["Servers"].take();
            let voters = Vec::from_iter(items(listed).into_iter().filter(|it| it["Voter"] == true));
            voters.iter().any(|it| it["Node"] == *name && it["ID"] != *old_id).then_some(voters)
        });
        assert_eq!(voters.len(), 3, "{voters:?}");
        server.api().await_jobs(&jobs);
    }
}

fn write(api: Api, prefix: &str) -> Vec<String> {
    let jobs = Vec::from_iter((0..10).map(|n| format!("{prefix}-{n}")));
    jobs.iter().for_each(|id| drop(api.run(&Job::idle(id))));
    jobs
}

pub fn fill_disk(filler: &Path) {
    let mut file = fs::File::options().create(true).append(true).open(filler).unwrap();
    let full = std::io::copy(&mut std::io::repeat(0), &mut file).unwrap_err();
    assert_eq!(full.kind(), std::io::ErrorKind::StorageFull);
}

/// Starts a server that has to end at once, and gives its reason.
#[track_caller]
fn refusal(server: &mut Agent) -> String {
    let before = server.log().len();
    server.spawn();
    assert_eq!(server.await_exit().code(), Some(1));
    server.log().split_off(before)
}

fn last_words(server: &Agent) -> String {
    server.log().lines().last().unwrap().to_owned()
}

fn files(server: &Agent, kind: &str) -> Vec<PathBuf> {
    let entries = fs::read_dir(server.database()).unwrap().map(Result::unwrap);
    entries
        .filter(|it| it.file_name().to_string_lossy().contains(kind))
        .map(|it| it.path())
        .collect()
}

fn newest(server: &Agent, kind: &str) -> PathBuf {
    files(server, kind).into_iter().max().unwrap()
}

/// A table names its column family.
fn holds_the_state(table: &Path) -> bool {
    String::from_utf8_lossy(&fs::read(table).unwrap()).contains("namestate")
}

fn change(file: &Path, how: impl FnOnce(&mut Vec<u8>)) {
    let mut bytes = fs::read(file).unwrap();
    how(&mut bytes);
    fs::write(file, bytes).unwrap();
}

/// Replaces one flat directory with another.
fn copy(from: &Path, to: &Path) {
    if to.exists() {
        fs::remove_dir_all(to).unwrap();
    }
    fs::create_dir(to).unwrap();
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        fs::copy(entry.path(), to.join(entry.file_name())).unwrap();
    }
}
