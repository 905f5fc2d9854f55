//! Clusters that `drover cluster init` and `drover cluster join` make.

use std::fs;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use drover_model::{Span, Timestamp};
use drover_tests::{
    Config, Job, Machine, Network, Program, Running, assert_contains, eventually, isolated, text,
    until,
};
use serde_json::Value;

const CREDENTIALS: &str = ".config/drover/cluster";

/// The command for this role, of those that `cluster init` has printed.
fn join_command(printed: &str, role: &str) -> String {
    let line = printed.lines().find(|line| line.contains(&format!(" drover-{role}-")));
    line.expect(printed).trim().trim_start_matches("sudo ").to_owned()
}

/// Empty for what is no list.
fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// `None` after any failure.
fn api(operator: &Machine, path: &str) -> Option<Value> {
    let output = operator.drover(&format!("operator api /v1/{path}"));
    serde_json::from_str(&output.stdout).ok()
}

#[track_caller]
fn await_members(operator: &Machine, voters: usize, nodes: usize) {
    let count = |list: &Value, field, wanted: Value| {
        items(list).iter().filter(|it| it[field] == wanted).count()
    };
    until(&format!("{voters} voters and {nodes} ready nodes"), || {
        api(operator, "operator/raft/configuration")
            .is_some_and(|raft| count(&raft["Servers"], "Voter", true.into()) == voters)
            && api(operator, "nodes")
                .is_some_and(|all| count(&all, "Status", "ready".into()) == nodes)
    });
}

/// Runs the job `everywhere`, and gives its process on each of `workers`.
fn run_everywhere(operator: &Machine, workers: &[&Machine]) -> Vec<Vec<u32>> {
    let job = Job::system("everywhere").script("echo hello; exec sleep 300");
    operator.write("job.json", &job.request().to_string());
    operator.drover("job run -detach -json job.json").ok();
    until("the job to run on every worker", || {
        let allocs = api(operator, "allocations").unwrap_or_default();
        items(&allocs).iter().filter(|it| it["ClientStatus"] == "running").count() == workers.len()
    });
    tasks(workers)
}

fn tasks(workers: &[&Machine]) -> Vec<Vec<u32>> {
    let of = |worker: &&Machine| {
        eventually("a task", || {
            Some(worker.task_pids("everywhere")).filter(|pids| !pids.is_empty())
        })
    };
    workers.iter().map(of).collect()
}

/// Three servers, a built-in worker and a stock client.
fn start_five(mut machines: [Machine; 5], flags: &str) -> [Machine; 5] {
    let [s1, s2, s3, worker, stock] = &mut machines;
    let printed = s1.set_up(&format!("cluster init {flags}")).ok();
    assert_contains!(printed, "Keep a copy of", "root.key", "drover agent -config");
    s1.start("server");
    await_members(s1, 1, 0);
    for server in [s2, s3] {
        server.set_up(&join_command(&printed, "server")).ok();
        server.start("server");
    }
    worker.set_up(&join_command(&printed, "worker")).ok();
    worker.start("worker");
    stock.set_up(&(join_command(&printed, "worker") + " -nomad-client")).ok();
    stock.start("client");
    machines
}

