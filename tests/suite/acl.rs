//! ACLs as operators use them.

use std::fs;
use std::thread;

use drover_tests::{
    ACLS, Agent, Api, Cluster, Config, Job, ROOT_TOKEN, SimNode, assert_contains, eventually,
    items, text, until,
};
use serde_json::{Value, json};

const READ_NODES: &str = r#"node { policy = "read" }"#;

/// The `acl` commands of the stock CLI, from the first token on. Gives the secrets that they made.
fn manage_acls(agent: &Agent, root: &str) -> Vec<String> {
    let manage = |command: &str| agent.nomad_as(root, &format!("acl {command}"));
    fs::write(agent.dir().join("nodes.hcl"), READ_NODES).unwrap();
    fs::write(agent.dir().join("bad.hcl"), r#"node { policy = "all" }"#).unwrap();
    assert_contains!(manage("policy apply bad bad.hcl").failed(), r#"unknown policy "all""#);
    manage("policy apply -description Watching nodes nodes.hcl").ok();
    manage("policy apply -namespace default -job web task nodes.hcl").ok();
    assert_contains!(manage("policy list").ok(), "nodes", "Watching");
    assert_contains!(manage("policy info task").ok(), READ_NODES, "web");

    assert_contains!(
        manage("role create -name r -policy none").failed(),
        "cannot find policy none"
    );
    let role = text(&manage("role create -name ops -policy nodes -json").json()["ID"]);
    let token = manage("token create -name ci -role-name ops -ttl 1h -json").json();
    let (accessor, secret) = (text(&token["AccessorID"]), text(&token["SecretID"]));
    assert_eq!(token["ExpirationTTL"], "1h0m0s");
    assert_contains!(manage("token create -type management -ttl 25h").failed(), "more than 24h");
    manage(&format!("role update -name watchers {role}")).ok();
    manage(&format!("token update -name builder {accessor}")).ok();
    assert_contains!(manage("role list").ok(), "watchers", "nodes");
    assert_contains!(manage("role info -by-name watchers").ok(), &role);
    assert_contains!(manage(&format!("token info {accessor}")).ok(), "builder", &secret);
    assert_contains!(manage("token list").ok(), "builder", "Bootstrap Token");
    assert!(!agent.api().with_token(root).get("/v1/acl/tokens").text.contains(&secret));

    let holder = |command: &str| agent.nomad_as(&secret, command);
    holder("node status").ok();
    assert_contains!(holder("acl token self").ok(), &accessor, "watchers");
    assert_contains!(holder("acl policy self").ok(), "nodes");
    assert_contains!(holder("acl policy info task").failed(), "403 (Permission denied)");
    assert_contains!(holder("job status").failed(), "403 (Permission denied)");
    manage(&format!("role delete {role}")).ok();
    assert_contains!(holder("node status").failed(), "403 (Permission denied)");
    manage(&format!("token delete {accessor}")).ok();
    assert_contains!(holder("acl token self").failed(), "403");
    manage("policy delete nodes").ok();
    assert_contains!(manage("policy info nodes").failed(), "404");
    vec![root.to_owned(), secret]
}

#[test]
fn the_stock_cli_manages_acls_and_the_audit_log_tells_of_it_without_a_secret() {
    let settings = r#"log_level = "debug"  audit { enabled = true }"#;
    let mut cluster = Cluster::launch(1, |config| config.expect(1).hcl(ACLS).hcl(settings));
    cluster[0].api().await_status("/v1/acl/policies", 200);
    let bootstrap = |server: &Agent| server.nomad(&["acl", "bootstrap", "-json"]);
    let first = bootstrap(&cluster[0]).json();
    let (root, index) = (text(&first["SecretID"]), &first["CreateIndex"]);
    let mut secrets = manage_acls(&cluster[0], &root);
    let node = SimNode::ready("n1", &cluster[0]);
    secrets.push(node.node.secret.to_string());
    drop(node);

    let (anonymous, manager) = (cluster[0].api(), cluster[0].api().with_token(&root));
    assert_eq!(anonymous.get("/v1/nodes").status, 403);
    manager.put_policy("anonymous", READ_NODES);
    assert_eq!(anonymous.get("/v1/nodes").status, 200);
    assert_eq!(anonymous.with_token(&secrets[1]).get("/v1/nodes").status, 403);

    cluster[0].terminate();
    let audit = fs::read_to_string(cluster[0].data_dir().join("audit/audit.log")).unwrap();
    let lines: Vec<Value> = audit.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let of = |action: &str| Vec::from_iter(lines.iter().filter(|line| line["Action"] == action));
    let [deleted] = of("ACL.DeletePolicies")[..] else { panic!("{audit}") };
    assert_eq!(deleted["Caller"]["AccessorID"], first["AccessorID"]);
    assert_eq!(deleted["Subjects"], json!([{"Policy": "nodes"}]));
    assert_eq!([&deleted["Allowed"], &deleted["Status"]], [&json!(true), &json!(200)]);
    assert_contains!(text(&deleted["Address"]), "127.");
    let refused = of("Job.List")[0];
    assert_eq!(
        [&refused["Caller"]["Name"], &refused["Allowed"]],
        [&json!("builder"), &json!(false)]
    );
    assert_eq!((of("Node.Register").len(), of("Node.UpdateStatus").len()), (1, 0));
    for secret in &secrets {
        assert!(!audit.contains(secret) && !cluster[0].log().contains(secret));
    }

    cluster[0].start();
    cluster.leader();
    assert_contains!(bootstrap(&cluster[0]).failed(), &format!("done (reset index: {index})"));
    let reset = cluster[0].data_dir().join("drover-server/acl-bootstrap-reset");
    fs::write(reset, format!("{index}\n")).unwrap();
    let second = text(&bootstrap(&cluster[0]).json()["SecretID"]);
    assert_contains!(bootstrap(&cluster[0]).failed(), "Invalid bootstrap reset index");
    assert_eq!(items(anonymous.with_token(&second).get("/v1/acl/tokens").json()).len(), 2);
    assert_eq!(manager.get("/v1/acl/policy/task").status, 200);
}

#[test]
fn a_stock_client_checks_tokens_and_identities_and_a_revoked_stream_ends() {
    let cluster = Cluster::secured(1, "");
    let (server, root) = (&cluster[0], cluster[0].root());
    let client = Config::stock_client("c1", &[server]).hcl(ACLS).unreachable_http().start();
    root.await_node("c1", "ready");
    // The client's own HTTP port turns each of these into an RPC.
    manage_acls(&client, ROOT_TOKEN);

    root.put("/v1/var/nomad/jobs/web", &json!({"Items": {"word": "started"}})).json();
    let template = r#"{{ with nomadVar "nomad/jobs/web" }}{{ .word }}{{ end }}"#;
    let job = Job::service("web")
        .script("printf %s $NOMAD_TOKEN > local/jwt; cat local/word; exec sleep 300")
        .task("Identity", json!({"Env": true}))
        .task("Templates", json!([{"EmbeddedTmpl": template, "DestPath": "local/word"}]));
    root.run(&job);
    let alloc = root.await_alloc("web", "running");
    let reader = root.grant("reader", r#"namespace "default" { policy = "read" }"#);
    root.put_policy("logs", r#"namespace "default" { policy = "write" }"#);
    root.put("/v1/acl/role", &json!({"Name": "logs", "Policies": [{"Name": "logs"}]})).json();
    let token = json!({"Type": "client", "Policies": ["reader"], "Roles": [{"Name": "logs"}]});
    let writer = text(&root.put("/v1/acl/token", &token).json()["SecretID"]);
    for agent in [server, &client] {
        let list = |token| agent.api().with_token(token).get(&format!("/v1/client/fs/ls/{alloc}"));
        assert_eq!([list("").status, list(&reader).status, list(&writer).status], [403, 403, 200]);
    }
    let exec = format!("alloc exec -i=false -t=false {alloc} /bin/echo inside");
    assert_contains!(server.nomad_as(&writer, &exec).failed(), "Permission denied");
    assert_contains!(server.nomad_as(ROOT_TOKEN, &exec).ok(), "inside");

    // The client's cache would have let this run on.
    let following = server.start_nomad_as(&writer, &format!("alloc logs -f -stdout {alloc}"));
    following.await_stdout("started");
    root.delete("/v1/acl/policy/logs").json();
    drop(following.finish());

    let jwt = root.get(&format!("/v1/client/fs/cat/{alloc}?path=main/local/jwt")).text;
    let status = |agent: &Agent, path: &str| agent.api().with_token(&jwt).get(path).status;
    let paths = ["/v1/var/nomad/jobs/web", "/v1/var/nomad/jobs/db", "/v1/services", "/v1/jobs"];
    assert_eq!(paths.map(|path| status(server, path)), [200, 403, 200, 403]);
    // The policy `task` lets it read nodes, and the client judges these two for itself.
    let paths = ["/v1/client/stats".to_owned(), format!("/v1/client/fs/ls/{alloc}")];
    assert_eq!(paths.map(|path| status(&client, &path)), [200, 403]);
    root.delete("/v1/job/web").json();
    until("the identity to end with its task", || status(server, "/v1/services") == 403);
}

#[test]
fn lists_leave_out_what_is_forbidden_and_a_change_takes_effect_at_once() {
    let cluster = Cluster::secured(2, r#"acl { token_min_expiration_ttl = "1s" }"#);
    let (root, follower) = (cluster[cluster.leader()].root(), &cluster[cluster.followers()[0]]);
    let node = SimNode::ready("n1", follower);
    for namespace in ["prod-db", "prod-web", "test"] {
        root.put("/v1/namespace", &json!({"Name": namespace})).json();
        root.run(&Job::service("app").set("Namespace", namespace));
    }
    node.await_allocs(3);
    let rules =
        r#"namespace "prod-*" { policy = "read" }  namespace "prod-db" { policy = "deny" }"#;
    let api = follower.api().with_token(&root.grant("team", &format!("{rules} {READ_NODES}")));
    let on_node = format!("node/{}/allocations", node.id());
    for list in ["jobs", "allocations", "evaluations", &on_node] {
        let rows = items(api.get(&format!("/v1/{list}?namespace=*&per_page=1")).json());
        assert_eq!(
            Vec::from_iter(rows.iter().map(|row| &row["Namespace"])),
            ["prod-web"],
            "{list}"
        );
    }
    assert_eq!(names(api, "/v1/namespaces"), ["prod-web"]);
    assert_eq!(api.get("/v1/jobs?namespace=test").status, 403);

    let service = node.service(node.await_allocs(3)[0], "web", 80);
    node.call(&drover_rpc::methods::service::Upsert { services: vec![service] }).unwrap();
    assert_eq!(items(root.get("/v1/services?namespace=*").json()).len(), 1);
    let logs = root.grant("logs", r#"namespace "*" { capabilities = ["read-logs"] }"#);
    let [stranger, unknown] = [&*logs, "wrong"].map(|token| follower.api().with_token(token));
    for list in ["services?", "vars?", "scaling/policies?", "volumes?type=host&"] {
        let path = format!("/v1/{list}namespace=*");
        assert_eq!(stranger.get(&path).json(), json!([]), "{list}");
        assert_eq!(unknown.get(&path).status, 403, "{list}");
    }
    assert_eq!(stranger.get("/v1/jobs?namespace=*").status, 403);

    // A follower learns of a commit only with the leader's next message.
    for number in 0..10 {
        let fresh = follower.api().with_token(&root.grant(&format!("p{number}"), READ_NODES));
        let path = ["/v1/nodes?stale", "/v1/agent/members"][number % 2];
        assert_eq!(fresh.get(path).status, 200, "{path}");
    }

    let members = api.events("topic=Member");
    let index = api.get("/v1/namespaces").index.unwrap();
    thread::scope(|scope| {
        let blocked = scope.spawn(|| api.get(&format!("/v1/nodes?stale&index={index}&wait=5m")));
        root.put_policy("team", rules);
        assert_eq!(blocked.join().unwrap().status, 403);
    });
    members.for_each(drop);

    let brief = json!({"Name": "brief", "Type": "management", "ExpirationTTL": "3s"});
    let brief = root.with_token(&text(&root.put("/v1/acl/token", &brief).json()["SecretID"]));
    let index = root.get("/v1/namespaces").index.unwrap();
    assert_eq!(brief.get(&format!("/v1/namespaces?index={index}&wait=5m")).status, 403);
    assert!(names(root, "/v1/acl/tokens").contains(&"brief".to_owned()));
    root.put("/v1/system/gc", &json!({})).json();
    assert!(!names(root, "/v1/acl/tokens").contains(&"brief".to_owned()));
}

#[test]
fn a_region_copies_the_authoritative_one_and_outlasts_it() {
    let mut home = Cluster::secured(1, "");
    let replica = format!(
        r#"server {{ authoritative_region = "global" }} acl {{ replication_token = "{ROOT_TOKEN}" }}"#
    );
    let far = Config::server("far").region("eu").expect(1).join(home.gossip());
    let far = far.hcl(ACLS).hcl(replica).start();
    let (root, abroad) = (home[0].root(), far.root());
    abroad.await_status("/v1/acl/tokens", 200);
    assert_contains!(far.api().put("/v1/acl/bootstrap", &json!({})).text, "already done");

    // Wherever these are asked for, they are made in the authoritative region.
    abroad.put_policy("nodes", READ_NODES);
    abroad.put("/v1/namespace", &json!({"Name": "team"})).json();
    abroad.put("/v1/acl/role", &json!({"Name": "ops", "Policies": [{"Name": "nodes"}]})).json();
    let make = |api: Api, global: bool| {
        let token = json!({"Type": "client", "Roles": [{"Name": "ops"}], "Global": global});
        let token = api.put("/v1/acl/token", &token).json();
        (text(&token["AccessorID"]), text(&token["SecretID"]))
    };
    let (global, at_home) = (make(abroad, true), make(root, false));
    let status =
        |agent: &Agent, secret: &str| agent.api().with_token(secret).get("/v1/nodes").status;
    eventually("the global token to arrive", || (status(&far, &global.1) == 200).then_some(()));
    let local = make(abroad, false);
    assert_eq!([&global, &at_home, &local].map(|it| status(&home[0], &it.1)), [200, 200, 403]);
    assert_eq!([&global, &at_home, &local].map(|it| status(&far, &it.1)), [200, 403, 200]);
    assert_eq!([root, abroad].map(|api| names(api, "/v1/namespaces")), [["default", "team"]; 2]);

    // Each region has indexes of its own, and a condition goes by those that its caller saw.
    let policy = abroad.get("/v1/acl/policy/nodes").json();
    let put_if = |index: &serde_json::Value| {
        abroad.put(&format!("/v1/acl/policy/nodes?enforce_index={index}"), &policy).status
    };
    assert_eq!([&json!(0), &json!(1), &policy["ModifyIndex"]].map(put_if), [409, 409, 200]);

    let manager = abroad.put("/v1/acl/token", &json!({"Type": "management"})).json();
    let manager = far.api().with_token(&text(&manager["SecretID"]));
    let may_read = |accessor: &str| manager.get(&format!("/v1/acl/token/{accessor}")).status;
    assert_eq!([may_read(&local.0), may_read(&global.0)], [200, 403]);

    abroad.delete(&format!("/v1/acl/token/{}", global.0)).json();
    assert_eq!(status(&home[0], &global.1), 403);
    until("the deletion to arrive", || status(&far, &global.1) == 403);
    root.delete("/v1/namespace/team").json();
    abroad.await_status("/v1/namespace/team", 404);

    home[0].kill();
    far.await_log(r#"task="acl_replication""#);
    assert_eq!(status(&far, &local.1), 200);
    assert!(!far.log().contains(ROOT_TOKEN));
    home[0].start();
    home.leader();
    root.put_policy("nodes", "");
    until("the change to arrive", || status(&far, &local.1) == 403);
}

fn names(api: Api, path: &str) -> Vec<String> {
    items(api.get(path).json()).iter().map(|item| text(&item["Name"])).collect()
}
