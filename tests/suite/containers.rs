//! Containers on the built-in worker. What each setting becomes is tested in `worker`.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Command;

use drover_tests::{
    Agent, Api, Cluster, Config, Isolation, Job, Layer, Network, Registry, Shell, assert_contains,
    eventually, isolated_with_cgroups, items, text, until,
};
use serde_json::{Value, json};

use crate::worker::{SECOND, await_event, await_file};

const LOG: &str = "alloc/logs/main.stdout.0";
const SERVE: &str = "echo hello >/local/index.html; exec httpd -f -p 80 -h /local";

struct Bench {
    worker: Agent,
    cluster: Cluster,
    registry: Registry,
    image: String,
}

impl Bench {
    fn start(isolation: &Isolation, hcl: &str) -> Self {
        Network::new(isolation);
        Self::on_the_hub(hcl)
    }

    fn on_the_hub(hcl: &str) -> Self {
        let (cluster, registry) = (Cluster::start(1), Registry::start());
        let on = "client {\n network_interface = \"hub\"\n containers { enabled = true }\n}";
        let worker = Config::worker("w1", &[&cluster[0]]).hcl(on).hcl(hcl).spawn();
        let config = json!({"Env": ["FROM_IMAGE=yes"], "StopSignal": "SIGUSR1"});
        let layers = vec![Layer::busybox(), Layer::default().file("top", "layered\n")];
        let (image, _) = registry.push("base", layers, config);
        cluster[0].api().await_node("w1", "ready");
        Self { worker, cluster, registry, image }
    }

    fn api(&self) -> Api {
        self.cluster[0].api()
    }

    /// A job that is not tried again, whose container runs a script.
    fn job(&self, id: &str, script: &str, mut config: Value) -> Job {
        config["image"] = config.get("image").cloned().unwrap_or(json!(self.image));
        config["auth"] = config.get("auth").cloned().unwrap_or(Registry::auth());
        config["args"] = json!(["sh", "-c", script]);
        (Job::service(id).task("Driver", "docker").task("Config", config))
            .task("KillTimeout", SECOND / 2)
            .task("RestartPolicy", json!({"Attempts": 0, "Mode": "fail"}))
            .group("ReschedulePolicy", json!({"Attempts": 0, "Unlimited": false}))
    }

    #[track_caller]
    fn run(&self, job: &Job) -> String {
        let (api, id) = (self.api(), text(&job.request()["Job"]["ID"]));
        api.run(job);
        eventually(&format!("{id} to start or fail"), || {
            let mut all = items(api.read(&format!("/v1/job/{id}/allocations"))?).into_iter();
            let alloc =
                all.find(|it| it["DesiredStatus"] == "run" && it["ClientStatus"] != "pending")?;
            let events = alloc["TaskStates"]["main"]["Events"].as_array()?.iter();
            events.for_each(|event| println!("{id}: {}", event["DisplayMessage"]));
            Some(text(&alloc["ID"]))
        })
    }

    fn stop(&self, id: &str) {
        self.api().delete(&format!("/v1/job/{id}")).json();
        self.api().await_alloc(id, "complete");
    }

    fn outside_address(&self, alloc: &str) -> String {
        let port = self.api().alloc(alloc)["AllocatedResources"]["Shared"]["Ports"][0].take();
        format!("{}:{}", text(&port["HostIP"]), port["Value"])
    }

    #[track_caller]
    fn assert_nothing_is_left(&self) {
        let output = |line| {
            let output = Command::new("sh").args(["-c", line]).output().unwrap();
            String::from_utf8(output.stdout).unwrap()
        };
        let rules = output("/usr/sbin/iptables-save");
        let shared = "-s 172.26.64.0/20";
        assert_eq!(rules.matches(shared).count(), 2, "{rules}");
        assert!(!rules.replace(shared, "").contains("172.26.64"), "{rules}");
        assert_eq!(output("find /run/cni -name '172.*'; find /sys/fs/cgroup -name '*.scope'"), "");
        assert_eq!(output("ip -o link show type veth; grep /client/allocs /proc/mounts"), "");
    }
}

