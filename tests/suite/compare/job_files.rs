//! Gives every job file in some folders to both CLIs, and what they print to both servers.
//!
//! `JOB_FILES` names the folders, as `PATH` does. Without it, they are this repository's own.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{env, fs};

use drover_tests::{Address, Api, Config, Output, Shell, query, repository, text};
use serde_json::{Value, json};

use super::facts::{self, Facts};
use super::side::Side;

const EXTENSIONS: [&str; 4] = ["hcl", "job", "nomad", "tpl"];
const LACKS: &str = "Drover does not support ";

#[test]
#[ignore = "run by `make compare`"]
fn job_files_give_the_same_jobs() {
    let folders = match env::var_os("JOB_FILES") {
        Some(folders) => Vec::from_iter(env::split_paths(&folders)),
        None => vec![repository("examples"), repository("tests/testdata")],
    };
    // With an identity to give to tasks, neither server calls Vault.
    let vault = format!(
        "vault {{\n enabled = true\n address = \"http://{}\"\n \
         default_identity {{\n aud = [\"vault.io\"]\n ttl = \"1h\"\n}}\n}}",
        Address::fresh().http
    );
    let configs = [Config::stock_server("nomad"), Config::server("drover")];
    let sides = configs.map(|config| Side::spawn(config, &vault)).map(Side::new);
    for Side { api, .. } in &sides {
        // Nomad 1.11.3 crashes if a job is purged while a plan for it is on its way.
        api.put("/v1/operator/scheduler/configuration", &json!({"PauseEvalBroker": true})).json();
    }

    let (mut counts, mut faults) = (BTreeMap::<_, usize>::new(), Vec::new());
    for folder in &folders {
        let files = job_files(folder);
        assert!(!files.is_empty(), "{} holds no job file", folder.display());
        for file in files {
            match compare(&sides, folder, &file) {
                Ok(outcome) => *counts.entry(outcome).or_default() += 1,
                Err(fault) => faults.push(format!("{}: {fault}", file.display())),
            }
        }
    }
    counts.iter().for_each(|(outcome, count)| println!("{count:4}  {outcome}"));
    assert!(faults.is_empty(), "{} files differ:\n{}", faults.len(), faults.join("\n"));
}

fn job_files(path: &Path) -> Vec<PathBuf> {
    if path.is_dir() {
        let entries = fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path());
        return entries.flat_map(|entry| job_files(&entry)).collect();
    }
    let has_job = |source: String| source.lines().any(|line| line.trim().starts_with("job "));
    let is_job_file = EXTENSIONS.iter().any(|it| path.extension() == Some(it.as_ref()))
        && fs::read_to_string(path).is_ok_and(has_job);
    Vec::from_iter(is_job_file.then(|| path.to_owned()))
}

/// In what way the two agree on a file, or how they differ.
fn compare(sides: &[Side; 2], folder: &Path, file: &Path) -> Result<String, String> {
    let printed = print(Shell::new(&sides[1].server), folder, file);
    let jobs = match printed.each_ref().map(|output| output.code == Some(0)) {
        [false, false] => return Ok("neither parses it".to_owned()),
        [false, true] => return Ok("only Drover parses it".to_owned()),
        [true, false] => return Err(printed[1].stderr.clone()),
        [true, true] => printed.map(|output| output.json()["Job"].take()),
    };
    let is_random = fs::read_to_string(file).unwrap().contains("uuidv4(");
    if jobs[0] != jobs[1] {
        let difference = difference(&jobs[0], &jobs[1]);
        if !(is_random && difference.is_empty()) {
            return Err(format!("the JSON differs: {difference:#?}"));
        }
    }
    let outcome = match [0, 1].map(|side| store(sides[side].api, &jobs[side])) {
        [Ok(nomad), Ok(drover)] => match difference(&nomad, &drover) {
            lines if lines.is_empty() => "both store the same job".to_owned(),
            lines => return Err(format!("the stored jobs differ: {lines:#?}")),
        },
        [Err(_), Err(_)] => "both refuse it".to_owned(),
        // Nomad does not read that option, and each file is stored alone.
        [Ok(_), Err(why)] if why.contains("step before a rollout, since it does not exist") => {
            "Drover needs its step first".to_owned()
        }
        [Ok(_), Err(why)] => match why.split_once(LACKS) {
            Some((_, rest)) => format!("{LACKS}{}", rest.lines().next().unwrap_or_default()),
            None => return Err(format!("only Drover refuses it: {why}")),
        },
        [Err(why), Ok(_)] => return Err(format!("only Nomad refuses it: {why}")),
    };
    Ok(format!("the same JSON; {outcome}"))
}

/// Runs `job run -output` of each, with made-up values for the variables that Nomad misses.
fn print(shell: Shell, folder: &Path, file: &Path) -> [Output; 2] {
    let shell = shell.with("FILE", &file.to_string_lossy());
    let run = |program: &str, from: &Path, flags: &str| {
        let line = format!(r#"cd "$FROM" && {program} job run -output {flags} "$FILE""#);
        shell.with("FROM", &from.to_string_lossy()).run(&line)
    };
    let (mut from, mut flags) = (file.parent().unwrap(), String::new());
    let mut nomad = run("nomad", from, &flags);
    if nomad.code != Some(0) {
        let said = Vec::from_iter(nomad.stderr.split_whitespace()).join(" ");
        let source = fs::read_to_string(file).unwrap();
        for rest in said.split("Unset variable \"").skip(1) {
            let name = rest.split('"').next().unwrap();
            flags += &format!(" -var '{name}={}'", made_up(&source, name));
        }
        nomad = run("nomad", from, &flags);
    }
    // Some authors work from the top of their repository, and `file()` starts there.
    if nomad.stderr.contains("\"file\"") {
        from = folder;
        nomad = run("nomad", from, &flags);
    }
    [nomad, run("drover", from, &flags)]
}

fn made_up(source: &str, variable: &str) -> &'static str {
    let declaration = source.split(&format!("variable \"{variable}\"")).nth(1).unwrap_or_default();
    let declaration = declaration.split('}').next().unwrap();
    if declaration.contains("list(") { r#"["1"]"# } else { "1" }
}

/// Registers a job in this region, whichever it names, and leaves no trace of it.
fn store(api: Api, job: &Value) -> Result<Value, String> {
    let named = |field: &str| job[field].as_str().unwrap_or("default");
    api.put("/v1/namespace", &json!({"Name": named("Namespace")}));
    api.put("/v1/node/pools", &json!({"Name": named("NodePool")}));
    let registered = api.put("/v1/jobs?region=global", &json!({"Job": job}));
    if registered.status != 200 {
        return Err(registered.text);
    }
    let path = format!("/v1/job/{}?{}", text(&job["ID"]), query("namespace", named("Namespace")));
    let stored = api.get(&path).json();
    api.delete(&format!("{path}&purge=true")).json();
    Ok(stored)
}

/// Without indexes, times and UUIDs, and with an empty field taken for an absent one.
pub fn difference(nomad: &Value, drover: &Value) -> Vec<String> {
    let [nomad, drover]: [Facts; 2] = [nomad, drover].map(|job| {
        let mut lines = Vec::new();
        facts::settings(&mut lines, "", job);
        // docs/compatibility.md lists this one.
        lines.retain(|line| !line.contains("/Scaling/ID = "));
        facts::counted(lines)
    });
    let nomads = nomad.difference(&drover).map(|line| format!("only Nomad:  {line}"));
    nomads.chain(drover.difference(&nomad).map(|line| format!("only Drover: {line}"))).collect()
}
