use super::*;
use crate::{AclCommand, AclKey, AclRefusal, AclRow, EntryVersion};

fn token(number: u64, fields: Value) -> AclToken {
    AclToken { accessor: id(number), secret: id(number), ..from_json(fields).unwrap() }
}

fn role(number: u64, name: &str, policy: &str) -> AclRole {
    let fields = json!({"Name": name, "Policies": [{"Name": policy}]});
    AclRole { id: id(number), ..from_json(fields).unwrap() }
}

fn policy(name: &str, workloads: Value) -> AclCommand {
    let policy = from_json(json!({"source": {"Name": name, "JobACL": workloads}})).unwrap();
    AclCommand::PutPolicies(vec![policy])
}

impl World {
    fn acl(&mut self, command: AclCommand) -> Result<Index, Refusal> {
        self.try_apply(Command::Acl(command)).map(|applied| applied.index)
    }

    fn policies_of(&self, principal: &Principal) -> Vec<String> {
        let caller = Caller { rights: self.state.acl().rights(principal), ..Caller::default() };
        caller.policies().iter().map(|policy| policy.source.name.to_string()).collect()
    }
}

#[test]
fn a_reset_index_allows_one_more_bootstrap() {
    let mut world = World::new();
    let bootstrap = |number, reset_index| AclCommand::Bootstrap {
        token: token(number, json!({})),
        reset_index,
    };
    let first = world.acl(bootstrap(1, None)).unwrap();
    assert_eq!(world.acl(bootstrap(2, None)), Err(AclRefusal::Bootstrapped(first).into()));
    assert_eq!(world.acl(bootstrap(1, Some(first))), Err(AclRefusal::SecretInUse.into()));
    let wanted = world.acl(bootstrap(2, Some(first))).unwrap();
    let spent = AclRefusal::WrongResetIndex { given: first, wanted };
    assert_eq!(world.acl(bootstrap(3, Some(first))), Err(spent.into()));
    assert_eq!(world.state.acl().tokens().count(), 2);
}

#[test]
fn of_two_tokens_that_race_for_one_accessor_the_first_stays() {
    let mut world = World::new();
    world.acl(AclCommand::CreateToken(token(1, json!({})))).unwrap();
    let rival = AclToken { secret: id(2), ..token(1, json!({})) };
    let refused = world.acl(AclCommand::CreateToken(rival));
    assert_eq!(refused, Err(AclRefusal::TokenExists(id(1)).into()));
}

#[test]
fn a_token_holds_its_roles_by_id_and_keeps_its_secret() {
    use AclCommand::*;
    let mut world = World::new();
    let refused = world.acl(CreateRole(role(1, "ops", "b")));
    assert_eq!(refused, Err(AclRefusal::NoPolicy("b".into()).into()));
    for command in [policy("a", Value::Null), policy("b", Value::Null)] {
        world.acl(command).unwrap();
    }
    world.acl(CreateRole(role(1, "ops", "b"))).unwrap();
    let twin = world.acl(CreateRole(role(2, "ops", "a")));
    assert_eq!(twin, Err(AclRefusal::RoleExists("ops".into()).into()));

    world.acl(CreateToken(token(1, json!({"Policies": ["absent"]})))).unwrap();
    let wider = token(1, json!({"Policies": ["a"], "Roles": [{"Name": "ops"}]}));
    let global = world.acl(UpdateToken(AclToken { global: true, ..wider.clone() }));
    assert_eq!(global, Err(AclRefusal::TokenScopeChanged(id(1)).into()));
    world.acl(UpdateToken(AclToken { secret: id(9), ..wider })).unwrap();
    let holder = Principal::Token(world.state.acl().token_with_secret(id(1)).unwrap().clone());
    world.acl(UpdateRole(role(1, "renamed", "b"))).unwrap();
    assert_eq!(world.policies_of(&holder), ["a", "b"]);

    // A new role under the old name is not the one that the token was given.
    world.acl(DeleteRoles(vec![id(1)])).unwrap();
    world.acl(CreateRole(role(2, "ops", "b"))).unwrap();
    assert_eq!(world.policies_of(&holder), ["a"]);
    world.acl(DeleteTokens(vec![id(1)])).unwrap();
    assert_eq!(world.state.acl().token_with_secret(id(1)), None);
}

