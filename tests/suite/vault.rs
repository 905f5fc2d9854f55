//! Tasks' secrets from a real Vault, by identity and by derived token.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Write};
use std::net::TcpListener;

use drover_model::{AllocId, ClientStatus, NodeSecret};
use drover_rpc::methods::identity::{DeriveVaultToken, Failure};
use drover_tests::{Agent, Cluster, Config, Job, SimNode, Vault, assert_contains, text, until};
use serde_json::{Value, json};

/// Lets a stock client look for this Vault, and for nothing else.
fn stock_client(server: &Agent, vault: &Vault) -> Config {
    Config::stock_client("c1", &[server]).hcl(format!(
        r#"vault {{
             enabled = true
             address = "{}"
           }}
           client {{
             options = {{
               "fingerprint.denylist" = "env_aws,env_gce,env_azure,env_digitalocean,consul"
             }}
           }}"#,
        vault.url()
    ))
}

/// A job whose task is given the secret `db` in `local/out`.
fn reader(vault: Value) -> Job {
    let template = r#"{{ with secret "secret/data/db" }}{{ .Data.data.password }}{{ end }}"#;
    let templates = json!([{"EmbeddedTmpl": template, "DestPath": "local/out"}]);
    Job::service("web").task("Vault", vault).task("Templates", templates)
}

/// Sets up the role `tasks`, and gives the settings of a server that makes tokens from it.
fn deriving(vault: &Vault, period: &str, more: &str) -> (String, String) {
    let policy = r#"path "auth/token/create/tasks" { capabilities = ["update"] }
        path "auth/token/roles/tasks" { capabilities = ["read"] }
        path "auth/token/lookup" { capabilities = ["update"] }
        path "auth/token/revoke-accessor" { capabilities = ["update"] }"#;
    vault.write("sys/policies/acl/server", json!({"policy": policy}));
    let role = json!({"allowed_policies": ["db", "mail"], "token_period": "1h", "orphan": true});
    vault.write("auth/token/roles/tasks", role);
    let made =
        vault.write("auth/token/create-orphan", json!({"policies": ["server"], "period": period}));
    let (token, way) = (text(&made["auth"]["client_token"]), vault.secure_settings());
    let settings = format!(
        r#"vault {{ enabled = true {way} token = "{token}" create_from_role = "tasks" {more} }}"#
    );
    (token, settings)
}

#[test]
fn a_task_logs_in_with_an_identity_that_vault_checks_against_the_key_set() {
    let vault = Vault::start();
    let settings = r#"vault {
        enabled = true
        default_identity { aud = ["vault.io"] ttl = "1h" extra_claims { place = "${node.datacenter}" } }
    }"#;
    let cluster = Cluster::with(1, settings);
    let (server, api) = (&cluster[0], cluster[0].api());
    vault.add_secret("db", "by-identity");
    vault.write("sys/auth/jwt-nomad", json!({"type": "jwt"}));
    let keys = format!("http://{}/.well-known/jwks.json", server.address().http);
    vault
        .write("auth/jwt-nomad/config", json!({"jwks_url": keys, "jwt_supported_algs": ["RS256"]}));
    let role = json!({
        "role_type": "jwt", "bound_audiences": ["vault.io"], "user_claim": "nomad_job_id",
        "bound_claims": {"nomad_job_id": "web", "vault_role": "reader", "/extra_claims/place": "dc1"},
        "token_policies": ["db"], "token_period": "30m",
    });
    vault.write("auth/jwt-nomad/role/reader", role);

    let client = stock_client(server, &vault).start();
    api.run(&reader(json!({"Role": "reader"})));
    client.await_task_file(&api.await_alloc("web", "running"), "local/out", "by-identity");
}