#[track_caller]
fn await_hello(address: &str) {
    until(&format!("a page from {address}"), || {
        let mut page = String::new();
        let fetched = TcpStream::connect(address).and_then(|mut stream| {
            stream.write_all(b"GET / HTTP/1.0\r\n\r\n")?;
            stream.read_to_string(&mut page)
        });
        fetched.is_ok() && page.ends_with("hello\n")
    });
}

fn network(mode: &str) -> Value {
    json!([{"Mode": mode, "DynamicPorts": [{"Label": "http", "To": 80}]}])
}

#[test]
fn a_web_server_and_a_database_outlive_the_agent_and_leave_nothing_behind() {
    isolated_with_cgroups(|isolation| {
        let mut bench = Bench::start(isolation, "");
        let (api, shell) = (bench.api(), Shell::new(&bench.cluster[0]));
        shell.write("data.hcl", "type = \"host\"\nname = \"data\"\nplugin_id = \"mkdir\"");
        shell.ok("nomad volume create -detach data.hcl");

        let check = json!({"Type": "http", "Path": "/", "Interval": SECOND, "Timeout": SECOND});
        let services = json!([
            {"Name": "outer", "Provider": "nomad", "PortLabel": "http", "Checks": [check]},
            {"Name": "inner", "Provider": "nomad", "PortLabel": "http", "AddressMode": "driver"},
        ]);
        let web = bench.job("web", SERVE, json!({"ports": ["http"]})).task("Services", services);
        let web = bench.run(&web.group("Networks", network("")));
        let script = "echo row >>/data/rows; trap 'echo closed; exit' USR1; cat /data/rows; \
                      while sleep 0.1; do :; done";
        let db = (bench.job("db", script, json!({})).task("KillTimeout", 20 * SECOND))
            .group("Volumes", json!({"v": {"Name": "v", "Type": "host", "Source": "data"}}))
            .task("VolumeMounts", json!([{"Volume": "v", "Destination": "/data"}]));
        let first = bench.run(&db);
        await_event(api, &web, "Downloading image");
        await_hello(&bench.outside_address(&web));
        shell.await_output(&format!("nomad alloc checks {web}"), "success");
        await_file(&bench.worker, &first, LOG, "row\n");

        bench.worker.kill();
        await_hello(&bench.outside_address(&web));
        bench.worker.spawn();
        shell.await_output(&format!("nomad alloc exec {web} cat /top"), "layered");
        let mut terminal = shell.terminal(&format!("nomad alloc exec -t {web} sh"));
        terminal.type_keys("tty; exit 3\n");
        assert_contains!(terminal.exits(3), "/dev/pts/0");
        shell.ok(&format!("nomad alloc exec {web} mknod /local/null c 1 3"));
        assert_contains!(
            shell.exits(1, &format!("nomad alloc fs {web} main/local/null")),
            "device"
        );
        let usage = api.get(&format!("/v1/client/allocation/{web}/stats")).json();
        assert!(usage["ResourceUsage"]["MemoryStats"]["RSS"].as_u64() > Some(0), "{usage}");
        let inner = eventually("the service", || items(api.read("/v1/service/inner")?).pop());
        await_hello(&format!("{}:{}", text(&inner["Address"]), inner["Port"]));

        // It is stopped by its image's signal, and its successor finds its data.
        bench.stop("db");
        assert_eq!(await_file(&bench.worker, &first, LOG, "closed"), "row\nclosed\n");
        shell.ok("nomad job start -detach db");
        let second = api.await_alloc("db", "running");
        await_file(&bench.worker, &second, LOG, "row\nrow\n");
        assert_eq!(api.alloc(&web)["TaskStates"]["main"]["Restarts"], 0);

        // Its supervisor dies too, and the next agent clears up after it.
        bench.worker.kill();
        isolation.run(&format!("kill -KILL {}", supervisor_of(&web)));
        bench.worker.spawn();
        until("it to run again", || {
            let state = api.alloc(&web)["TaskStates"]["main"].take();
            state["Restarts"] == 1 && state["State"] == "running"
        });
        await_hello(&bench.outside_address(&web));

        bench.stop("web");
        api.delete("/v1/job/db").json();
        api.await_allocs("db", "complete", 2);
        bench.assert_nothing_is_left();
        let volume = api.column("/v1/volumes?type=host", "ID").remove(0);
        let dir = bench.worker.data_dir().join("host_volumes").join(&volume);
        assert!(dir.exists());
        shell.ok(&format!("nomad volume delete -type host {volume}"));
        assert!(!dir.exists());
    });
}

