use drover_tests::{Job, assert_contains};
use serde_json::json;

use super::dev;

#[test]
fn looks_into_a_task_and_steers_it() {
    let (agent, sh, _) = dev();
    let script =
        "seq 9000; echo oops >&2; trap 'echo caught' USR1; for i in $(seq 300); do sleep 1; done";
    sh.with("NOMAD_VAR_then", script).ok("drover job run web.hcl");
    let id = agent.api().await_alloc("web", "running");
    let sh = sh.with("ALLOC", &id[..5]);

    sh.await_output("drover alloc logs -stderr $ALLOC", "oops");
    assert_eq!(sh.ok("drover alloc logs -tail -n 2 $ALLOC"), "8999\n9000\n");
    assert_eq!(sh.ok("drover alloc logs -n 5000 $ALLOC").lines().next(), Some("4001"));
    assert_eq!(sh.ok("drover alloc logs -c 3 -job web main"), "00\n");
    assert_eq!(sh.ok("drover alloc logs $ALLOC | head -1"), "one\n");
    let both = sh.terminal("drover alloc logs -f -tail $ALLOC");
    both.await_screen("oops");
    sh.ok("drover alloc signal -s SIGUSR1 $ALLOC main");
    both.await_screen("caught");

    assert_contains!(sh.ok("drover alloc fs $ALLOC"), "alloc/", "main/");
    assert_eq!(sh.ok("drover alloc fs $ALLOC alloc/logs/main.stderr.0"), "oops\n");
    assert_eq!(sh.ok("drover alloc fs -n 1 $ALLOC alloc/logs/main.stdout.0"), "caught\n");
    assert_contains!(sh.ok("drover alloc fs -H -stat $ALLOC alloc/logs/main.stderr.0"), "  5  ");
    assert_contains!(sh.exits(1, "drover alloc fs $ALLOC absent"), "absent");

    let status = sh.ok("drover alloc status -stats $ALLOC");
    assert_contains!(status, &id, "Task \"main\" is running", "Memory in Use", "Started", "http");
    assert_contains!(sh.await_output("drover alloc checks $ALLOC", "failure"), "site", "listens");
    assert_contains!(sh.ok("drover service list"), "site", "blue");
    assert_contains!(sh.ok("drover service info si"), &id[..8]);
    sh.ok("drover service delete site \"$(drover service info -t '{{(index . 0).ID}}' site)\"");

    // More than any buffer on the way holds.
    let piped = "seq 100000 | drover exec $ALLOC /bin/sh -c 'wc -l; echo no >&2; exit 7'";
    let piped = sh.run(piped);
    assert_eq!((piped.code, &*piped.stdout, &*piped.stderr), (Some(7), "100000\n", "no\n"));
    assert_contains!(sh.exits(1, "drover exec -task nope $ALLOC true"), "name one of");
    assert_contains!(sh.exits(1, "drover exec -t $ALLOC true"), "-t=false");
    assert_eq!(sh.ok("drover action -job web greet"), "hello from an action\n");

    let mut session =
        sh.terminal("drover alloc exec -job web /bin/sh -c 'echo ready; exec /bin/sh'");
    session.await_screen("ready");
    session.type_keys("stty size; exit 5\r");
    assert_contains!(session.exits(5), "40 120");
    let mut stuck = sh.terminal("drover alloc exec $ALLOC /bin/sh -c 'echo ready; sleep 300'");
    stuck.await_screen("ready");
    stuck.type_keys("~.");
    assert_contains!(stuck.exits(1), "hung up");

    sh.ok("drover alloc restart -task main $ALLOC");
    sh.await_output("drover alloc status $ALLOC", "Total Restarts = 1");
    assert_contains!(sh.ok("drover alloc stop $ALLOC"), "web.front[0] placed on dev");
    assert_contains!(sh.ok("drover alloc status -short $ALLOC"), "Replaced By");
}

#[test]
fn text_from_the_server_cannot_drive_the_terminal() {
    const CLEAR: &str = "\x1b[2J";
    let (agent, sh, node) = dev();
    let api = agent.api();
    let job = Job::service("loud").script(r"printf '\033[2J'; sleep 300");
    let update = json!({"MinHealthyTime": 100_000_000});
    let job = job.set("Name", CLEAR).group("Name", format!("g{CLEAR}")).group("Update", update);
    let file = job.set("Meta", json!({"note": CLEAR})).file(&agent);
    api.put("/v1/var/loud", &json!({"Items": {CLEAR: CLEAR, "key": CLEAR}})).json();
    api.put("/v1/client/metadata", &json!({"Meta": {"note": CLEAR}})).json();

    let screen = |code, command: &str| {
        let screen = sh.terminal(&format!("drover {command}")).exits(code);
        assert!(screen.contains("[2J") && !screen.contains(CLEAR), "{command}: {screen:?}");
    };
    screen(1, &format!("job plan -verbose {file}"));
    screen(0, &format!("job run {file}"));
    assert_eq!(sh.await_output("drover alloc logs -job loud", CLEAR), CLEAR);
    for command in [
        "job status loud",
        "job inspect loud",
        "job inspect -t {{.Name}} loud",
        "alloc logs -job loud",
        "alloc fs -job loud alloc/logs/main.stdout.0",
        r"alloc exec -t=false -i=false -job loud /usr/bin/printf '\033[2J'",
        "var get loud",
        "var get -item key loud",
        "node meta read",
        &format!("node status -verbose {node}"),
    ] {
        screen(0, command);
    }
    screen(1, "job scale loud nope 1");
}
