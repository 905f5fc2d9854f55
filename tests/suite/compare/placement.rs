//! Where allocations go, and why they do not.

use drover_model::ClientStatus;

use super::*;

fn web() -> Job {
    Job::service("web")
}

fn with_resources(resources: Value) -> Job {
    web().task("Resources", resources)
}

fn in_racks(duel: &mut Duel, racks: &[&str]) {
    for (rack, name) in racks.iter().zip('a'..) {
        duel.node(&name.to_string(), json!({"Meta": {"rack": rack}}));
    }
}

scenarios! {
    fn a_full_cluster_blocks_until_a_node_joins(duel) {
        duel.node("a", json!({"NodeClass": "small"}));
        duel.run(&web().count(3).memory(3000), &["web is blocked", "DimensionExhausted/memory = 1"]);
        duel.nodes("b c");
        duel.agree(&["3x web.main run/running"]);
    }

    fn datacenter_wildcards(duel) {
        duel.compares_nodes = true;
        duel.node("a", json!({"Datacenter": "eu-west"}));
        duel.node("b", json!({"Datacenter": "us-east"}));
        duel.run(&web().count(2).set("Datacenters", json!(["eu-*"])), &["2x web.main run/running v0 on a"]);
        duel.run(&Job::batch("nowhere").set("Datacenters", json!(["asia*"])), &["nowhere is blocked"]);
    }

    fn node_pools(duel) {
        duel.compares_nodes = true;
        let in_pool = |pool: &str| web().set("NodePool", pool);
        duel.refused("PUT", "/v1/jobs", in_pool("gpu").request(), &["nonexistent node pool \"gpu\""]);
        duel.nodes("a");
        duel.node("b", json!({"NodePool": "gpu"}));
        duel.run(&in_pool("gpu"), &["v0 on b"]);
        duel.run(&Job::system("agent").set("NodePool", "all"), &["agent.main run/running v0 on a"]);
        duel.put("/v1/node/pools", json!({"Name": "spare", "Description": "d", "Meta": {"k": "v"}}));
        duel.excuse("Hash", "A node pool's `Hash`");
        duel.excuse("NodeIdentityTTL", "`NodeIdentityTTL` unless that is set");
        duel.same("GET", "/v1/node/pools", Value::Null, "", &["/2/Name = \"gpu\"", "/3/Meta/k"]);
        duel.same("GET", "/v1/node/pool/gpu/nodes", Value::Null, "/0/Name", &["\"b\""]);
        duel.same("GET", "/v1/node/pool/all/jobs", Value::Null, "/0/ID", &["agent"]);
        duel.refused("DELETE", "/v1/node/pool/gpu", Value::Null, &["has nodes"]);
        duel.refused("PUT", "/v1/node/pools", json!({"Name": "all"}), &["is not allowed"]);
        duel.delete("/v1/node/pool/spare");
        duel.refused("GET", "/v1/node/pool/spare", Value::Null, &["node pool not found"]);
    }

    fn constraint_operators(duel) {
        duel.node("a", json!({"Meta": {"n": "10", "v": "1.3.0-beta1", "set": "a, b,c"}}));
        #[rustfmt::skip]
        let cases = [
            ("n", "=", "10"), ("n", "!=", "10"), ("no", "!=", "1"), ("n", ">", "9"), ("n", "<=", "9.5"),
            ("v", ">=", "1.10"), ("v", "regexp", "^1\\.3"), ("v", "version", ">= 1.2"),
            ("v", "semver", ">= 1.2.0"), ("n", "version", "~> 10.0"), ("set", "set_contains", "c,b"),
            ("set", "set_contains_all", "a,d"), ("set", "set_contains_any", "d,a"),
            ("no", "is_set", ""), ("no", "is_not_set", ""),
        ];
        for ((key, operator, value), n) in cases.into_iter().zip(0..) {
            let constraints = constraint(&format!("${{meta.{key}}}"), operator, value);
            duel.put("/v1/jobs", Job::batch(&format!("j{n}")).set("Constraints", constraints).request());
        }
        duel.agree(&["j0.main run/running", "j1 is blocked"]);
    }

    fn distinct_hosts(duel) {
        duel.nodes("a b");
        let job = web().count(3).set("Constraints", constraint("", "distinct_hosts", "true"));
        duel.run(&job, &["ConstraintFiltered/distinct_hosts = 2"]);
    }

    fn distinct_property(duel) {
        in_racks(&mut duel, &["1", "1", "2"]);
        duel.nodes("rackless");
        let job = web().count(5).group("Constraints", constraint("${meta.rack}", "distinct_property", "2"));
        duel.run(&job, &["4x web.main run/running", "used by 2 allocs"]);
    }

    fn driver_health(duel) {
        duel.node("a", json!({"Drivers": {"raw_exec": {"Healthy": false}}}));
        duel.run(&web(), &["missing drivers"]);
    }

    fn a_docker_job_passes_through(duel) {
        duel.node("a", json!({"Drivers": {"docker": {"Detected": true, "Healthy": true}}}));
        let config = json!({
            "image": "redis:7", "ports": ["db"], "labels": [{"a.b": "c"}], "pids_limit": 100,
            "mount": [{"type": "tmpfs", "target": "/t", "tmpfs_options": [{"size": 100_000}]}],
            "auth": [{"username": "u"}], "cap_drop": ["all"], "readonly_rootfs": true,
        });
        let job = web().dynamic_port("db").task("Driver", "docker").task("Config", config);
        duel.run(&job, &["web.main run/running", "tmpfs_options/0/size = 100000"]);
    }

    fn reserved_resources(duel) {
        let reserved = json!({"Cpu": {"CpuShares": 3000}, "Disk": {"DiskMB": 99_000}});
        duel.node("a", json!({"ReservedResources": reserved}));
        duel.run(&with_resources(json!({"CPU": 600})).count(2), &["DimensionExhausted/cpu"]);
        let disk = Job::batch("disk").group("EphemeralDisk", json!({"SizeMB": 800}));
        duel.run(&disk, &["DimensionExhausted/disk"]);
    }

    fn cores(duel) {
        duel.nodes("a");
        let job = with_resources(json!({"Cores": 1})).count(3);
        duel.run(&job, &["2x web.main run/running v0 with 2000 MHz", "DimensionExhausted/cores"]);
    }

    fn memory_max(duel) {
        duel.nodes("a");
        let job = |id| Job::batch(id).task("Resources", json!({"MemoryMB": 100, "MemoryMaxMB": 9000}));
        duel.run(&job("off"), &["100 to 0 MB"]);
        duel.configure(json!({"MemoryOversubscriptionEnabled": true}));
        duel.run(&job("on"), &["100 to 9000 MB"]);
    }

    fn devices(duel) {
        let gpus = |model: &str, gib: u32| {
            let instances = [1, 2].map(|n| json!({"ID": format!("{model}{n}"), "Healthy": true}));
            let attributes = json!({"memory": {"Int": gib, "Unit": "GiB"}});
            json!({"Vendor": "acme", "Type": "gpu", "Name": model, "Instances": instances, "Attributes": attributes})
        };
        duel.node("a", json!({"NodeResources": {"Devices": [gpus("small", 2), gpus("big", 16)]}}));
        duel.nodes("b");
        let big = constraint("${device.attr.memory}", ">=", "4096 MiB");
        let liked = Job::batch("liked").task("Resources", json!({"Devices": [{
            "Name": "gpu", "Affinities": constraint("${device.model}", "=", "small"),
        }]}));
        duel.run(&liked, &["1 of small"]);
        let job = with_resources(json!({"Devices": [{"Name": "acme/gpu", "Count": 2, "Constraints": big}]}));
        duel.run(&job.count(2), &["2 of big", "missing devices", "devices: no devices match request"]);
    }

    fn ports(duel) {
        duel.node("a", json!({"ReservedResources": {"Networks": {"ReservedHostPorts": "22"}}}));
        let on = |id, port: u16| {
            Job::batch(id).group("Networks", json!([{"ReservedPorts": [{"Label": "p", "Value": port}]}]))
        };
        duel.run(&on("http", 80).count(2), &["reserved port collision p=80"]);
        duel.run(&on("ssh", 22), &["reserved port collision p=22"]);
    }

    fn host_networks(duel) {
        let job = web().group("Networks", json!([{"DynamicPorts": [{"Label": "p", "HostNetwork": "public"}]}]));
        duel.nodes("a");
        duel.run(&job, &["missing host network"]);
        let address = json!({"Address": "192.0.2.1", "Alias": "public", "Family": "ipv4"});
        let resources = json!({"NodeNetworks": [{"Mode": "host", "Addresses": [address]}]});
        // Nomad does not try a blocked job on a node of a class that it has ruled out.
        duel.node("b", json!({"NodeClass": "public", "NodeResources": resources}));
        duel.agree(&["web.main run/running"]);
    }

    fn bridge_and_cni_modes(duel) {
        let in_mode = |id, mode: &str| Job::batch(id).group("Networks", json!([{"Mode": mode}]));
        let plugins = ["bridge", "firewall", "host-local", "loopback", "portmap"]
            .map(|name| (format!("plugins.cni.version.{name}"), Value::from("v1.5.0")));
        duel.nodes("a");
        duel.run(&in_mode("bridge", "bridge"), &["plugins.cni.version.bridge"]);
        duel.run(&in_mode("cni", "cni/mesh"), &["missing network"]);
        let networks = json!([{"Mode": "bridge"}, {"Mode": "cni/mesh"}]);
        duel.node("b", json!({"Attributes": Value::from_iter(plugins), "NodeResources": {"Networks": networks}}));
        duel.agree(&["bridge.main run/running", "cni.main run/running"]);
    }

    fn host_volumes(duel) {
        duel.node("a", json!({"HostVolumes": {"data": {"Name": "data", "Path": "/data", "ReadOnly": true}}}));
        let using = |id, read_only: bool| {
            let volume = json!({"Name": "v", "Type": "host", "Source": "data", "ReadOnly": read_only});
            Job::batch(id).group("Volumes", json!({"v": volume}))
        };
        duel.run(&using("reader", true), &["reader.main run/running"]);
        duel.run(&using("writer", false), &["missing compatible host volumes"]);
    }

    fn bin_packing_and_spreading(duel) {
        duel.compares_nodes = true;
        duel.nodes("a");
        duel.run(&Job::service("first").memory(2000), &[]);
        duel.nodes("b");
        duel.run(&Job::service("packed"), &["packed.main run/running v0 on a"]);
        duel.configure(json!({"SchedulerAlgorithm": "spread"}));
        duel.run(&Job::service("spread"), &["spread.main run/running v0 on b"]);
    }

    fn affinity(duel) {
        duel.compares_nodes = true;
        in_racks(&mut duel, &["1", "2", "3"]);
        duel.run(&web().set("Affinities", constraint("${meta.rack}", "=", "2")), &["v0 on b"]);
    }

    fn spread_evenly_and_by_target(duel) {
        duel.compares_nodes = true;
        in_racks(&mut duel, &["1", "2"]);
        let spread = |targets: Value| json!([{"Attribute": "${meta.rack}", "Weight": 100, "SpreadTarget": targets}]);
        duel.run(&web().count(4).set("Spreads", spread(json!([]))), &["2x web.main run/running v0 on a"]);
        duel.excuse("api.main", "`spread` with targets");
        let targets = json!([{"Value": "1", "Percent": 75}, {"Value": "2", "Percent": 25}]);
        let job = Job::service("api").count(8).set("Spreads", spread(targets));
        duel.run(&job, &["6x api.main run/running v0 on a"]);
    }

    fn job_anti_affinity(duel) {
        duel.compares_nodes = true;
        duel.nodes("a b");
        duel.run(&web().count(2), &["1x web.main run/running v0 on a"]);
    }

    fn a_sticky_disk_keeps_its_node(duel) {
        duel.compares_nodes = true;
        duel.nodes("a");
        let job = web().group("EphemeralDisk", json!({"Sticky": true}));
        duel.run(&job, &[]);
        duel.node("b", json!({"NodeResources": {"Memory": {"MemoryMB": 70}}}));
        duel.run(&job.script("true"), &["run/running v1 on a"]);
    }

    fn a_system_job_preempts_by_default(duel) {
        duel.nodes("a");
        duel.run(&Job::batch("low").set("Priority", 40).memory(2000), &[]);
        duel.run(&Job::batch("near").set("Priority", 41).memory(2000), &[]);
        duel.run(&Job::system("agent").memory(1000), &["low.main evict/complete", "low is blocked"]);
    }

    fn a_service_preempts_when_allowed(duel) {
        duel.nodes("a");
        for (id, priority, mb) in [("least", 10, 1000), ("less", 20, 1000), ("low", 30, 2000)] {
            duel.run(&Job::batch(id).set("Priority", priority).memory(mb), &[]);
        }
        duel.run(&Job::batch("unable").memory(1500), &["unable is blocked"]);
        duel.delete("/v1/job/unable?purge=true");
        duel.configure(json!({"PreemptionConfig": {"ServiceSchedulerEnabled": true}}));
        duel.run(&web().memory(1000), &["least.main evict/complete", "less.main run/running"]);
    }

    fn the_scheduler_configuration(duel) {
        let path = "/v1/operator/scheduler/configuration";
        duel.same("GET", path, Value::Null, "/SchedulerConfig", &["SystemSchedulerEnabled = true"]);
        duel.refused("PUT", path, json!({"SchedulerAlgorithm": "x"}), &["invalid scheduler algorithm"]);
        duel.configure(json!({"SchedulerAlgorithm": "spread", "RejectJobRegistration": true}));
        duel.same("GET", path, Value::Null, "/SchedulerConfig", &["\"spread\""]);
        let words = "disabled by the scheduler configuration";
        duel.only_drover_refuses("/v1/jobs", web().request(), words, "`reject_job_registration` without ACLs");
        duel.excuse("web", "`reject_job_registration` without ACLs");
    }

    fn a_system_job_follows_the_nodes(duel) {
        duel.compares_nodes = true;
        in_racks(&mut duel, &["1", "2"]);
        let job = Job::system("agent").set("Constraints", constraint("${meta.rack}", "=", "1"));
        duel.run(&job, &["agent.main run/running v0 on a"]);
        duel.excuse("DesiredTotal", "A node joins after a system job's deployment");
        duel.node("c", json!({"Meta": {"rack": "1"}}));
        duel.agree(&["agent.main run/running v0 on c"]);
    }

    fn a_sysbatch_job_runs_once_on_each_node(duel) {
        duel.compares_nodes = true;
        duel.nodes("a b");
        duel.run(&Job::batch("sweep").set("Type", "sysbatch"), &["v0 on a", "v0 on b"]);
        (0..2).for_each(|_| duel.end("sweep", ClientStatus::Complete));
        duel.agree(&["sweep job/Status = \"dead\""]);
    }

    fn all_of_a_jobs_problems_are_reported(duel) {
        let job = with_resources(json!({"CPU": 5, "Cores": 1, "MemoryMB": 1, "Devices": [{}]}))
            .set("Periodic", json!({"Specs": ["x"], "TimeZone": "Mars"}))
            .set("Constraints", constraint("a", "regexp", "("))
            .task("Driver", "");
        duel.refused("PUT", "/v1/jobs", job.request(), &[
            "'cpu' or 'cores'", "minimum MemoryMB", "device name must be given", "Missing task driver",
            "Periodic can only be used", "Invalid cron spec", "Invalid time zone", "failed to compile",
        ]);
    }
}
