//! The servers under test, with default settings and their data on disk.

use std::time::{Duration, Instant};

use drover_tests::{Agent, Cluster, Job, PATIENCE};

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Contender {
    Nomad,
    Drover,
}

impl Contender {
    /// Returns once the servers all vote, and take writes.
    pub fn start(self, size: usize) -> Cluster {
        let cluster = Cluster::launch(size, |config| match self {
            Self::Nomad => config.stock().expect(size),
            Self::Drover => config.expect(size),
        });
        cluster.leader();
        cluster[0].api().await_voters(size);
        next_write(&[&cluster[0]]);
        cluster
    }
}

/// Tries a write on each server in turn until one is acknowledged.
pub fn next_write(servers: &[&Agent]) {
    // A call that is held for want of a leader must not hide the moment at which there is one.
    const ATTEMPT: Duration = Duration::from_millis(250);
    let (start, job) = (Instant::now(), Job::idle("probe").request().to_string());
    for server in servers.iter().cycle() {
        let written = server.api().with_timeout(ATTEMPT).request("PUT", "/v1/jobs", &job);
        if written.is_ok_and(|response| response.status == 200) {
            return;
        }
        assert!(start.elapsed() < PATIENCE, "no server takes a write");
        std::thread::sleep(Duration::from_millis(5));
    }
}