#[test]
fn init_and_four_joins_make_a_cluster_that_runs_a_job_and_admits_no_stranger() {
    isolated(|isolation| {
        let mut network = Network::new(isolation);
        let machines =
            ["s1", "s2", "s3", "w1", "n1"].map(|name| Machine::on(name, network.add_host()));
        let [s1, s2, s3, worker, stock] = &start_five(machines, "");
        await_members(s1, 3, 2);
        run_everywhere(s1, &[worker, stock]);
        assert_eq!(s1.read("server/config/root.key"), s3.read("server/config/root.key"));
        assert!(!worker.path("worker/config/root.key").exists());
        let valid = s2.drover("config validate server/config");
        assert_eq!(valid.stderr, "");
        valid.ok();

        // The stock CLI needs only the variables, and so no certificate of its own.
        let mut nomad = s1.command(Program::Nomad);
        let variables = s1.drover("cluster env").ok();
        let assigned =
            variables.lines().flat_map(|line| line.strip_prefix("export ")?.split_once('='));
        nomad.envs(assigned).args(["alloc", "logs", "-job", "everywhere"]);
        assert_eq!(Running::start(nomad).finish().ok().trim(), "hello");

        let host = network.add_host();
        let mut stranger = Machine::on("stranger", host);
        stranger.write("ca.pem", &s1.read("server/data/cluster/ca.pem"));
        stranger.write("job.json", &Job::idle("theirs").request().to_string());
        for line in [
            "job status",
            "node status",
            "job run -json job.json",
            "operator snapshot save all.snap",
            "operator metrics",
            "cluster token create server",
            "server join 127.0.0.1:1",
        ] {
            let refusal =
                stranger.drover(&format!("{line} -address https://{}:4646 -ca-cert ca.pem", s2.ip));
            assert_contains!(refusal.failed(), "Permission denied");
        }
        let bootstrap = format!("acl bootstrap -address https://{}:4646 -ca-cert ca.pem", s2.ip);
        assert_contains!(stranger.drover(&bootstrap).failed(), "already done");
        let of_stock =
            format!("-address https://{}:4646 -tls-server-name client.global.nomad", stock.ip);
        stranger.drover(&format!("operator metrics -ca-cert ca.pem {of_stock}")).failed();

        let servers = format!("client {{ servers = [\"{}\"] }}", s2.ip);
        let _plain_worker = Config::worker("plain", &[]).on(host).hcl(servers).spawn();
        s2.agent("server").await_output("refused a connection to the RPC port");
        let theirs = stranger.set_up("cluster init").ok();
        stranger.start("server");
        await_members(&stranger, 1, 0);
        stranger.drover(&format!("server join {}", s3.ip)).failed();

        let late = Machine::on("late", network.add_host());
        let token = |flags: &str| {
            s1.drover(&format!("cluster token create {flags}")).ok().trim().to_owned()
        };
        let (expired, revoked, good) = (token("worker -ttl 1ms"), token("worker"), token("worker"));
        let secret = |command: &str| command.rsplit(' ').next().unwrap().to_owned();
        s1.drover(&format!("cluster token revoke {}", secret(&revoked))).ok();
        for (line, expected) in [
            (expired, "the join token expired at"),
            (revoked, "it was revoked"),
            (format!("{good} -server"), "is for a worker, not a server"),
            (good.replace("drover-worker-", "drover-server-"), "is for a worker, not a server"),
            (token("server") + " -worker", "is for a server, not a worker"),
            (
                format!("cluster join {} {}", stranger.ip, secret(&good)),
                "not have the CA that the token pins",
            ),
            (
                format!("cluster join {} {}", s2.ip, secret(&join_command(&theirs, "server"))),
                "token pins",
            ),
        ] {
            assert_contains!(late.set_up(&line).failed(), expected);
        }
        assert_eq!(fs::read_dir(late.dir()).unwrap().count(), 0, "a refused join wrote files");
        let listed = s1.drover("cluster token list -json").ok();
        assert!(!listed.replace('-', "").contains(good.rsplit('-').next().unwrap()), "{listed}");

        await_members(s1, 3, 2);
        assert_eq!(items(&api(s1, "agent/members").unwrap()["Members"]).len(), 3);
        assert_eq!(items(&api(s1, "cluster/status").unwrap()["Machines"]).len(), 5);
        assert_eq!(items(&api(s1, "nodes").unwrap()).len(), 2);
    });
}

/// Sets the flag when it is dropped, by a panic too.
struct SetOnDrop<'a>(&'a AtomicBool);

impl Drop for SetOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}

