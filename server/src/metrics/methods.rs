//! A timer for each RPC method.

use std::time::Instant;

use drover_meters::{Counter, Timer};
use drover_rpc::Error;

use super::{Series, Value};
use crate::{relay, resources};

pub struct Calls {
    /// The endpoints in the order of their slots, and then the methods that nodes answer.
    methods: Vec<Timed>,
    requests: Counter,
    failures: Counter,
}

struct Timed {
    method: &'static str,
    metric: String,
    timer: Timer,
}

impl Default for Calls {
    fn default() -> Self {
        let names = resources::endpoint_names().chain(relay::methods::plain_names());
        let timed = |method| Timed { method, metric: metric_for(method), timer: Timer::default() };
        let methods = names.map(timed).collect();
        Self { methods, requests: Counter::default(), failures: Counter::default() }
    }
}

impl Calls {
    /// Notes that this server has answered the endpoint in that slot.
    pub fn answered(&self, slot: usize, start: Instant) {
        self.methods[slot].timer.since(start);
    }

    /// The same for a method that went on to a node.
    pub fn relayed(&self, method: &str, start: Instant) {
        if let Some(timed) = self.methods.iter().rfind(|timed| timed.method == method) {
            timed.timer.since(start);
        }
    }

    /// Counts a call, whichever server answered it.
    pub fn count<T>(&self, reply: &Result<T, Error>) {
        self.requests.add(1);
        if reply.as_ref().is_err_and(|error| matches!(error.kind.status(), 500 | 503)) {
            self.failures.add(1);
        }
    }

    /// A method shows once it has been called.
    pub(super) fn series(&self) -> impl Iterator<Item = Series<'_>> {
        let called = self.methods.iter().filter(|timed| timed.timer.count() > 0);
        let help = "Milliseconds to answer the method, any blocking included";
        called.map(move |timed| Series::new(&timed.metric, help, Value::Timer(&timed.timer))).chain(
            [
                Series::new(
                    "nomad.nomad.rpc.request",
                    "Calls taken",
                    Value::Counter(&self.requests),
                ),
                Series::new(
                    "drover.rpc.failures",
                    "Calls that failed through no fault of the caller",
                    Value::Counter(&self.failures),
                ),
            ],
        )
    }
}

/// Nomad's name: the method's own in snake case, but with `client` for `Node`.
fn metric_for(method: &str) -> String {
    let method = method.strip_prefix("Node.").map_or(method.to_owned(), |m| format!("Client.{m}"));
    let mut name = "nomad.nomad.".to_owned();
    let mut follows_small = false;
    for letter in method.chars() {
        if follows_small && letter.is_ascii_uppercase() {
            name.push('_');
        }
        follows_small = letter.is_ascii_lowercase();
        name.push(letter.to_ascii_lowercase());
    }
    name
}
