//! A real image registry on loopback, which asks for a password.

use std::fs;
use std::net::{SocketAddr, TcpStream};
use std::path::PathBuf;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tar::{Builder, EntryType, Header};
use tempfile::TempDir;

use crate::{Address, Program, Running, until};

const USER: &str = "tester";
const PASSWORD: &str = "hunter2";
const PASSWORD_HASH: &str = "$2b$04$lSQPSoab4EDEXOp/wstgyuatepl0sd13ytWnX6oDRDQBEAgm14GOK";
const APPLETS: &str = "cat dd grep head hostname httpd id ip ls mknod mount nc sh sleep touch
    tty unshare wget";

/// An archive of files, with paths exactly as they are given.
pub struct Layer(Builder<Vec<u8>>);

impl Default for Layer {
    fn default() -> Self {
        Self(Builder::new(Vec::new()))
    }
}

impl Layer {
    /// A shell and its usual commands, with the users `root` and `web`.
    pub fn busybox() -> Self {
        let program = fs::read("/bin/busybox").expect("busybox-static");
        let passwd = "root:x:0:0::/root:/bin/sh\nweb:x:33:33::/srv:/bin/sh\n";
        let base = Self::default().file("bin/busybox", program).file("etc/passwd", passwd);
        APPLETS.split_whitespace().fold(base, |it, name| it.link(&format!("bin/{name}"), "busybox"))
    }

    pub fn file(self, path: &str, content: impl AsRef<[u8]>) -> Self {
        self.entry(Header::new_gnu(), path, content.as_ref())
    }

    pub fn link(self, path: &str, target: &str) -> Self {
        let mut header = Header::new_gnu();
        header.set_entry_type(EntryType::Symlink);
        header.set_link_name(target).expect("a short target");
        self.entry(header, path, &[])
    }

    fn entry(mut self, mut header: Header, path: &str, content: &[u8]) -> Self {
        header.as_old_mut().name[..path.len()].copy_from_slice(path.as_bytes());
        header.set_mode(0o755);
        header.set_uid(0);
        header.set_gid(0);
        header.set_mtime(0);
        header.set_size(content.len() as u64);
        header.set_cksum();
        self.0.append(&header, content).expect("room in memory");
        self
    }
}

/// Dropping it ends it.
pub struct Registry {
    address: SocketAddr,
    _process: Running,
    home: TempDir,
}

impl Registry {
    #[track_caller]
    pub fn start() -> Self {
        let (address, home) = (Address::fresh().http, TempDir::new().expect("a directory"));
        let config = json!({
            "version": 0.1,
            "log": {"level": "error", "accesslog": {"disabled": true}},
            "storage": {"filesystem": {"rootdirectory": home.path()}},
            "http": {"addr": address.to_string()},
            "auth": {"htpasswd": {"realm": "test", "path": home.path().join("users")}},
        });
        for (name, text) in
            [("config.yml", config.to_string()), ("users", format!("{USER}:{PASSWORD_HASH}\n"))]
        {
            fs::write(home.path().join(name), text).expect("a writable directory");
        }
        let mut command = Program::Registry.command();
        command.arg("serve").arg(home.path().join("config.yml"));
        let registry = Self { address, _process: Running::start(command), home };
        until("the registry to start", || TcpStream::connect(address).is_ok());
        registry
    }

    /// A task's `auth` block.
    pub fn auth() -> Value {
        json!([{"username": USER, "password": PASSWORD}])
    }

    /// Gives the image's name, and the file in which the registry keeps its top layer.
    #[track_caller]
    pub fn push(&self, name: &str, layers: Vec<Layer>, config: Value) -> (String, PathBuf) {
        let layers = layers.into_iter().map(|it| it.0.into_inner().expect("room in memory"));
        let layers = Vec::from_iter(layers.map(|it| self.upload(name, "layer.v1.tar", &it)));
        let digests = Vec::from_iter(layers.iter().map(|it| crate::text(&it["digest"])));
        let config = json!({"os": "linux", "config": config, "rootfs": {"type": "layers", "diff_ids": digests}});
        let config = self.upload(name, "config.v1+json", config.to_string().as_bytes());
        let kind = "application/vnd.oci.image.manifest.v1+json";
        let manifest =
            json!({"schemaVersion": 2, "mediaType": kind, "config": config, "layers": layers});
        let url = format!("http://{}/v2/{name}/manifests/1", self.address);
        send("PUT", &url, kind, manifest.to_string().as_bytes());
        let top = &digests.last().expect("a layer")["sha256:".len()..];
        let file = format!("docker/registry/v2/blobs/sha256/{top:.2}/{top}/data");
        (format!("{}/{name}:1", self.address), self.home.path().join(file))
    }

    #[track_caller]
    fn upload(&self, name: &str, kind: &str, blob: &[u8]) -> Value {
        let digest = format!("sha256:{:x}", Sha256::digest(blob));
        let (start, binary) = (
            format!("http://{}/v2/{name}/blobs/uploads/", self.address),
            "application/octet-stream",
        );
        let place = send("POST", &start, binary, &[]);
        send("PUT", &format!("{place}&digest={digest}"), binary, blob);
        let kind = format!("application/vnd.oci.image.{kind}");
        json!({"mediaType": kind, "digest": digest, "size": blob.len()})
    }
}

/// Gives the reply's location.
#[track_caller]
fn send(method: &str, url: &str, kind: &str, body: &[u8]) -> String {
    let login = format!("Basic {}", BASE64_STANDARD.encode(format!("{USER}:{PASSWORD}")));
    let request = ureq::http::Request::builder().method(method).uri(url);
    let request = request.header("Authorization", login).header("Content-Type", kind).body(body);
    let agent = ureq::Agent::config_builder().proxy(None).build().new_agent();
    let reply = agent.run(request.expect("a valid request")).expect("the registry's consent");
    reply.headers()["location"].to_str().expect("a URL").to_owned()
}
