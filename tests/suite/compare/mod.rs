//! Plays each scenario against a real Nomad server and a Drover server, step by step, and compares
//! what they store and decide. Run it with `make compare`.
//!
//! The nodes are simulated, and speak real RPC to both. A difference fails its scenario, unless the
//! scenario names the line of `docs/compatibility.md` that explains it.

mod connect;
mod duel;
mod facts;
mod filters;
mod job_files;
mod side;

/// Declares scenarios. Each gets a fresh pair of servers, with the heartbeat TTL that it names.
macro_rules! scenarios {
    ($(fn $name:ident($duel:ident $(, ttl = $ttl:literal)?) $body:block)*) => {$(
        #[test]
        #[ignore = "run by `make compare`"]
        fn $name() {
            let mut $duel = Duel::start([$($ttl,)? "1h"][0]);
            $body
            $duel.finish();
        }
    )*};
}

mod change;
mod children;
mod events;
mod placement;

use drover_tests::Job;
use serde_json::{Value, json};

use self::duel::Duel;

fn constraint(left: &str, operator: &str, right: &str) -> Value {
    json!([{"LTarget": left, "Operand": operator, "RTarget": right}])
}
