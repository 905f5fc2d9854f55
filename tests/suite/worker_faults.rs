//! The built-in worker on a full disk, through a reboot, and with what tasks leave behind.

use std::fs::{self, File};
use std::os::fd::AsRawFd;

use drover_tests::{
    Agent, Api, Cluster, Config, Isolation, Job, eventually, is_running, isolated, text, until,
};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::json;

use crate::disk_faults::fill_disk;
use crate::worker::{await_event, await_file, gate, open_gate, retrying};

fn worker_on_small_disk(isolation: &Isolation, server: &Agent) -> Agent {
    let mut worker = Config::worker("w1", &[server]).prepare();
    fs::create_dir(worker.data_dir()).unwrap();
    isolation.run(&format!(
        "mount -t tmpfs -o size=40m,nr_inodes=20000 tmpfs {}",
        worker.data_dir().display()
    ));
    worker.spawn();
    worker
}

/// A batch job that notes each run, and exits 0 when its gate opens or on `SIGTERM`.
fn batch(worker: &Agent, id: &str) -> Job {
    let (dir, wait) = (worker.dir().display(), gate(worker, id));
    let script = format!("trap 'exit 0' TERM; echo $PPID $$ >>{dir}/{id}.runs; {wait}");
    let logs = json!({"MaxFiles": 1, "MaxFileSizeMB": 1});
    let job = Job::batch(id).script(&script).group("RestartPolicy", retrying(3));
    job.group("EphemeralDisk", json!({"SizeMB": 10})).task("LogConfig", logs)
}

/// The process IDs of the supervisor and the task, for each run.
fn runs(worker: &Agent, id: &str) -> Vec<Vec<u32>> {
    let noted = fs::read_to_string(worker.dir().join(format!("{id}.runs"))).unwrap_or_default();
    noted.lines().map(|line| line.split(' ').map(|pid| pid.parse().unwrap()).collect()).collect()
}

#[track_caller]
fn start(api: Api, worker: &Agent, id: &str) -> String {
    api.run(&batch(worker, id));
    until("the task's start", || !runs(worker, id).is_empty());
    api.await_alloc(id, "running")
}

/// Waits until the allocation has left `status`, and gives the next.
#[track_caller]
fn status_after(api: Api, alloc: &str, status: &str) -> String {
    eventually("a new status", || {
        Some(text(&api.alloc(alloc)["ClientStatus"])).filter(|it| it != status)
    })
}

#[test]
fn a_task_that_ends_on_a_full_disk_is_not_run_again() {
    isolated(|isolation| {
        let cluster = Cluster::start(1);
        let (api, mut worker) = (cluster[0].api(), worker_on_small_disk(isolation, &cluster[0]));
        let [watched, unwatched] = ["watched", "unwatched"].map(|id| start(api, &worker, id));
        let filler = worker.data_dir().join("filler");
        fill_disk(&filler);
        open_gate(&worker, "watched");
        assert_eq!(status_after(api, &watched, "running"), "complete");

        worker.kill();
        fill_disk(&filler);
        open_gate(&worker, "unwatched");
        until("the supervisor's end", || !is_running(runs(&worker, "unwatched")[0][0]));
        worker.spawn();
        assert_eq!(status_after(api, &unwatched, "running"), "complete");

        fs::remove_file(filler).unwrap();
        start(api, &worker, "later");
        assert_eq!([runs(&worker, "watched").len(), runs(&worker, "unwatched").len()], [1, 1]);
    });
}

#[test]
fn a_task_waits_out_a_full_disk_before_it_starts() {
    isolated(|isolation| {
        let cluster = Cluster::start(1);
        let (api, worker) = (cluster[0].api(), worker_on_small_disk(isolation, &cluster[0]));
        api.await_node("w1", "ready");
        let filler = worker.data_dir().join("filler");
        fill_disk(&filler);
        let template = json!([{"DestPath": "local/a", "EmbeddedTmpl": "text"}]);
        api.run(&batch(&worker, "plain"));
        api.run(&batch(&worker, "templated").task("Templates", template));
        let allocs = ["plain", "templated"].map(|id| {
            let alloc = eventually("a placement", || {
                api.read(&format!("/v1/job/{id}/allocations"))?.get(0).map(|it| text(&it["ID"]))
            });
            assert_eq!(await_event(api, &alloc, "No space left")["State"], "pending");
            open_gate(&worker, id);
            (id, alloc)
        });
        fs::remove_file(filler).unwrap();
        for (id, alloc) in allocs {
            assert_eq!(api.await_alloc(id, "complete"), alloc);
            assert_eq!(runs(&worker, id).len(), 1);
        }
    });
}

#[test]
fn a_sticky_disk_is_handed_on_once_a_full_disk_has_room() {
    isolated(|isolation| {
        let cluster = Cluster::start(1);
        let (api, worker) = (cluster[0].api(), worker_on_small_disk(isolation, &cluster[0]));
        let version = |name: &str| {
            let job =
                batch(&worker, "db").script(&format!("echo {name} >>local/trail; exec sleep 300"));
            job.group("EphemeralDisk", json!({"SizeMB": 10, "Sticky": true}))
        };
        api.run(&version("first"));
        let first = api.await_alloc("db", "running");
        worker.await_task_file(&first, "local/trail", "first");
        // Here a directory takes an inode, and no block.
        let filler = worker.data_dir().join("filler");
        fs::create_dir(&filler).unwrap();
        (0..).find(|number: &u32| File::create(filler.join(number.to_string())).is_err());

        api.run(&version("second"));
        let second = eventually("the replacement", || {
            api.alloc(&first)["NextAllocation"]
                .as_str()
                .filter(|id| !id.is_empty())
                .map(String::from)
        });
        await_event(api, &second, "No space left");
        fs::remove_dir_all(filler).unwrap();
        assert_eq!(worker.await_task_file(&second, "local/trail", "second"), "first\nsecond\n");
    });
}

