use drover_tests::{ACLS, Config, Job, ROOT_TOKEN, Shell, assert_contains, items, text};
use serde_json::json;

#[test]
fn manages_tokens_and_works_with_a_narrow_one() {
    let server = Config::server("s1").expect(1).hcl(ACLS).start();
    server.api().await_status("/v1/acl/policies", 200);
    let anyone = Shell::new(&server);
    assert_contains!(anyone.ok(&format!("echo {ROOT_TOKEN} | drover acl bootstrap -")), ROOT_TOKEN);
    assert_contains!(anyone.exits(1, "drover job status"), "NOMAD_TOKEN");

    let sh = anyone.with("NOMAD_TOKEN", ROOT_TOKEN);
    sh.write("read.hcl", r#"namespace "default" { capabilities = ["read-job"] }"#);
    sh.ok("NOMAD_NAMESPACE=default drover acl policy apply -description Reads reader read.hcl");
    assert_eq!(sh.json("drover acl policy info -json rea")["JobACL"], json!(null));
    sh.ok("drover acl policy apply -namespace default -job web tasks read.hcl");
    assert_contains!(sh.ok("drover acl policy info tasks"), "Given To", "= web", "read-job");

    let role = text(&sh.json("drover acl role create -json -name staff -policy reader")["ID"]);
    let sh = sh.with("ROLE", &role[..8]);
    assert_contains!(sh.ok("drover acl role update -policy tasks $ROLE"), "staff", "reader,tasks");
    sh.ok("drover acl role update -no-merge -name crew -policy reader $ROLE");
    assert_eq!(
        items(sh.json("drover acl role info -json -by-name crew")["Policies"].take()).len(),
        1
    );

    let token = sh.json("drover acl token create -json -name ann -role-name crew -ttl 1h");
    let sh = sh.with("ACCESSOR", &text(&token["AccessorID"])[..8]);
    let ann = anyone.with("NOMAD_TOKEN", &text(&token["SecretID"]));
    assert_contains!(sh.ok("drover acl token update -name anne $ACCESSOR"), "anne", "crew");
    assert_contains!(ann.ok("drover acl token self"), "anne");
    assert_contains!(ann.ok("drover acl policy self"), "reader");
    let listed = sh.ok("drover acl token list");
    assert!(listed.contains("anne") && !listed.contains(&text(&token["SecretID"])), "{listed}");

    // It may read a job, and not list them.
    server.root().run(&Job::idle("web"));
    assert_eq!(ann.ok("drover job inspect -t '{{.ID}}' web"), "web\n");
    assert_contains!(ann.exits(1, "drover job stop web"), "Permission denied");

    sh.ok("drover acl token delete $ACCESSOR && drover acl role delete $ROLE");
    sh.ok("drover acl policy delete reader");
    ann.exits(1, "drover job inspect web");
    assert_eq!(sh.ok("drover acl role list"), "No roles\n");
    assert_eq!(items(sh.json("drover acl policy list -json")).len(), 1);
}
