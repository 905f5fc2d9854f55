use drover_tests::{Cluster, Config, Job, Shell, assert_contains, items, repository};
use serde_json::json;

use super::dev;

#[test]
fn drains_a_node_and_keeps_its_settings() {
    let (agent, sh, node) = dev();
    let (api, sh) = (agent.api(), sh.with("NODE", &node[..6]));
    sh.ok(
        "drover node meta apply -node-id $NODE rack=r1 old=1 && drover node meta apply -unset old",
    );
    let meta = sh.json("drover node meta read -json")["Meta"].take();
    assert_eq!((&meta["rack"], &meta["old"]), (&json!("r1"), &json!(null)));
    assert_eq!(sh.ok("drover node status -quiet"), format!("{node}\n"));
    assert_contains!(sh.ok("drover node status -self -stats"), &node, "Uptime");
    sh.ok("drover node eligibility -disable $NODE");
    assert_eq!(api.node(&node)["SchedulingEligibility"], "ineligible");
    sh.ok("drover node eligibility -enable -self");

    api.run(&Job::batch("slow"));
    api.await_alloc("slow", "running");
    assert_contains!(sh.exits(1, "drover node drain -enable $NODE"), "-yes");
    let piped = sh.start("drover node drain -enable -yes -no-deadline -m repairs $NODE");
    piped.await_stdout("0 of 1 allocations gone");
    assert_contains!(piped.stdout(), "of slow: ", "batch work");
    sh.ok("drover node drain -disable -self");
    assert_contains!(piped.finish().failed(), "called off");
    assert_eq!(api.node(&node)["LastDrain"]["Meta"]["message"], "repairs");
    assert_eq!(api.node(&node)["SchedulingEligibility"], "eligible");

    let watched = sh.terminal("drover node drain -enable -self");
    watched.await_screen("[                    ] Node ");
    sh.ok("drover node drain -enable -force -detach -self");
    assert_contains!(watched.exits(0), "1 of 1 allocations gone", "is drained");

    sh.ok("drover node pool init && drover node pool apply pool.nomad.hcl");
    assert_contains!(sh.ok("drover node pool info ex"), "owner = platform");
    sh.ok("drover node pool info -json example | drover node pool apply -json -");
    assert_contains!(sh.ok("drover node pool nodes default"), &node[..8]);
    assert_contains!(sh.ok("drover node pool jobs default"), "slow");
    sh.ok("drover node pool delete example");
    assert_eq!(items(sh.json("drover node pool list -json")).len(), 2);
}

#[test]
fn drains_a_node_through_its_own_stock_client() {
    let cluster = Cluster::start(1);
    let client = Config::stock_client("c1", &[&cluster[0]]).start();
    let (api, sh) = (cluster[0].api(), Shell::new(&client));
    api.run(&Job::batch("slow"));
    let alloc = api.await_alloc("slow", "running");
    assert_contains!(sh.ok("drover server members"), "s1.global");
    assert_contains!(sh.exits(1, "drover job explain slow"), "a server's HTTP address");

    let drain = sh.start("drover node drain -enable -no-deadline -self");
    drain.await_stdout("0 of 1 allocations gone");
    assert_contains!(sh.ok("drover node status -self"), "Drain Waits For", &alloc[..8]);
    sh.ok("drover job stop -detach slow");
    assert_contains!(drain.finish().ok(), "1 of 1 allocations gone", "is drained");
}

