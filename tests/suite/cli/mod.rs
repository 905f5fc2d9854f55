//! The `drover` command as a process, against real agents.

mod access;
mod allocs;
mod cluster;
mod failover;
mod files;
mod help;
mod jobs;
mod locks;
mod nodes;
mod operator;
mod volumes;

use drover_tests::{Agent, Config, Shell};
use serde_json::Value;

/// A job whose allocations are healthy as soon as they run. Its variables make its versions.
const WEB: &str = r#"
variable "word" { default = "one" }
variable "canary" { default = 0 }
variable "then" { default = "exec sleep 300" }

job "web" {
  group "front" {
    update {
      canary            = var.canary
      min_healthy_time  = "100ms"
      progress_deadline = "0s"
    }
    migrate { min_healthy_time = "100ms" }
    restart {
      attempts = 0
      mode     = "fail"
    }
    network {
      port "http" {}
    }
    service {
      name     = "site"
      provider = "nomad"
      port     = "http"
      tags     = ["blue"]
      check {
        name      = "listens"
        type      = "tcp"
        interval  = "1s"
        timeout   = "1s"
        on_update = "ignore"
      }
    }
    task "main" {
      driver = "raw_exec"
      config {
        command = "/bin/sh"
        args    = ["-c", "echo ${var.word}; ${var.then}"]
      }
      action "greet" {
        command = "/bin/echo"
        args    = ["hello from an action"]
      }
      resources {
        cpu    = 20
        memory = 32
      }
    }
  }
}
"#;

/// Runs a command with each CLI, and requires Drover's JSON to have the stock one's `fields`.
#[track_caller]
fn assert_same(sh: &Shell, command: &str, fields: &[&str]) -> Value {
    let [ours, stock] = ["drover", "nomad"].map(|cli| sh.json(&format!("{cli} {command}")));
    for field in fields {
        assert!(stock.pointer(field).is_some(), "{field} is not in {stock}");
        assert_eq!(ours.pointer(field), stock.pointer(field), "{field} of `{command}`");
    }
    ours
}

/// A development agent, a shell with `web.hcl` in its directory, and the node's ID.
fn dev() -> (Agent, Shell, String) {
    let agent = Config::dev("dev").start();
    let node = agent.api().await_node("dev", "ready");
    let shell = Shell::new(&agent);
    shell.write("web.hcl", WEB);
    (agent, shell, node)
}
