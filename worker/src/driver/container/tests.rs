//! What a task's settings become. Containers themselves run in the suite's `containers`.

use std::path::Path;

use drover_config::{Capabilities, ContainersConfig};
use drover_fetch::image::{Image, ImageConfig, ImageStore};
use drover_model::Node;
use serde_json::{Value, json};

use super::driver::Runtime;
use super::etc::Accounts;
use super::plan::Plan;
use super::settings::Settings;
use crate::alloc_dir::AllocDir;
use crate::driver::TaskConfig;
use crate::env::Environment;
use crate::network::Networks;
use crate::process::Cgroup;
use crate::testing::assignment;

/// The runtime's configuration for a `docker` task without a network.
fn planned(node: &ContainersConfig, mut config: Value) -> Result<Value, String> {
    let root = tempfile::tempdir().unwrap();
    config["network_mode"] = "none".into();
    let assignment =
        assignment(json!({"Tasks": [{"Name": "t", "Driver": "docker", "Config": config}]}));
    let (task, dir) = (&assignment.tasks()[0], AllocDir::at(root.path().join("a")));
    dir.build(task).unwrap();
    let env = Environment::new(Node::default().into(), "global".into(), []);
    let settings = Settings::of(task, &env)?;
    let (run_dir, cgroup) =
        (root.path().join("run"), Cgroup::V2(Path::new(Cgroup::MOUNT).join("t")));
    let task = TaskConfig {
        assignment: &assignment,
        task,
        node: Node::default().into(),
        network: None,
        dns: None,
        env,
        dir,
        run_dir,
    };
    let runtime = Runtime {
        config: node.clone(),
        networks: Networks::default(),
        images: ImageStore::open(&root.path().join("images")).unwrap(),
        program: "crun".into(),
        cgroup: cgroup.clone(),
    };
    let config =
        ImageConfig { entrypoint: vec!["e".into()], cmd: vec!["c".into()], ..Default::default() };
    let id = format!("sha256:{}", "0".repeat(64)).parse().unwrap();
    let image = Some(Image { id, config, layers: Vec::new() });
    let plan = Plan { runtime: &runtime, id: "id".into(), image, settings, task: &task };
    Ok(serde_json::from_str(&plan.container(&cgroup)?.config).unwrap())
}

#[test]
fn settings_reach_the_runtime() {
    let args = "/process/args";
    for (config, pointer, expected) in [
        (json!({}), args, json!(["e", "c"])),
        (json!({"args": [3.0]}), args, json!(["e", "3"])),
        (json!({"command": "a", "args": ["b"]}), args, json!(["e", "a", "b"])),
        (json!({"entrypoint": ["x"]}), args, json!(["x"])),
        (json!({"entrypoint": [""], "command": "a"}), args, json!(["a"])),
        (json!({"hostname": "h"}), "/hostname", json!("h")),
        (json!({"pids_limit": "7"}), "/linux/resources/pids/limit", json!(7)),
        (json!({"labels": [{"run.oci.x": "y"}]}), "/annotations", json!({"label.run.oci.x": "y"})),
        (
            json!({"ulimit": [{"nofile": "1:2"}]}),
            "/process/rlimits",
            json!([{"type": "RLIMIT_NOFILE", "soft": 1, "hard": 2}]),
        ),
        (
            json!({"cap_drop": ["ALL"], "cap_add": ["CAP_KILL"]}),
            "/process/capabilities/bounding",
            json!(["CAP_KILL"]),
        ),
    ] {
        let planned = planned(&ContainersConfig::default(), config.clone()).unwrap();
        assert_eq!(planned.pointer(pointer), Some(&expected), "{config}");
    }
}

#[test]
fn the_host_is_reached_only_as_far_as_the_node_allows() {
    let (closed, mut open) = (ContainersConfig::default(), ContainersConfig::default());
    (open.docker.allow_privileged, open.docker.allow_host_paths) = (true, true);
    open.docker.allow_caps = Capabilities(u64::MAX);
    for (config, refusal) in [
        (json!({"privileged": true}), "allow_privileged"),
        (json!({"pid_mode": "host"}), "allow_privileged"),
        (json!({"volumes": ["local:/a:rshared"]}), "allow_privileged"),
        (json!({"devices": [{"host_path": "/dev/null"}]}), "allow_privileged"),
        (json!({"cap_add": ["net_raw"]}), "net_raw is not in allow_caps"),
        (json!({"volumes": ["/etc:/a"]}), "volumes { enabled = true }"),
        (json!({"volumes": ["../..:/a"]}), "volumes { enabled = true }"),
        (json!({"mount": [{"type": "bind", "source": "/etc", "target": "/a"}]}), "volumes {"),
    ] {
        let error = planned(&closed, config.clone()).unwrap_err();
        assert!(error.contains(refusal), "{config}: {error}");
        planned(&open, config).unwrap();
    }
    assert!(planned(&open, json!({"sysctl": {"vm.swappiness": 1}})).unwrap_err().contains("host"));
    planned(&closed, json!({"volumes": ["local/new:/a:ro", "../alloc/data:/b"]})).unwrap();
}

#[test]
fn users_and_groups_are_the_images_own() {
    let accounts = Accounts {
        passwd: "root:x:0:0::/root:/bin/sh\nweb:x:7:8::/srv:/bin/sh\nbroken".into(),
        group: "web:x:8:\nlogs:x:9:other,web\n".into(),
    };
    let found = |user| accounts.find(user).map(|it| (it.uid, it.groups, it.home));
    assert_eq!(found(""), Ok((0, vec![0], "/root".into())));
    assert_eq!(found("web"), Ok((7, vec![8, 9], "/srv".into())));
    assert_eq!(found("7:logs"), Ok((7, vec![9], "/srv".into())));
    assert_eq!(found("1000"), Ok((1000, vec![0], "/".into())));
    assert!(found("absent").is_err() && found("web:absent").is_err());
}
