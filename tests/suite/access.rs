//! Calls every method and route as six callers, and compares who gets in with `access.txt`.
//!
//! A test of the server's crate fails if that table lacks a method or a route.

use std::io::{Read, Write};
use std::net::TcpStream;

use drover_model::{AllocId, ServiceRegistration, TokenSecret};
use drover_rpc::methods::service::Upsert;
use drover_tests::{Agent, Cluster, Job, PATIENCE, ROOT_TOKEN, Rpc, SimNode, text};
use serde_json::{Value, json};

const READER: &str = r#"
    namespace "*" {
      policy = "read"
      variables { path "*" { capabilities = ["read"] } }
    }
    node { policy = "read" }
    plugin { policy = "read" }
    node_pool "*" { policy = "read" }
    quota { policy = "read" }
    agent { policy = "read" }
    operator { policy = "read" }"#;

const OUTSIDER: &str = r#"
    namespace "other" {
      policy       = "write"
      capabilities = ["alloc-node-exec"]
      variables { path "*" { capabilities = ["read", "write", "destroy"] } }
    }
    plugin { policy = "read" }"#;

/// In the job and the variable that the calls name. Only the reader and the manager may come to see it.
const CLASSIFIED: &str = "classified";

#[test]
fn every_method_and_route_lets_in_only_those_whom_the_table_names() {
    let cluster = Cluster::secured(1, "");
    let (server, root) = (&cluster[0], cluster[0].root());
    let owner = SimNode::ready("owner", server);
    let job = Job::service("web").set("Meta", json!({"level": CLASSIFIED}));
    let job = job.group("Scaling", json!({"Max": 3}));
    let eval = text(&root.run(&job)["EvalID"]);
    let alloc = owner.await_allocs(1)[0];
    owner.call(&Upsert { services: vec![service(alloc)] }).unwrap();
    let stranger = SimNode::ready("stranger", server);
    root.put("/v1/namespace", &json!({"Name": "other"})).json();
    root.put("/v1/var/spare", &json!({"Items": {"level": CLASSIFIED}})).json();
    root.put_policy("spare", "");
    let role = root.put("/v1/acl/role", &json!({"Name": "spare", "Policies": [{"Name": "spare"}]}));
    let token = root.put("/v1/acl/token", &json!({"Type": "management"}));
    let method = json!({"Name": "spare", "Type": "JWT", "TokenLocality": "local",
        "MaxTokenTTL": "1h", "Config": {"JWKSURL": "http://127.0.0.1:1/keys"}});
    root.put("/v1/acl/auth-method", &method).json();
    let rule = json!({"AuthMethod": "spare", "BindType": "management"});
    let rule = root.put("/v1/acl/binding-rule", &rule);

    let names = [
        ("$node", owner.id().to_string()),
        ("$alloc", alloc.to_string()),
        ("$eval", eval),
        ("$job", "web".to_owned()),
        ("$tagged", "web/versions/gold".to_owned()),
        ("$deployment", text(&root.get("/v1/job/web/deployment").json()["ID"])),
        ("$scaling", text(&root.get("/v1/scaling/policies").json()[0]["ID"])),
        ("$service", "db".to_owned()),
        ("$instance", "db/db-1".to_owned()),
        ("$role", text(&role.json()["ID"])),
        ("$rule", text(&rule.json()["ID"])),
        ("$accessor", text(&token.json()["AccessorID"])),
        ("$default", "default".to_owned()),
        ("$spare", "spare".to_owned()),
    ];
    let mut impostor = owner.node.clone();
    impostor.secret = stranger.node.secret;
    let args = json!({
        "NodeID": "$node", "NodeIDs": ["$node"], "Node": impostor, "SecretID": impostor.secret,
        "Status": "ready", "Eligibility": "eligible", "NodeEvents": {"$node": [{}]},
        "AllocID": "$alloc", "AllocIDs": ["$alloc"], "Task": "main",
        "Alloc": [{"ID": "$alloc", "NodeID": "$node", "ClientStatus": "failed"}],
        "JobID": "$job", "Job": job.request()["Job"], "EvalID": "$eval",
        "DeploymentID": "$deployment", "Target": {"Group": "main"},
        "Services": [service(alloc)], "ServiceName": "$service",
        "Name": "$spare", "Names": ["$spare"], "AccessorID": "$accessor",
        "RoleID": "$role", "RoleName": "$spare", "ACLRoleIDs": ["$role"],
    });
    let fill = |text: &str| names.iter().fold(text.to_owned(), |text, (n, v)| text.replace(n, v));

    // In the table's order. The manager comes last, as what it does spoils what the calls name.
    let callers = [
        ("none", String::new(), "default"),
        ("wrong", TokenSecret::random().to_string(), "default"),
        ("reader", root.grant("reader", READER), "default"),
        ("node", stranger.node.secret.to_string(), "default"),
        ("outsider", root.grant("outsider", OUTSIDER), "other"),
        ("manager", ROOT_TOKEN.to_owned(), "default"),
    ];
    let (rpc, mut surprises) = (Rpc::connect(server), Vec::new());
    for (column, (caller, token, namespace)) in callers.iter().enumerate() {
        let rows = include_str!("access.txt").lines();
        for row in rows.filter(|row| !row.is_empty() && !row.starts_with('#')) {
            let words: Vec<_> = row.split_whitespace().collect();
            let (expected, verb, target) = (words[column], words[6], fill(words[7]));
            let (mut args, own) = match &words[8..] {
                ["only", own @ ..] => (json!({}), own),
                own => (args.clone(), own),
            };
            if !own.is_empty() {
                let own: Value = serde_json::from_str(&own.join(" ")).expect(row);
                args.as_object_mut().unwrap().extend(own.as_object().unwrap().clone());
            }
            let args = serde_json::from_str(&fill(&args.to_string())).unwrap();
            let (status, reply) = call(server, &rpc, (token, namespace), verb, &target, args);
            let holds = match expected {
                "no" => status == 403,
                "ok" => status == 200,
                "in" => status != 403,
                other => panic!("{other:?} in {row}"),
            };
            let leaks = reply.contains(CLASSIFIED) && !["reader", "manager"].contains(caller);
            if !holds || leaks || reply.contains(&owner.node.secret.to_string()) {
                surprises.push(format!("{caller}: {verb} {}: {status} {reply:.200}", words[7]));
            }
        }
    }
    assert!(surprises.is_empty(), "{}", surprises.join("\n"));
}