#[test]
fn certificates_renew_and_the_ca_changes_under_traffic_with_no_failed_request() {
    let machines = ["s1", "s2", "s3", "w1", "n1"].map(Machine::new);
    let mut machines = start_five(machines, "-certificate-ttl 20s");
    let [s1, s2, s3, worker, stock] = &machines;
    let (is_done, rounds) = (AtomicBool::new(false), AtomicUsize::new(0));
    let first_ca = s1.read(&format!("{CREDENTIALS}/ca.pem"));
    let timer = format!("cluster renew client/data -- kill -HUP {}", stock.agent("client").pid());
    let files =
        ["server", "server", "server", "worker", "client"].map(|it| format!("{it}/data/cluster"));
    let all = |name: &str| {
        Vec::from_iter(
            machines.iter().zip(&files).map(|(it, dir)| it.read(&format!("{dir}/{name}"))),
        )
    };

    let running = thread::scope(|scope| {
        let _done = SetOnDrop(&is_done);
        // Nomad ends at a SIGHUP that comes before it has started.
        stock.agent("client").await_output("node registration complete");
        scope.spawn(|| {
            while !is_done.load(Relaxed) {
                stock.drover(&timer).ok();
                thread::sleep(Duration::from_secs(1));
            }
        });
        await_members(s1, 3, 2);
        let running = run_everywhere(s1, &[worker, stock]);
        let allocs = api(s1, "allocations").unwrap();
        let alloc = text(&items(&allocs).iter().find(|it| it["NodeName"] == "w1").unwrap()["ID"]);

        // Each request has a new connection, and its caller never hears of the new CA.
        s1.write("first-ca.pem", &first_ca);
        let variables = s1.drover("cluster env").ok();
        let token = variables.rsplit('=').next().unwrap().trim().to_owned();
        let (is_done, rounds) = (&is_done, &rounds);
        let traffic = scope.spawn(move || {
            for server in [s1, s2, s3].iter().cycle().take_while(|_| !is_done.load(Relaxed)) {
                let target = format!(
                    "-address https://{}:4646 -ca-cert first-ca.pem -token {token}",
                    server.ip
                );
                s1.drover(&format!("var put {target} -force traffic round=1")).ok();
                s1.drover(&format!("alloc logs {target} {alloc}")).ok();
                rounds.fetch_add(1, Relaxed);
            }
        });
        let await_traffic = || {
            let wanted = rounds.load(Relaxed) + 4;
            until("more requests", || rounds.load(Relaxed) >= wanted || traffic.is_finished());
        };

        let (first, status) = (all("cert.pem"), api(s1, "cluster/status").unwrap());
        until("the first certificates to expire", || Timestamp::now() > last_expiry(&status));
        assert!(all("cert.pem").iter().zip(&first).all(|(new, old)| new != old));
        await_traffic();

        assert_contains!(s1.drover("cluster rotate-ca").ok(), "The old CA is retired");
        let new_ca = s1.read(&format!("{CREDENTIALS}/ca.pem"));
        assert!(!new_ca.contains(&first_ca));
        until("every machine to trust the new CA alone", || {
            all("ca.pem").iter().all(|it| *it == new_ca)
        });
        await_traffic();
        running
    });

    // Only new connections show that the agents use the new files.
    let [s1, s2, s3, worker, stock] = &mut machines;
    worker.kill("worker");
    worker.start("worker");
    for server in [&mut *s1, s2, s3] {
        server.kill("server");
    }
    // The first server's configuration names no other, and yet it finds them with its data lost.
    fs::remove_dir_all(s1.path("server/data/drover-server")).unwrap();
    for server in [&mut *s1, s2, s3] {
        server.start("server");
    }
    until("both nodes to answer through the new servers", || {
        // This fails until there is a leader.
        let _ = stock.drover(&timer);
        let allocs = api(s1, "allocations").unwrap_or_default();
        let answers =
            |it: &&Value| s1.drover(&format!("alloc logs {}", text(&it["ID"]))).code == Some(0);
        items(&allocs).iter().filter(answers).count() == 2
    });
    assert_eq!(tasks(&[worker, stock]), running);
}

fn last_expiry(status: &Value) -> Timestamp {
    let expiries =
        items(&status["Machines"]).iter().flat_map(|it| it["Certificate"]["Expiry"].as_i64());
    Timestamp(expiries.max().unwrap()) + Span::secs(1)
}

#[test]
fn machines_that_were_off_past_their_expiry_come_back_unless_they_were_removed() {
    let [mut s1, mut s2, mut gone] = ["s1", "s2", "gone"].map(Machine::new);
    let printed = s1.set_up("cluster init -certificate-ttl 8s").ok();
    s1.start("server");
    await_members(&s1, 1, 0);
    s2.set_up(&(join_command(&printed, "server") + " -server -worker")).ok();
    gone.set_up(&join_command(&printed, "worker")).ok();
    s2.start("server");
    s2.start("worker");
    await_members(&s1, 2, 1);
    run_everywhere(&s1, &[&s2]);

    // The worker also misses two changes of CA.
    s2.kill("worker");
    s1.drover("cluster remove gone").ok();
    s1.drover("cluster rotate-ca -detach").ok();
    s1.kill("server");
    s1.start("server");
    until("the next leader to finish the change", || {
        api(&s1, "cluster/status").is_some_and(|status| status["IsRotating"] == false)
    });
    s1.drover("cluster rotate-ca -force").ok();
    assert_contains!(
        gone.set_up(&join_command(&printed, "worker")).failed(),
        "the CA has been replaced"
    );
    s1.kill("server");
    s2.kill("server");
    let expired = Timestamp::now() + Span::secs(9);
    until("every certificate to expire", || Timestamp::now() > expired);

    s1.start("server");
    s2.start("server");
    s2.start("worker");
    gone.start("worker");
    await_members(&s1, 2, 1);
    until("the worker to answer", || s1.drover("alloc logs -job everywhere").code == Some(0));
    gone.agent("worker").await_output("it was removed");

    gone.kill("worker");
    gone.set_up(s1.drover("cluster token create worker").ok().trim()).ok();
    gone.start("worker");
    await_members(&s1, 2, 2);
}

