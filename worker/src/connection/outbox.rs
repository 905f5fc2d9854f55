//! Reports that wait for a server.

use std::collections::BTreeMap;

use drover_model::{AllocId, AllocReport};
use drover_rpc::Options;
use drover_rpc::methods::node::UpdateAlloc;
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::retry::Backoff;
use super::servers::{CALL_TIMEOUT, Servers};

const MAX_BATCH: usize = 128;

/// Holds only the latest report on each allocation, which bounds it however long an outage lasts.
#[derive(Default)]
pub struct Outbox {
    unsent: Mutex<BTreeMap<AllocId, AllocReport>>,
    filled: Notify,
}

impl Outbox {
    pub fn put(&self, report: AllocReport) {
        self.unsent.lock().insert(report.id, report);
        self.filled.notify_one();
    }

    pub fn forget(&self, id: AllocId) {
        self.unsent.lock().remove(&id);
    }

    fn batch(&self) -> Vec<AllocReport> {
        self.unsent.lock().values().take(MAX_BATCH).cloned().collect()
    }

    /// A report that was replaced while its batch was under way stays.
    fn delivered(&self, batch: &[AllocReport]) {
        let mut unsent = self.unsent.lock();
        for report in batch {
            if unsent.get(&report.id) == Some(report) {
                unsent.remove(&report.id);
            }
        }
    }

    /// Sends the reports in batches, for ever.
    pub async fn run(&self, servers: &Servers, options: &Options) {
        let mut backoff = Backoff::default();
        loop {
            let args = UpdateAlloc { alloc: self.batch(), ..UpdateAlloc::default() };
            if args.alloc.is_empty() {
                self.filled.notified().await;
                continue;
            }
            match servers.call(options, &args, 2 * CALL_TIMEOUT).await {
                Ok(_) => {
                    backoff.reset();
                    self.delivered(&args.alloc);
                }
                Err(error) => backoff.pause("report on allocations", &error).await,
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use drover_model::ClientStatus::{Complete, Pending, Running};

    use super::*;

    #[test]
    fn the_latest_report_stays_until_it_is_delivered() {
        let (outbox, id) = (Outbox::default(), AllocId::random());
        let report = |client_status| AllocReport { id, client_status, ..AllocReport::default() };
        outbox.put(report(Pending));
        outbox.put(report(Running));
        let batch = outbox.batch();
        assert_eq!(batch, [report(Running)]);
        outbox.put(report(Complete));
        outbox.delivered(&batch);
        assert_eq!(outbox.batch(), [report(Complete)]);
        outbox.delivered(&outbox.batch());
        assert_eq!(outbox.batch(), []);
    }
}
