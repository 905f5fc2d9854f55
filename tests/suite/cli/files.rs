//! The commands that work on files.

use drover_tests::{Config, Shell, assert_contains, repository};

use super::{WEB, assert_same};

#[test]
fn fmt_lays_files_out_as_the_stock_cli_does_and_changes_nothing_else() {
    let agent = Config::server("s1").prepare();
    let sh = Shell::new(&agent).with("EXAMPLES", &repository("examples").to_string_lossy());
    sh.write("web.hcl", WEB);
    sh.ok(r#"mkdir -p ours/deep && cp "$EXAMPLES"/*.hcl ours/deep && cp web.hcl ours"#);
    sh.ok("sed -i -E 's/^ +//; s/ += /=/' ours/web.hcl ours/deep/* && cp -R ours stock");
    let meaning = || {
        sh.ok("for job in ours/web.hcl ours/deep/*.nomad.hcl; do drover job run -output $job; done")
    };
    let before = meaning();
    assert_eq!(sh.exits(1, "drover fmt -check ours"), "ours/web.hcl\n");
    assert_eq!(sh.ok("drover fmt -write=false ours && diff -r ours stock"), "ours/web.hcl\n");
    assert_contains!(sh.ok("drover fmt -recursive ours"), "ours/deep/hello.nomad.hcl");
    sh.ok("nomad fmt -recursive stock && diff -r ours stock && drover fmt -check -recursive ours");
    assert_eq!(meaning(), before);

    sh.ok("mkdir odd && cd odd && echo 'a=1 # why' | tee a.hcl b.hcl c.txt && echo 'a={' >bad.hcl");
    sh.ok("cd odd && chmod 751 a.hcl && ln b.hcl b.other && ln -s c.txt c.nomad && ln -s . loop");
    assert_contains!(sh.exits(1, "drover fmt -recursive odd"), "odd/bad.hcl:", "odd/c.nomad");
    assert_eq!(
        sh.ok("cd odd && cat a.hcl b.other c.txt bad.hcl"),
        "a = 1 # why\n".repeat(3) + "a={\n"
    );
    assert_eq!(sh.ok("cd odd && stat -c %a a.hcl && readlink c.nomad"), "751\nc.txt\n");
    assert_eq!(sh.ok("echo a=1 | drover fmt -"), "a = 1\n");
}

#[test]
fn describes_certificates_as_the_stock_cli_does() {
    let agent = Config::server("s1").prepare();
    let sh = Shell::new(&agent);
    sh.ok(
        "drover tls ca create -name-constraint -additional-domain example.com -organization Acme",
    );
    sh.ok("nomad tls cert create -server -additional-ipaddress ::1");
    for (command, facts) in [
        ("ca info nomad-agent-ca.pem", ["O=Acme", "example.com", "localhost"]),
        ("cert info global-server-nomad.pem", ["CN=server.global.nomad", "127.0.0.1", "::1"]),
    ] {
        let [ours, stock] = ["drover", "nomad"].map(|cli| sh.ok(&format!("{cli} tls {command}")));
        let word_after =
            |label| stock.split(label).nth(1).unwrap().split_whitespace().next().unwrap();
        assert_contains!(ours, word_after("Serial Number"), word_after("Expiry Date"));
        assert!(facts.iter().all(|it| ours.contains(it) && stock.contains(it)), "{ours}{stock}");
    }
    assert_contains!(sh.exits(1, "drover tls ca info nomad-agent-ca-key.pem"), "no certificate");
}

#[test]
fn each_cli_takes_the_others_samples() {
    let server = Config::server("s1").expect(1).start();
    server.api().await_voters(1);
    let sh = Shell::new(&server);
    assert_contains!(
        sh.exits(0, "nomad quota init -json && drover quota apply -json spec.json"),
        "NodePools"
    );
    let limit = "/Limits/0/RegionLimit";
    let stored = assert_same(&sh, "quota inspect -json default-quota", &["/Name"]);
    assert_eq!(stored.pointer(&format!("{limit}/Storage/HostVolumesMB")).unwrap(), 100_000);
    assert_eq!(stored.pointer(&format!("{limit}/CPU")).unwrap(), 2500);

    sh.ok("drover quota init -json q.json && drover quota apply q.json");
    assert_eq!(sh.ok("drover node pool init -out json -quiet"), "");
    sh.ok("nomad node pool apply -json pool.nomad.json");
    sh.ok("drover var init -out json && nomad var put @spec.nv.json");

    sh.ok("drover var put nomad/job-templates/tiny template='job \"tiny\" {}'");
    assert_eq!(sh.ok("drover job init -list-templates"), "tiny\n");
    sh.ok("drover job init -template tiny a && nomad job init -template tiny b && cmp a b");
}
