//! What tests of a node's life ask of the API and of a [`SimNode`].

use std::fmt::Display;
use std::thread;
use std::time::Duration;

use drover_model::{AllocId, AllocReport, ClientStatus, Health, ServiceRegistration};
use drover_rpc::methods::node::UpdateAlloc;
use serde_json::{Value, json};

use crate::{Api, NodeRequests, SimNode, items, text, throughout, until};

impl Api {
    #[track_caller]
    pub fn node(&self, id: impl Display) -> Value {
        self.get(&format!("/v1/node/{id}")).json()
    }

    /// The messages of a node's events, oldest first.
    #[track_caller]
    pub fn node_events(&self, id: impl Display) -> Vec<String> {
        items(self.node(id)["Events"].take()).iter().map(|event| text(&event["Message"])).collect()
    }

    #[track_caller]
    pub fn alloc(&self, id: impl Display) -> Value {
        self.get(&format!("/v1/allocation/{id}")).json()
    }

    /// One text field of each element of a list.
    #[track_caller]
    pub fn column(&self, path: &str, field: &str) -> Vec<String> {
        items(self.get(path).json()).iter().map(|item| text(&item[field])).collect()
    }

    /// Stops or resumes all scheduling.
    #[track_caller]
    pub fn pause_broker(&self, paused: bool) {
        let config = json!({"PauseEvalBroker": paused});
        assert_eq!(
            self.put("/v1/operator/scheduler/configuration", &config).json()["Updated"],
            true
        );
    }

    /// Waits until the scheduler has seen every evaluation.
    #[track_caller]
    pub fn await_scheduled(&self) {
        until("no evaluation to be pending", || {
            !self.column("/v1/evaluations?namespace=*", "Status").contains(&"pending".to_owned())
        });
    }
}

impl SimNode {
    /// Falls silent, and is down without the wait for its TTL.
    #[track_caller]
    pub fn go_down(&mut self, api: Api) {
        self.fall_silent();
        // A heartbeat that is still on its way brings the node back.
        until("the node to stay down", || {
            self.call(&self.node.heartbeat("down")).unwrap();
            api.node(self.id())["Status"] == "down"
        });
    }

    /// Reports an allocation as running and healthy.
    #[track_caller]
    pub fn report_healthy(&self, id: AllocId) {
        let report = AllocReport {
            id,
            node_id: self.id(),
            client_status: ClientStatus::Running,
            deployment_status: Some(Health { healthy: Some(true), ..Health::default() }),
            ..AllocReport::default()
        };
        self.call(&UpdateAlloc { alloc: vec![report], evals: Vec::new() }).expect("a report");
    }

    pub fn service(&self, alloc: AllocId, name: &str, port: i32) -> ServiceRegistration {
        self.node.service(alloc, name, port)
    }
}

/// Shows that `read` blocks until `change`, and gives what it then reads.
#[track_caller]
pub fn woken<T: Send, U>(read: impl FnOnce() -> T + Send, change: impl FnOnce() -> U) -> T {
    thread::scope(|scope| {
        let reader = scope.spawn(read);
        throughout(Duration::from_millis(300), || {
            assert!(!reader.is_finished(), "it did not block")
        });
        change();
        reader.join().expect("an answer")
    })
}