#[test]
fn a_container_talks_to_other_machines_through_a_host_that_forwards_nothing_else() {
    isolated_with_cgroups(|isolation| {
        let outside = Network::new(isolation).add_host().ip();
        let (bench, there) = (Bench::on_the_hub(""), "ip netns exec host2 busybox");
        isolation.run("/usr/sbin/iptables -P FORWARD DROP");
        let pages = bench.worker.dir();
        fs::write(pages.join("index.html"), "outside\n").unwrap();
        isolation.run(&format!("{there} httpd -h {}", pages.display()));

        let script = format!("wget -qO- http://{outside}; {SERVE}");
        let job = bench.job("web", &script, json!({"ports": ["http"]}));
        let alloc = bench.run(&job.group("Networks", network("")));
        await_file(&bench.worker, &alloc, LOG, "outside\n");
        let address = bench.outside_address(&alloc);
        await_hello(&address);
        isolation.run(&format!("{there} timeout 20 wget -q --spider http://{address}"));
        bench.stop("web");
    });
}

fn supervisor_of(alloc: &str) -> String {
    let is_it = |pid: &String| {
        let line = fs::read_to_string(format!("/proc/{pid}/cmdline")).unwrap_or_default();
        line.contains("supervise-task") && line.contains(alloc)
    };
    let pids = fs::read_dir("/proc").unwrap().flatten();
    pids.map(|entry| entry.file_name().to_string_lossy().into_owned()).find(is_it).unwrap()
}

#[test]
fn limits_and_isolation_hold_under_either_runtime() {
    isolated_with_cgroups(|isolation| {
        let mut bench = Bench::start(isolation, "");
        let script = "echo pid=$$ $(id -u) $HOME $FROM_IMAGE $NOMAD_TASK_DIR tmp=$TMPDIR; hostname; \
            cat /secrets/key /sys/fs/cgroup/memory.max /sys/fs/cgroup/memory/memory.limit_in_bytes; \
            grep -e CapBnd -e Seccomp: /proc/self/status; echo links=$(ip -o link | grep -c .); \
            unshare -U sh -c : || echo no-namespace; \
            echo masked=$(cat /proc/timer_list | grep -c .); grep ' /proc/sys ' /proc/mounts; \
            dd if=/dev/zero of=/dev/null bs=128M count=1";
        for runtime in ["crun", "runc"] {
            bench.worker.kill();
            let hcl = format!("client {{ containers {{ runtime = {runtime:?} }} }}");
            bench.worker.reconfigure(|config| config.hcl(hcl));
            bench.worker.spawn();
            let job =
                bench.job(runtime, script, json!({"network_mode": "none", "hostname": "box"}));
            let secret =
                json!([{"EmbeddedTmpl": "sesame\n", "DestPath": "${NOMAD_SECRETS_DIR}/key"}]);
            let alloc = bench.run(&job.task("User", "web").task("Templates", secret));
            await_event(bench.api(), &alloc, "OOM Killed");
            assert_contains!(
                await_file(&bench.worker, &alloc, LOG, "/proc/sys"),
                "pid=1 33 /srv yes /local tmp=\nbox\nsesame\n67108864\n",
                "CapBnd:\t00000000a80405fb\nSeccomp:\t2\nlinks=1\nno-namespace\nmasked=0\n",
                "/proc/sys proc ro,",
            );
        }
    });
}

