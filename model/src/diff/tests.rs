use serde_json::json;

use super::*;

/// The job `j`, with `members` added to its `job`, `group` or `task`.
fn job(level: &str, members: &Value) -> Job {
    let task = json!({"Name": "t", "Driver": "raw_exec"});
    let mut job = json!({"ID": "j", "TaskGroups": [{"Name": "g", "Tasks": [task]}]});
    let block = match level {
        "job" => &mut job,
        "group" => &mut job["TaskGroups"][0],
        _ => &mut job["TaskGroups"][0]["Tasks"][0],
    };
    block.as_object_mut().unwrap().extend(members.as_object().unwrap().clone());
    Job::from_api(job, &"global".into(), &"default".into()).unwrap()
}

/// A line for each field that differs, such as `Edited g/t/Config/command a>b`.
fn lines(path: &str, diff: &ObjectDiff) -> Vec<String> {
    let changed = diff.fields.iter().filter(|field| field.kind != DiffKind::Unchanged);
    (changed.map(|f| format!("{} {path}{} {}>{}", f.kind, f.name, f.old, f.new)))
        .chain(
            diff.objects.iter().flat_map(|inner| lines(&format!("{path}{}/", inner.name), inner)),
        )
        .collect()
}

fn all_lines(diff: &JobDiff) -> Vec<String> {
    let mut found = lines("", &diff.own);
    for group in &diff.task_groups {
        found.extend(lines("g/", &group.own));
        found.extend(group.tasks.iter().flat_map(|task| lines("g/t/", &task.own)));
    }
    found
}

#[test]
fn changes_get_the_names_that_nomad_gives_them() {
    let constraint = |value| json!({"Constraints": [{"Operand": "=", "RTarget": value}]});
    let port = |to| json!({"Networks": [{"DynamicPorts": [{"Label": "http", "To": to}]}]});
    let template =
        |once| json!({"Templates": [{"DestPath": "a", "Once": once}, {"DestPath": "b"}]});
    let volume = |source| json!({"Volumes": {"v": {"Name": "v", "Source": source}}});
    let cases: [(_, _, _, &[&str]); 11] = [
        ("job", json!({}), json!({"Priority": 60}), &["Edited Priority 50>60"]),
        ("job", json!({}), json!({"Meta": {"a": "b"}}), &["Added Meta[a] >b"]),
        (
            "job",
            json!({"Datacenters": ["a", "b"]}),
            json!({"Datacenters": ["b", "c"]}),
            &["Deleted Datacenters/Datacenters a>", "Added Datacenters/Datacenters >c"],
        ),
        (
            "job",
            constraint("a"),
            constraint("b"),
            &[
                "Deleted Constraint/Operand =>",
                "Deleted Constraint/RTarget a>",
                "Added Constraint/Operand >=",
                "Added Constraint/RTarget >b",
            ],
        ),
        ("job", json!({}), json!({"Update": {"Canary": 1}}), &["Edited g/Update/Canary 0>1"]),
        ("group", port(80), port(81), &["Edited g/Network/Dynamic Port/To 80>81"]),
        ("group", volume("a"), volume("b"), &["Edited g/Volume/Source a>b"]),
        ("task", json!({"Env": {"V": "1"}}), json!({}), &["Deleted g/t/Env[V] 1>"]),
        (
            "task",
            json!({"Config": {"args": ["a"], "command": "x"}}),
            json!({"Config": {"args": ["b", 2], "command": "x"}}),
            &["Edited g/t/Config/args[0] a>b", "Added g/t/Config/args[1] >2"],
        ),
        ("task", template(true), template(false), &["Edited g/t/Template/Once true>false"]),
        ("task", json!({}), json!({"Later": {"A": 1}}), &["Added g/t/Later/A >1"]),
    ];
    for (level, old, new, expected) in cases {
        let diff = job(level, &new).diff_from(Some(&job(level, &old)));
        assert_eq!(all_lines(&diff), expected, "{new}");
        assert_eq!(diff.own.kind, DiffKind::Edited, "{new}");
    }
}

#[test]
fn a_job_equals_itself_whatever_its_stamps_and_is_added_to_nothing() {
    let old = job("job", &json!({}));
    let same = Job { version: 3, stable: true, ..old.clone() }.diff_from(Some(&old));
    for (diff, kind) in [(same, DiffKind::Unchanged), (old.diff_from(None), DiffKind::Added)] {
        let group = &diff.task_groups[0];
        assert_eq!([diff.own.kind, group.own.kind, group.tasks[0].own.kind], [kind; 3]);
    }
}

#[test]
fn a_changed_block_shows_its_other_fields_too() {
    let diff =
        job("task", &json!({"Resources": {"CPU": 7}})).diff_from(Some(&job("job", &json!({}))));
    let resources = &json!(diff)["TaskGroups"][0]["Tasks"][0]["Objects"][0];
    let memory =
        json!({"Type": "None", "Name": "MemoryMB", "Old": "300", "New": "300", "Annotations": []});
    assert_eq!(resources["Type"], "Edited");
    assert!(resources["Fields"].as_array().unwrap().contains(&memory), "{resources}");
}
