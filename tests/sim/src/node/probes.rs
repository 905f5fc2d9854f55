//! The checks of the tasks' services: what they truly say, and how a node answers when it is asked.

use std::collections::BTreeMap;

use drover_model::AllocId;
use drover_rpc::methods::client::{CheckResult, CheckStatus, Checks};
use parking_lot::Mutex;

pub struct Probe {
    pub result: CheckResult,
    pub has_passed: bool,
}

/// Each allocation's one check, from when it first runs. A process makes one run.
pub static PROBES: Mutex<BTreeMap<AllocId, Probe>> = Mutex::new(BTreeMap::new());

pub fn record(alloc: AllocId, result: CheckResult) {
    let mut probes = PROBES.lock();
    let has_passed =
        result.status == CheckStatus::Success || probes.get(&alloc).is_some_and(|it| it.has_passed);
    probes.insert(alloc, Probe { result, has_passed });
}

pub fn answer(alloc: AllocId) -> Checks {
    let result = PROBES.lock().get(&alloc).map(|it| (alloc.to_string(), it.result.clone()));
    Checks { results: result.into_iter().collect() }
}
