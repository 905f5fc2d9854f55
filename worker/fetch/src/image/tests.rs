use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::{FileTypeExt, MetadataExt, PermissionsExt};
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::json;
use tar::EntryType::{Directory, Link, Regular, Symlink};
use tempfile::TempDir;

use super::*;
use crate::Error;
use crate::testing::{Server, deadline, gzip, reply, tar, zstd};

/// A registry that wants a token, which it gives for the password `u:p`.
struct Setup {
    server: Server,
    documents: Arc<Mutex<BTreeMap<String, Vec<u8>>>>,
    directory: TempDir,
    store: ImageStore,
}

impl Setup {
    fn new() -> Self {
        let documents = Arc::<Mutex<BTreeMap<String, Vec<u8>>>>::default();
        let served = documents.clone();
        let server = Server::start(move |target, head| {
            let host = head.lines().find_map(|line| line.strip_prefix("host: ")).unwrap();
            let challenge =
                format!(r#"WWW-Authenticate: Bearer realm="http://{host}/token",service="s""#);
            match served.lock().get(target.rsplit('/').next().unwrap()) {
                _ if head.contains("basic dtpw") => reply(200, "", br#"{"token": "t"}"#),
                _ if !head.contains("bearer t") => reply(401, &challenge, b""),
                Some(document) if document.is_empty() => reply(503, "", b""),
                Some(document) => reply(200, "", document),
                None => reply(404, "", b""),
            }
        });
        let directory = TempDir::new().unwrap();
        Self { server, documents, store: ImageStore::open(directory.path()).unwrap(), directory }
    }

    fn blob(&self, bytes: Vec<u8>) -> serde_json::Value {
        let (digest, size) = (Digest::sha256(&bytes), bytes.len());
        self.documents.lock().insert(digest.to_string(), bytes);
        json!({"mediaType": "application/vnd.oci.image.layer.v1.tar+gzip", "digest": digest, "size": size})
    }

    /// Each layer is its claimed content, and what is sent for it.
    fn push(&self, tag: &str, layers: &[(&[u8], Vec<u8>)]) {
        let ids = Vec::from_iter(layers.iter().map(|(content, _)| Digest::sha256(content)));
        let config = json!({"config": {"Cmd": [tag], "Env": null}, "rootfs": {"diff_ids": ids}});
        let layers = Vec::from_iter(layers.iter().map(|(_, sent)| self.blob(sent.clone())));
        let manifest = json!({"config": self.blob(config.to_string().into()), "layers": layers});
        let mut foreign = self.blob(b"{}".to_vec());
        foreign["platform"] = json!({"os": "windows", "architecture": "amd64"});
        let index = json!({"manifests": [foreign, self.blob(manifest.to_string().into())]});
        self.documents.lock().insert(tag.to_owned(), index.to_string().into());
    }

    fn pull_as(&self, password: &str, name: &str, user: &str) -> Result<Image, Error> {
        let image = &format!("{}/app{name}", self.server.address).parse()?;
        let login = Credentials::Password { user: "u".to_owned(), password: password.to_owned() };
        let ((deadline, _wanted), credentials) = (deadline(), &|| Ok(Some(login.clone())));
        self.store.pull(&Pull {
            image,
            user,
            credentials,
            force: false,
            deadline: &deadline,
            progress: &drop,
        })
    }

    fn pull(&self, name: &str, user: &str) -> Result<Image, Error> {
        self.pull_as("p", name, user)
    }

    fn count(&self, directory: &str) -> usize {
        fs::read_dir(self.directory.path().join(directory)).unwrap().count()
    }
}

#[test]
fn layers_are_pulled_once_shared_and_collected_when_unused() {
    let setup = Setup::new();
    let base =
        tar(&[("usr/lib", Directory, ""), ("lib", Symlink, "usr/lib"), ("lib/a", Regular, "1")]);
    let top = tar(&[
        ("b", Regular, "2"),
        ("c", Link, "b"),
        ("d/.wh.gone", Regular, ""),
        ("sh", Symlink, "/b"),
    ]);
    setup.push("one", &[(&base, gzip(&base))]);
    setup.push("two", &[(&base, gzip(&base)), (&top, zstd(&top)), (&top, zstd(&top))]);
    std::thread::scope(|scope| {
        for (name, user) in [(":one", "a"), (":two", "b"), (":two", "c")] {
            scope.spawn(|| setup.pull(name, user).unwrap());
        }
    });
    let sent = |bytes: Vec<u8>| setup.server.count(&Digest::sha256(&bytes).hex());
    assert_eq!([sent(gzip(&base)), sent(zstd(&top))], [1, 1]);

    let image = setup.store.used_by("b").unwrap();
    let [upper, lower] = &image.layers[..] else { panic!("{image:?}") };
    assert_eq!(
        (image.config.cmd.join(""), fs::read(lower.join("usr/lib/a")).unwrap()),
        ("two".into(), b"1".into())
    );
    let (copy, gone) =
        (upper.join("c").metadata().unwrap(), upper.join("d/gone").metadata().unwrap());
    assert_eq!((copy.nlink(), copy.permissions().mode() & 0o7777), (2, 0o4755));
    assert!(gone.file_type().is_char_device() && gone.rdev() == 0);

    setup.store.release("b").unwrap();
    assert_eq!(setup.store.collect(|| true).unwrap(), 0);
    setup.store.release("c").unwrap();
    assert_eq!([false, true].map(|is_full| setup.store.collect(|| is_full).unwrap()), [0, 1]);
    assert_eq!((setup.count("layers"), setup.store.users().unwrap()), (1, vec!["a".to_owned()]));
}

#[test]
fn only_latest_is_asked_for_again_and_an_outage_does_not_stop_it() {
    let (setup, layer) = (Setup::new(), tar(&[("a", Regular, "1")]));
    for tag in ["latest", "v1"] {
        setup.push(tag, &[(&layer, layer.clone())]);
    }
    assert!(
        setup
            .pull_as("wrong", "", "a")
            .unwrap_err()
            .to_string()
            .contains("refuses the credentials")
    );
    let first = ["", ":v1"].map(|name| setup.pull(name, "a").unwrap());
    let asked = setup.server.count("manifests/v1");
    setup.documents.lock().insert("latest".to_owned(), Vec::new());
    assert_eq!(["", ":v1"].map(|name| setup.pull(name, "a").unwrap()), first);
    assert_eq!(setup.server.count("manifests/v1"), asked);
    let index = setup.documents.lock()["v1"].clone();
    setup.documents.lock().insert("latest".to_owned(), index);
    assert_eq!(setup.pull("", "a").unwrap(), first[1]);
}

#[test]
fn a_bad_layer_is_refused_and_leaves_nothing() {
    let (setup, outside) = (Setup::new(), TempDir::new().unwrap());
    let (far, good) = (outside.path().to_str().unwrap(), tar(&[("a", Regular, "1")]));
    let refused = |name: &str, why: &str| {
        let error = setup.pull(name, "a").unwrap_err().to_string();
        assert!(error.contains(why), "{error}");
        assert_eq!(["layers", "scratch", "images"].map(|it| setup.count(it)), [0; 3], "{error}");
    };
    for entries in [
        &[("../../a", Regular, "1")][..],
        &[("l", Symlink, far), ("l/a", Regular, "1")],
        &[("l", Symlink, "../.."), ("l/.wh.layers", Regular, "")],
        &[("l", Symlink, "/etc"), ("h", Link, "l/hostname")],
    ] {
        setup.push("bad", &[(&tar(entries), gzip(&tar(entries)))]);
        refused(":bad", "leads out");
    }
    assert_eq!(fs::read_dir(far).unwrap().count(), 0);

    setup.push("planted", &[(&good, tar(&[("a", Regular, "2")]))]);
    refused(":planted", "its checksum is");
    setup.push("swapped", &[(&good, good.clone())]);
    setup.documents.lock().insert(Digest::sha256(&good).to_string(), good[..600].to_vec());
    refused(":swapped", "its checksum is");
    let pinned = Digest::sha256(b"other");
    let index = setup.documents.lock()["swapped"].clone();
    setup.documents.lock().insert(pinned.to_string(), index);
    refused(&format!("@{pinned}"), "its checksum is");
    refused(":absent", "404");
}

#[test]
fn names_are_read_as_docker_reads_them() {
    let read = |text: &str| text.parse::<Reference>().map(|it| it.to_string()).ok();
    for (text, whole) in [
        ("redis", "docker.io/library/redis:latest"),
        ("index.docker.io/a/b:7", "docker.io/a/b:7"),
        ("localhost:5000/a/b/c", "localhost:5000/a/b/c:latest"),
    ] {
        assert_eq!(read(text).as_deref(), Some(whole));
    }
    for bad in
        ["", "Redis", "a/../b", "a:b:c", "a b", "a@md5:00000000000000000000000000000000", "a?x/b.c"]
    {
        assert_eq!(read(bad), None, "{bad}");
    }
}

#[test]
fn credentials_come_from_dockers_file() {
    let directory = TempDir::new().unwrap();
    let path = directory.path().join("config.json");
    let auths =
        json!({"https://index.docker.io/v1/": {"auth": "dTpw"}, "r.test": {"identitytoken": "t"}});
    fs::write(
        &path,
        format!("\u{feff}{}", json!({"auths": auths, "credHelpers": {"h.test": "absent"}})),
    )
    .unwrap();
    let (sources, (deadline, _wanted)) =
        (CredentialSources { config_file: Some(path), helper: None }, deadline());
    let find = |name: &str| sources.find(&name.parse().unwrap(), &deadline);
    assert!(
        find("redis").unwrap()
            == Some(Credentials::Password { user: "u".into(), password: "p".into() })
    );
    assert!(find("r.test/a").unwrap() == Some(Credentials::IdentityToken("t".into())));
    assert!(find("other.test/a").unwrap().is_none());
    assert!(
        find("h.test/a").err().unwrap().to_string().contains("cannot run docker-credential-absent")
    );
}
