//! Each `testdata/NAME.json` holds what the stock CLI sends for `NAME.nomad.hcl` (`nomad job run
//! -output`), and the job that Nomad 1.11.3 stores for it. Members that are `null` are left out.

use serde_json::{Value, json};

use super::{IdentityDefaults, Integrations, JobProblems};
use crate::json::is_zero;
use crate::schema::{Block, OnSubmit};
use crate::{Job, from_json};

const RECORDINGS: [&str; 6] = [
    include_str!("../../testdata/plain.json"),
    include_str!("../../testdata/web.json"),
    include_str!("../../testdata/batch.json"),
    include_str!("../../testdata/system.json"),
    include_str!("../../testdata/sysbatch.json"),
    include_str!("../../testdata/connect.json"),
];

fn recordings() -> impl Iterator<Item = (Value, Value)> {
    RECORDINGS.into_iter().map(|text| serde_json::from_str(text).unwrap())
}

/// Admits the job twice, which must be the same as once.
fn admitted(mut job: Job) -> Result<(Job, Vec<String>), JobProblems> {
    let warnings = job.admit()?;
    let mut again = job.clone();
    assert_eq!(again.admit().as_ref(), Ok(&warnings));
    assert_eq!(again, job);
    Ok((job, warnings))
}

fn submit(json: Value) -> Result<(Job, Vec<String>), JobProblems> {
    admitted(Job::from_api(json, &"global".into(), &"default".into())?)
}

/// As a server with no default identities stores it.
fn integrated(json: Value) -> Job {
    let (mut job, _) = submit(json).unwrap();
    job.integrate(&Integrations::default()).unwrap();
    job
}

/// A small valid job, with `members` added to its `job`, `group`, `task`, `service` or `check`.
fn job_with(level: &str, members: &str) -> Value {
    let mut job = json!({ "ID": "j", "TaskGroups": [{
        "Name": "g",
        "Tasks": [{ "Name": "t", "Driver": "raw_exec" }],
        "Services": [{
            "PortLabel": "80",
            "Checks": [{ "Type": "tcp", "Interval": 1_000_000_000, "Timeout": 1_000_000_000 }],
        }],
    }]});
    let pointer = match level {
        "job" => "",
        "group" => "/TaskGroups/0",
        "task" => "/TaskGroups/0/Tasks/0",
        "service" => "/TaskGroups/0/Services/0",
        "check" => "/TaskGroups/0/Services/0/Checks/0",
        _ => panic!("no such level: {level}"),
    };
    let members: crate::Extra = serde_json::from_str(members).expect(members);
    job.pointer_mut(pointer).unwrap().as_object_mut().unwrap().extend(members);
    job
}

/// One line for each value that is not zero, such as `/TaskGroups/0/Count = 2`.
fn settings(path: &str, value: &Value) -> Vec<String> {
    match value {
        Value::Object(members) => members
            .iter()
            .flat_map(|(key, member)| settings(&format!("{path}/{key}"), member))
            .collect(),
        Value::Array(items) => (items.iter().enumerate())
            .flat_map(|(index, item)| settings(&format!("{path}/{index}"), item))
            .collect(),
        _ if is_zero(value) => Vec::new(),
        Value::Number(number) => vec![format!("{path} = {}", number.as_f64().unwrap())],
        _ => vec![format!("{path} = {value}")],
    }
}

fn pointers(path: &str, value: &Value) -> Vec<String> {
    let children: Vec<_> = match value {
        Value::Object(members) => members.iter().map(|(key, at)| (key.clone(), at)).collect(),
        Value::Array(items) => (0..).map(|index| index.to_string()).zip(items).collect(),
        _ => Vec::new(),
    };
    let inner = children.iter().flat_map(|(key, child)| pointers(&format!("{path}/{key}"), child));
    inner.chain([path.to_owned()]).collect()
}

#[test]
fn jobs_are_stored_as_nomad_stores_them() {
    for (sent, stored) in recordings() {
        assert_stored_as(&integrated(sent), &stored);
    }
}

/// Nomad had these defaults when it stored the recording.
#[test]
fn identities_are_added_as_nomad_adds_them() {
    let defaults = |audience: &str| IdentityDefaults {
        aud: vec![audience.to_owned()],
        ttl: std::time::Duration::from_hours(1),
        ..IdentityDefaults::default()
    };
    let (vault, consul) = (defaults("vault.io"), defaults("consul.io"));
    let with = Integrations {
        vault_enabled: true,
        derives_vault_tokens: false,
        vault_identity: Some(&vault),
        service_identity: Some(&consul),
        task_identity: Some(&consul),
    };
    let integrated = |json| {
        let (mut job, _) = submit(json).unwrap();
        job.integrate(&with).unwrap();
        job
    };
    let (sent, stored): (Value, Value) =
        serde_json::from_str(include_str!("../../testdata/identities.json")).unwrap();
    let job = integrated(sent);
    assert_stored_as(&job, &stored);
    assert_eq!(integrated(stored), job, "inspected in Nomad");
    assert_eq!(integrated(json!(job)), job, "inspected in Drover");
}

