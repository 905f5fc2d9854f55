//! What a copy of a data directory or a snapshot gives away.

use std::fs::{self, File};
use std::path::Path;

use drover_storage::{Disk, KeyFile, Machine, Row, Snapshot};
use drover_tests::{Agent, Cluster, Job, ROOT_TOKEN, SimNode, assert_contains, until};
use serde_json::json;

const PASSWORD: &str = "x7Qm2-vLp9-Zr4Tk";

fn holds(bytes: &[u8], secret: &str) -> bool {
    // Compression may have taken its ends.
    bytes.windows(10).any(|part| part == &secret.as_bytes()[secret.len() - 13..][..10])
}

fn database_holds(server: &Agent, secret: &str) -> bool {
    let mut files = fs::read_dir(server.database()).unwrap();
    files.any(|file| holds(&fs::read(file.unwrap().path()).unwrap_or_default(), secret))
}

/// All that can be read from a snapshot without a key.
fn readable(snapshot: &Path) -> (Vec<Row>, String) {
    let rows =
        Snapshot::open(File::open(snapshot).unwrap()).unwrap().next_rows(usize::MAX).unwrap();
    let text = String::from_utf8_lossy(&rmp_serde::to_vec(&rows).unwrap()).into_owned();
    (rows, text)
}

#[test]
fn a_key_file_is_added_and_replaced_in_a_running_cluster_and_hides_every_secret() {
    let files = tempfile::tempdir().unwrap();
    let [key_file, backup, shared] = ["key", "backup", "shared"].map(|it| files.path().join(it));
    let [old_key, new_key] = ["A", "B"].map(|letter| letter.repeat(42) + "A=\n");
    let mut cluster = Cluster::secured(3, "");
    let api = cluster[0].root();
    let token = api.grant("reader", r#"node { policy = "read" }"#);
    let node = SimNode::new("n1", &cluster[0]);
    node.register().unwrap();
    api.run(&Job::idle("web").task("Env", json!({"PASSWORD": PASSWORD})));
    api.put("/v1/var/db", &json!({"Items": {"k": "kept"}})).json();
    let secrets = [token.clone(), node.node.secret.to_string(), PASSWORD.to_owned()];
    assert!(secrets.iter().all(|secret| database_holds(&cluster[0], secret)));

    let drover = |server: &Agent, line: &str| server.start_drover_as(ROOT_TOKEN, line).finish();
    let restart_with = |cluster: &mut Cluster, keys: &str| {
        fs::write(&key_file, keys).unwrap();
        for server in &mut cluster.servers {
            server.terminate();
            server.start();
            server.api().await_status("/v1/agent/health", 200);
        }
    };
    for server in &mut cluster.servers {
        let keyring = format!(r#"keyring "aead" {{ key_file = {key_file:?} }}"#);
        server.reconfigure(|config| config.hcl(keyring));
    }
    restart_with(&mut cluster, &old_key);
    drover(&cluster[0], "operator root keyring rotate -now").ok();
    let later = api.grant("later", r#"node { policy = "read" }"#);
    let secrets = [&secrets[..], &[later]].concat();
    for (server, secret) in
        cluster.servers.iter().flat_map(|it| secrets.iter().map(move |s| (it, s)))
    {
        until("the old files to go", || !database_holds(server, secret));
    }

    fs::write(&key_file, format!("{new_key}{old_key}")).unwrap();
    cluster[0].terminate();
    cluster[0].start();
    let own = cluster[0].address().rpc;
    let transfer = format!("/v1/operator/raft/transfer-leadership?address={own}");
    until("it to lead", || api.status("PUT", &transfer, "") == 200 && cluster.leader() == 0);
    let early = drover(&cluster[0], "operator root keyring rotate -now").failed();
    assert_contains!(early, "lack the first key", "s2", "s3");
    restart_with(&mut cluster, &format!("{new_key}{old_key}"));
    drover(&cluster[0], "operator root keyring rotate -now").ok();
    cluster.servers.iter().for_each(|server| {
        until("the rotation to reach every server", || {
            let keys = server.root().read("/v1/operator/keyring/keys?stale");
            keys.is_some_and(|keys| keys.as_array().unwrap().len() == 3)
        });
    });
    restart_with(&mut cluster, &new_key);
    assert_eq!(api.get("/v1/var/db").json()["Items"]["k"], "kept");
    api.with_token(&token).get("/v1/nodes").json();

    let follower = &cluster[cluster.followers()[0]];
    let snapshot = |line: &str, file: &Path| {
        drover(follower, &format!("operator snapshot {line} {}", file.display()))
    };
    assert_contains!(snapshot("save", &backup).ok(), "which the servers' key file encrypts");
    assert_contains!(snapshot("inspect", &backup).ok(), "ACL tokens", "Needs a key file = true");
    let (_, text) = readable(&backup);
    assert!(!secrets.iter().any(|secret| text.contains(secret)) && !text.contains(ROOT_TOKEN));
    snapshot("restore", &backup).ok();
    cluster[0].api().with_token(&token).await_status("/v1/nodes", 200);

    assert_contains!(snapshot("save -redact", &shared).ok(), "redacted");
    let (rows, text) = readable(&shared);
    assert!(rows.iter().any(|row| matches!(row, Row::Node(_))) && text.contains("reader"));
    assert!(!rows.iter().any(|row| matches!(row, Row::RootKey(_))));
    assert!(![&secrets[0], &secrets[1], ROOT_TOKEN].iter().any(|secret| text.contains(secret)));
    assert_contains!(snapshot("restore", &shared).failed(), "is redacted");

    let stopped = &mut cluster[0];
    stopped.kill();
    let open = |keys| Machine::load(Disk::open(&stopped.database())?.with_key_file(keys)?);
    assert_contains!(open(KeyFile::default()).err().unwrap().to_string(), "has no key_file");
    let recover = format!("operator raft recover -yes -data-dir {}", stopped.data_dir().display());
    assert_contains!(drover(stopped, &recover).failed(), "has no key_file");
    drover(stopped, &format!("{recover} -key-file {}", key_file.display())).ok();
}
