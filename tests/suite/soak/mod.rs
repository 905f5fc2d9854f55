//! `make soak`: real servers and stock clients under one fault after another, while callers race
//! for variables. The seed gives the faults, their victims and their lengths.

mod faults;
mod history;
mod load;
mod report;
mod site;

use std::panic::{self, AssertUnwindSafe};
use std::thread::{self, sleep};
use std::time::Duration;

use drover_model::Timestamp;
use drover_tests::{eventually, isolated, until};
use rand::prelude::*;

use self::faults::{FAULTS, Fault};
use self::history::{Act, Call, Outcome};
use self::load::{Load, VARIABLES};
use self::report::Waits;
use self::site::{CLIENTS, SERVERS, Site};

/// Each server has a caller that soon tries again, so that a frozen one wakes to fresh calls, and
/// one that waits to hear what became of its write.
const TIMEOUTS: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(10)];
/// In milliseconds. The short ones end in the middle of an election. In the longest, a server is
/// removed from Raft, and a stock client gives up a connection.
const LENGTHS: [u64; 10] = [500, 1_500, 2_000, 2_500, 4_000, 4_000, 7_000, 12_000, 20_000, 45_000];
/// A fault that outlasts this is held until a write gets through.
const ELECTION: Duration = Duration::from_secs(3);
const LONGEST_CALM: Duration = Duration::from_secs(4);

#[test]
#[ignore = "takes 30 minutes: `make soak`"]
fn variables_stay_linearizable_and_tasks_survive() {
    isolated(|isolation| {
        let seed = setting("SOAK_SEED").unwrap_or_else(rand::random);
        let length = Duration::from_mins(setting("SOAK_MINUTES").unwrap_or(30));
        let (site, load) = (Site::start(isolation), &Load::new());
        println!("seed {seed}, from {}", Timestamp::now());
        let mut soak =
            Soak { site, load, rng: StdRng::seed_from_u64(seed), waits: Waits::default() };

        let outcome = thread::scope(|scope| {
            for (server, timeout) in (0..SERVERS).flat_map(|n| TIMEOUTS.map(|t| (n, t))) {
                let api = soak.site.cluster[server].api().with_timeout(timeout);
                let rng = StdRng::from_rng(&mut soak.rng);
                scope.spawn(move || load.call(server, api, rng));
            }
            let outcome = panic::catch_unwind(AssertUnwindSafe(|| soak.run(length)));
            load.stop();
            outcome
        });
        let outcome =
            outcome.and_then(|()| panic::catch_unwind(AssertUnwindSafe(|| soak.finish())));
        report::keep_evidence(&soak.site, &load.record());
        outcome.unwrap_or_else(|failure| panic::resume_unwind(failure));
    });
}

fn setting(name: &str) -> Option<u64> {
    let text = std::env::var(name).ok().filter(|text| !text.is_empty())?;
    Some(text.parse().unwrap_or_else(|_| panic!("{name} is {text:?}, and must be a number")))
}

struct Soak<'a> {
    site: Site<'a>,
    load: &'a Load,
    rng: StdRng,
    waits: Waits,
}

impl Soak<'_> {
    fn run(&mut self, length: Duration) {
        let mut deck = Vec::new();
        while self.load.now() < length {
            if deck.is_empty() {
                deck.extend(FAULTS);
                deck.shuffle(&mut self.rng);
            }
            sleep(LONGEST_CALM.mul_f64(self.rng.random()));
            self.round(&deck.pop().unwrap());
            self.site.assert_all_run();
            self.check_history();
        }
    }

    fn round(&mut self, fault: &Fault) {
        let api = self.site.cluster[0].api();
        // A server that was removed votes again only after a calm. Without one, few rounds have five.
        if self.rng.random() {
            api.await_voters(SERVERS);
        }
        let peers = eventually("Raft's members", || api.raft_peers());
        let voters = peers.values().filter(|peer| peer.voter).count();
        let (leader, mut order) = (self.site.cluster.leader(), std::array::from_fn(|n| n));
        order.shuffle(&mut self.rng);
        if self.rng.random_ratio(2, 3) {
            order.sort_by_key(|server| *server != leader);
        }
        let length = Duration::from_millis(*LENGTHS.choose(&mut self.rng).unwrap());
        let (load, name) = (self.load, fault.name);
        println!(
            "{:6.1?}: {name} of {order:?} for {length:?}; {leader} leads {voters} voters",
            load.now()
        );

        self.site.inflict(fault, order, self.rng.random_range(0..CLIENTS));
        let struck = load.now();
        // Those that an earlier fault had removed may not vote again yet.
        if fault.leaves_quorum && voters == SERVERS && length > ELECTION {
            let won = |call: &Call| matches!(call.act, Act::Write { outcome: Outcome::Won(_), .. });
            until("the quorum to take a write", || load.has_since(struck, won));
            self.waits.for_a_write.push(load.now() - struck);
        }
        sleep((struck + length).saturating_sub(load.now()));

        self.site.heal();
        let healed = load.now();
        for server in 0..SERVERS {
            let answered = |call: &Call| call.server == server && call.seen().is_some();
            until(&format!("s{server} to answer again"), || load.has_since(healed, answered));
        }
        self.waits.for_every_server.push(load.now() - healed);
    }

    /// Gives the number of writes that took effect.
    fn check_history(&self) -> usize {
        let record = self.load.record().clone();
        assert_eq!(record.surprises, [""; 0]);
        let check = |(variable, calls): (usize, &Vec<Call>)| {
            history::check(calls).unwrap_or_else(|found| panic!("variable {variable}: {found:#?}"))
        };
        record.histories.iter().enumerate().map(check).sum()
    }

    /// With the load stopped, every server comes to hold the last version in its own state.
    fn finish(&mut self) {
        let servers = &self.site.cluster.servers;
        servers[0].api().await_voters(SERVERS);
        for variable in 0..VARIABLES {
            for (n, server) in servers.iter().enumerate() {
                until(&format!("s{n} to hold the last version of variable {variable}"), || {
                    let own = server.api().get(&format!("{}?stale", load::path(variable)));
                    self.load.read(n, server.api(), variable) == Some(load::version(&own))
                });
            }
        }
        self.site.assert_work_goes_on();
        let (effects, waits) = (self.check_history(), std::mem::take(&mut self.waits));
        report::print(&self.site, &self.load.record(), effects, waits);
    }
}