fn service(alloc_id: AllocId) -> ServiceRegistration {
    let (id, service_name) = ("db-1".into(), "db".into());
    ServiceRegistration { id, service_name, alloc_id, ..ServiceRegistration::default() }
}

/// The status, as HTTP has it, and the reply.
fn call(
    server: &Agent,
    rpc: &Rpc,
    (token, namespace): (&str, &str),
    verb: &str,
    target: &str,
    mut args: Value,
) -> (u16, String) {
    if ["RPC", "STREAM"].contains(&verb) {
        (args["AuthToken"], args["Namespace"]) = (token.into(), namespace.into());
        let reply = match verb {
            "RPC" => rpc.call_raw(target, &args).map(|body| format!("{body:?}")),
            _ if target.starts_with("Operator.Snapshot") => {
                let reply = rpc.stream_without_input(target, &args);
                let status = reply["ErrorCode"].as_u64().filter(|code| *code != 0).unwrap_or(200);
                return (status as u16, text(&reply["ErrorMsg"]));
            }
            _ => rpc.stream_raw(target, &args).map(|_| String::new()),
        };
        return match reply {
            // `Node.DeriveVaultToken` has its errors in its reply.
            Ok(text) if text.contains("Permission denied") => (403, text),
            Ok(text) => (200, text),
            Err(error) => (error.kind.status(), error.message),
        };
    }
    let joint = if target.contains('?') { '&' } else { '?' };
    let path = format!("{target}{joint}namespace={namespace}");
    let api = server.api().with_token(token);
    if target.contains("command=") || target.contains("action=") {
        return open_web_socket(server, token, &path);
    }
    if target.ends_with("/stream") || target.ends_with("/monitor") {
        return (api.status(verb, &path, ""), String::new());
    }
    if verb == "GET" && target.ends_with("/snapshot") {
        return (api.status(verb, &path, ""), String::new());
    }
    if target.ends_with("/scheduler/configuration") {
        // It refuses what is not one of its settings.
        args = json!({});
    }
    let body = if verb == "PUT" { args.to_string() } else { String::new() };
    let response = api.request(verb, &path, &body).unwrap();
    (response.status, response.text)
}

/// The verdict may come after the upgrade, as the reason for closing.
fn open_web_socket(server: &Agent, token: &str, path: &str) -> (u16, String) {
    const CLOSE: u8 = 0x88;
    let mut socket = TcpStream::connect(server.address().http).unwrap();
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    let request = format!(
        "GET {path} HTTP/1.1\r\nHost: drover\r\nX-Nomad-Token: {token}\r\nConnection: Upgrade\r\n\
         Upgrade: websocket\r\nSec-WebSocket-Version: 13\r\n\
         Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n"
    );
    socket.write_all(request.as_bytes()).unwrap();
    let mut read = |count: usize| {
        let mut bytes = vec![0; count];
        socket.read_exact(&mut bytes).unwrap();
        bytes
    };
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        head.push(read(1)[0].into());
    }
    if !head.contains(" 101 ") {
        return (head.split(' ').nth(1).unwrap().parse().unwrap(), String::new());
    }
    let [CLOSE, length] = read(2)[..] else { panic!("output from a node that runs nothing") };
    let reason = String::from_utf8_lossy(&read(length.into())[2..]).into_owned();
    (if reason == "Permission denied" { 403 } else { 500 }, reason)
}

#[test]
fn a_follower_does_not_lend_its_standing_to_a_call_that_is_for_servers() {
    let cluster = Cluster::with(2, "");
    let follower = &cluster[cluster.followers()[0]];
    let refusal = Rpc::connect(follower).call_raw("Status.CommittedIndex", &json!({})).unwrap_err();
    assert!(refusal.message.contains("Permission denied"), "{refusal}");
}
