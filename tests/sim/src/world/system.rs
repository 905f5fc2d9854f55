//! Stands in for four functions of the C library, so that the server and all its libraries get
//! simulated time and seeded randomness without knowing it. RocksDB's own threads get the real ones.

#![expect(unsafe_code, reason = "a function of the C library can only be replaced by its symbol")]

use std::cell::Cell;
use std::mem::MaybeUninit;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use drover_model::{Span, Timestamp};
use nix::libc::{self, c_int, c_uint, c_void, clockid_t, off_t, timespec};
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

/// What the wall clocks show as a run begins, in Unix seconds.
const START: i64 = 1_800_000_000;

static DRAWS: AtomicU64 = AtomicU64::new(0);

thread_local! {
    static IS_SEEDED: Cell<bool> = const { Cell::new(false) };
    /// The time since the run began, and how wrong the wall clock is.
    static CLOCK: Cell<Option<(Duration, Span)>> = const { Cell::new(None) };
}

/// Call it on a thread that has yet to draw a random number.
pub fn simulate_this_thread(seed: u32) {
    DRAWS.store(u64::from(seed) << 32, Relaxed);
    seed_this_thread();
    set_clock(Duration::ZERO, Span::ZERO);
}

/// Seeded threads share one sequence, so only one of them may run at a time.
pub(super) fn seed_this_thread() {
    IS_SEEDED.set(true);
}

pub fn set_clock(now: Duration, error: Span) {
    CLOCK.set(Some((now, error)));
}

/// The time since the run began.
pub fn now() -> Duration {
    CLOCK.get().map_or(Duration::ZERO, |(now, _)| now)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn clock_gettime(clock: clockid_t, time: *mut timespec) -> c_int {
    let Span(nanos) = match (CLOCK.get(), clock) {
        (Some((now, _)), libc::CLOCK_MONOTONIC) => now.into(),
        (Some((now, error)), libc::CLOCK_REALTIME) => {
            Span((Timestamp::from_unix_secs(START) + now.into() + error).0)
        }
        // SAFETY: the caller's arguments, passed on as they are.
        _ => return unsafe { libc::syscall(libc::SYS_clock_gettime, clock, time) } as c_int,
    };
    // SAFETY: the caller gives a place for the answer.
    unsafe {
        time.write(timespec { tv_sec: nanos / 1_000_000_000, tv_nsec: nanos % 1_000_000_000 })
    };
    0
}

#[unsafe(no_mangle)]
unsafe extern "C" fn getrandom(buffer: *mut c_void, length: usize, flags: c_uint) -> isize {
    if length == 0 || !IS_SEEDED.get() {
        // SAFETY: the caller's arguments, passed on as they are.
        return unsafe { libc::syscall(libc::SYS_getrandom, buffer, length, flags) } as isize;
    }
    let mut drawn = vec![0; length];
    SmallRng::seed_from_u64(DRAWS.fetch_add(1, Relaxed)).fill_bytes(&mut drawn);
    // SAFETY: the caller gives room for `length` bytes.
    unsafe { buffer.cast::<u8>().copy_from_nonoverlapping(drawn.as_ptr(), length) };
    length as isize
}

#[unsafe(no_mangle)]
extern "C" fn fdatasync(file: c_int) -> c_int {
    let mut status = MaybeUninit::uninit();
    // SAFETY: `fstat` fills `status` in, or else fails.
    let status = unsafe {
        if libc::fstat(file, status.as_mut_ptr()) != 0 {
            return -1;
        }
        status.assume_init()
    };
    super::disk::note_synced(status.st_ino, status.st_size as u64);
    0
}

/// RocksDB reserves megabytes for each log, which a file system in memory would fill with zeros.
#[unsafe(no_mangle)]
extern "C" fn fallocate(_: c_int, _: c_int, _: off_t, _: off_t) -> c_int {
    0
}
