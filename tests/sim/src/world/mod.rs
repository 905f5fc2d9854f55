//! What stands in for the machines: time, chance, threads, the network and disks.

pub mod disk;
mod network;
mod system;
mod tcp;
mod thread;

use std::time::Duration;

pub use self::network::{Arrival, Harm, Impairment, Network};
pub use self::system::{now, set_clock, simulate_this_thread};
pub use self::thread::Thread;

/// Each thread runs this far in its turn, and the network delivers between turns.
pub const TICK: Duration = Duration::from_millis(10);