#[test]
fn an_older_client_gets_a_token_that_is_revoked_when_its_allocation_ends() {
    let vault = Vault::start();
    vault.add_secret("db", "by-derived-token");
    let (own, settings) = deriving(&vault, "30s", "allow_unauthenticated = false");
    let cluster = Cluster::with(1, &settings);
    let (server, api) = (&cluster[0], cluster[0].api());
    let client = stock_client(server, &vault).older().start();
    let renewed_at = || vault.look_up(&own).expect("a live token")["last_renewal_time"].as_i64();
    until("the server to renew its token", || renewed_at().is_some());
    let first_renewal = renewed_at();

    let submitter = vault.write("auth/token/create", json!({"policies": ["db", "admin"]}));
    let submitter = text(&submitter["auth"]["client_token"]);
    let job =
        |policy: &str, token: &str| reader(json!({"Policies": [policy]})).set("VaultToken", token);
    let refusal = |policy, token| api.put("/v1/jobs", &job(policy, token).request()).text;
    assert_contains!(refusal("db", ""), "missing Vault token");
    assert_contains!(refusal("db", "hvs.wrong"), "bad token");
    assert_contains!(refusal("mail", &submitter), "Vault token doesn't allow", "mail");
    assert_contains!(refusal("admin", &submitter), "role doesn't allow", "admin");
    assert_contains!(refusal("root", Vault::ROOT_TOKEN), r#"Can not specify "root""#);
    api.run(&job("db", &submitter));

    let alloc = api.await_alloc("web", "running");
    client.await_task_file(&alloc, "local/out", "by-derived-token");
    let token = client.await_task_file(&alloc, "secrets/vault_token", "hvs.");
    assert_eq!(vault.look_up(&token).unwrap()["meta"]["AllocationID"], alloc);
    let shown =
        [api.get("/v1/job/web").text, api.get("/v1/agent/self").text, server.log()].concat();
    assert!([&own, &submitter, &token].iter().all(|secret| !shown.contains(*secret)));

    api.delete("/v1/job/web").json();
    until("the task's token to be revoked", || vault.look_up(&token).is_none());
    until("another renewal", || renewed_at() > first_renewal);
}

fn older_node(name: &str, server: &Agent) -> SimNode {
    let mut node = SimNode::new(name, server);
    let attributes = [("nomad.version", "1.9.7"), ("vault.version", "1.21.4")];
    node.node.attributes.extend(attributes.map(|(key, value)| (key.into(), value.into())));
    node.register().unwrap();
    node.keep_alive();
    node
}

fn derive(
    node: &SimNode,
    secret: NodeSecret,
    alloc_id: AllocId,
    tasks: &[&str],
) -> Result<BTreeMap<String, String>, Failure> {
    let tasks = tasks.iter().map(|task| task.to_string()).collect();
    let args = DeriveVaultToken { node_id: node.id(), secret, alloc_id, tasks };
    let reply = node.rpc.call(&args).expect("any error to be in the reply").value;
    reply.error.map_or(Ok(reply.tasks), Err)
}

#[test]
fn tokens_are_made_all_or_none_and_revoked_despite_an_outage_and_an_election() {
    let vault = Vault::start();
    let mut cluster = Cluster::with(3, &deriving(&vault, "1h", "").1);
    let (leader, follower) = (cluster.leader(), cluster.followers()[0]);
    let api = cluster[follower].api();
    let node = older_node("n1", &cluster[follower]);
    let task = |name: &str, vault: Value| json!({"Name": name, "Driver": "raw_exec", "Vault": vault, "LogConfig": {"MaxFiles": 1}});
    let tasks = ["db", "mail"].map(|name| task(name, json!({"Policies": [name]})));
    let tasks = [&tasks[..], &[task("plain", Value::Null)]].concat();
    api.run(&Job::batch("jobs").count(2).group("Tasks", tasks));
    let [first, second] = node.await_allocs(2)[..] else { unreachable!() };
    let other = older_node("n2", &cluster[follower]);

    let secret = node.node.secret;
    for (failure, expected) in [
        (derive(&node, other.node.secret, first, &["db"]), "Permission denied"),
        (derive(&other, other.node.secret, first, &["db"]), "not running on Node"),
        (derive(&node, secret, AllocId::random(), &["db"]), "Unknown allocation"),
        (derive(&node, secret, first, &["db", "plain"]), "without defined Vault policies"),
    ] {
        let failure = failure.unwrap_err();
        assert!(failure.message.contains(expected) && !failure.recoverable, "{failure:?}");
    }
    let allow =
        |policies| vault.write("auth/token/roles/tasks", json!({"allowed_policies": policies}));
    allow("db");
    assert!(!derive(&node, secret, first, &["db", "mail"]).unwrap_err().recoverable);
    assert_eq!(vault.task_tokens(), 0);

    allow("db,mail");
    let wrapped = derive(&node, secret, first, &["db", "mail", "db"]).unwrap();
    let token = vault.look_up(&vault.unwrap(&wrapped["mail"])).unwrap();
    assert_eq!(token["policies"], json!(["default", "mail"]));
    let kept = vault.unwrap(&derive(&node, secret, second, &["db"]).unwrap()["db"]);
    assert_eq!(vault.task_tokens(), 3);

    vault.freeze();
    node.report(first, ClientStatus::Complete).unwrap();
    assert_contains!(derive(&node, secret, first, &["db"]).unwrap_err().message, "terminal");
    node.heartbeat().unwrap();
    cluster[leader].kill();
    cluster[cluster.leader()].await_log("task=\"vault_revoker\"");
    node.heartbeat().unwrap();
    vault.thaw();
    until("the ended allocation's tokens to be revoked", || vault.task_tokens() == 1);
    assert!(vault.look_up(&kept).is_some());

    api.put(&format!("/v1/node/{}/purge", node.id()), &Value::Null).json();
    until("the removed node's token to be revoked", || vault.task_tokens() == 0);

    let moved = other.await_allocs(1)[0];
    drop(vault);
    assert!(derive(&other, other.node.secret, moved, &["db"]).unwrap_err().recoverable);
}

/// Has a task's token made by a server with this token and address, and gives what Vault knows of it.
#[track_caller]
fn token_for_a_task(vault: &Vault, connection: &str, token: &str) -> Value {
    let settings = format!(r#"vault {{ enabled = true {connection} token = "{token}" }}"#);
    let cluster = Cluster::with(1, &settings);
    let node = older_node("n1", &cluster[0]);
    cluster[0].api().run(&Job::batch("job").task("Vault", json!({"Policies": ["db"]})));
    let wrapped = derive(&node, node.node.secret, node.await_allocs(1)[0], &["main"]).unwrap();
    vault.look_up(&vault.unwrap(&wrapped["main"])).unwrap()
}

#[test]
fn without_create_from_role_tokens_come_from_the_role_of_the_servers_token() {
    let vault = Vault::start();
    deriving(&vault, "1h", "");
    vault.write("auth/token/roles/tasks", json!({"allowed_policies": ["db", "server"]}));
    let own = vault.write("auth/token/create/tasks", json!({"policies": ["server"]}));
    let token =
        token_for_a_task(&vault, &vault.secure_settings(), &text(&own["auth"]["client_token"]));
    assert_eq!((&token["role"], &token["policies"]), (&json!("tasks"), &json!(["db", "default"])));
}

/// Answers as a standby Vault does that cannot forward, and gives its own URL.
fn standby_of(active: String) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let mut request = BufReader::new(&stream);
            let Some(Ok(line)) = (&mut request).lines().next() else { continue };
            let path = line.split(' ').nth(1).unwrap();
            let head =
                format!("Location: {active}{path}\r\nContent-Length: 0\r\nConnection: close");
            // The caller may have gone. Closing before it does would reset the connection.
            let _ = write!(&stream, "HTTP/1.1 307 Temporary Redirect\r\n{head}\r\n\r\n");
            let _ = io::copy(&mut request, &mut io::sink());
        }
    });
    url
}

#[test]
fn one_redirect_from_a_standby_is_followed() {
    let vault = Vault::start();
    let standby = standby_of(vault.url());
    let token = token_for_a_task(&vault, &format!("address = {standby:?}"), Vault::ROOT_TOKEN);
    assert_eq!(token["policies"], json!(["db", "default"]));

    let (twice, root) = (standby_of(standby), Vault::ROOT_TOKEN);
    let settings = format!("vault {{ enabled = true address = {twice:?} token = {root:?} }}");
    let cluster = Cluster::with(1, &settings);
    let job = Job::batch("job").task("Vault", json!({"Policies": ["db"]}));
    assert_contains!(cluster[0].api().put("/v1/jobs", &job.request()).text, "status 307");
}
