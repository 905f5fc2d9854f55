use drover_tests::assert_contains;

use super::*;
use crate::login::{CALLBACK, Provider, add_method, status_for};

#[test]
fn an_imported_method_logs_in_with_its_secret_and_inherits_no_rule() {
    let (provider, nomad) = (Provider::start(), nomad_server(Program::Nomad, ""));
    add_method(nomad.root(), "sso", "OIDC", "local", provider.oidc_config(CALLBACK));
    add_method(nomad.root(), "gone", "JWT", "local", provider.jwt_config());
    nomad.root().delete("/v1/acl/auth-method/gone").json();
    let mut drover = Config::server("s1").expect(1).hcl(ACLS).prepare();
    let report = import(&drover, &[], &save(&nomad, "login.snap")).ok();
    assert_contains!(report, r#"its auth method "gone" has been deleted"#);

    drover.start();
    let api = drover.api();
    drover.root().await_status("/v1/acl/auth-method/sso", 200);
    assert_eq!(drover.root().get("/v1/acl/binding-rules").json().as_array().unwrap().len(), 1);
    let token = api.put("/v1/acl/oidc/complete-auth", &provider.begin(api, "sso")).json();
    assert_eq!(status_for(api, &token), 200);
}
