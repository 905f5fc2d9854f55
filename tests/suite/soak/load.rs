//! Callers that read a few variables and race to change them, and the record of what they saw.

use std::io::ErrorKind;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Mutex, MutexGuard};
use std::thread::sleep;
use std::time::{Duration, Instant};

use drover_tests::{Api, Response};
use rand::prelude::*;
use serde_json::{Value, json};

use super::history::{ABSENT, Act, Call, Outcome, Version};

pub const VARIABLES: usize = 4;
const LONGEST_PAUSE: Duration = Duration::from_millis(600);

pub struct Load {
    start: Instant,
    is_over: AtomicBool,
    last_value: AtomicU64,
    record: Mutex<Record>,
}

#[derive(Clone, Default)]
pub struct Record {
    /// By variable.
    pub histories: [Vec<Call>; VARIABLES],
    /// Answers that no fault excuses.
    pub surprises: Vec<String>,
}

impl Load {
    pub fn new() -> Self {
        Self {
            start: Instant::now(),
            is_over: AtomicBool::new(false),
            last_value: AtomicU64::new(ABSENT.value),
            record: Mutex::default(),
        }
    }

    pub fn now(&self) -> Duration {
        self.start.elapsed()
    }

    pub fn record(&self) -> MutexGuard<'_, Record> {
        self.record.lock().unwrap()
    }

    pub fn stop(&self) {
        self.is_over.store(true, Ordering::Relaxed);
    }

    /// Whether a call that is as wanted has begun after `since`.
    pub fn has_since(&self, since: Duration, wanted: impl Fn(&Call) -> bool) -> bool {
        // Calls are in nearly the order of their beginnings.
        let is_near = |call: &&Call| call.began + Duration::from_secs(20) > since;
        let record = self.record();
        let mut recent = record.histories.iter().flat_map(|h| h.iter().rev().take_while(is_near));
        recent.any(|call| call.began > since && wanted(call))
    }

    /// Calls one server until told to stop.
    pub fn call(&self, server: usize, api: Api, mut rng: StdRng) {
        while !self.is_over.load(Ordering::Relaxed) {
            let variable = rng.random_range(0..VARIABLES);
            let latest = self.record().histories[variable].iter().rev().find_map(Call::seen);
            // Others may get in first.
            sleep(LONGEST_PAUSE.mul_f64(rng.random()));
            if rng.random() {
                self.read(server, api, variable);
            } else {
                self.write(server, api, variable, latest.unwrap_or(ABSENT).index);
            }
        }
    }

    pub fn read(&self, server: usize, api: Api, variable: usize) -> Option<Version> {
        let began = self.now();
        let response = api.request("GET", &path(variable), "").ok()?;
        let ended = self.now();
        let seen = match response.status {
            200 => version(&response),
            404 => ABSENT,
            _ => {
                self.note_failure(&response);
                return None;
            }
        };
        self.record().histories[variable].push(Call { server, began, ended, act: Act::Read(seen) });
        Some(seen)
    }

    fn write(&self, server: usize, api: Api, variable: usize, expected: u64) {
        let value = self.last_value.fetch_add(1, Ordering::Relaxed) + 1;
        let act = |outcome| Act::Write { expected, value, outcome };
        // It is on record before anybody can see it, so the record can be checked at any time.
        let open =
            Call { server, began: self.now(), ended: Duration::MAX, act: act(Outcome::Unknown) };
        let place = {
            let history = &mut self.record().histories[variable];
            history.push(open);
            history.len() - 1
        };

        let body = json!({"Items": {"value": value.to_string()}}).to_string();
        let answer = api.request("PUT", &format!("{}?cas={expected}", path(variable)), &body);
        let outcome = match answer {
            Ok(response) if response.status == 200 => Outcome::Won(version(&response).index),
            Ok(response) if response.status == 409 => Outcome::Lost(version(&response)),
            // With any reason after it, the write may stand.
            Ok(response) if response.text.trim() == "No cluster leader" => Outcome::Refused,
            Ok(response) => return self.note_failure(&response),
            Err(ureq::Error::Io(e)) if e.kind() == ErrorKind::ConnectionRefused => Outcome::Refused,
            Err(_) => return,
        };
        let ended = self.now();
        self.record().histories[variable][place] = Call { ended, act: act(outcome), ..open };
    }

    fn note_failure(&self, Response { status, text, .. }: &Response) {
        if *status != 503 {
            self.record().surprises.push(format!("at {:.1?}: {status} {text}", self.now()));
        }
    }
}

pub fn path(variable: usize) -> String {
    format!("/v1/var/soak/{variable}")
}

pub fn version(response: &Response) -> Version {
    let body: Value = response.text.parse().unwrap_or_else(|_| panic!("{response:?}"));
    let value = body["Items"]["value"].as_str().map_or(ABSENT.value, |v| v.parse().unwrap());
    Version { index: body["ModifyIndex"].as_u64().unwrap(), value }
}
