//! A task's `secrets` directory on the built-in worker. It needs root, to run tasks as other users.

use std::fs;

use drover_tests::{Cluster, Config, Job, assert_contains, isolated, until};
use serde_json::json;

#[test]
fn another_users_task_cannot_replace_them_and_they_are_never_on_disk() {
    isolated(|_| {
        let cluster = Cluster::start(1);
        let (api, mut worker) = (cluster[0].api(), Config::worker("w1", &[&cluster[0]]).spawn());
        let put = |value| api.put("/v1/var/nomad/jobs/web", &json!({"Items": {"k": value}})).json();
        put("first");
        let template = json!([{
            "DestPath": "secrets/k", "ChangeMode": "noop",
            "EmbeddedTmpl": r#"{{ with nomadVar "nomad/jobs/web" }}{{ .k }}{{ end }}"#,
        }]);
        let script = "while :; do cp secrets/k seen; sleep 0.1; done";
        let web = Job::service("web").script(script).task("User", "daemon");
        api.run(&web.task("Templates", template));
        let alloc = api.await_alloc("web", "running");
        worker.await_task_file(&alloc, "seen", "first");

        let dir = worker.data_dir().join(format!("alloc/{alloc}/main"));
        let script = format!("cd {}; mv secrets a; mv local b; cat secrets/k; true", dir.display());
        api.run(&Job::batch("thief").script(&script).task("User", "nobody"));
        let thief = api.await_alloc("thief", "complete");
        let said = worker.await_task_file(&thief, "../alloc/logs/main.stderr.0", "cat:");
        assert_contains!(said, "move 'secrets'", "move 'local'", "secrets/k: Permission denied");

        let mounts = || {
            let all = fs::read_to_string("/proc/self/mounts").unwrap();
            all.matches(&format!("tmpfs {}/secrets tmpfs", dir.display())).count()
        };
        worker.kill();
        put("second");
        worker.spawn();
        worker.await_task_file(&alloc, "seen", "second");
        assert_eq!(mounts(), 1);

        // A reboot empties the directory, so it has to be filled again.
        worker.power_off();
        assert_eq!(fs::read_dir(dir.join("secrets")).unwrap().count(), 0);
        fs::remove_file(dir.join("seen")).unwrap();
        worker.spawn();
        worker.await_task_file(&alloc, "seen", "second");
        assert_eq!(mounts(), 1);

        api.delete("/v1/job/web?purge=true").json();
        until("its directory to go", || {
            api.status("PUT", "/v1/system/gc", "") == 200 && !dir.exists()
        });
        assert_eq!(mounts(), 0);
    });
}
