//! DNS for services, as `dig` and the C library see it. The protocol's many cases are tested in `dns`.

use std::fs;
use std::path::Path;
use std::process::Command;

use drover_model::ServiceRegistration;
use drover_rpc::methods::service::Upsert;
use drover_tests::{
    ACLS, Agent, Cluster, Config, Host, Job, Layer, Network, ROOT_TOKEN, Registry, SimNode,
    assert_contains, isolated_with_cgroups, until,
};
use serde_json::{Value, json};

use crate::worker::{SECOND, await_file};

const WEB: &str = "web.service.drover";

/// The agent answers at its own loopback address.
fn with_dns(config: Config) -> Config {
    let ip = config.address().http.ip();
    config.hcl(format!("dns {{\n enabled = true\n address = \"{ip}\"\n}}"))
}

fn dig(agent: &Agent, question: &str) -> String {
    let mut dig = Command::new("dig");
    dig.args(["-r", "-p", "4653", &format!("@{}", agent.address().http.ip())]);
    let output = dig.args(question.split(' ')).output().expect("dig, from bind9-dnsutils");
    String::from_utf8(output.stdout).unwrap()
}

#[track_caller]
fn await_dig(agent: &Agent, question: &str, part: &str) {
    until(&format!("{part:?} for {question}"), || dig(agent, question).contains(part));
}

fn service(name: &str, address: &str) -> Value {
    json!([{"Name": name, "Provider": "nomad", "Address": address}])
}

#[test]
fn servers_and_workers_answer_also_without_a_leader() {
    let mut cluster = Cluster::launch(2, |config| with_dns(config.expect(2)));
    let (leader, follower) = (cluster.leader(), cluster.followers()[0]);
    let (api, node) = (cluster[leader].api(), SimNode::ready("n1", &cluster[leader]));
    api.run(&Job::service("web"));
    let alloc = node.await_allocs(1)[0];
    let at = |name, address: &str, port| ServiceRegistration {
        address: address.to_owned(),
        ..node.service(alloc, name, port)
    };
    let mut services = vec![at("Web", "10.0.0.1", 80), at("Web", "fd00::1", 81)];
    services.push(at("db", "10.0.0.2", 5432));
    services.extend((0..300).map(|n| at("large", &format!("10.1.{}.{}", n / 200, n % 200), n)));
    node.call(&Upsert { services }).unwrap();

    let worker = with_dns(Config::worker("w1", &[&cluster[leader]])).spawn();
    api.await_node("w1", "ready");
    for agent in [&cluster[follower], &worker] {
        await_dig(agent, &format!("+short {WEB}"), "10.0.0.1\n");
        assert_eq!(dig(agent, "+short +tcp WEB.service.Default.drover AAAA"), "fd00::1\n");
        let locations = dig(agent, &format!("{WEB} SRV"));
        assert_contains!(locations, "1 1 80 0a000001.addr.drover.", "10.0.0.1", "udp: 1232");
        assert_contains!(dig(agent, "+ignore large.service.drover"), "flags: qr aa tc");
        assert_contains!(dig(agent, "large.service.drover SRV"), "ANSWER: 256,", "(TCP)");
        assert_contains!(dig(agent, "absent.service.drover"), "NXDOMAIN");
        assert_contains!(dig(agent, "other.test"), "REFUSED");
    }
    cluster[leader].kill();
    assert_eq!(dig(&cluster[follower], "+short db.service.drover"), "10.0.0.2\n");
}

/// Runs a service in each of two namespaces, of which the anonymous policy then opens one.
fn only_the_anonymous_policy_opens_a_namespace(server: &Agent, asked: &[&Agent], open: &str) {
    let api = server.root();
    api.put(&format!("/v1/namespace/{open}"), &json!({"Name": open})).json();
    for namespace in ["default", open] {
        let job = Job::service("web").set("Namespace", namespace);
        api.run(&job.task("Services", service("web", "10.0.0.1")));
        let path = format!("/v1/service/web?namespace={namespace}");
        until("the service", || !api.column(&path, "ID").is_empty());
    }
    let reply = |agent, name: &str| {
        let reply = dig(agent, &format!("+noall +comments +answer +authority +qid=1 {name}"));
        assert_contains!(reply, "NXDOMAIN");
        reply
    };
    for agent in asked {
        assert_eq!(reply(agent, "web.service.team.drover"), reply(agent, "no.service.no.drover"));
    }
    api.put_policy("anonymous", &format!("namespace {open:?} {{ policy = \"read\" }}"));
    for agent in asked {
        await_dig(agent, "+short web.service.team.drover", "10.0.0.1\n");
        assert_eq!(reply(agent, WEB), reply(agent, "no.service.team.drover"));
    }
    api.delete("/v1/acl/policy/anonymous");
    asked.iter().for_each(|agent| await_dig(agent, "web.service.team.drover", "NXDOMAIN"));
}

fn start_secured(config: Config) -> Agent {
    let server = config.expect(1).hcl(ACLS).start();
    let secret = json!({"BootstrapSecret": ROOT_TOKEN});
    until("a first token", || server.api().put("/v1/acl/bootstrap", &secret).status == 200);
    server
}

#[test]
fn with_acls_a_port_tells_only_what_anyone_may_read() {
    let server = start_secured(with_dns(Config::server("s1")));
    let worker = with_dns(Config::worker("w1", &[&server])).spawn();
    only_the_anonymous_policy_opens_a_namespace(&server, &[&server, &worker], "Team");
}

#[test]
fn a_worker_answers_under_a_stock_nomad_server() {
    let server = start_secured(Config::stock_server("s1"));
    let worker = with_dns(Config::worker("w1", &[&server])).spawn();
    only_the_anonymous_policy_opens_a_namespace(&server, &[&worker], "team");
}