#[test]
fn slips_are_named_a_second_join_leaves_no_ghost_and_commands_outlive_the_first_server() {
    let [mut s1, mut s2, mut s3, worker] = ["s1", "s2", "s3", "w1"].map(Machine::new);
    assert_contains!(s1.set_up("cluster init -advertise 0.0.0.0").failed(), "-advertise must be");
    let printed = s1.set_up("cluster init -worker").ok();
    assert_contains!(s1.set_up("cluster init").failed(), "set up as a server already");
    s1.start("server");
    await_members(&s1, 1, 0);
    let join = join_command(&printed, "worker");
    let address = join.split(' ').nth(3).unwrap();
    worker.set_up(&join).ok();
    worker.set_up(&join.replace(address, &format!("https://{address}/ui"))).ok();
    for server in [&s2, &s3] {
        server.set_up(&join_command(&printed, "server")).ok();
    }
    let other = Machine::new("other");
    other.set_up("cluster init -worker").ok();
    assert_contains!(other.set_up(&join).failed(), "another CA", "-force");
    // The newer servers have yet to start.
    assert_contains!(s1.drover("cluster token create worker").ok(), address);
    assert_eq!(s1.drover("cluster status").ok().matches("w1").count(), 1);

    s2.start("server");
    s3.start("server");
    await_members(&s1, 3, 0);
    s1.kill("server");
    until("another server to answer", || s1.drover("node status").code == Some(0));
    assert_contains!(s1.drover("cluster remove s1").ok(), "The server s1", "The worker s1");
    s2.kill("server");
    s3.kill("server");
    assert_contains!(s1.drover("node status").failed(), "credentials.json");
}

#[test]
fn a_snapshot_and_the_key_file_bring_a_lost_cluster_back_to_its_workers() {
    let (mut lost, mut worker) = (Machine::new("lost"), Machine::new("w1"));
    let printed = lost.set_up("cluster init").ok();
    assert_contains!(lost.set_up("cluster init").failed(), "set up as a server already");
    lost.start("server");
    await_members(&lost, 1, 0);
    worker.set_up(&join_command(&printed, "worker")).ok();
    worker.start("worker");
    await_members(&lost, 1, 1);
    let running = run_everywhere(&lost, &[&worker]);
    lost.drover("var put kept word=hello").ok();
    lost.drover("operator snapshot save backup.snap").ok();
    lost.kill("server");

    let mut new = Machine::at("new", lost.ip);
    let restore = format!("cluster init -restore {}", lost.path("backup.snap").display());
    assert_contains!(new.set_up(&restore).failed(), "put the key file");
    new.write("server/config/root.key", &lost.read("server/config/root.key"));
    new.set_up(&restore).ok();
    new.start("server");
    until("the worker to answer", || new.drover("alloc logs -job everywhere").code == Some(0));
    assert_contains!(new.drover("var get kept").ok(), "hello");
    assert_eq!(tasks(&[&worker]), running);
    assert_contains!(worker.drover("cluster renew worker/data -- false").ok(), "Not due");
    assert_contains!(
        Machine::new("late").set_up(&join_command(&printed, "worker")).failed(),
        "revoked"
    );
}

#[test]
fn a_server_that_shows_the_pinned_ca_but_is_not_signed_by_it_is_not_joined() {
    let mut server = Machine::new("s1");
    let printed = server.set_up("cluster init").ok();
    server.drover("tls ca create").ok();
    server.drover("tls cert create -server").ok();
    let [cert, key] =
        ["global-server-nomad.pem", "global-server-nomad-key.pem"].map(|it| server.path(it));
    server.write(
        "server/config/tls.hcl",
        &format!("tls {{\n cert_file = {cert:?}\n key_file = {key:?}\n}}"),
    );
    server.start("server");
    let worker = Machine::new("w1");
    until("the handshake to be refused", || {
        worker.set_up(&join_command(&printed, "worker")).failed().contains("TLS failed")
    });
}
