//! Many seeds, each in a process of its own.

use std::ops::Range;
use std::process::Command;
use std::thread;

use parking_lot::Mutex;

/// Each prints its own outcome. Gives those that failed.
pub fn sweep(seeds: Range<u32>, storm: u64, jobs: usize) -> Vec<u32> {
    let program = std::env::current_exe().expect("this program's path");
    let (seeds, failed) = (Mutex::new(seeds), Mutex::new(Vec::new()));
    let next = || seeds.lock().next();
    thread::scope(|scope| {
        for _ in 0..jobs {
            scope.spawn(|| {
                while let Some(seed) = next() {
                    let arguments = [seed.to_string(), format!("--storm={storm}")];
                    let status = Command::new(&program).args(arguments).status();
                    if !status.expect("this program starts").success() {
                        failed.lock().push(seed);
                    }
                }
            });
        }
    });
    failed.into_inner()
}
