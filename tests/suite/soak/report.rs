//! The figures of a run, and the files that explain a failure.

use std::fs;
use std::time::Duration;

use drover_tests::repository;

use super::history::{Act, Call, Outcome};
use super::load::Record;
use super::site::Site;

const EVIDENCE: &str = "target/soak";

#[derive(Default)]
pub struct Waits {
    /// From a fault that leaves a quorum to the next acknowledged write.
    pub for_a_write: Vec<Duration>,
    /// From the end of a fault until every server has answered.
    pub for_every_server: Vec<Duration>,
}

pub fn print(site: &Site, record: &Record, effects: usize, waits: Waits) {
    let count = |is_it: fn(&Act) -> bool| {
        record.histories.iter().flatten().filter(|call| is_it(&call.act)).count()
    };
    let won = count(|act| matches!(act, Act::Write { outcome: Outcome::Won(_), .. }));
    let lost = count(|act| matches!(act, Act::Write { outcome: Outcome::Lost(_), .. }));
    let refused = count(|act| matches!(act, Act::Write { outcome: Outcome::Refused, .. }));
    let unknown = count(|act| matches!(act, Act::Write { outcome: Outcome::Unknown, .. }));
    println!("reads: {}", count(|act| matches!(act, Act::Read(_))));
    println!("writes: {won} won, {lost} lost, {refused} refused, {unknown} of unknown outcome");
    println!("writes of unknown outcome that took effect: {}", effects - won);

    let logs = String::from_iter(site.cluster.servers.iter().map(|server| server.log()));
    for line in ["receiving a snapshot", "removing server", "promoting server"] {
        println!("{line}: {} times", logs.matches(line).count());
    }
    let Waits { for_a_write, for_every_server } = waits;
    for (what, mut waits) in [("a write", for_a_write), ("every server", for_every_server)] {
        waits.sort();
        if let Some(longest) = waits.last() {
            let (count, median) = (waits.len(), waits[waits.len() / 2]);
            println!("{count} waits for {what}: median {median:.1?}, longest {longest:.1?}");
        }
    }
}

/// Replaces those of the last run.
pub fn keep_evidence(site: &Site, record: &Record) {
    let folder = repository(EVIDENCE);
    fs::create_dir_all(&folder).unwrap();
    for agent in site.agents() {
        fs::write(folder.join(format!("{}.log", agent.name())), agent.log()).unwrap();
    }
    for (variable, history) in record.histories.iter().enumerate() {
        let lines = String::from_iter(history.iter().map(|call: &Call| format!("{call:?}\n")));
        fs::write(folder.join(format!("variable-{variable}.txt")), lines).unwrap();
    }
    println!("the logs and the histories are in {EVIDENCE}");
}
