//! The jobs that the last release stored are the same jobs to this build.

use std::fs;

use drover_tests::{Api, Cluster, Program, repository};
use serde_json::{Value, json};

const FOLDERS: [&str; 4] =
    ["examples", "model/testdata", "model/jobspec/testdata", "tests/testdata/import"];

const INTEGRATIONS: &str = r#"
vault {
  enabled = true
  default_identity { aud = ["vault.io"] }
}
consul {
  service_identity { aud = ["consul.io"] }
  task_identity { aud = ["consul.io"] }
}"#;

#[test]
fn no_job_file_changes_its_job_after_an_upgrade() {
    let mut cluster = Cluster::launch(1, |config| {
        config.expect(1).hcl(INTEGRATIONS).run_by(Program::ReleasedDrover)
    });
    let (api, files) = (cluster[cluster.leader()].api(), job_files());
    let submitted = Vec::from_iter(files.iter().map(|(id, hcl)| submit(&api, id, hcl)));
    let accepted =
        files.iter().zip(&submitted).filter_map(|((id, _), job)| Some((id, job.as_ref().ok()?)));
    let stored = Vec::from_iter(accepted.map(|(id, job)| (id, job, versions(&api, id))));
    assert!(stored.len() >= 13, "too few were accepted: {submitted:#?}");

    assert!(cluster[0].terminate().success());
    cluster[0].reconfigure(|config| config.run_by(Program::Drover));
    cluster[0].start();
    cluster.leader();

    for (id, job, before) in &stored {
        assert_eq!(versions(&api, id), *before, "{id}");
        let plan = api.put(&format!("/v1/job/{id}/plan"), &json!({"Job": job, "Diff": true}));
        assert_eq!(plan.json()["Diff"]["Type"], "None", "{}", plan.text);
    }
    // What the last release refused, this build may take.
    for ((id, hcl), before) in files.iter().zip(&submitted).filter(|(_, before)| before.is_ok()) {
        assert_eq!(submit(&api, id, hcl), *before, "{id}");
    }
    for (id, _, before) in &stored {
        assert_eq!(versions(&api, id), *before, "{id}");
    }
}

/// Each with a job ID of its own, since some files use the same one.
fn job_files() -> Vec<(String, String)> {
    let entries = FOLDERS.iter().flat_map(|folder| fs::read_dir(repository(folder)).unwrap());
    let files = entries.zip(0..).filter_map(|(entry, number)| {
        let path = entry.unwrap().path();
        let name = path.file_name()?.to_str()?.strip_suffix(".nomad.hcl")?;
        Some((format!("{name}-{number}"), fs::read_to_string(&path).unwrap()))
    });
    files.collect()
}

/// The job as the server parses it, or the server's reason for refusing it.
fn submit(api: &Api, id: &str, hcl: &str) -> Result<Value, String> {
    let put = |path, body| {
        let answer = api.put(path, &body);
        if answer.status == 200 { Ok(answer.json()) } else { Err(answer.text) }
    };
    let mut job = put("/v1/jobs/parse", json!({"JobHCL": hcl}))?;
    (job["ID"], job["Namespace"], job["Region"]) = (id.into(), Value::Null, Value::Null);
    put("/v1/jobs", json!({"Job": job})).map(|_| job)
}

/// Without `ModifyIndex`, which follows the job's evaluations.
fn versions(api: &Api, id: &str) -> Value {
    let mut versions = api.get(&format!("/v1/job/{id}/versions")).json()["Versions"].take();
    for version in versions.as_array_mut().unwrap() {
        version["ModifyIndex"].take();
    }
    versions
}
