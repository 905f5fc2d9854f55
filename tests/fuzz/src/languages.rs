//! Job files, configuration, ACL policies, filters and templates.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::fs;
use std::sync::{Arc, LazyLock};

use drover_config::{self as config, policy};
use drover_filter::Filter;
use drover_jobspec as job;
use drover_model::{Job, from_json};
use drover_template::{Answer, Inputs, Query, Template};
use serde_json::{Value, json};
use tempfile::NamedTempFile;

use crate::seeds;

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

/// A job that is admitted has to be admitted again unchanged, or a resubmission would restart it.
fn submit(sent: Value) -> Option<Job> {
    let mut job = Job::from_api(sent, &"global".into(), &"default".into()).ok()?;
    job.admit().ok()?;
    let mut again = job.clone();
    again.admit().expect("a job that was admitted once");
    assert_eq!(job, again);
    Some(job)
}

pub fn job(bytes: &[u8]) {
    job::parse(&text(bytes), &job::Options::default()).ok().and_then(submit);
}

pub fn layout(bytes: &[u8]) {
    if let Ok(once) = job::format(&text(bytes), "") {
        assert_eq!(job::format(&once, "").expect("a file that was formatted once"), once);
    }
}

pub fn job_seeds() -> Vec<Vec<u8>> {
    let folders = ["examples", "model/jobspec/testdata", "model/testdata", "tests/testdata/import"];
    let mut seeds = seeds::files(&folders, ".nomad.hcl");
    // One line at a time too: in a long file, nearly any change ends it before it is evaluated.
    let language = text(&seeds::file("model/jobspec/testdata/language.nomad.hcl"));
    let expressions = language.lines().filter_map(|line| Some(line.split_once(" = ")?.1.into()));
    let expressions = expressions.chain(seeds::quoted_in("model/jobspec/src/tests.rs"));
    let in_a_job = |it: Vec<u8>| [b"job \"j\" {\nmeta {\na = ", &it[..], b"\n}\n}"].concat();
    seeds.extend(expressions.map(in_a_job));
    seeds
}

pub fn job_json(bytes: &[u8]) {
    job::parse_json(&text(bytes), &job::Options::default()).ok().and_then(submit);
}

/// Side 0 is what the stock CLI sent, and side 1 what Nomad stored.
pub fn recorded_jobs(side: usize) -> Vec<Value> {
    let pairs = seeds::files(&["model/testdata"], ".json");
    let pick = |pair: &Vec<u8>| serde_json::from_slice::<Value>(pair).expect("JSON")[side].take();
    pairs.iter().map(pick).filter(Value::is_object).collect()
}

pub fn job_json_seeds() -> Vec<Vec<u8>> {
    let mut jobs = recorded_jobs(0);
    let cases = text(&seeds::file("model/testdata/intake.txt"));
    for (level, members) in cases.lines().filter_map(|line| line.split_once(' ')) {
        let Ok(Value::Object(members)) = serde_json::from_str(members) else { continue };
        let mut job = json!({"ID": "j", "TaskGroups": [{"Name": "g", "Tasks": [{"Name": "t", "Driver": "exec"}]}]});
        let block = match level {
            "group" => &mut job["TaskGroups"][0],
            "task" => &mut job["TaskGroups"][0]["Tasks"][0],
            _ => &mut job,
        };
        members.into_iter().for_each(|(name, value)| block[name] = value);
        jobs.push(job);
    }
    jobs.iter().map(|job| job.to_string().into()).collect()
}

pub fn config(bytes: &[u8]) {
    let file = NamedTempFile::new().expect("a temporary file");
    fs::write(&file, bytes).expect("a temporary file");
    if let Ok(loaded) = config::load(&[file.path().to_owned()]) {
        _ = loaded.config.validate();
    }
}

pub fn config_seeds() -> Vec<Vec<u8>> {
    let quoted =
        ["model/config/src/tests.rs", "model/config/src/hcl1/tests.rs"].map(seeds::quoted_in);
    let offline = vec![seeds::file("model/config/testdata/offline.hcl")];
    [quoted.concat(), offline, seeds::files(&["deploy/config"], ".hcl")].concat()
}

pub fn policy(bytes: &[u8]) {
    _ = policy::parse(&text(bytes));
}

pub fn policy_seeds() -> Vec<Vec<u8>> {
    ["model/config/src/policy/tests.rs", "model/config/src/hcl1/tests.rs"]
        .map(seeds::quoted_in)
        .concat()
}

pub fn filter(bytes: &[u8]) {
    static JOB: LazyLock<Job> = LazyLock::new(|| {
        let mut jobs = recorded_jobs(0).into_iter().filter_map(submit);
        jobs.find(|job| &*job.id == "web").expect("a recording")
    });
    /// The fields that the seeds name, beyond a job's.
    static OTHERS: LazyLock<Value> = LazyLock::new(|| {
        let groups = json!([{"Name": "a", "Ports": [80, 443]}, {"Name": "b", "Ports": []}]);
        json!({"Time": 1_700_000_000_000_000_001_u64, "Groups": groups, "Meta": {"team": "é"}})
    });
    let Ok(filter) = text(bytes).parse::<Filter>() else { return };
    // A server stops a filter by the clock.
    let steps = Cell::new(0);
    _ = filter.matches(&[&*OTHERS, &*JOB], &|| steps.replace(steps.get() + 1) < 10_000);
}

pub fn filter_seeds() -> Vec<Vec<u8>> {
    ["model/filter/src/tests.rs", "tests/suite/compare/filters.rs"].map(seeds::quoted_in).concat()
}

pub fn template(bytes: &[u8]) {
    let Ok(template) = Template::parse(&text(bytes), "", "") else { return };
    let (env, mut answers) = (&|name: &str| Some(name.to_owned()), BTreeMap::new());
    // The first rendering says what it wants to know.
    for error_on_missing_key in [false, true] {
        let inputs =
            Inputs { env, answers: &answers, error_on_missing_key, now: Default::default() };
        let asked = template.render(&inputs).asked;
        answers.extend(asked.into_iter().map(|query| (query.clone(), answer(&query))));
    }
}

fn answer(query: &Query) -> Answer {
    match query {
        Query::Variable { path, .. } | Query::Variables { prefix: path, .. } => {
            let variable = json!({"Path": path, "Items": {"user": "ann", "a-b": "1"}});
            Answer::Variables(vec![from_json(variable).expect("a variable")])
        }
        Query::Service { name, .. } => {
            let instance = json!({"ServiceName": name, "Port": 5432, "Tags": ["b", "a"]});
            Answer::Instances(vec![Arc::new(from_json(instance).expect("an instance"))])
        }
        Query::Services => Answer::Services([("db".into(), ["a".into()].into())].into()),
        Query::Interfaces => Answer::Interfaces(Vec::new()),
        Query::File { path } => Answer::Json(json!(path).into()),
        Query::Consul(_) => Answer::Json(json!([{"Key": "a/b", "Value": "aGk="}]).into()),
        Query::Secret { .. } | Query::Secrets { .. } => {
            Answer::Json(json!({"data": {"keys": ["a"]}}).into())
        }
    }
}

pub fn template_seeds() -> Vec<Vec<u8>> {
    let tour = seeds::file("model/template/testdata/tour.tpl");
    let lines = Vec::from_iter(tour.split(|byte| *byte == b'\n').map(Vec::from));
    [seeds::quoted_in("model/template/src/tests.rs"), lines, vec![tour]].concat()
}
