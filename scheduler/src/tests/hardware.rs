//! Cores and devices.

use super::*;

/// What each allocation of the job gets on the only node, and then why no more fit.
fn shares(node: Value, job: Value) -> String {
    let mut cluster = Cluster::of("");
    cluster.node("a", node);
    let eval = cluster.run("web", merged(json!({"Count": 9}), job));
    let given = cluster.live("web").into_iter().map(|alloc| {
        let given = &alloc.allocated_resources;
        let cores = given.cores().map(|core| format!("{core}@{}", given.peak().cpu_mhz));
        Vec::from_iter(cores.chain(given.devices().map(|(_, id)| id.to_owned()))).join("+")
    });
    let metrics = &eval.failed_groups["g"];
    let reasons = metrics.constraint_filtered.keys().chain(metrics.dimension_exhausted.keys());
    Vec::from_iter(given.chain(reasons.cloned())).join(", ")
}

#[test]
fn a_core_goes_to_one_task_and_costs_its_speed() {
    let topology =
        |cores: Value| json!({"NodeResources": {"Processors": {"Topology": {"Cores": cores}}}});
    let three = || {
        topology(json!([
            {"ID": 0, "BaseSpeed": 300, "MaxSpeed": 900}, {"ID": 1, "MaxSpeed": 200},
            {"ID": 2, "GuessSpeed": 100}, {"ID": 3, "BaseSpeed": 1, "Disable": true},
        ]))
    };
    let older =
        json!({"NodeResources": {"Cpu": {"TotalCpuCores": 4, "ReservableCpuCores": [2, 3]}}});
    let reserved = |cpu: Value| merged(three(), json!({"ReservedResources": {"Cpu": cpu}}));
    for (node, cores, expected) in [
        (three(), 1, "0@300, 1@200, 2@100, cores"),
        (three(), 2, "0@500+1@500, cores"),
        (reserved(json!({"ReservedCpuCores": [0]})), 1, "1@200, 2@100, cores"),
        (reserved(json!({"CpuShares": 600})), 1, "0@300, cpu"),
        (older, 1, "2@250, 3@250, cores"),
        (json!({}), 1, "cores"),
    ] {
        assert_eq!(shares(node, resources(json!({"Cores": cores}))), expected);
    }
}

#[test]
fn a_device_goes_to_one_task_that_it_suits() {
    const TAKEN: &str = "devices: no devices match request";
    let memory =
        |n: u32, unit: &str| json!({"memory": {"Int": n, "Unit": unit}, "ecc": {"Bool": n == 16}});
    let mut small = gpus("small", "s1 s2 sick", memory(2048, "MiB"));
    small["Instances"][2]["Healthy"] = false.into();
    let node = json!({"NodeResources": {"Devices": [small, gpus("big", "b1", memory(16, "GiB"))]}});
    let gpu = |more: Value| merged(json!({"Name": "gpu"}), more);
    let only = |left: &str, operator, right| json!([gpu(constraint(left, operator, right))]);
    let likes = |model: &str| {
        gpu(
            json!({"Affinities": [{"LTarget": "${device.model}", "Operand": "=", "RTarget": model}]}),
        )
    };
    for (devices, expected) in [
        (json!([likes("big")]), "b1, s1, s2"),
        (json!([likes("small")]), "s1, s2, b1"),
        (json!([{"Name": "acme/gpu", "Count": 2}]), "s1+s2"),
        (json!([{"Name": "acme/gpu/big"}]), "b1"),
        (json!([likes("big"), {"Name": "acme/gpu/big"}]), "b1+s1"),
        (json!([{"Name": "gpu", "Count": 3}]), ""),
        (json!([{"Name": "other/gpu"}]), ""),
        (json!([{"Name": "fpga"}]), ""),
        (only("${device.attr.memory}", ">", "4096 MiB"), "b1"),
        (only("${device.attr.memory}", "=", "2GiB"), "s1, s2"),
        (only("${device.attr.memory}", "<", "2.2 GB"), "s1, s2"),
        (only("${device.attr.memory}", ">", "1 MHz"), ""),
        (only("${device.attr.memory}", ">", "1"), ""),
        (only("${device.attr.ecc}", "=", "true"), "b1"),
        (only("${device.attr.none}", "is_set", ""), ""),
        (only("${device.vendor}", "!=", "acme"), ""),
        (only("${device.ids}", "set_contains", "s2,sick"), "s2"),
    ] {
        let expected = match expected {
            "" => "missing devices".to_owned(),
            given => format!("{given}, {TAKEN}"),
        };
        assert_eq!(
            shares(node.clone(), resources(json!({"Devices": devices}))),
            expected,
            "{devices}"
        );
    }
}

#[test]
fn a_device_affinity_chooses_the_node_and_the_plan_check_keeps_devices_apart() {
    let mut cluster = Cluster::of("");
    for model in ["a", "b", "c"] {
        cluster.node(model, json!({"NodeResources": {"Devices": [gpus(model, "1", json!({}))]}}));
    }
    let affinity = json!({"LTarget": "${device.model}", "Operand": "=", "RTarget": "b"});
    let job = resources(json!({"Devices": [{"Name": "gpu", "Affinities": [affinity]}]}));
    let evals = ["first", "second"].map(|id| cluster.submit(id, job.clone()));
    let [first, second] = evals.map(|eval| cluster.plan(eval));
    assert_eq!(second.placements[0].alloc.node_name, "b");
    let mut check = crate::PlanCheck::new(&cluster.state);
    assert_eq!((check.admit(first).1.len(), check.admit(second).1.len()), (0, 1));
}