#[test]
fn a_vault_block_needs_a_way_to_a_token() {
    let verdict = |vault: &str, vault_enabled, derives_vault_tokens| {
        let (mut job, _) = submit(job_with("task", &format!(r#"{{"Vault": {vault}}}"#))).unwrap();
        let with = Integrations { vault_enabled, derives_vault_tokens, ..Integrations::default() };
        match job.integrate(&with) {
            Ok(_) => job.task_groups[0].constraints.last().unwrap().r_target.clone(),
            Err(problems) => problems.to_string(),
        }
    };
    let policies = r#"{"Policies": ["db"]}"#;
    assert!(verdict(policies, false, true).contains("not enabled"));
    assert!(verdict(policies, true, false).contains("the servers have no Vault token"));
    assert!(verdict("{}", true, true).contains("lists no policies"));
    assert_eq!(verdict(policies, true, true), "< 1.10.0-a");
}

#[test]
fn policies_beside_an_identity_are_dropped_with_a_warning() {
    let identity = IdentityDefaults { aud: vec!["vault.io".into()], ..IdentityDefaults::default() };
    let with =
        Integrations { vault_enabled: true, vault_identity: Some(&identity), ..Default::default() };
    let [(listed, warnings), (bare, _)] = [r#"{"Policies": ["db"]}"#, "{}"].map(|vault| {
        let (mut job, _) = submit(job_with("task", &format!(r#"{{"Vault": {vault}}}"#))).unwrap();
        let warnings = job.integrate(&with).unwrap();
        (job, warnings)
    });
    assert_eq!(listed, bare);
    assert!(warnings.concat().contains("vault.policies is ignored"), "{warnings:?}");
}

#[test]
fn regular_expressions_are_bounded_in_size_and_in_how_many_differ() {
    let with = |patterns: Vec<String>| {
        let rule = |text| json!({"LTarget": "${node.class}", "Operand": "regexp", "RTarget": text});
        let members = json!({"Constraints": Vec::from_iter(patterns.iter().map(rule))});
        submit(job_with("job", &members.to_string())).map(drop).map_err(|it| it.to_string())
    };
    assert_eq!(with(vec!["a+".to_owned(); 300]), Ok(()));
    let many = with((0..300).map(|number| number.to_string()).collect()).unwrap_err();
    assert!(many.contains("over 256 different"), "{many}");
    assert!(with(vec![r"\pL{150}".to_owned()]).unwrap_err().contains("size limit"));
}

fn assert_stored_as(job: &Job, stored: &Value) {
    let stamps = Job::SCHEMA.fields.iter().filter(|field| field.on_submit == OnSubmit::Stamped);
    let unstamped = |job: &Value| {
        let mut lines = settings("", job);
        lines.retain(|line| {
            !line.contains("/Scaling/ID ")
                && !stamps.clone().any(|stamp| line.contains(&format!("/{} ", stamp.name)))
        });
        lines
    };
    let (ours, nomads) = (unstamped(&json!(job)), unstamped(stored));
    let surplus: Vec<_> = ours.iter().filter(|line| !nomads.contains(line)).collect();
    let missing: Vec<_> = nomads.iter().filter(|line| !ours.contains(line)).collect();
    assert_eq!((surplus, missing), (vec![], vec![]), "{}", stored["ID"]);
}

#[test]
fn a_job_is_the_same_by_every_route() {
    for (sent, stored) in recordings() {
        let job = integrated(sent);
        let (over_rpc, _) = admitted(from_json(stored.clone()).unwrap()).unwrap();
        assert!(over_rpc.same_spec(&job), "{over_rpc:#?}\n{job:#?}");
        assert_eq!(submit(stored).unwrap().0, job, "inspected in Nomad");
        assert_eq!(submit(json!(job)).unwrap().0, job, "inspected in Drover");
    }
}

#[test]
fn an_imported_connect_job_is_what_its_file_gives() {
    let (sent, stored) = recordings().last().unwrap();
    let mut imported: Job = from_json(stored).unwrap();
    assert_eq!(imported.adopt(&Integrations::default()), super::ImportProblems::default());
    assert!(imported.same_spec(&integrated(sent)));
}

#[test]
fn no_field_that_nomad_knows_keeps_a_wrong_type() {
    let (_, stored) = recordings().nth(1).unwrap();
    let free = ["/Config/", "/Policy/", "/Payload"];
    for pointer in pointers("", &stored) {
        if free.iter().any(|part| pointer.contains(part)) {
            continue;
        }
        for wrong in [json!([null]), json!(0.5)] {
            let mut job = stored.clone();
            *job.pointer_mut(&pointer).unwrap() = wrong.clone();
            let over_rpc = from_json(job.clone()).ok().and_then(|job| admitted(job).ok());
            for (job, _) in over_rpc.into_iter().chain(submit(job).ok()) {
                assert_ne!(json!(job).pointer(&pointer), Some(&wrong), "{pointer}");
            }
        }
    }
}

#[test]
fn keys_ignore_case_unknown_fields_survive_and_stamps_go() {
    let json = json!({
        "id": "j", "namespace": "shop", "Later": { "a": [0, ""] },
        "version": 7, "Status": "?", "Stable": true, "vaulttoken": "s", "NomadTokenID": "s",
        "taskgroups": [{ "name": "g", "tasks": [{ "NAME": "t", "env": { "name": "" }, "On": 1 }] }],
        "Off": false, "Empty": { "a": 0.0, "b": "", "c": [] },
    });
    let job = Job::from_api(json, &"eu".into(), &"default".into()).unwrap();
    assert_eq!((&*job.id, &*job.namespace, &*job.region, job.version), ("j", "shop", "eu", 0));
    assert_eq!(Vec::from_iter(job.extra.keys()), ["Later"]);
    assert!(job.update.is_some() && job.vault_token.is_none());
    assert_eq!(job.extra["Later"], json!({ "a": [0, ""] }));
    let task = &job.task_groups[0].tasks[0];
    assert_eq!((&*task.name, &*task.env["name"], &task.extra["On"]), ("t", "", &json!(1)));
}

#[test]
fn cases_get_their_verdicts() {
    let mut failures = Vec::new();
    let cases = include_str!("../../testdata/intake.txt");
    for case in cases.split("\n\n").filter(|case| !case.starts_with('#')) {
        let mut lines = case.lines();
        let (level, members) = lines.next().unwrap().split_once(' ').unwrap();
        let found = match submit(job_with(level, members)) {
            Ok((job, warnings)) => {
                let warnings = warnings.iter().map(|warning| format!("warning: {warning}"));
                warnings.chain(settings("", &json!(job))).collect()
            }
            Err(problems) => problems.list().to_vec(),
        };
        for expected in lines.map(str::trim) {
            if !found.iter().any(|line| line.contains(expected)) {
                failures.push(format!("{members}\n  lacks {expected}\n  in {found:?}"));
            }
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn problems_are_listed_together_and_bounded() {
    let problems = submit(job_with("task", r#"{"Driver": "", "Name": ".."}"#)).unwrap_err();
    assert_eq!(
        problems.to_string(),
        "2 errors occurred:\
         \n\t* Task group g validation failed: Task .. validation failed: Task cannot be named \"..\"\
         \n\t* Task group g validation failed: Task .. validation failed: Missing task driver"
    );
    let many = json!({ "ID": "j", "TaskGroups": vec![Value::Null; 1000] });
    assert_eq!(submit(many).unwrap_err().list().len(), 100);
}

#[test]
fn names_and_nesting_are_bounded() {
    let deep = format!("{}{}", "[".repeat(25), "]".repeat(25));
    let members = format!(r#"{{"Name": "{}", "Config": {{"a": {deep}}}}}"#, "n".repeat(513));
    assert_eq!(
        submit(job_with("task", &members)).unwrap_err().list(),
        [
            "Job.TaskGroups[0].Tasks[0].Name must be text of at most 512 bytes",
            "Job.TaskGroups[0].Tasks[0].Config.a must be nested at most 24 deep",
        ]
    );
}

#[test]
fn an_adopted_job_has_its_constraints_in_the_order_of_a_submitted_one() {
    let mut json = job_with("task", r#"{"Identities": [{"Name": "a", "Audience": ["b"]}]}"#);
    json["TaskGroups"][0]["Networks"] = json!([{"Mode": "bridge"}]);
    let (mut submitted, _) = submit(json).unwrap();
    submitted.integrate(&Integrations::default()).unwrap();

    // Nomad 1.7 asks for no CNI plugins.
    let mut stored = submitted.clone();
    let group = std::sync::Arc::make_mut(&mut stored.task_groups[0]);
    group.constraints.retain(|constraint| !constraint.l_target.contains("cni"));
    assert_ne!(stored, submitted);
    stored.adopt(&Integrations::default());
    assert_eq!(stored.task_groups[0].constraints, submitted.task_groups[0].constraints);
}
