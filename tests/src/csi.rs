//! The storage system behind `tests/tools/csi_plugin.py`, and jobs and clients that use it.

use std::fs;
use std::path::PathBuf;

use serde_json::json;
use tempfile::TempDir;

use crate::{ACLS, Agent, Api, Config, Job, Program, repository, until};

/// Only a driver that isolates its tasks can mount volumes.
const WITH_EXEC: &str = r#"client {
  options    = { "driver.allowlist" = "raw_exec,exec" }
  chroot_env = { "/bin/busybox" = "/bin/busybox", "/etc/passwd" = "/etc/passwd" }
}"#;

/// Its plugin is `disks`. Use it within [`isolated_with_cgroups`](crate::isolated_with_cgroups).
pub struct CsiStorage(TempDir);

impl CsiStorage {
    /// Runs the plugin on every node, and waits until so many are healthy.
    #[track_caller]
    pub fn start(api: Api, nodes: usize) -> Self {
        let storage = Self(TempDir::new().expect("a temporary directory"));
        let script = repository("tests/tools/csi_plugin.py");
        let args = json!([script, storage.0.path(), "${node.unique.name}"]);
        let job = Job::system("plugin").memory(256);
        let job = job.task("Config", json!({"command": Program::GrpcPython.path(), "args": args}));
        let block = json!({"ID": "disks", "Type": "monolith", "HealthTimeout": 90_000_000_000_u64});
        api.run(&job.task("CSIPluginConfig", block));
        until("the plugin to be healthy", || {
            let plugin = api.read("/v1/plugin/csi/disks").unwrap_or_default();
            plugin["NodesHealthy"] == nodes && plugin["ControllersHealthy"] == nodes
        });
        storage
    }

    /// A stock client that can mount volumes, with ACLs on.
    pub fn client(name: &str, servers: &[&Agent]) -> Config {
        Config::stock_client(name, servers).hcl(ACLS).hcl(WITH_EXEC)
    }

    /// Writes `volume.hcl` for the volume `data`, whose storage is `disk`.
    pub fn write_volume_file(beside: &Agent, more: &str) {
        let file = format!(
            r#"id        = "data"
               name      = "disk"
               type      = "csi"
               plugin_id = "disks"
               {more}
               secrets {{ key = "hush" }}
               mount_options {{ mount_flags = ["password=hush"] }}
               capability {{
                 access_mode     = "single-node-writer"
                 attachment_mode = "file-system"
               }}"#
        );
        fs::write(beside.dir().join("volume.hcl"), file).expect("a writable directory");
    }

    /// A job that mounts `data`. Unless it only reads, it adds its allocation's ID to the file `log`.
    pub fn job(id: &str, read_only: bool) -> Job {
        let volume = json!({
            "Name": "v", "Type": "csi", "Source": "data", "ReadOnly": read_only,
            "AccessMode": "single-node-writer", "AttachmentMode": "file-system",
        });
        let script = "echo $NOMAD_ALLOC_ID >>/data/log; exec /bin/busybox sleep 300";
        // A client fails the allocation if its server dies under a claim.
        let again = json!({"Delay": 5_000_000_000_u64, "DelayFunction": "constant"});
        Job::service(id)
            .group("ReschedulePolicy", again)
            .group("Volumes", json!({"v": volume}))
            .group("Update", json!({"MinHealthyTime": 1}))
            .task("Driver", "exec")
            .task("Config", json!({"command": "/bin/busybox", "args": ["sh", "-c", script]}))
            .task("VolumeMounts", json!([{"Volume": "v", "Destination": "/data"}]))
            .task("KillTimeout", 1_000_000)
    }

    /// The plugin's own text says what is where.
    pub fn path(&self, part: &str) -> PathBuf {
        self.0.path().join(part)
    }

    /// It is empty if the file is not there.
    pub fn read(&self, part: &str) -> String {
        fs::read_to_string(self.path(part)).unwrap_or_default()
    }

    #[track_caller]
    pub fn await_text(&self, part: &str, text: &str) {
        until(&format!("{text:?} in {part}"), || self.read(part).contains(text));
    }
}
