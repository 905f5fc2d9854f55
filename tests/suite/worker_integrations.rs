//! The built-in worker with a real Consul and a real Vault.

use std::fs;

use drover_tests::{Agent, Api, Cluster, Config, Consul, Job, Vault};
use drover_tests::{assert_contains, eventually, text, until};
use serde_json::{Value, json};

use crate::worker::{SECOND, await_event, await_file, retrying};

const IDENTITY: &str =
    r#"vault { enabled = true default_identity { aud = ["vault.io"] ttl = "1h" } }"#;

fn template(data: &str, change_mode: &str) -> Value {
    json!([{"EmbeddedTmpl": data, "DestPath": "local/out", "ChangeMode": change_mode, "Splay": 0}])
}

fn restarts(api: Api, alloc: &str) -> Value {
    api.alloc(alloc)["TaskStates"]["main"]["Restarts"].take()
}

/// Lets tasks in with the role `reader`, which may read the secret `db` and issue certificates.
fn trust(vault: &Vault, server: &Agent) {
    vault.add_secret("db", "from-vault");
    vault.write("sys/mounts/pki", json!({"type": "pki"}));
    vault.write("pki/root/generate/internal", json!({"common_name": "ca", "key_type": "ec"}));
    vault.write("pki/roles/any", json!({"allow_any_name": true, "key_type": "ec", "ttl": "1h"}));
    let policy = r#"path "pki/issue/any" { capabilities = ["update"] }"#;
    vault.write("sys/policies/acl/pki", json!({"policy": policy}));
    vault.write("sys/auth/jwt-nomad", json!({"type": "jwt"}));
    let keys = format!("http://{}/.well-known/jwks.json", server.address().http);
    vault.write("auth/jwt-nomad/config", json!({"jwks_url": keys}));
    let role = json!({
        "role_type": "jwt", "bound_audiences": ["vault.io"], "user_claim": "nomad_job_id",
        "token_policies": ["db", "pki"], "token_period": "8s",
    });
    vault.write("auth/jwt-nomad/role/reader", role);
}

#[test]
fn a_task_reads_from_vault_and_keeps_its_token_until_that_is_revoked() {
    let (vault, cluster) = (Vault::start(), Cluster::with(1, IDENTITY));
    let (server, api) = (&cluster[0], cluster[0].api());
    trust(&vault, server);
    let settings = format!("vault {{ enabled = true {} }}", vault.secure_settings());
    let mut worker = Config::worker("w1", &[server]).hcl(settings).spawn();
    api.put("/v1/var/nomad/jobs/web", &json!({"Items": {"user": "ann"}})).json();

    let data = r#"{{ (secret "secret/db").Data.data.password }} {{ (secret "pki/issue/any" "common_name=a").Data.serial_number }}"#;
    let secrets = json!([
        {"Name": "own", "Provider": "nomad", "Path": "nomad/jobs/web"},
        {"Name": "db", "Provider": "vault", "Path": "secret/data/db", "Config": {"engine": "kv_v2"}},
    ]);
    let job = Job::service("web")
        .script("echo $LOGIN $VAULT_TOKEN > local/env; exec sleep 300")
        .task("Vault", json!({"Role": "reader"}))
        .task("Secrets", secrets)
        .task("Env", json!({"LOGIN": "${secret.own.user}:${secret.db.password}"}))
        .task("Templates", template(data, "restart"));
    api.run(&job);
    let alloc = api.await_alloc("web", "running");
    let rendered = await_file(&worker, &alloc, "main/local/out", "from-vault ");
    let token = await_file(&worker, &alloc, "main/secrets/vault_token", "hvs.");
    await_file(&worker, &alloc, "main/local/env", &format!("ann:from-vault {token}"));

    // The next agent renews the same token, and asks for no new certificate.
    worker.kill();
    let renewed_at = || vault.look_up(&token).expect("a live token")["last_renewal_time"].as_i64();
    let before = renewed_at();
    worker.spawn();
    until("a renewal", || renewed_at() > before);
    assert_eq!(await_file(&worker, &alloc, "main/local/out", ""), rendered);
    assert_eq!(restarts(api, &alloc), 0);

    vault.add_secret("db", "changed");
    vault.write("auth/token/revoke", json!({"token": token}));
    await_event(api, &alloc, "new Vault token acquired");
    await_file(&worker, &alloc, "main/local/out", "changed ");
    until("the new token", || {
        let env = await_file(&worker, &alloc, "main/local/env", "hvs.");
        !env.contains(&token)
    });
    assert!(!worker.log().contains(&token));

    api.run(
        &Job::batch("denied")
            .task("Vault", json!({"Role": "absent"}))
            .group("RestartPolicy", retrying(0)),
    );
    await_event(api, &api.await_alloc("denied", "failed"), "Cannot log in to Vault");
}