#[test]
fn containers_resolve_services_and_other_names_while_the_agents_are_away() {
    isolated_with_cgroups(|isolation| {
        Network::new(isolation);
        // The host's DNS server is another Drover, which knows `ADDRESS.addr.example`.
        let ip = Host::OF_TEST.ip();
        let dns = format!(
            "dns {{\nenabled = true\naddress = \"{ip}\"\nport = 53\ndomain = \"example\"\n}}"
        );
        let upstream = Config::server("upstream").hcl(dns).start();
        let (own, hosts) = (upstream.dir().join("resolv.conf"), "/etc/resolv.conf");
        fs::write(&own, format!("nameserver {ip}\nsearch addr.example\n")).unwrap();
        // It may be a link into `/run`, which is empty here.
        if let Ok(target) = fs::read_link(hosts).map(|it| Path::new("/etc").join(it))
            && !target.exists()
        {
            fs::create_dir_all(target.parent().unwrap()).unwrap();
            fs::write(target, "").unwrap();
        }
        isolation.run(&format!("mount --bind {} {hosts}", own.display()));

        let (mut cluster, registry) = (Cluster::secured(1, ""), Registry::start());
        let on = "client {\n network_interface = \"hub\"\n containers { enabled = true }\n}";
        let mut worker = Config::worker("w1", &[&cluster[0]]).hcl(on).spawn();
        let (api, (image, _)) =
            (cluster[0].root(), registry.push("base", vec![Layer::busybox()], json!({})));
        api.put("/v1/namespace/Team", &json!({"Name": "Team"})).json();
        let web = |address| {
            Job::service("web").set("Namespace", "Team").task("Services", service("web", address))
        };
        api.run(&web("10.0.0.1"));

        // Each task runs the commands that the test leaves for it, which needs no agent.
        let obey = "while sleep 0.1; do for f in /alloc/data/$NOMAD_TASK_NAME.*.sh; do \
                    [ -e $f -a ! -e $f.out ] && { sh $f; echo end; } >$f.out 2>&1; done; done";
        let task = |name: &str, driver: &str| {
            let mut config = json!({"command": "/bin/sh", "args": ["-c", obey]});
            if driver == "docker" {
                (config["image"], config["auth"]) = (json!(image), Registry::auth());
            }
            json!({"Name": name, "Driver": driver, "Config": config, "KillTimeout": SECOND / 10})
        };
        let bridge = |ports| json!([{"Mode": "bridge", "DynamicPorts": ports}]);
        let job = |id, tasks| Job::service(id).group("Tasks", tasks);
        let pair = job("pair", json!([task("box", "docker"), task("glibc", "exec")]));
        api.run(&pair.set("Namespace", "Team").group("Networks", bridge(json!([]))));
        api.run(&job("alone", json!([task("box", "docker")])));
        let serving = job("serving", json!([task("box", "docker")]));
        api.run(&serving.group("Networks", bridge(json!([{"Label": "dns", "To": 53}]))));
        let [alone, serving] = ["alone", "serving"].map(|job| api.await_alloc(job, "running"));
        let pair = api.column("/v1/job/pair/allocations?namespace=Team", "ID").remove(0);
        until("the pair", || api.alloc(&pair)["ClientStatus"] == "running");

        let run = |worker: &Agent, alloc: &str, task: &str, script: &str| {
            let file = format!("alloc/data/{task}.{}.sh", rand::random::<u32>());
            let dir = worker.data_dir().join("alloc").join(alloc);
            fs::write(dir.join("alloc/data/draft"), script).unwrap();
            fs::rename(dir.join("alloc/data/draft"), dir.join(&file)).unwrap();
            await_file(worker, alloc, &format!("{file}.out"), "end\n")
        };
        let show = "cat /etc/resolv.conf";
        let expected = "nameserver 127.0.0.11\nsearch addr.example\nend\n";
        assert_eq!(run(&worker, &alone, "box", show), expected);
        assert_contains!(run(&worker, &serving, "box", show), &format!("nameserver {ip}\n"));
        let resolves = |worker: &Agent, address: &str| {
            let nslookup = |alloc, name| {
                let script = format!("busybox nslookup {name}; busybox nslookup c0000207");
                run(worker, alloc, "box", &script)
            };
            let getent = format!("getent ahostsv4 {WEB}; getent ahostsv4 c0000207");
            let outputs = [
                nslookup(&alone, "web.service.team.drover"),
                nslookup(&pair, WEB),
                run(worker, &pair, "glibc", &getent),
            ];
            outputs.iter().for_each(|output| assert_contains!(output, "192.0.2.7"));
            outputs.iter().all(|output| output.contains(address))
        };
        until("the service to resolve", || resolves(&worker, "10.0.0.1"));
        assert_contains!(
            run(&worker, &alone, "box", &format!("busybox nslookup {WEB}")),
            "NXDOMAIN"
        );
        let over_tcp = format!("RES_OPTIONS=use-vc getent ahostsv4 {WEB} c0000208");
        assert_contains!(run(&worker, &pair, "glibc", &over_tcp), "10.0.0.1", "192.0.2.8");

        // After the pause, an answer can only be one that was kept for want of a newer one.
        let outlasts = |worker: &Agent| {
            let unknown =
                run(worker, &alone, "box", "sleep 1; busybox nslookup new.service.drover");
            assert_contains!(unknown, "SERVFAIL");
            assert!(resolves(worker, "10.0.0.1"));
        };
        worker.kill();
        outlasts(&worker);
        cluster[0].kill();
        worker.spawn();
        outlasts(&worker);
        cluster[0].start();
        api.run(&web("10.0.0.2"));
        until("the new address", || resolves(&worker, "10.0.0.2"));
    });
}
