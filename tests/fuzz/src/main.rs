//! One fuzzer for all of Drover's parsers. `DROVER_FUZZ` names the target; without it, it lists them.
//!
//! A target takes any bytes. It fails by a panic, a hang or a gigabyte of memory, or by breaking a
//! rule that it asserts.

#![cfg_attr(feature = "libfuzzer", no_main)]
#![cfg_attr(not(feature = "libfuzzer"), allow(dead_code))]

mod dns;
mod gossip;
mod languages;
mod rpc;
mod seeds;
mod snapshots;

use std::path::Path;
use std::sync::LazyLock;
use std::{env, fs, process};

struct Target {
    name: &'static str,
    run: fn(&[u8]),
    /// Valid inputs to start from.
    seeds: fn() -> Vec<Vec<u8>>,
}

static TARGETS: [Target; 14] = [
    Target { name: "msgpack", run: rpc::value, seeds: rpc::value_seeds },
    Target { name: "methods", run: rpc::method, seeds: rpc::method_seeds },
    Target { name: "framing", run: rpc::connection, seeds: rpc::connection_seeds },
    Target { name: "gossip", run: gossip::conversation, seeds: gossip::seeds },
    Target { name: "dns", run: dns::query, seeds: dns::seeds },
    Target { name: "job", run: languages::job, seeds: languages::job_seeds },
    Target { name: "job-json", run: languages::job_json, seeds: languages::job_json_seeds },
    Target { name: "fmt", run: languages::layout, seeds: languages::job_seeds },
    Target { name: "config", run: languages::config, seeds: languages::config_seeds },
    Target { name: "policy", run: languages::policy, seeds: languages::policy_seeds },
    Target { name: "filter", run: languages::filter, seeds: languages::filter_seeds },
    Target { name: "template", run: languages::template, seeds: languages::template_seeds },
    Target { name: "snapshot", run: snapshots::own, seeds: snapshots::own_seeds },
    Target { name: "import", run: snapshots::nomads, seeds: snapshots::nomads_seeds },
];

static CHOSEN: LazyLock<&Target> = LazyLock::new(|| {
    let Ok(name) = env::var("DROVER_FUZZ") else {
        TARGETS.iter().for_each(|target| println!("{}", target.name));
        process::exit(0);
    };
    TARGETS.iter().find(|target| target.name == name).expect("DROVER_FUZZ names a target")
});

/// Puts the seeds into the folder that `DROVER_FUZZ_SEEDS` names, before libFuzzer reads it.
fn sow() {
    let target = *CHOSEN;
    let Some(folder) = env::var_os("DROVER_FUZZ_SEEDS") else { return };
    for (number, seed) in (target.seeds)().iter().enumerate() {
        fs::write(Path::new(&folder).join(format!("seed-{number}")), seed).expect("a folder");
    }
}

#[cfg(feature = "libfuzzer")]
libfuzzer_sys::fuzz_target!(init: sow(), |bytes: &[u8]| (CHOSEN.run)(bytes));

#[cfg(not(feature = "libfuzzer"))]
fn main() -> process::ExitCode {
    eprintln!("this build has no fuzzer in it; run `make fuzz`");
    process::ExitCode::FAILURE
}