#[test]
fn a_task_is_found_in_consul_for_as_long_as_it_runs() {
    let (mut consul, cluster) = (Consul::start(), Cluster::start(1));
    let (server, api) = (&cluster[0], cluster[0].api());
    let http = server.address().http;
    let restart = json!({"Limit": 2, "Grace": 0});
    let services = json!([{
        "Name": "web", "Tags": ["${NOMAD_JOB_ID}"], "Address": http.ip(), "PortLabel": "http",
        "Checks": [
            {"Name": "up", "Type": "http", "Path": "/v1/status/leader", "Interval": SECOND, "Timeout": 9 * SECOND},
            {"Name": "well", "Type": "script", "Command": "/bin/sh", "Interval": SECOND, "Timeout": 9 * SECOND,
             "Args": ["-c", "[ ! -e local/ill ] || exit 2"], "CheckRestart": restart},
        ],
    }]);
    let data = r#"{{ keyOrDefault "a b" "none" }} {{ range service "web.web" }}{{ .Address }}:{{ .Port }}{{ end }}"#;
    let job = Job::service("web")
        .script("rm -f local/ill; exec sleep 300")
        .group("Networks", json!([{"ReservedPorts": [{"Label": "http", "Value": http.port()}]}]))
        .task("Services", services)
        .task("Templates", template(data, "noop"))
        .group("RestartPolicy", retrying(3))
        .group("Update", json!({"MinHealthyTime": SECOND / 10, "HealthCheck": "checks"}));

    let mut worker = Config::worker("w1", &[server]).spawn();
    api.await_node("w1", "ready");
    api.run(&job);
    api.await_blocked("web");
    assert_contains!(server.drover(&["job", "explain", "web"]).stdout, r#"set provider = "nomad""#);

    worker.kill();
    worker.reconfigure(|config| config.hcl(consul.block()));
    worker.spawn();
    let alloc = api.await_alloc("web", "running");
    let is_found = |consul: &Consul| consul.healthy("web", "web") == [http.to_string()];
    until("the service", || is_found(&consul));
    until("health", || api.alloc(&alloc)["DeploymentStatus"]["Healthy"] == true);
    await_file(&worker, &alloc, "main/local/out", &format!("none {http}"));

    consul = consul.restart();
    until("the service again", || is_found(&consul));
    consul.api().put("/v1/kv/a%20b", &json!(7)).json();
    await_file(&worker, &alloc, "main/local/out", &format!("7 {http}"));
    assert_eq!(restarts(api, &alloc), 0);

    fs::write(worker.data_dir().join(format!("alloc/{alloc}/main/local/ill")), "").unwrap();
    await_event(api, &alloc, r#"check "well" unhealthy"#);
    until("the restart", || restarts(api, &alloc) == 1 && is_found(&consul));

    // It stops while no agent runs. Another's service stays.
    consul
        .api()
        .put("/v1/agent/service/register", &json!({"ID": "_nomad-task-other", "Name": "other"}));
    worker.kill();
    api.delete("/v1/job/web").json();
    worker.spawn();
    until("the service to go", || {
        let all = consul.api().get("/v1/agent/services").json();
        all.as_object().unwrap().keys().eq(["_nomad-task-other"])
    });
}

#[test]
fn https_checks_run_and_metrics_are_served() {
    let (vault, cluster) = (Vault::start(), Cluster::start(1));
    let (server, api) = (&cluster[0], cluster[0].api());
    let settings = "telemetry { publish_node_metrics = true publish_allocation_metrics = true }";
    let _worker = Config::worker("w1", &[server]).hcl(settings).spawn();
    let node = api.await_node("w1", "ready");

    let secure = vault.open_tls_address();
    let check = |name: &str, skip_verify: bool| {
        json!({"Name": name, "Type": "http", "Protocol": "https", "Path": "/v1/sys/health",
               "TLSSkipVerify": skip_verify, "Interval": SECOND, "Timeout": 9 * SECOND})
    };
    let services = json!([{
        "Name": "web", "Provider": "nomad", "Address": secure.ip(), "PortLabel": secure.port().to_string(),
        "Checks": [check("trusting", true), check("strict", false)],
    }]);
    api.run(&Job::service("web").memory(40).group("Services", services));
    let alloc = api.await_alloc("web", "running");
    let results = eventually("both checks", || {
        let all = api.read(&format!("/v1/client/allocation/{alloc}/checks"))?;
        let all = Vec::from_iter(all.as_object()?.values().cloned());
        (all.len() == 2 && all.iter().all(|it| it["Status"] != "pending")).then_some(all)
    });
    for result in results {
        assert_eq!(result["Status"] == "success", result["Check"] == "trusting", "{result}");
    }

    let address = text(&api.node(&node)["HTTPAddr"]).parse().unwrap();
    let metrics = Api::new(address).get("/v1/metrics?format=prometheus").text;
    let line = |name: &str| metrics.lines().find(|line| line.starts_with(name)).expect(&metrics);
    assert_contains!(line("nomad_client_allocated_memory{"), &node, "} 40");
    assert_contains!(line("nomad_client_allocs_memory_allocated{"), r#"job="web""#, "} 41943040");
    for name in crate::metrics::documented(true) {
        assert!(metrics.lines().any(|line| line.starts_with(name)), "the docs name {name}");
    }
}

#[test]
fn a_template_follows_a_file() {
    let cluster = Cluster::start(1);
    let (api, worker) = (cluster[0].api(), Config::worker("w1", &[&cluster[0]]).spawn());
    let data = r#"<{{ file "../alloc/data/in" }}>"#;
    let template = json!([{"DestPath": "local/out", "EmbeddedTmpl": data, "ChangeMode": "noop"}]);
    api.run(&Job::service("web").task("Templates", template));
    let alloc = api.await_alloc("web", "pending");
    await_event(api, &alloc, "Missing: file(../alloc/data/in)");
    for content in ["one", "two"] {
        std::fs::write(worker.data_dir().join(format!("alloc/{alloc}/alloc/data/in")), content)
            .unwrap();
        await_file(&worker, &alloc, "main/local/out", &format!("<{content}>"));
    }
}
