//! `drover var lock`

use std::net::TcpListener;
use std::thread;

use drover_tests::{Cluster, Shell, assert_contains, is_running, until};
use serde_json::json;

/// Prints the ID of a process that its shell does not pass signals on to, and waits for it.
const HOLD: &str = "'sleep 300 & echo held $!; wait'";

#[test]
fn one_command_at_a_time_holds_a_lock_and_is_stopped_if_it_is_lost() {
    let cluster = Cluster::start(1);
    let (api, sh) = (cluster[0].api(), Shell::new(&cluster[0]));
    let lock = || api.get("/v1/var/app/lead").json()["Lock"].take();
    sh.write("items.hcl", r#"items { owner = "me" }"#);
    assert_eq!(sh.exits(7, "drover var lock app/lead @items.hcl 'echo ran; exit 7'"), "ran\n");
    assert_eq!(sh.ok("drover var lock -shell=false app/lead echo '$HOME' -n"), "$HOME -n\n");
    assert_contains!(sh.exits(1, "drover var lock -shell=false app/lead /none"), "cannot run");
    assert_eq!((lock(), sh.ok("drover var get -item owner app/lead")), (json!(null), "me".into()));

    let first = sh.start(&format!("drover var lock -ttl 10s app/lead {HOLD}"));
    first.await_stdout("held");
    for cli in ["drover", "nomad"] {
        let output = sh.run(&format!("{cli} var lock -early-return app/lead echo intruded"));
        assert!(output.code == Some(0) && !output.stdout.contains("intruded"), "{output:?}");
    }
    let second = sh.start(&format!("drover var lock -ttl 10s -backoff 100ms app/lead {HOLD}"));
    second.await_output("waiting");
    sh.ok(&format!("kill -TERM {}", first.pid()));
    assert_eq!(first.finish().code, Some(143));
    second.await_stdout("held");

    let task: u32 = second.stdout().trim().trim_start_matches("held ").parse().unwrap();
    api.put("/v1/var/app/lead?lock-release", &json!({"Lock": {"ID": lock()["ID"]}})).json();
    assert_contains!(second.finish().failed(), "was lost");
    until("its process to end", || !is_running(task));

    let mut asking =
        sh.terminal("drover var lock app/lead 'echo name:; read name; echo hello $name'");
    asking.await_screen("name:");
    asking.type_keys("you\n");
    assert_contains!(asking.exits(0), "hello you");
}

#[test]
fn a_command_that_ignores_sigterm_is_killed_when_no_server_renews_its_lock() {
    let cluster = Cluster::start(1);
    let script = "'trap \"\" TERM; echo $$; sleep 300'";
    let holder =
        Shell::new(&cluster[0]).start(&format!("drover var lock -ttl 10s -delay 1s a {script}"));
    holder.await_stdout("\n");
    let task: u32 = holder.stdout().trim().parse().unwrap();
    cluster[0].freeze();
    until("its process to end", || !is_running(task));
    assert_contains!(holder.finish().failed(), "not renewed in time");
}

/// Tidies up at SIGTERM, for as long as the file `done` is missing.
const TIDY: &str = r#"
trap 'echo tidying; until [ -e done ]; do sleep 0.1; done; echo tidied; exit' TERM
trap 'echo reloaded' USR1
echo up
while :; do sleep 0.1; done
"#;

#[test]
fn a_lock_is_held_until_all_of_the_command_has_ended() {
    let cluster = Cluster::start(1);
    let (api, sh) = (cluster[0].api(), Shell::new(&cluster[0]));
    let lock = || api.get("/v1/var/a").json()["Lock"].take();
    sh.write("tidy", TIDY);
    // The outer shell dies of SIGTERM at once.
    let start =
        || sh.start("nohup drover var lock -ttl 10s -delay 20s a 'trap : USR1; sh tidy; true'");

    let holder = start();
    holder.await_stdout("up");
    sh.ok(&format!("for signal in HUP TSTP USR1; do kill -$signal {}; done", holder.pid()));
    holder.await_stdout("reloaded");
    sh.ok(&format!("kill -TERM {}", holder.pid()));
    holder.await_output("Waiting for what the command has left");
    assert!(lock().is_object());
    sh.write("done", "");
    assert_eq!(holder.finish().code, Some(143));
    assert!(lock().is_null());

    sh.ok("rm done");
    let holder = start();
    holder.await_stdout("up");
    api.put("/v1/var/a?lock-release", &json!({"Lock": {"ID": lock()["ID"]}})).json();
    holder.await_output("Waiting for what the command has left");
    sh.write("done", "");
    let output = holder.finish();
    assert!(output.code == Some(1) && output.stdout.contains("tidied"), "{output:?}");

    // A daemon leaves the group, and is not waited for.
    sh.ok("drover var lock a 'setsid sh -c \"until [ -e over ]; do sleep 0.1; done\" >&- 2>&- &'");
    sh.write("over", "");
}

#[test]
fn a_lock_in_doubt_is_no_success() {
    let cluster = Cluster::start(1);
    let (api, sh) = (cluster[0].api(), Shell::new(&cluster[0]));
    assert_contains!(sh.exits(1, "drover var lock a -ttl 1h true"), "-ttl must come before");
    let holder =
        sh.start("drover var lock -ttl 1h a 'echo held; until [ -e done ]; do sleep 0.1; done'");
    holder.await_stdout("held");

    let mute = TcpListener::bind("127.0.0.1:0").unwrap();
    let addresses = format!("{},{}", mute.local_addr().unwrap(), cluster[0].address().http);
    let hangs_up = thread::spawn(move || mute.accept().unwrap().0.peek(&mut [0]).unwrap());
    let doubtful = format!("drover var lock -address {addresses} -early-return a true");
    assert_contains!(sh.exits(1, &doubtful), "perhaps by a try of this command");
    hangs_up.join().unwrap();

    let id = api.get("/v1/var/a").json()["Lock"]["ID"].take();
    api.put("/v1/var/a?lock-release", &json!({"Lock": {"ID": id}})).json();
    sh.write("done", "");
    assert_contains!(holder.finish().failed(), "was lost while the command ran");
}