fn terminate(pids: &[u32]) {
    for pid in pids {
        kill(Pid::from_raw(pid.cast_signed()), Signal::SIGTERM).unwrap();
    }
}

#[test]
fn a_task_that_exits_0_on_the_signal_of_a_reboot_runs_again() {
    isolated(|isolation| {
        let cluster = Cluster::start(1);
        let (api, mut worker) = (cluster[0].api(), Config::worker("w1", &[&cluster[0]]).spawn());
        let [early, late, done] = ["early", "late", "done"].map(|id| start(api, &worker, id));
        let await_end = |worker: &Agent, id| {
            until("the supervisor's end", || !is_running(runs(worker, id)[0][0]));
        };
        // A shutdown signals every process. The agent may be among the last, or long gone.
        terminate(&runs(&worker, "early")[0]);
        await_end(&worker, "early");
        worker.terminate();
        open_gate(&worker, "done");
        await_end(&worker, "done");
        terminate(&runs(&worker, "late")[0]);
        await_end(&worker, "late");

        let boot_id = worker.dir().join("boot_id");
        fs::write(&boot_id, "the next boot").unwrap();
        isolation
            .run(&format!("mount --bind {} /proc/sys/kernel/random/boot_id", boot_id.display()));
        worker.spawn();
        assert_eq!(status_after(api, &done, "running"), "complete");
        for (id, alloc) in [("late", &late), ("early", &early)] {
            until("a second run", || {
                assert_ne!(api.alloc(alloc)["ClientStatus"], "complete", "{id}");
                runs(&worker, id).len() == 2
            });
        }

        // Without a reboot, a signal to the supervisor does not make finished work count as cut off.
        terminate(&runs(&worker, "late")[1][..1]);
        open_gate(&worker, "late");
        assert_eq!(api.await_alloc("late", "complete"), late);
        assert_eq!([runs(&worker, "late").len(), runs(&worker, "done").len()], [2, 1]);
    });
}

#[test]
fn collection_removes_directories_of_any_depth_and_spares_a_mount() {
    isolated(|isolation| {
        let cluster = Cluster::start(1);
        let (api, worker) = (cluster[0].api(), worker_on_small_disk(isolation, &cluster[0]));
        let run_deep = |id| {
            let alloc = start(api, &worker, id);
            let task_dir = worker.data_dir().join(format!("alloc/{alloc}/main"));
            (0..15_000).fold(File::open(task_dir.join("local")).unwrap(), |parent, _| {
                let child = format!("/proc/self/fd/{}/d", parent.as_raw_fd());
                fs::create_dir(&child).unwrap();
                File::open(child).unwrap()
            });
            open_gate(&worker, id);
            (api.await_alloc(id, "complete"), task_dir)
        };
        let collect = |alloc| api.get(&format!("/v1/client/allocation/{alloc}/gc")).status;
        let (alloc, task_dir) = run_deep("deep");
        assert_eq!(collect(alloc), 200);
        assert!(!task_dir.exists());

        let ((alloc, task_dir), shared) = (run_deep("mounted"), worker.dir().join("shared"));
        fs::create_dir_all(shared.join("kept")).unwrap();
        isolation.run(&format!("mount --bind {} {}/tmp", shared.display(), task_dir.display()));
        isolation.run(&format!("prlimit --pid {} --nofile=256", worker.pid()));
        assert_eq!(collect(alloc), 200);
        assert!(!task_dir.join("local").exists() && shared.join("kept").exists());
        start(api, &worker, "later");
    });
}

#[test]
fn secrets_count_towards_the_reservation_and_not_the_memory_limit() {
    let server = Config::stock_server("s1").expect(1).start();
    let (api, worker) = (server.api(), Config::worker("w1", &[&server]).spawn());
    let node = api.await_node("w1", "ready");
    let job = Job::service("web").script("echo $NOMAD_MEMORY_LIMIT; exec sleep 300");
    api.run(&job.task("Resources", json!({"CPU": 20, "MemoryMB": 256, "SecretsMB": 200})));
    let alloc = api.await_alloc("web", "running");
    assert_eq!(await_file(&worker, &alloc, "alloc/logs/main.stdout.0", "\n"), "456\n");

    let (controller, mount, setting) =
        match api.node(&node)["Attributes"]["os.cgroups.version"].as_str() {
            Some("1") => (":memory:", "/sys/fs/cgroup/memory", "memory.limit_in_bytes"),
            Some(_) => ("0::", "/sys/fs/cgroup", "memory.max"),
            None => return worker.await_log("tasks run without CPU and memory limits"),
        };
    let cgroups = fs::read_to_string(format!("/proc/{}/cgroup", worker.task_pid(&alloc))).unwrap();
    let (_, cgroup) = cgroups.lines().find_map(|line| line.split_once(controller)).unwrap();
    let limit = fs::read_to_string(format!("{mount}{cgroup}/{setting}")).unwrap();
    assert_eq!(limit.trim(), (256 << 20).to_string());
    api.delete("/v1/job/web").json();
    api.await_alloc("web", "complete");
}
