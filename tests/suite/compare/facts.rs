//! What a server has stored and decided, as lines such as `web.main run/running v0 = 3`.
//!
//! IDs, times, indexes and random choices are left out.

use std::collections::BTreeSet;

use drover_tests::{Api, items, text};
use serde_json::Value;

pub type Facts = BTreeSet<String>;

const UNSTABLE: [&str; 15] = [
    "AllocationTime",
    "CreateIndex",
    "CreateTime",
    "EvalCreateIndex",
    "Index",
    "JobCreateIndex",
    "JobModifyIndex",
    "JobSpecModifyIndex",
    "KnownLeader",
    "ModifyIndex",
    "ModifyTime",
    "PlacedCanaries",
    "RequireProgressBy",
    "ResourcesExhausted",
    "SubmitTime",
];

/// `None` while an evaluation is due or a job is being removed.
pub fn gather(api: Api, with_nodes: bool) -> Option<Facts> {
    let list = |path: &str| api.read(path).map(items);
    let evals = list("/v1/evaluations")?;
    if evals.iter().any(|eval| eval["Status"] == "pending" && eval["WaitUntil"].is_null()) {
        return None;
    }
    let mut lines = Vec::new();
    for stub in list("/v1/jobs")? {
        let id = text(&stub["ID"]);
        settings(&mut lines, &format!("{id} job"), &api.read(&format!("/v1/job/{id}"))?);
        settings(&mut lines, &format!("{id} summary"), &stub["JobSummary"]["Summary"]);
        settings(&mut lines, &format!("{id} children"), &stub["JobSummary"]["Children"]);
        for deployment in list(&format!("/v1/job/{id}/deployments"))? {
            settings(
                &mut lines,
                &format!("{id} deployment v{}", deployment["JobVersion"]),
                &deployment,
            );
        }
        let own = || evals.iter().filter(|eval| eval["JobID"] == id);
        if own().any(|eval| eval["Status"] == "blocked") {
            lines.push(format!("{id} is blocked"));
        }
        if own().any(|eval| eval["Status"] == "pending") {
            lines.push(format!("{id} has a delayed evaluation"));
        }
        let finished = own().filter(|eval| eval["Status"] == "complete");
        if let Some(latest) = finished.max_by_key(|eval| eval["ModifyIndex"].as_u64()) {
            settings(&mut lines, &format!("{id} unplaced"), &latest["FailedTGAllocs"]);
        }
    }
    for alloc in list("/v1/allocations?resources=true")? {
        lines.push(allocation(&alloc, with_nodes));
    }
    Some(counted(lines))
}

fn allocation(alloc: &Value, with_node: bool) -> String {
    let [job, group, desired, client] =
        ["JobID", "TaskGroup", "DesiredStatus", "ClientStatus"].map(|field| text(&alloc[field]));
    let mut line = format!("{job}.{group} {desired}/{client} v{}", alloc["JobVersion"]);
    if with_node {
        line += &format!(" on {}", text(&alloc["NodeName"]));
    }
    if let Some(why) = alloc["DesiredDescription"].as_str().filter(|why| !why.is_empty()) {
        line += &format!(" ({why})");
    }
    let task = &alloc["AllocatedResources"]["Tasks"]["main"];
    let length = |list: &Value| list.as_array().map_or(0, Vec::len);
    let (mhz, memory) = (&task["Cpu"]["CpuShares"], &task["Memory"]);
    line += &format!(" with {mhz} MHz, {} to {} MB", memory["MemoryMB"], memory["MemoryMaxMB"]);
    let (cores, devices) = (&task["Cpu"]["ReservedCores"], &task["Devices"][0]);
    line += &format!(", {} cores", length(cores));
    if let Some(model) = devices["Name"].as_str() {
        line += &format!(", {} of {model}", length(&devices["DeviceIDs"]));
    }
    line
}

/// One line for each value that is not zero.
pub fn settings(lines: &mut Vec<String>, path: &str, value: &Value) {
    match value {
        Value::Object(members) => (members.iter())
            .filter(|(key, _)| !UNSTABLE.contains(&key.as_str()))
            .for_each(|(key, member)| settings(lines, &format!("{path}/{key}"), member)),
        Value::Array(items) => (items.iter().enumerate())
            .for_each(|(at, item)| settings(lines, &format!("{path}/{at}"), item)),
        _ if value.is_null() || *value == false || *value == "" || value.as_f64() == Some(0.0) => {}
        Value::Number(number) => {
            lines.push(format!("{path} = {}", number.as_f64().unwrap_or_default()))
        }
        _ => lines.push(format!("{path} = {value}")),
    }
}

/// Masks what is random, and puts before each line how often it then occurs.
pub fn counted(lines: Vec<String>) -> Facts {
    let mut lines = Vec::from_iter(lines.iter().map(|line| masked(line)));
    lines.sort();
    lines.chunk_by(|a, b| a == b).map(|same| format!("{}x {}", same.len(), same[0])).collect()
}

/// Replaces UUIDs, and the times and random parts in the IDs of child jobs.
fn masked(line: &str) -> String {
    let is_part = |c: char| c.is_ascii_hexdigit() || c == '-';
    let mut masked = String::new();
    for piece in line.split_inclusive(|c| !is_part(c)) {
        let run = piece.trim_end_matches(|c| !is_part(c));
        let parts = Vec::from_iter(run.split('-'));
        let time =
            parts.iter().skip(1).position(|part| part.len() == 10 && part.parse::<u64>().is_ok());
        match time {
            _ if run.len() == 36 && parts.len() == 5 => masked += "ID",
            Some(at) => masked += &format!("{}-TIME", parts[..=at].join("-")),
            None => masked += run,
        }
        masked += &piece[run.len()..];
    }
    masked
}
