//! Artifacts on the built-in worker. The kinds of source and archive are tested in `worker/fetch`.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use drover_tests::{Cluster, Config, Job, eventually, items, text, until};
use serde_json::json;

use crate::worker::{SECOND, await_event, await_file};

const PROGRAM: &str = "#!/bin/sh\necho ran; exec sleep 300\n";

/// Answers 404 to the first request, and `/PROGRAM` to the others. Gives its URL and their count.
fn serve() -> (String, Arc<AtomicUsize>) {
    let (listener, count) =
        (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::<AtomicUsize>::default());
    let (url, counted) = (format!("http://{}", listener.local_addr().unwrap()), count.clone());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            BufReader::new(&stream).lines().map_while(Result::ok).find(String::is_empty);
            let status = if counted.fetch_add(1, Relaxed) == 0 { 404 } else { 200 };
            write!(
                stream,
                "HTTP/1.0 {status} X\r\nContent-Length: {}\r\n\r\n{PROGRAM}",
                PROGRAM.len()
            )
            .unwrap();
        }
    });
    (url, count)
}

#[test]
fn a_program_is_fetched_once_under_the_restart_policy_and_then_runs() {
    let cluster = Cluster::start(1);
    let (api, mut worker) = (cluster[0].api(), Config::worker("w1", &[&cluster[0]]).spawn());
    let (url, requests) = serve();
    let policy =
        json!({"Attempts": 1, "Delay": SECOND / 10, "Interval": 60 * SECOND, "Mode": "fail"});
    let job = |id, artifact| {
        let job = Job::service(id).task("Config", json!({"command": "local/app-main"}));
        job.task("Artifacts", json!([artifact])).task("RestartPolicy", policy.clone())
    };
    api.run(&job("web", json!({"GetterSource": format!("{url}/app-${{NOMAD_TASK_NAME}}")})));
    let alloc = api.await_alloc("web", "running");
    await_event(api, &alloc, "answered 404");
    await_file(&worker, &alloc, "alloc/logs/main.stdout.0", "ran\n");

    worker.power_off();
    worker.spawn();
    await_file(&worker, &alloc, "alloc/logs/main.stdout.0", "ran\nran\n");
    assert_eq!(requests.load(Relaxed), 2);

    let checksum = json!({"checksum": format!("sha256:{}", "0".repeat(64))});
    api.run(&job(
        "bad",
        json!({"GetterSource": format!("{url}/app-main"), "GetterOptions": checksum}),
    ));
    let bad = text(
        &eventually("an allocation", || items(api.read("/v1/job/bad/allocations")?).pop())["ID"],
    );
    await_event(api, &bad, "its checksum is sha256:");
    until("it to fail", || {
        api.get(&format!("/v1/allocation/{bad}")).json()["ClientStatus"] == "failed"
    });
    assert!(!worker.data_dir().join(format!("alloc/{bad}/main/local/app-main")).exists());
}
