//! Runs the commands of docs/teams.md.

use drover_tests::{Cluster, ROOT_TOKEN, Shell, SimNode, assert_contains};

use super::*;

const PAGE: &str = include_str!("../../../docs/teams.md");

const JOB: &str = r#"
variable "driver" { default = "docker" }
variable "memory" { default = 256 }
variable "pool" { default = "default" }
variable "priority" { default = 50 }

job "shop" {
  type      = "batch"
  node_pool = var.pool
  priority  = var.priority
  group "main" {
    task "main" {
      driver = var.driver
      config { image = "shop" }
      resources { memory = var.memory }
    }
  }
}"#;

/// The shell blocks of a part of the page, as one script.
fn script(part: &str) -> String {
    let blocks = part.split("```sh\n").skip(1).map(|rest| rest.split_once("```").unwrap().0);
    String::from_iter(["set -eu\n"].into_iter().chain(blocks))
}

#[test]
fn a_teams_pipeline_deploys_with_no_stored_secret_as_the_page_says() {
    let (provider, cluster) = (Provider::start(), Cluster::secured(1, ""));
    let (server, root) = (&cluster[0], cluster[0].root());
    let mut node = SimNode::new("n1", server);
    let driver = node.node.drivers["raw_exec"].clone();
    node.node.drivers = [("docker".to_owned(), driver)].into();
    node.register().unwrap();
    node.keep_alive();
    let (setup, rest) = PAGE.split_once("## The pipeline").unwrap();
    let (deploy, teardown) = rest.split_once("## Taking it away").unwrap();
    let shell = Shell::new(server);
    let admin = shell.with("NOMAD_TOKEN", ROOT_TOKEN).with("CI_ISSUER", &provider.jwt_issuer());
    admin.ok(&script(setup));

    shell.write("shop.nomad.hcl", JOB);
    let pipeline = |project: &str, branch: &str| {
        let claims = json!({"project_path": project, "ref": branch, "ref_protected": "true"});
        shell.with("CI_JWT", &provider.jwt(json!({"template": claims.to_string()})))
    };
    for stranger in [pipeline("acme/blog", "main"), pipeline("acme/shop", "trial")] {
        assert_contains!(stranger.run(&script(deploy)).failed(), "no role or policy bindings");
    }
    let deploy = script(deploy) + "echo $NOMAD_TOKEN";
    let printed = pipeline("acme/shop", "main").ok(&deploy);
    node.await_allocs(1);
    let team = shell.with("NOMAD_TOKEN", printed.lines().last().unwrap());
    assert_contains!(team.run("drover job run shop.nomad.hcl").failed(), "Permission denied");
    for (variable, limit) in [
        ("driver=raw_exec", "enabled_task_drivers"),
        ("pool=all", "node_pool_config"),
        ("priority=100", "drover_max_priority"),
        ("memory=3000", "quota"),
    ] {
        let plan =
            team.run(&format!("drover job plan -namespace shop -var {variable} shop.nomad.hcl"));
        assert_contains!((plan.stdout + &plan.stderr).to_lowercase(), limit);
    }

    team.ok("drover job status -namespace shop shop");
    admin.ok(&script(teardown));
    assert_contains!(team.run("drover job status -namespace shop").failed(), "Permission denied");
    assert_eq!(root.get("/v1/job/shop?namespace=shop").json()["Stop"], false);
}
