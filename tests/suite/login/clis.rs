use std::fs;
use std::net::Ipv4Addr;

use drover_tests::{
    ACLS, Address, Cluster, Config, ROOT_TOKEN, Shell, assert_contains, eventually, headline,
    isolated,
};

use super::*;

/// An address of the test's own network that is not one of loopback's.
const OUTER_IP: Ipv4Addr = Ipv4Addr::new(192, 0, 2, 1);

#[test]
fn both_clis_log_in_by_oidc_and_by_jwt_beside_workers_that_serve_disks() {
    isolated(|isolation| {
        isolation.run(&format!("ip address add {OUTER_IP}/32 dev lo"));
        let (provider, cluster) =
            (Provider::start(), Cluster::secured(1, "audit { enabled = true }"));
        let (server, root) = (&cluster[0], cluster[0].root());
        let everywhere =
            format!(r#"addresses {{ http = "0.0.0.0" }} advertise {{ http = "{OUTER_IP}" }}"#);
        let _workers = [
            Config::worker("w1", &[server]).hcl(everywhere).spawn(),
            Config::worker("w2", &[server]).at(Address::on(Ipv4Addr::LOCALHOST)).spawn(),
        ];
        let client = Config::stock_client("c1", &[server]).hcl(ACLS).start();
        let [node, ..] = ["w1", "w2", "c1"].map(|name| root.await_node(name, "ready"));
        assert_eq!(root.node(&node)["HTTPAddr"], format!("{OUTER_IP}:4649"));
        let disks = Api::new((OUTER_IP, 4649).into());
        root.put_policy("team-web", r#"node { policy = "read" }"#);
        let (oidc, jwt) = (provider.oidc_config(CALLBACK), provider.jwt(json!({})));

        for (cli, agent) in [("nomad", server), ("drover", server), ("nomad", &client)] {
            let user = Shell::new(agent);
            let admin = user.with("NOMAD_TOKEN", ROOT_TOKEN);
            user.write("sso.json", &oidc.to_string());
            user.write("ci.json", &provider.jwt_config().to_string());
            user.write("xdg-open", "#!/bin/sh\necho \"$1\" >opening && mv opening opened\n");
            user.ok("chmod +x xdg-open");
            let mut events = root.events("topic=ACLAuthMethod&index=9223372036854775807");
            let shown = [("sso", "-type OIDC -default"), ("ci", "-type JWT")]
                .map(|(name, flags)| manage(&admin, cli, name, flags));
            let created = events.next().unwrap();
            assert_eq!(headline(&created), "ACLAuthMethodUpserted sso");
            assert_eq!(created["Payload"]["AuthMethod"]["Config"]["OIDCClientSecret"], "redacted");
            assert_contains!(shown[0], "redacted", "2h0m0s");

            let login = user.start(&format!("env PATH=\"$PWD:$PATH\" {cli} login -json"));
            let opened = agent.dir().join("opened");
            let auth_url = eventually("a browser", || fs::read_to_string(&opened).ok());
            fs::remove_file(opened).unwrap();
            assert_eq!(disks.get(&format!("/v1/client/allocation/{node}/snapshot")).status, 403);
            let back = provider.authorize(auth_url.trim());
            let callback = Api::new((Ipv4Addr::LOCALHOST, 4649).into());
            if cli == "drover" {
                assert_eq!(callback.get("/oidc/callback?code=a&state=b").status, 404);
            }
            // The stock CLI may end before it has answered.
            let _ = callback.request("GET", &back[url::Position::BeforePath..], "");
            let by_jwt = format!("{cli} login -json -method ci -login-token {jwt}");
            let tokens = [login.finish().json(), user.json(&by_jwt)];
            assert_eq!(tokens.each_ref().map(|it| text(&it["Name"])), ["sso-Web", "ci-Web"]);
            assert_eq!(tokens.each_ref().map(|it| status_for(root, it)), [200, 200]);
            assert_eq!(tokens[0]["ExpirationTTL"], "2h0m0s");
            assert_eq!(log_in(agent.api(), "ci", "a.b.c").status, 401);

            let holder = user.with("NOMAD_TOKEN", &text(&tokens[0]["SecretID"]));
            let links = [(); 2].map(|()| holder.ok(&format!("{cli} ui -authenticate -show-url")));
            let exchange = |link: &str| {
                let body = json!({"OneTimeSecretID": link.split_once("ott=").unwrap().1.trim()});
                agent.api().put("/v1/acl/token/onetime/exchange", &body)
            };
            assert_eq!(exchange(&links[0]).json()["Token"]["SecretID"], tokens[0]["SecretID"]);
            assert_eq!(exchange(&links[0]).status, 403);

            admin.ok(&format!("{cli} acl auth-method delete sso"));
            assert_eq!(tokens.each_ref().map(|it| status_for(root, it)), [403, 200]);
            assert_eq!(exchange(&links[1]).status, 403);
            let rules = admin.json(&format!("{cli} acl binding-rule list -json"));
            assert_eq!(rules.as_array().unwrap().len(), 1);
            admin.ok(&format!("{cli} acl binding-rule delete {}", text(&rules[0]["ID"])));
            assert_contains!(user.run(&by_jwt).failed(), "no role or policy bindings matched");
            admin.ok(&format!("{cli} acl auth-method delete ci"));
        }
        let audit = fs::read_to_string(server.data_dir().join("audit/audit.log")).unwrap();
        assert_contains!(audit, r#""Subjects":[{"AuthMethod":"ci"}],"Allowed":false,"Status":401"#);
        for secret in [&text(&oidc["OIDCClientSecret"]), &jwt] {
            assert!(!audit.contains(secret) && !server.log().contains(secret));
        }
    });
}

/// Makes a method and its rule, changes both, and gives the method as the CLI shows it.
fn manage(admin: &Shell, cli: &str, name: &str, flags: &str) -> String {
    admin.ok(&format!(
        "{cli} acl auth-method create -name {name} {flags} -config @{name}.json -max-token-ttl 1h \
         -token-locality local -token-name-format '${{auth_method_name}}-${{value.team}}'"
    ));
    admin.ok(&format!("{cli} acl auth-method update -max-token-ttl 2h {name}"));
    assert_contains!(admin.ok(&format!("{cli} acl auth-method list")), name);
    let rule = admin.json(&format!(
        "{cli} acl binding-rule create -json -auth-method {name} -selector 'value.team == Web' \
         -bind-type role -bind-name other"
    ));
    let id = text(&rule["ID"]);
    admin.ok(&format!(
        "{cli} acl binding-rule update -bind-type policy -bind-name 'team-${{value.team}}' {id}"
    ));
    assert_contains!(admin.ok(&format!("{cli} acl binding-rule info {id}")), "value.team == Web");
    admin.ok(&format!("{cli} acl auth-method info {name}"))
}
