//! Snapshots and directories that an import must not take as they are.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use drover_tests::{
    ACLS, Agent, Config, Job, Program, ROOT_TOKEN, assert_contains, items, text, until,
};
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::{import, nomad_server, save};

type Parts = BTreeMap<String, Vec<u8>>;

fn unpack(snapshot: &Path) -> Parts {
    let mut archive = tar::Archive::new(GzDecoder::new(File::open(snapshot).unwrap()));
    let entries = archive.entries().unwrap().map(|entry| {
        let (mut entry, mut bytes) = (entry.unwrap(), Vec::new());
        entry.read_to_end(&mut bytes).unwrap();
        (entry.path().unwrap().display().to_string(), bytes)
    });
    entries.collect()
}

fn pack(parts: &Parts) -> Vec<u8> {
    let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), Default::default()));
    for (name, bytes) in parts {
        let mut header = tar::Header::new_ustar();
        header.set_size(bytes.len() as u64);
        archive.append_data(&mut header, name, &bytes[..]).unwrap();
    }
    archive.into_inner().unwrap().finish().unwrap()
}

/// The file with one part changed, and checksums to match.
fn rewritten(mut parts: Parts, name: &str, change: impl FnOnce(&[u8]) -> Vec<u8>) -> Vec<u8> {
    parts.insert(name.to_owned(), change(&parts[name]));
    let sum = |name| format!("{:x}  {name}\n", Sha256::digest(&parts[name]));
    parts.insert("SHA256SUMS".to_owned(), (sum("meta.json") + &sum("state.bin")).into());
    pack(&parts)
}

fn replaced(bytes: &[u8], from: &str, to: &str) -> Vec<u8> {
    let mut bytes = bytes.to_vec();
    while let Some(at) = bytes.windows(from.len()).position(|part| part == from.as_bytes()) {
        bytes.splice(at..at + from.len(), to.bytes());
    }
    bytes
}

fn file_with(beside: &Agent, bytes: &[u8]) -> PathBuf {
    let path = beside.dir().join("changed.snap");
    fs::write(&path, bytes).unwrap();
    path
}

fn ids(list: Value, field: &str) -> Vec<String> {
    items(list).iter().map(|item| text(&item[field])).collect()
}

