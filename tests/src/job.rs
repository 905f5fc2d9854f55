//! Jobs in the API's JSON.

use std::fs;

use serde_json::{Value, json};

use crate::Agent;

/// One group, `main`, with one `raw_exec` task, `main`. Unless told otherwise, it sleeps.
#[derive(Clone)]
pub struct Job(Value);

impl Job {
    pub fn service(id: &str) -> Self {
        Self::new(id, "service")
    }

    pub fn batch(id: &str) -> Self {
        Self::new(id, "batch")
    }

    pub fn system(id: &str) -> Self {
        Self::new(id, "system")
    }

    /// Has a count of 0, so it is a write and nothing more.
    pub fn idle(id: &str) -> Self {
        Self::service(id).count(0)
    }

    fn new(id: &str, kind: &str) -> Self {
        let task = json!({
            "Name": "main",
            "Driver": "raw_exec",
            // Bounded, so that it ends even if the test is killed.
            "Config": {"command": "/bin/sleep", "args": ["300"]},
            "Resources": {"CPU": 20, "MemoryMB": 64},
        });
        let group = json!({"Name": "main", "Count": 1, "Tasks": [task]});
        Self(json!({"ID": id, "Type": kind, "Datacenters": ["dc1"], "TaskGroups": [group]}))
    }

    /// Runs a shell script, which should end by itself in time. Write `$NAME`, not `${NAME}`.
    pub fn script(self, script: &str) -> Self {
        self.task("Config", json!({"command": "/bin/sh", "args": ["-c", script]}))
    }

    pub fn count(self, count: usize) -> Self {
        self.group("Count", count)
    }

    pub fn memory(self, megabytes: u32) -> Self {
        self.task("Resources", json!({"CPU": 20, "MemoryMB": megabytes}))
    }

    pub fn dynamic_port(self, label: &str) -> Self {
        self.group("Networks", json!([{"DynamicPorts": [{"Label": label}]}]))
    }

    /// Sets a field of the job.
    pub fn set(mut self, field: &str, value: impl Into<Value>) -> Self {
        self.0[field] = value.into();
        self
    }

    /// Sets a field of the group.
    pub fn group(mut self, field: &str, value: impl Into<Value>) -> Self {
        self.0["TaskGroups"][0][field] = value.into();
        self
    }

    /// Sets a field of the task.
    pub fn task(mut self, field: &str, value: impl Into<Value>) -> Self {
        self.0["TaskGroups"][0]["Tasks"][0][field] = value.into();
        self
    }

    /// The body of `PUT /v1/jobs`.
    pub fn request(&self) -> Value {
        json!({"Job": self.0})
    }

    /// Writes a file for `job run -json`, and gives its path.
    pub fn file(&self, beside: &Agent) -> String {
        let path = beside.dir().join("job.json");
        fs::write(&path, self.request().to_string()).expect("a writable directory");
        path.display().to_string()
    }
}
