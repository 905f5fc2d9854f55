//! An HTTP client that keeps its connection, as tools do.

use std::io::{BufRead, BufReader};

use drover_tests::Agent;
use serde_json::Value;
use ureq::http::Request;

pub struct Caller {
    agent: ureq::Agent,
    url: String,
}

impl Caller {
    pub fn of(server: &Agent) -> Self {
        let agent = ureq::Agent::config_builder().proxy(None).build().new_agent();
        Self { agent, url: server.api().url() + "/v1/" }
    }

    /// A null `body` is none.
    pub fn call(&self, method: &str, path: &str, body: &Value) -> Vec<u8> {
        let answer = self.send(method, path, body).into_with_config().limit(u64::MAX).read_to_vec();
        answer.expect("a whole answer")
    }

    pub fn lines(&self, path: &str) -> impl Iterator<Item = String> + Send + use<> {
        BufReader::new(self.send("GET", path, &Value::Null).into_reader())
            .lines()
            .map_while(Result::ok)
    }

    fn send(&self, method: &str, path: &str, body: &Value) -> ureq::Body {
        let head = Request::builder().method(method).uri(format!("{}{path}", self.url));
        let answer = match body {
            Value::Null => self.agent.run(head.body(()).expect("a request")),
            _ => self.agent.run(head.body(body.to_string()).expect("a request")),
        };
        answer.unwrap_or_else(|error| panic!("{method} {path}: {error}")).into_body()
    }
}
