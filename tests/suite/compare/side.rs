//! One server, with nodes that do at once whatever it tells them.

use drover_model::{
    AllocReport, ClientStatus, Health, Node, TaskState, TaskStatus, Time, Timestamp,
};
use drover_rpc::methods::node::{Register, UpdateAlloc, UpdateStatus};
use drover_rpc::{Method, Options};
use drover_tests::{Agent, Api, Config, Rpc, eventually, items, text, until};
use serde_json::Value;

pub struct Side {
    pub api: Api,
    pub server: Agent,
    rpc: Rpc,
}

impl Side {
    pub fn new(mut server: Agent) -> Self {
        server.await_listening();
        let api = server.api();
        eventually("a leader", || api.read("/v1/operator/scheduler/configuration"));
        Self { api, rpc: Rpc::connect(&server), server }
    }

    pub fn spawn(config: Config, hcl: &str) -> Agent {
        config.expect(1).hcl(hcl).spawn()
    }

    /// Tries again while Nomad is still making its keys.
    fn call<M: Method>(&self, token: String, args: &M) {
        let options = Options { region: "global".into(), auth_token: token, ..Options::default() };
        until(M::NAME, || match self.rpc.call_with(&options, args) {
            Err(error) if error.message.contains("keyring has not been initialized") => false,
            answer => answer.map(|_| true).expect(M::NAME),
        });
    }

    pub fn register(&self, node: &Node) {
        self.call(String::new(), &Register { node: Some(node.clone()) });
        self.set_status(node, "ready");
    }

    pub fn set_status(&self, node: &Node, status: &str) {
        self.call(
            node.secret.to_string(),
            &UpdateStatus {
                node_id: node.id,
                status: status.to_owned(),
                ..UpdateStatus::default()
            },
        );
    }

    pub fn allocs(&self) -> Vec<Value> {
        items(self.api.get("/v1/allocations").json())
    }

    pub fn report(&self, node: &Node, alloc: &Value, status: ClientStatus, healthy: Option<bool>) {
        let now = Time(Timestamp::now());
        let task = match status {
            ClientStatus::Running => {
                TaskState { state: TaskStatus::Running, ..TaskState::default() }
            }
            _ => TaskState { state: TaskStatus::Dead, finished_at: now, ..TaskState::default() },
        };
        let task = TaskState { started_at: now, failed: status == ClientStatus::Failed, ..task };
        let report = AllocReport {
            id: text(&alloc["ID"]).parse().expect("an ID"),
            node_id: node.id,
            client_status: status,
            task_states: [("main".to_owned(), task)].into(),
            deployment_status: healthy.map(|_| Health {
                healthy,
                timestamp: now,
                ..Health::default()
            }),
            ..AllocReport::default()
        };
        self.call(node.secret.to_string(), &UpdateAlloc { alloc: vec![report], evals: Vec::new() });
    }

    /// Sends heartbeats, and starts and stops allocations. `health` judges a job's version, or
    /// leaves it open. Returns whether there was anything to report.
    pub fn obey(&self, nodes: &[&Node], health: impl Fn(u64) -> Option<bool>) -> bool {
        nodes.iter().for_each(|node| self.set_status(node, "ready"));
        let mut reported = false;
        for alloc in self.allocs() {
            let Some(node) = nodes.iter().find(|node| alloc["NodeName"] == node.name) else {
                continue;
            };
            let is_judged = alloc["DeploymentStatus"]["Healthy"].is_boolean();
            let verdict = (alloc["JobVersion"].as_u64().and_then(&health))
                .filter(|_| alloc["JobType"] == "service" || alloc["JobType"] == "system");
            let verdict = verdict.filter(|_| !is_judged);
            match (&*text(&alloc["DesiredStatus"]), &*text(&alloc["ClientStatus"])) {
                (_, "complete" | "failed" | "lost") => continue,
                ("run", "running") if verdict.is_none() => continue,
                ("run", _) => self.report(node, &alloc, ClientStatus::Running, verdict),
                _ => self.report(node, &alloc, ClientStatus::Complete, None),
            }
            reported = true;
        }
        reported
    }
}