#[test]
fn bad_images_and_what_the_node_forbids_are_refused() {
    isolated_with_cgroups(|isolation| {
        let bench = Bench::start(isolation, "");
        let outside = bench.worker.dir().join("outside");
        fs::create_dir(&outside).unwrap();
        let push = |name, layer| bench.registry.push(name, vec![layer], json!({}));
        let (dots, _) = push("dots", Layer::default().file("../../../../../outside/a", "a"));
        let link = Layer::default().link("out", outside.to_str().unwrap()).file("out/b", "b");
        let (link, _) = push("link", link);
        let (forged, blob) = push("forged", Layer::default().file("c", "original"));
        fs::write(&blob, fs::read_to_string(&blob).unwrap().replace("original", "replaced"))
            .unwrap();
        for (id, config, expected) in [
            ("dots", json!({"image": dots}), "leads out of its directory"),
            ("link", json!({"image": link}), "leads out of its directory"),
            ("forged", json!({"image": forged}), "its checksum is"),
            (
                "stranger",
                json!({"auth": [{"username": "a", "password": "b"}]}),
                "refuses the credentials",
            ),
            ("privileged", json!({"privileged": true}), "needs allow_privileged"),
            ("path", json!({"volumes": ["/etc:/host"]}), "needs volumes { enabled = true }"),
            ("absent", json!({"command": "absent"}), "cannot start the container"),
        ] {
            await_event(bench.api(), &bench.run(&bench.job(id, ":", config)), expected);
        }
        assert_eq!(fs::read_dir(outside).unwrap().count(), 0);
        let mut request = bench.job("unlogged", ":", json!({})).request();
        let main = request["Job"]["TaskGroups"][0]["Tasks"][0].take();
        let mut before = main.clone();
        (before["Name"], before["Lifecycle"]) = ("before".into(), json!({"Hook": "prestart"}));
        before["Config"]["args"][2] = "mkdir /alloc/logs/main.stdout.0".into();
        let job = bench.job("unlogged", ":", json!({})).group("Tasks", [before, main].to_vec());
        await_event(bench.api(), &bench.run(&job), "cannot open the task's log");
        bench.assert_nothing_is_left();

        let server = &bench.cluster[0];
        bench.api().run(&bench.job("loaded", ":", json!({"load": "image.tar"})));
        bench.api().await_blocked("loaded");
        let explained = server.drover(&["job", "explain", "loaded"]).stdout;
        assert_contains!(explained, r#"without the docker setting "load""#);
        let misspelt = bench.job("misspelt", ":", json!({"comand": "sh"})).request();
        let checked = bench.api().put("/v1/validate/job", &misspelt).json();
        assert_contains!(text(&checked["Error"]), r#"did you mean "command"?"#);
    });
}

#[test]
fn a_groups_network_joins_tasks_of_every_driver() {
    isolated_with_cgroups(|isolation| {
        let dir = tempfile::tempdir().unwrap();
        let ipam = json!({"type": "host-local", "subnet": "10.99.0.0/24", "dataDir": "/run/cni"});
        let own = json!({"cniVersion": "0.4.0", "name": "own", "type": "ptp", "ipam": ipam});
        fs::write(dir.path().join("own.conf"), own.to_string()).unwrap();
        let hcl = format!(
            "client {{\n cni_config_dir = {0:?}\n host_volume \"fixed\" {{\n path = {0:?}\n \
             read_only = true\n}}\n}}\nplugin \"docker\" {{ config {{ allow_privileged = true }} }}",
            dir.path()
        );
        let bench = Bench::start(isolation, &hcl);
        let fetch = "until busybox wget -qO- http://127.0.0.1; do sleep 0.1; done; id -un; \
                     touch /usr/a /v/a; cat /v/own.conf; exec sleep 300";
        let mut request = bench.job("group", SERVE, json!({})).request();
        let mut tasks = items(request["Job"]["TaskGroups"][0]["Tasks"].take());
        tasks.extend(["exec", "raw_exec"].map(|driver| {
            let mounts = (driver == "exec").then(|| json!([{"Volume": "v", "Destination": "/v"}]));
            let script = if mounts.is_some() { fetch } else { fetch.split(" id").next().unwrap() };
            json!({
                "Name": driver,
                "Driver": driver,
                "Config": {"command": "/bin/sh", "args": ["-c", script]},
                "VolumeMounts": mounts,
                "KillTimeout": SECOND / 2,
                "Lifecycle": {"Hook": "poststart"},
            })
        }));
        let volume =
            json!({"v": {"Name": "v", "Type": "host", "Source": "fixed", "ReadOnly": true}});
        let job = Job::service("group").group("Tasks", tasks).group("Volumes", volume);
        let alloc = bench.run(&job.group("Networks", network("bridge")));
        await_hello(&bench.outside_address(&alloc));
        await_file(&bench.worker, &alloc, "alloc/logs/raw_exec.stdout.0", "hello\n");
        await_file(&bench.worker, &alloc, "alloc/logs/exec.stdout.0", "hello\nnobody\n{");
        await_file(
            &bench.worker,
            &alloc,
            "alloc/logs/exec.stderr.0",
            "/v/a': Read-only file system",
        );

        let service = json!([{"Name": "own", "Provider": "nomad", "PortLabel": "http", "AddressMode": "alloc"}]);
        let script = format!("mount -t tmpfs none /secrets && {SERVE}");
        let job = bench.job("own", &script, json!({"privileged": true})).group("Services", service);
        let alloc = bench.run(&job.group("Networks", network("cni/own")));
        let found = eventually("the service", || items(bench.api().read("/v1/service/own")?).pop());
        assert_eq!(found["Address"], bench.api().alloc(&alloc)["NetworkStatus"]["Address"]);
        await_hello(&format!("{}:{}", text(&found["Address"]), found["Port"]));

        bench.stop("group");
        bench.stop("own");
        bench.assert_nothing_is_left();
    });
}

#[test]
fn nothing_is_made_in_a_read_only_path_of_the_host() {
    isolated_with_cgroups(|isolation| {
        let host = tempfile::tempdir().unwrap();
        let below = host.path().join("below");
        fs::create_dir(&below).unwrap();
        isolation.run(&format!("mount -t tmpfs tmpfs {}", below.display()));
        let volume =
            format!("host_volume \"ro\" {{\n path = {:?}\n read_only = true\n}}", host.path());
        let bench = Bench::start(isolation, &format!("client {{\n{volume}\n}}"));
        let mounting = |job: Job| {
            let volume = json!({"Name": "v", "Type": "host", "Source": "ro", "ReadOnly": true});
            let job = job.group("Volumes", json!({"v": volume}));
            job.task("VolumeMounts", json!([{"Volume": "v", "Destination": "/v"}]))
        };
        let script = "touch /v/a /v/below/a; ls /v; exec sleep 300";
        let writer = bench.run(&mounting(bench.job("writer", script, json!({}))));
        await_file(&bench.worker, &writer, LOG, "below");
        let nested = bench.job("nested", "true", json!({"volumes": ["local:/v/made/here"]}));
        await_event(bench.api(), &bench.run(&mounting(nested)), "cannot start the container");
        assert_eq!([host.path(), &below].map(|dir| fs::read_dir(dir).unwrap().count()), [1, 0]);
        bench.stop("writer");
        isolation.run(&format!("umount {}", below.display()));
    });
}