#[test]
fn keeps_variables_and_namespaces_and_operates_the_servers() {
    let server = Config::server("s1").expect(1).start();
    let (api, sh) = (server.api(), Shell::new(&server));
    api.await_voters(1);

    sh.write("team.hcl", "name = \"team\"\nmeta { owner = \"ops\" }\n");
    sh.ok("drover namespace apply team.hcl && drover namespace apply -description Ours team");
    assert_contains!(sh.ok("drover namespace status te"), "Ours", "owner = ops");
    let limited = "echo 'name = \"x\" capabilities { a = 1 }' | drover namespace apply -";
    assert_contains!(sh.exits(1, limited), "<stdin>:1", r#"not support "a""#);

    let team = sh.with("NOMAD_NAMESPACE", "team");
    let awkward = "line\n\"${two}\\\t";
    team.write("value", awkward);
    team.ok("printf hush | drover var put app/db user=me pass=- note=@value");
    assert_eq!(team.ok("drover var get -item note app/db"), awkward);
    let conflict = team.exits(1, "drover var put app/db user=you");
    assert!(conflict.contains("-force") && !conflict.contains("hush"), "{conflict}");
    for form in ["hcl", "json"] {
        team.ok(&format!("drover var get -out {form} app/db | drover var put - user={form}"));
        let stored = team.json("drover var get app/db")["Items"].take();
        assert_eq!(stored, json!({"user": form, "pass": "hush", "note": awkward}));
    }
    assert_contains!(team.terminal("drover var get app/db").exits(0), "Check Index", "pass = hush");
    assert_eq!(sh.ok("drover var list -namespace '*' -out terse app"), "app/db\n");
    assert_contains!(
        team.exits(1, "drover var purge -check-index 1 app/db"),
        "nothing was changed"
    );
    team.ok("drover var purge app/db && drover namespace delete team");
    assert_eq!(sh.ok("drover namespace list -t '{{range .}}{{.Name}},{{end}}'"), "default,\n");
    assert_eq!(
        sh.json("drover var init >&2 && drover var put @spec.nv.hcl")["Path"],
        "nomad/jobs/example"
    );

    sh.ok("drover operator scheduler set-config -scheduler-algorithm spread -pause-eval-broker");
    sh.ok("drover operator scheduler set-config -pause-eval-broker=false");
    let config = sh.json("drover operator scheduler get-config -json")["SchedulerConfig"].take();
    assert_eq!(
        (&config["SchedulerAlgorithm"], &config["PauseEvalBroker"]),
        (&json!("spread"), &json!(false))
    );
    sh.exits(1, "drover operator scheduler set-config -check-index 999999 -pause-eval-broker");
    assert_contains!(sh.await_output("drover operator autopilot health", "= true"), "s1");
    assert_contains!(sh.ok("drover operator autopilot get-config"), "CleanupDeadServers");

    assert_contains!(sh.ok("drover operator root keyring rotate -prepublish 1h"), "prepublished");
    let keys = items(sh.json("drover operator root keyring list -json"));
    assert_eq!(keys.len(), 2);
    let peer = server.address().rpc;
    let transfer = format!("drover operator raft transfer-leadership -peer-address {peer}");
    assert_contains!(sh.ok(&transfer), "already");
    assert_contains!(sh.ok("drover agent-info"), "raft.state");
    sh.ok("drover system gc");

    sh.ok("echo '{\"Name\": \"raw\"}' | drover operator api /v1/namespace");
    assert_eq!(sh.json("drover operator api /v1/namespace/raw")["Name"], "raw");
    sh.ok("drover operator api -X DELETE /v1/namespace/raw");
    assert_contains!(sh.exits(0, "drover operator api /v1/namespace/raw"), "404");
}

#[test]
fn works_without_an_agent() {
    let mut server = Config::server("s1").start();
    server.kill();
    let sh = Shell::new(&server);
    sh.ok("drover job init");
    assert_contains!(sh.exits(1, "drover job init"), "name another file");
    assert_contains!(sh.exits(0, "drover job validate example.nomad.hcl"), "no agent answers");
    let driverless = "sed /driver/d example.nomad.hcl | drover job validate -";
    assert_contains!(sh.exits(1, driverless), "Missing task driver");

    let sample = sh.with("SAMPLE", &repository("deploy/config/server.hcl").to_string_lossy());
    sample.ok(r#"(printf '\357\273\277'; sed 's/$/\r/' "$SAMPLE") > windows.hcl"#);
    assert_contains!(sh.exits(1, "drover config validate windows.hcl"), "open beyond loopback");
    sh.write("open.hcl", r#"server { allow_open_ports = ["http", "rpc", "serf"] }"#);
    assert_contains!(sh.exits(0, "drover config validate windows.hcl open.hcl"), "Warning: rpc");
    sh.write("port.hcl", r#"server { allow_open_ports = ["4646"] }"#);
    assert_contains!(sh.exits(1, "drover config validate port.hcl"), "may list http, rpc and serf");
    sh.write("typo.hcl", "server {\n  enabeld = true\n}\n");
    assert_contains!(sh.exits(1, "drover config validate windows.hcl typo.hcl"), "typo.hcl:2");

    let complete = "source <(drover completion bash); COMP_WORDS=(drover node dr); COMP_CWORD=2; \
                    _drover drover dr node; echo $COMPREPLY";
    assert_eq!(sh.with("SCRIPT", complete).ok("bash -c \"$SCRIPT\""), "drain\n");
    assert_contains!(sh.ok("drover completion zsh"), "#compdef drover");
    assert_contains!(sh.ok("drover completion fish"), "complete -c drover");
    assert_contains!(sh.ok("drover manual"), ".TH drover 1", "drover node drain", "NOMAD_ADDR");
}
