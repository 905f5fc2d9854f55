//! A namespace's limits and its quota, through both CLIs.

use drover_model::ClientStatus;
use drover_tests::{
    ACLS, Cluster, Config, Job, ROOT_TOKEN, Shell, SimNode, assert_contains, items, until,
};
use serde_json::json;

fn example(file: &str) -> &'static str {
    let page = include_str!("../../docs/quotas.md");
    let (_, rest) = page.split_once(&format!("```hcl\n# {file}\n")).expect(file);
    rest.split_once("```").unwrap().0
}

#[test]
fn a_job_waits_for_its_quota_and_both_clis_say_by_how_much() {
    let cluster = Cluster::start(1);
    let (server, api, sh) = (&cluster[0], cluster[0].api(), Shell::new(&cluster[0]));
    let nomad = |line: &str| server.nomad_as("", line);
    let mut node = SimNode::ready("n1", server);
    node.keep_alive();
    // Version 2 comes into force just after the first election.
    nomad("quota init").ok();
    until("quotas to be accepted", || nomad("quota apply spec.hcl").stdout.contains("Success"));
    let stock = api.get("/v1/quota/default-quota").json();
    sh.ok("drover quota apply spec.hcl && drover quota inspect def | drover quota apply -");
    assert_eq!(api.get("/v1/quota/default-quota").json()["Limits"], stock["Limits"]);
    sh.ok("drover quota init own.hcl && drover quota apply own.hcl");
    nomad("namespace apply -quota default-quota default").ok();
    assert_contains!(nomad("quota list").ok(), "default-quota", "example");
    assert_contains!(nomad("quota delete default-quota").failed(), "in use by namespace");
    nomad("quota delete example").ok();

    let job = Job::batch("sum").count(3).memory(400).file(server);
    let over = "memory exhausted (1200 needed > 1000 limit): 200 MB over quota default-quota";
    let planned = nomad(&format!("job plan -json {job}")).stdout;
    assert_contains!(planned, "Quota limit hit", over);
    assert!(!planned.contains("No nodes were eligible"), "{planned}");
    assert_contains!(sh.exits(1, &format!("drover job plan {job}")), over);
    assert_contains!(sh.exits(2, &format!("drover job run {job}")), over);
    assert_contains!(sh.exits(2, "drover job explain sum"), over);
    api.put("/v1/var/a", &json!({"Items": {"a": "b"}})).json();
    assert_contains!(nomad("quota status default-quota").ok(), "800 / 1000", "1 / 1000");
    assert_contains!(sh.ok("drover namespace status default"), "800 MB", "1000 MB");
    let (metrics, labels) =
        (api.metrics(), r#"quota="default-quota",resource="memory",node_pool="""#);
    assert_eq!(
        ["used", "limit"].map(|it| metrics.get(&format!("drover_quota_{it}{{{labels}"))),
        [800.0, 1000.0]
    );
    node.report(node.await_allocs(2)[0], ClientStatus::Complete).unwrap();
    node.await_allocs(3);

    let limit = |resources| {
        let limits = json!([{"Region": "global", "RegionLimit": resources}]);
        api.put("/v1/quota", &json!({"Name": "default-quota", "Limits": limits}))
    };
    assert_contains!(limit(json!({"Memory": 1})).text, r#"no setting "Memory""#);
    let misspelt = json!({"Name": "typo", "Capabilities": {"EnabledTaskDriver": ["docker"]}});
    assert_contains!(api.put("/v1/namespace", &misspelt).text, r#"no setting "EnabledTaskDriver""#);
    limit(json!({"memorymb": 1, "DiskMB": 0, "Storage": {"VariablesMB": 1}})).json();
    assert_contains!(sh.ok("drover quota status def"), "800 MB", "1 MB");
    let write = |n: usize, size: usize| {
        api.put(&format!("/v1/var/{n}"), &json!({"Items": {"a": "x".repeat(size)}}))
    };
    (0..17).for_each(|n| drop(write(n, 60_000).json()));
    assert_contains!(write(17, 60_000).text, "variables exhausted (2 needed > 1 limit)");
    write(0, 1).json();
    write(17, 60_000).json();
    limit(json!({"Storage": {"VariablesMB": -1}})).json();
    assert_eq!([write(1, 1).status, write(18, 1).status], [200, 400]);
}

#[test]
fn a_team_is_kept_to_its_limits_in_every_region() {
    let home = Cluster::secured(1, "");
    let replica = format!(
        r#"server {{ authoritative_region = "global" }} acl {{ replication_token = "{ROOT_TOKEN}" }}"#
    );
    let far = Config::server("far").region("eu").expect(1).join(home.gossip());
    let far = far.hcl(ACLS).hcl(replica).start();
    let (root, abroad) = (home[0].root(), far.root());
    abroad.await_status("/v1/acl/tokens", 200);
    let mut stray = SimNode::new("stray", &far);
    stray.node.node_pool = "local".into();
    stray.register().unwrap();

    let sh = Shell::new(&far).with("NOMAD_TOKEN", ROOT_TOKEN);
    for (command, file) in
        [("node pool", "pool.hcl"), ("quota", "quota.hcl"), ("namespace", "team.hcl")]
    {
        sh.write(file, example(file));
        sh.await_output(&format!("drover {command} apply {file} || true"), "applied");
    }
    abroad.await_status("/v1/namespace/shop", 200);
    for api in [root, abroad] {
        let pool = api.get("/v1/node/pool/web").json();
        assert_eq!(pool["SchedulerConfiguration"]["SchedulerAlgorithm"], "spread");
        assert_eq!(pool["NodeIdentityTTL"], "6h0m0s");
    }
    // What a command prints can be given back to it, and the stock CLI reads the same file.
    let stored = || root.get("/v1/namespace/shop").json();
    let before = stored();
    sh.ok("drover node pool info -json web | drover node pool apply -");
    sh.ok("drover namespace inspect shop | drover namespace apply -");
    far.nomad_as(ROOT_TOKEN, "namespace apply team.hcl").ok();
    for field in ["Quota", "Capabilities", "NodePoolConfiguration", "Meta"] {
        assert_eq!(stored()[field], before[field]);
    }
    let usage = abroad.get("/v1/quota/usage/shop").json();
    assert_eq!(usage["Used"].as_object().unwrap().values().next().unwrap()["Region"], "eu");
    assert_contains!(sh.ok("drover quota status shop"), "global", "eu", "2048 MB");

    let job = || Job::idle("site").set("Namespace", "shop").task("Driver", "docker");
    for (job, limit) in [
        (job().task("Driver", "raw_exec"), "capabilities.enabled_task_drivers"),
        (job().dynamic_port("http"), "capabilities.disabled_network_modes"),
        (job().set("NodePool", "all"), "node_pool_config.allowed"),
        (job().set("Priority", 100), "meta.drover_max_priority"),
    ] {
        let refusal = abroad.put("/v1/jobs", &job.request());
        assert!(refusal.status == 400 && refusal.text.contains(limit), "{refusal:?}");
        assert_contains!(abroad.put("/v1/validate/job", &job.request()).text, limit);
    }
    let hurried = json!({"Job": job().request()["Job"], "EvalPriority": 100});
    assert_contains!(abroad.put("/v1/jobs", &hurried).text, "meta.drover_max_priority");
    abroad.run(&job());
    assert_eq!(abroad.get("/v1/job/site?namespace=shop").json()["NodePool"], "web");

    let quotas_of = |name: &str, namespace: &str| {
        let rules =
            format!(r#"quota {{ policy = "read" }} namespace "{namespace}" {{ policy = "read" }}"#);
        let api = root.with_token(&root.grant(name, &rules));
        (items(api.get("/v1/quotas").json()).len(), api.get("/v1/quota/usage/shop").status)
    };
    assert_eq!([quotas_of("member", "shop"), quotas_of("other", "default")], [(1, 200), (0, 403)]);

    abroad.delete("/v1/job/site?namespace=shop&purge=true").json();
    for path in ["/v1/namespace/shop", "/v1/quota/shop", "/v1/node/pool/web"] {
        abroad.delete(path).json();
        abroad.await_status(path, 404);
    }
    assert_contains!(abroad.delete("/v1/node/pool/local").text, "has nodes");
}

#[test]
fn a_token_that_is_denied_a_pool_starts_no_work_there() {
    let cluster = Cluster::secured(1, "");
    let root = cluster[0].root();
    root.put("/v1/node/pools", &json!({"Name": "open"})).json();
    let writes = r#"namespace "default" { policy = "write" }"#;
    let plain = root.with_token(&root.grant("plain", writes));
    let rules = format!(r#"{writes} node_pool "default" {{ policy = "deny" }}"#);
    let denied = root.with_token(&root.grant("denied", &rules));

    let web = Job::batch("web");
    plain.run(&web);
    plain.run(&web.clone().count(2));
    plain.run(&Job::batch("tool").set("ParameterizedJob", json!({"Payload": "optional"})));
    let yearly = json!({"Enabled": true, "SpecType": "cron", "Spec": "@yearly"});
    plain.run(&Job::batch("cron").set("Periodic", yearly));
    plain.run(&Job::batch("anywhere").set("NodePool", "all"));
    let scale = |count: u32| json!({"Count": count, "Target": {"Group": "main"}});
    for (path, body) in [
        ("jobs", web.request()),
        ("jobs", web.clone().set("NodePool", "all").request()),
        ("job/web/plan", web.request()),
        ("job/web/revert", json!({"JobID": "web", "JobVersion": 0})),
        ("job/web/scale", scale(3)),
        // It would run the batch job again.
        ("job/web/scale", scale(1)),
        ("job/web/evaluate", json!({})),
        ("job/tool/dispatch", json!({})),
        ("job/cron/periodic/force", json!({})),
    ] {
        let refusal = denied.put(&format!("/v1/{path}"), &body);
        assert!(refusal.status == 403 && refusal.text.contains("node pool"), "{path}: {refusal:?}");
    }
    let node = drover_tests::SimNode::new("n1", &cluster[0]);
    node.register().unwrap();
    let volume = json!({"Volume": {"Name": "v", "NodeID": node.id(), "HostPath": "/v"}});
    let keeper = r#"namespace "default" { capabilities = ["host-volume-register"] }"#;
    let keeper =
        root.grant("keeper", &format!(r#"{keeper} node_pool "default" {{ policy = "deny" }}"#));
    assert_contains!(
        root.with_token(&keeper).put("/v1/volume/host/register", &volume).text,
        "deny node pool"
    );
    denied.put("/v1/job/web/scale", &scale(0)).json();
    denied.delete("/v1/job/web").json();

    // Nor does an automatic revert bring a stopped job back there.
    let service = Job::service("api").group("Update", json!({"AutoRevert": true}));
    plain.run(&service);
    plain
        .put("/v1/job/api/stable", &json!({"JobID": "api", "JobVersion": 0, "Stable": true}))
        .json();
    plain.delete("/v1/job/api").json();
    denied.run(&service.set("NodePool", "open"));
    let latest = drover_tests::eventually("its deployment", || {
        root.read("/v1/job/api/deployment").filter(|it| it["JobVersion"] == 2)
    });
    let id = drover_tests::text(&latest["ID"]);
    denied.put(&format!("/v1/deployment/fail/{id}"), &json!({"DeploymentID": id})).json();
    assert_eq!(root.get("/v1/job/api").json()["NodePool"], "open");
    denied.run(&Job::batch("elsewhere").set("NodePool", "open"));
}

#[test]
fn the_settings_pass_through_a_stock_clients_port() {
    let cluster = Cluster::start(1);
    let client = Config::stock_client("c1", &[&cluster[0]]).start();
    let (api, sh) = (cluster[0].api(), Shell::new(&client));
    api.await_node("c1", "ready");
    sh.write("pool.hcl", example("pool.hcl"));
    sh.write("team.hcl", "name = \"shop\"\nnode_pool_config {\ndefault = \"web\"\nallowed = []\n}");
    sh.ok("nomad node pool apply pool.hcl && nomad namespace apply team.hcl");
    assert_contains!(sh.ok("nomad node pool info -json web"), "spread", "6h0m0s");

    let job = Job::idle("site").set("Namespace", "shop");
    client.api().run(&job);
    assert_eq!(api.get("/v1/job/site?namespace=shop").json()["NodePool"], "web");
    let refusal = client.api().put("/v1/jobs", &job.set("NodePool", "default").request());
    assert_contains!(refusal.text, "node_pool_config.allowed = []");
}
