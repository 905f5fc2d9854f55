use drover_model::{BindingRule, BindingRuleId, RoleId};

use super::*;
use crate::{binding, check_rule};

fn rule(selector: &str, kind: &str, name: &str) -> BindingRule {
    let fields =
        json!({"AuthMethod": "m", "Selector": selector, "BindType": kind, "BindName": name});
    BindingRule { id: BindingRuleId::random(), ..from_json(fields).unwrap() }
}

/// What a login is given, or why it is given nothing.
fn outcome(rules: &[BindingRule], changes: &Value) -> String {
    let config = json!({
        "JWKSURL": "https://a.test",
        "ClaimMappings": {"team": "team", "/ci/run": "run", "protected": "protected"},
        "ListClaimMappings": {"groups": "groups"},
    });
    let mut method = method("JWT", config);
    method.token_name_format = "${auth_method_type} ${ value.team } ${value.run}".to_owned();
    let mut state = State::default();
    let policies =
        ["team-web", "team-", "kk"].map(|it| json!({"Policy": {"source": {"Name": it}}}));
    let role = json!({"Role": {"ID": RoleId::random(), "Name": "ops"}});
    let rules = rules.iter().map(|rule| json!({"BindingRule": rule}));
    for row in policies.into_iter().chain([role]).chain(rules) {
        state.load(Row::Acl(from_json(row).unwrap()));
    }
    let claims = json!({"team": "Web", "ci": {"run": 7}, "protected": true, "groups": ["ops", 1]});
    let claims = from_json(merged(claims, changes)).unwrap();
    match binding::token(state.acl(), &method, claims) {
        Ok(token) => {
            let roles = token.roles.iter().map(|role| role.name.as_str());
            let links = Vec::from_iter(token.policies.iter().map(|name| &**name).chain(roles));
            format!("{}: {} {}", token.name, token.kind, links.join(" "))
        }
        Err(error) => error.message,
    }
}

#[test]
fn rules_give_what_exists_to_those_whom_they_select() {
    const NOTHING: &str = "no role or policy bindings matched";
    let by_team = || rule("", "policy", "team-${value.team}");
    let ops = |selector| rule(selector, "role", "ops");
    let of_another_method = BindingRule { auth_method: "m2".into(), ..ops("") };
    for (rules, claims, expected) in [
        (
            vec![by_team(), by_team(), ops("ops in list.groups")],
            json!({}),
            "JWT Web 7: client team-web ops",
        ),
        (vec![ops("ops in list.groups")], json!({"groups": "ops"}), "client ops"),
        (vec![ops("ops in list.groups")], json!({"groups": "devops"}), NOTHING),
        (vec![ops("ops in list.groups")], json!({"groups": null}), NOTHING),
        (vec![ops("ops not in list.grups")], json!({"groups": "ops"}), NOTHING),
        (vec![ops("value.protected == true and value.run == 7")], json!({}), "client ops"),
        (vec![ops("nothing != 1")], json!({}), NOTHING),
        (vec![of_another_method], json!({}), NOTHING),
        (vec![by_team(), rule("", "management", "")], json!({"team": "?"}), "management"),
        (vec![by_team()], json!({"team": "db"}), NOTHING),
        (vec![by_team()], json!({"team": null}), NOTHING),
        (vec![by_team()], json!({"team": ""}), NOTHING),
        (vec![by_team()], json!({"team": "${value.run}"}), "invalid name"),
        (vec![by_team()], json!({"team": ["web"]}), "holds a list"),
        (vec![rule("", "policy", "${value.team}")], json!({"team": "k\u{212a}"}), "invalid name"),
        (vec![rule("", "policy", "${value.typo}")], json!({}), "ClaimMappings"),
    ] {
        let outcome = outcome(&rules, &claims);
        assert!(outcome.contains(expected), "{rules:?} {claims}: {outcome}");
    }
}

#[test]
fn a_rule_that_could_not_work_is_refused() {
    assert_eq!(check_rule(&rule("a in list.b", "role", "a-${value.b}")), Ok(()));
    for (rule, reason) in [
        (rule("a in", "role", "a"), "Selector"),
        (rule("", "admin", "a"), "BindType"),
        (rule("", "role", ""), "missing"),
        (rule("", "management", "a"), "should be empty"),
        (rule("", "role", "a b"), "invalid name"),
        (rule("", "role", "${value.a"), "never closed"),
        (rule("", "role", "${list.a}"), "not value.NAME"),
    ] {
        let error = check_rule(&rule).expect_err(reason);
        assert!(error.contains(reason), "{reason}: {error}");
    }
}