#[test]
fn an_import_takes_no_bad_file_and_drops_nothing_unasked() {
    let nomad = nomad_server(Program::Nomad, "");
    let root = nomad.root();
    root.run(&Job::idle("plain"));
    let sound = save(&nomad, "sound.snap");
    let (bytes, parts) = (fs::read(&sound).unwrap(), unpack(&sound));
    let key_file = nomad.dir().join("root-key");
    fs::write(&key_file, "AAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8=").unwrap();
    let keyring = format!(r#"keyring "aead" {{ key_file = {key_file:?} }}"#);
    let mut drover = Config::server("s1").hcl(ACLS).hcl(keyring).prepare();

    let mut flipped = bytes.clone();
    flipped[bytes.len() / 2] ^= 1;
    let mut unsummed = parts.clone();
    unsummed.insert("state.bin".to_owned(), replaced(&parts["state.bin"], "plain", "plait"));
    let state = |from, to| rewritten(parts.clone(), "state.bin", |old| replaced(old, from, to));
    let newer = |old: &[u8]| replaced(old, r#""Version":1"#, r#""Version":2"#);
    let unheard_of = |old: &[u8]| [old, &[200, 0x80]].concat();
    let settings = crate::ports::encode(&json!({"NodeLimitForFeasibilityChecks": 0}));
    let of_nomad_2 = |old: &[u8]| [old, &[13], &settings].concat();
    for (file, complaint) in [
        (rewritten(parts.clone(), "state.bin", of_nomad_2), "Nomad 2.0 or later"),
        (Vec::new(), "not a file from"),
        (pack(&[("notes".to_owned(), Vec::new())].into()), "not a file from"),
        (bytes[..bytes.len() / 2].to_vec(), "cut off"),
        (bytes[..bytes.len() - 1].to_vec(), "cut off"),
        (flipped, "cannot import"),
        (pack(&unsummed), "state.bin fails its checksum"),
        (rewritten(parts.clone(), "meta.json", newer), "newer than 1.11"),
        (state("Identities", "Unheard_of"), "older than 1.7"),
        (rewritten(parts.clone(), "state.bin", unheard_of), "A record of kind 200"),
        (state("KeyEncryptionKey", "KeyEncryptionKe_"), "-drop=keys,variables"),
        (state("global", "europe"), r#"it is of region "europe""#),
    ] {
        assert_contains!(import(&drover, &[], &file_with(&drover, &file)).failed(), complaint);
        assert!(!drover.data_dir().exists(), "{complaint}");
    }
    nomad.nomad_as(ROOT_TOKEN, "operator snapshot save -redact redacted.snap").ok();
    let redacted = nomad.dir().join("redacted.snap");
    assert_contains!(import(&drover, &[], &redacted).failed(), "save without -redact");
    let in_a_service = rewritten(parts.clone(), "state.bin", |old| {
        replaced(&replaced(old, "KeyEncryptionKey", "KeyEncryptionKe_"), "aead", "kms1")
    });
    let listed = import(&drover, &["-dry-run"], &file_with(&drover, &in_a_service)).ok();
    assert_contains!(listed, r#"only "kms1" can decrypt it"#, r#"Variable "nomad/jobs/web""#);

    let periodic = |id: &str, zone: &str| {
        let schedule =
            json!({"Enabled": true, "SpecType": "cron", "Spec": "0 0 29 2 *", "TimeZone": zone});
        Job::batch(id).set("Periodic", schedule)
    };
    root.run(&periodic("timed", "Local"));
    root.run(&periodic("mended", "Local"));
    root.run(&periodic("mended", "UTC"));
    let closed = json!({"Name": "closed", "Capabilities": {"DisabledTaskDrivers": ["raw_exec"]}});
    root.put("/v1/namespace/closed", &closed).json();
    root.put_policy("typo", r#"namespace "*" { policy = "read", capabilitie = ["deny"] }"#);
    let method = json!({"Name": "sso", "Type": "JWT", "TokenLocality": "local", "MaxTokenTTL": "1h",
        "Config": {"JWKSURL": "http://127.0.0.1:1/keys", "SigningAlgs": ["ES512"]}});
    root.put("/v1/acl/auth-method", &method).json();
    let snapshot = save(&nomad, "lossy.snap");

    let all = "-drop=jobs,job-versions,policies,auth-methods";
    fs::write(drover.dir().join("open.hcl"), r#"bind_addr = "0.0.0.0""#).unwrap();
    let rehearsal = import(&drover, &["-dry-run", "-config", "open.hcl"], &snapshot);
    assert_contains!(rehearsal.stderr, "open beyond loopback", "allow_open_ports");
    assert_contains!(rehearsal.stderr, "Warning: Scheduling was not paused");
    assert_contains!(
        rehearsal.ok(),
        r#"Job "timed" in namespace "default", whose 0 live allocations"#,
        r#"Job "mended" in namespace "default", version 0"#,
        "Invalid time zone",
        r#"Policy "typo""#,
        r#"Auth method "sso""#,
        all
    );
    for flags in [&[][..], &["-drop=auth-methods"]] {
        assert_contains!(import(&drover, flags, &snapshot).failed(), "nothing was written", all);
    }
    assert!(!drover.data_dir().exists());
    import(&drover, &[all], &snapshot).ok();
    assert_contains!(import(&drover, &[], &sound).failed(), "is not empty");

    drover.start();
    let root = drover.root();
    until("a leader", || root.leader().is_some());
    assert_eq!(ids(root.get("/v1/jobs").json(), "ID"), ["mended", "plain"]);
    assert_eq!(ids(root.get("/v1/namespaces").json(), "Name"), ["closed", "default"]);
    let kept = root.get("/v1/namespace/closed").json();
    assert_eq!(kept["Capabilities"]["DisabledTaskDrivers"], json!(["raw_exec"]));
    assert_eq!(root.get("/v1/var/nomad/jobs/web").json()["Items"]["word"], "before");

    drover.terminate();
    fs::write(&key_file, "AQECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8=").unwrap();
    drover.spawn();
    assert!(!drover.await_exit().success());
    assert_contains!(drover.log(), "key_file is not the one that encrypts it");
}
