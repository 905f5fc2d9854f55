use drover_tests::{Job, assert_contains, items, text};
use serde_json::json;

use super::{WEB, dev};

#[test]
fn takes_a_job_through_its_versions() {
    let (agent, sh, _) = dev();
    let api = agent.api();
    assert_contains!(sh.exits(1, "drover job plan web.hcl"), "+ Job \"web\"", "-check-index 0");
    let run = "NOMAD_VAR_word=one NOMAD_VAR_other=secret drover run -check-index 0 web.hcl";
    let lines = sh.ok(run);
    assert_contains!(lines, "placed on dev", "Group \"front\": 1 of 1 healthy", ": successful");
    assert!(!lines.contains('\x1b'), "{lines:?}");
    assert_eq!(sh.ok("drover job inspect -hcl we"), WEB);
    let submission = api.get("/v1/job/web/submission?version=0").json();
    assert_eq!(submission["VariableFlags"], json!({"word": "one"}));

    for (code, command) in [
        (0, "job plan web.hcl"),
        (1, "job plan -var word=two web.hcl"),
        (255, "job plan absent.hcl"),
        (255, "job plan -wrong web.hcl"),
        (0, "job validate web.hcl"),
        (1, "job run -check-index 1 web.hcl"),
        (1, "job start web"),
        (1, "job revert web 9"),
        (1, "job status nope"),
        (0, "status web"),
    ] {
        sh.exits(code, &format!("nomad {command}"));
        sh.exits(code, &format!("drover {command}"));
    }

    let canary = sh.terminal("drover job run -var word=two -var canary=1 web.hcl");
    canary.await_screen("wait for `drover deployment promote");
    canary.await_screen("[====================] Group \"front\": 1 of 1 canaries healthy");
    let deployment = sh.ok("drover job deployments -latest -t '{{.ID}}' web");
    let deployment = &deployment[..7];
    sh.ok(&format!("drover deployment pause {deployment}"));
    canary.await_screen("paused until");
    sh.ok(&format!("drover deployment resume -detach {deployment}"));
    sh.ok("drover job promote web");
    assert_contains!(canary.exits(0), ": successful");
    assert_contains!(sh.ok(&format!("drover status {deployment}")), "successful", "Deployed");
    let history = sh.ok("drover job history -p -version 1 web");
    assert_contains!(history, "~ Job \"web\"", "Canary: \"0\" => \"1\"");

    sh.ok("drover job tag apply -name first -version 0 web");
    assert_contains!(sh.ok("drover job revert web first"), "to version 0", ": successful");
    sh.ok("drover job tag unset -name first web");
    assert_contains!(sh.exits(1, "drover job revert web first"), "drover job history web");
    assert_eq!(items(sh.json("drover job history -json web")).len(), 3);

    sh.ok("drover job scale web 2");
    assert_contains!(sh.ok("drover job scaling-events web"), "front       2      1");
    let before = api.await_allocs("web", "running", 2);
    assert_contains!(sh.ok("drover job restart -batch-size 100% web"), "Restarted 2 allocations");
    for alloc in &before {
        let restarts = format!(
            "drover alloc status -t '{{{{.TaskStates.main.Restarts}}}}' {}",
            text(&alloc["ID"])
        );
        sh.await_output(&restarts, "1");
    }
    assert_contains!(sh.exits(1, "drover job restart -batch-wait ask web"), "only 1 of 2");
    assert_eq!(sh.ok("drover job restart -reschedule web").matches("replaced by").count(), 2);

    sh.ok("echo y | drover stop w");
    assert_contains!(sh.ok("drover start web"), "2 of 2 healthy");
    assert_eq!(sh.json("drover job inspect web")["Job"]["Stop"], false);

    let broken = sh.exits(
        1,
        "drover job run -var 'then=seq 30 >&2; echo out of luck >&2; exit 3' -var word=x web.hcl",
    );
    assert_contains!(broken, " failed: ", "drover job status web");
    assert_contains!(
        broken,
        r#"Task "main": Terminated: Exit Code: 3"#,
        "with:\n  22\n",
        "  30\n  out of luck"
    );
    assert_eq!(
        sh.ok("drover deployment list -json -filter 'Status == \"failed\"'")
            .matches("\"ID\"")
            .count(),
        1
    );
}

#[test]
fn launches_children_and_reads_evaluations() {
    let (agent, sh, _) = dev();
    let api = agent.api();
    let parameters = json!({"Payload": "required", "MetaRequired": ["who"]});
    let greet = Job::batch("greet").script("cat local/in; echo $NOMAD_META_who");
    api.run(
        &greet.set("ParameterizedJob", parameters).task("DispatchPayload", json!({"File": "in"})),
    );
    let dispatched = sh.ok("printf 'hi ' | drover job dispatch -meta who=you greet -");
    assert_contains!(dispatched, "Dispatched Job ID = greet/dispatch-", "placed on dev");
    sh.await_output("drover logs -job greet/", "hi you\n");
    assert_contains!(sh.ok("drover job status gr"), "Required Meta = who", "greet/dispatch-");
    assert_contains!(sh.exits(1, "echo | drover job dispatch greet -"), "who");

    let yearly = Job::batch("yearly").script("true").set("Periodic", json!({"Spec": "@yearly"}));
    let registered = sh.ok(&format!("drover job run {}", yearly.file(&agent)));
    assert_contains!(registered, "next launched at", "-01-01T00:00:00Z");
    assert_contains!(sh.ok("drover job periodic force year"), "yearly/periodic-");

    api.run(&Job::service("huge").memory(100_000_000));
    let blocked = api.await_blocked("huge");
    assert_contains!(sh.exits(2, "drover job eval huge"), "out of \"memory\"");
    assert_contains!(sh.ok("drover eval list -job huge -verbose"), &blocked);
    assert_contains!(sh.ok(&format!("drover eval status {}", &blocked[..9])), "queued-allocs");
    let page = sh.run("drover eval list -per-page 1 -json");
    assert_contains!(page.stderr, "-page-token");
    assert_eq!(items(page.json()).len(), 1);

    sh.ok("drover job stop -purge huge yearly");
    assert_eq!(api.get("/v1/job/yearly").status, 404);
    assert_contains!(sh.exits(1, "drover job stop greet nope"), "nope");
    assert_eq!(api.get("/v1/job/greet").json()["Stop"], false);
}