#[test]
fn a_task_carries_the_policies_that_name_it() {
    let mut world = World::new();
    for (name, workloads) in [
        ("anonymous", Value::Null),
        ("elsewhere", json!({"Namespace": "team", "JobID": "web"})),
        ("job", json!({"Namespace": "default", "JobID": "web"})),
        ("namespace", json!({"Namespace": "default"})),
        ("nobody", json!({})),
        ("sibling", json!({"Namespace": "default", "JobID": "web", "Group": "g", "Task": "other"})),
    ] {
        world.acl(policy(name, workloads)).unwrap();
    }
    let task = Workload { job: key("web"), group: "g".into(), ..Workload::default() };
    assert_eq!(world.policies_of(&Principal::Workload(Arc::new(task))), ["job", "namespace"]);
    assert_eq!(world.policies_of(&Principal::Anonymous), ["anonymous"]);
    assert_eq!(world.policies_of(&Principal::Node(id(1))), NONE);
    assert_eq!(world.policies_of(&Principal::Unknown), NONE);
}

fn put_method(fields: Value, seen: Option<Index>) -> AclCommand {
    AclCommand::PutAuthMethod { method: from_json(fields).unwrap(), seen }
}

fn put_rule(number: u64, method: &str, seen: Option<Index>) -> AclCommand {
    let rule = BindingRule { id: id(number), auth_method: method.into(), ..BindingRule::default() };
    AclCommand::PutBindingRule { rule, seen }
}

fn log_in(number: u64, method: &str) -> AclCommand {
    AclCommand::CreateToken(token(number, json!({"AuthMethod": method})))
}

fn accessors(world: &World) -> Vec<AccessorId> {
    world.state.acl().tokens().map(|token| token.accessor).collect()
}

#[test]
fn an_auth_method_takes_its_own_rules_and_tokens_with_it() {
    let mut world = World::new();
    for (number, name) in [(1, "a"), (2, "ab")] {
        world.acl(put_method(json!({"Name": name}), None)).unwrap();
        world.acl(put_rule(number, name, None)).unwrap();
        world.acl(log_in(number, name)).unwrap();
    }
    // An update cannot cut a token loose from its method.
    world.acl(AclCommand::UpdateToken(token(1, json!({"Name": "renamed"})))).unwrap();
    world.acl(AclCommand::DeleteAuthMethods(vec!["a".into()])).unwrap();
    assert_eq!(accessors(&world), [id(2)]);
    assert_eq!(Vec::from_iter(world.state.acl().binding_rules().map(|rule| rule.id)), [id(2)]);

    // These were under way as the method was deleted.
    for late in [log_in(3, "a"), put_rule(3, "a", None)] {
        assert_eq!(world.acl(late), Err(AclRefusal::NoAuthMethod("a".into()).into()));
    }
}

#[test]
fn a_method_or_a_rule_is_stored_only_over_what_its_writer_saw() {
    use AclRefusal::*;
    let mut world = World::new();
    let method = world.acl(put_method(json!({"Name": "a", "Default": true}), None)).unwrap();
    world.acl(put_method(json!({"Name": "a", "Default": true}), Some(method))).unwrap();
    let other = world.acl(put_method(json!({"Name": "b"}), None)).unwrap();
    let rule = world.acl(put_rule(1, "a", None)).unwrap();
    for (command, refusal) in [
        (put_method(json!({"Name": "a"}), None), ChangedMeanwhile),
        (put_method(json!({"Name": "a"}), Some(method)), ChangedMeanwhile),
        (
            put_method(json!({"Name": "b", "Default": true}), Some(other)),
            DefaultMethodExists("a".into()),
        ),
        (put_rule(1, "b", Some(rule)), RuleMethodChanged),
        (put_rule(2, "a", Some(rule)), ChangedMeanwhile),
        (AclCommand::DeleteBindingRules(vec![id(1), id(2)]), NoBindingRule),
    ] {
        assert_eq!(world.acl(command), Err(refusal.into()));
    }
}

#[test]
fn a_region_ends_its_own_tokens_of_a_method_that_is_gone_or_made_anew() {
    let mut world = World::new();
    let copy = |fields| AclCommand::Replicate {
        put: vec![AclRow::AuthMethod(from_json(fields).unwrap())],
        remove: Vec::new(),
    };
    world.acl(copy(json!({"Name": "a"}))).unwrap();
    world.acl(log_in(1, "a")).unwrap();
    world.acl(copy(json!({"Name": "a", "Default": true}))).unwrap();
    assert_eq!(accessors(&world), [id(1)]);
    world.acl(copy(json!({"Name": "a", "CreateTime": "2030-01-01T00:00:00Z"}))).unwrap();
    assert_eq!(accessors(&world), []);

    world.acl(log_in(2, "a")).unwrap();
    let removal =
        AclCommand::Replicate { put: Vec::new(), remove: vec![AclKey::AuthMethod("a".into())] };
    assert_eq!(removal.since(), EntryVersion::V2);
    world.acl(removal).unwrap();
    assert_eq!(accessors(&world), []);
}
