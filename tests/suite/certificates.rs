//! Certificates that expire or are of another CA, and what each side then says.

use std::fs;
use std::time::{Duration, SystemTime};

use drover_tests::{Agent, Config, Metrics, Output, Program, Running, assert_contains, eventually};
use nix::sys::signal::Signal;
use rcgen::{CertificateParams, Issuer, KeyPair};

use crate::tls::{Pki, output};

const DAY: Duration = Duration::from_hours(24);

/// Replaces a role's certificate with one that is a hundred days old when it ends.
fn reissue(pki: &Pki, role: &str, end: SystemTime) {
    reissue_from(pki, role, end - 100 * DAY, end);
}

fn reissue_from(pki: &Pki, role: &str, start: SystemTime, end: SystemTime) {
    let [ca, cert, key] = pki.files(&format!("global-{role}"));
    let ca_key = fs::read_to_string(ca.with_file_name("nomad-agent-ca-key.pem")).unwrap();
    let ca = fs::read_to_string(ca).unwrap();
    let issuer = Issuer::from_ca_cert_pem(&ca, KeyPair::from_pem(&ca_key).unwrap()).unwrap();
    let names = [format!("{role}.global.nomad"), "localhost".to_owned()];
    let mut params = CertificateParams::new(names).unwrap();
    (params.not_before, params.not_after) = (start.into(), end.into());
    let pair = KeyPair::from_pem(&fs::read_to_string(key).unwrap()).unwrap();
    fs::write(cert, params.signed_by(&pair, &issuer).unwrap().pem()).unwrap();
}

fn validate(agent: &Agent) -> Output {
    agent.drover(&["config", "validate", "config"])
}

#[test]
fn a_server_warns_before_its_certificate_expires_and_names_it_after() {
    let (pki, now) = (Pki::new(Program::Drover), SystemTime::now());
    let server = Config::server("s1").expect(1).hcl(pki.hcl("global-server")).spawn();
    let scrape =
        || pki.cli(Program::Drover, &server, &["operator", "api", "/v1/metrics?format=prometheus"]);
    let metrics = Metrics(eventually("the metrics", || output(scrape())));
    assert!(metrics.get(r#"drover_tls_life_left{file="cert_file""#) > 0.99);
    assert!(metrics.get(r#"drover_tls_seconds_left{file="ca_file""#) > 1800.0 * DAY.as_secs_f64());
    assert_eq!(validate(&server).stderr, "");
    assert!(!server.log().contains("the certificate in"));

    reissue(&pki, "server", now + 5 * DAY);
    let soon = validate(&server);
    assert_contains!(soon.stderr, "Warning: the certificate in tls.cert_file", "expires at");
    soon.ok();
    server.signal(Signal::SIGHUP);
    server.await_log("expires at");
    let left = Metrics(scrape().ok()).get(r#"drover_tls_life_left{file="cert_file""#);
    assert!((0.04..0.06).contains(&left), "{left}");

    // This one expires while it is in use.
    let now = SystemTime::now();
    reissue_from(&pki, "server", now - Duration::from_mins(5), now + Duration::from_secs(3));
    server.signal(Signal::SIGHUP);
    server.await_log("expired at");
    assert_contains!(validate(&server).failed(), "global-server-nomad.pem", "expired at", "reload");
    let refused =
        eventually("its last second to pass", || Some(scrape()).filter(|it| it.code != Some(0)));
    assert_contains!(refused.failed(), "its certificate expired at", "renew");
    let worker = Config::worker("w1", &[&server]).hcl(pki.hcl("global-client")).spawn();
    worker.await_log("its certificate expired at");
    server.await_log("it refuses our certificate as expired");
}

#[test]
fn a_caller_whose_certificate_is_refused_and_the_server_both_say_why() {
    let [pki, other] = [Program::Drover; 2].map(Pki::new);
    let server = Config::server("s1").expect(1).hcl(pki.hcl("global-server")).spawn();
    let members = ["server", "members"];
    eventually("the server", || output(pki.cli(Program::Drover, &server, &members)));
    for role in ["client", "cli"] {
        reissue(&pki, role, SystemTime::now() - DAY);
    }
    let [ca, ..] = pki.files("global-client");
    let worker = |name, tls: String| Config::worker(name, &[&server]).hcl(tls).spawn();
    let expired = worker("expired", pki.hcl("global-client"));
    let foreign =
        worker("foreign", format!("{}\ntls {{ ca_file = {ca:?} }}", other.hcl("global-client")));
    let stranger = worker("stranger", other.hcl("global-client"));

    expired.await_log("it refuses our certificate as expired or not yet valid; renew ours");
    assert_contains!(expired.log(), "the certificate in tls.cert_file", "expired at");
    assert_contains!(validate(&expired).failed(), "expired at");
    foreign.await_log("it refuses our certificate, which is from another CA than it trusts; get");
    stranger.await_log("its certificate is from another CA than is trusted here; give");

    let mut command = other.command(Program::Drover, &server, &members);
    command.env("NOMAD_CACERT", ca);
    for (refused, why) in [
        (Running::start(command).finish(), "our certificate, which is from another CA"),
        (pki.cli(Program::Drover, &server, &members), "our certificate as expired"),
        (other.cli(Program::Drover, &server, &members), "its certificate is from another CA"),
    ] {
        assert_contains!(refused.failed(), why, "-client-cert");
    }
    for port in ["RPC", "HTTP"] {
        for why in ["its certificate expired at", "its certificate is from another CA"] {
            let line = format!("refused a connection to the {port} port: {why}");
            server.await_log(&line);
            // Each worker has tried six times by now, and a new period may have begun.
            assert!(server.log().matches(&line).count() <= 3, "{}", server.log());
        }
    }
}

#[test]
fn config_validate_reads_the_files_of_keys() {
    let pki = Pki::new(Program::Drover);
    let vault = r#"vault { enabled = true address = "https://127.0.0.1:1" token = "a" }"#;
    let [ca, cert, _] = pki.files("global-server");
    for broken in [
        r#"tls { key_file = "/no/such/key" }"#.to_owned(),
        r#"keyring "aead" { key_file = "/no/such/key" }"#.to_owned(),
        format!(
            r#"{vault} vault {{ ca_file = {ca:?} cert_file = {cert:?} key_file = "/no/such/key" }}"#
        ),
    ] {
        let server = Config::server("s1").hcl(pki.hcl("global-server")).hcl(broken).prepare();
        assert_contains!(validate(&server).failed(), "/no/such/key");
    }
}
