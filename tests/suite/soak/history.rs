//! What callers saw of one variable, and whether that is linearizable.
//!
//! The general problem takes a search. Here each write has a value of its own, and expects an index
//! that was seen, so the writes that took effect can have only one order. It remains to check that
//! this order agrees with the clock. That is exact, and takes one sort.

use std::collections::HashMap;
use std::time::Duration;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Version {
    pub index: u64,
    pub value: u64,
}

/// The variable before its first write.
pub const ABSENT: Version = Version { index: 0, value: 0 };

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Call {
    pub server: usize,
    pub began: Duration,
    /// [`Duration::MAX`] for a write that may yet take effect.
    pub ended: Duration,
    pub act: Act,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Act {
    Read(Version),
    /// Sets `value` if the variable is at the index `expected`.
    Write {
        expected: u64,
        value: u64,
        outcome: Outcome,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Outcome {
    /// It was acknowledged, with this index.
    Won(u64),
    /// It found this instead.
    Lost(Version),
    /// The answer said that nothing was done.
    Refused,
    Unknown,
}

#[derive(Debug, PartialEq)]
pub enum Violation {
    /// It saw a value that nobody wrote, or whose write was turned down.
    Phantom(Call),
    /// It saw a value at a second index.
    AppliedTwice(Call),
    /// It took effect, though the variable was not at the index that it expected.
    WrongWin { write: Call, found: Version },
    /// It lost to the very index that it expected.
    WrongLoss(Call),
    /// The later call began after the earlier one ended, and yet found the variable older.
    WentBack { earlier: Call, later: Call },
}

impl Call {
    /// The version that the answer showed.
    pub fn seen(&self) -> Option<Version> {
        match self.act {
            Act::Read(seen) | Act::Write { outcome: Outcome::Lost(seen), .. } => Some(seen),
            Act::Write { value, outcome: Outcome::Won(index), .. } => {
                Some(Version { index, value })
            }
            Act::Write { .. } => None,
        }
    }
}

/// A write that took effect.
struct Effect<'a> {
    write: &'a Call,
    expected: u64,
    made: Version,
}

/// Gives the number of writes that took effect.
pub fn check(calls: &[Call]) -> Result<usize, Box<Violation>> {
    let effects = effects(calls)?;
    let mut found = ABSENT;
    for &Effect { write, expected, made } in &effects {
        if expected != found.index || made.index <= found.index {
            return Err(Violation::WrongWin { write: *write, found }.into());
        }
        found = made;
    }

    // Each write comes before the calls that saw it, and those before the next write.
    let mut order = Vec::from_iter(effects.iter().map(|e| ((e.made.index, false), e.write)));
    for call in calls {
        match call.act {
            Act::Write { expected, outcome: Outcome::Lost(seen), .. } if seen.index == expected => {
                return Err(Violation::WrongLoss(*call).into());
            }
            Act::Read(seen) | Act::Write { outcome: Outcome::Lost(seen), .. } => {
                order.push(((seen.index, true), call));
            }
            Act::Write { .. } => {}
        }
    }
    order.sort_by_key(|(place, _)| *place);
    let mut last_begun: Option<&Call> = None;
    for peers in order.chunk_by(|a, b| a.0 == b.0) {
        let peers = || peers.iter().map(|(_, call)| *call);
        if let Some(later) = last_begun
            && let Some(earlier) = peers().find(|call| call.ended < later.began)
        {
            return Err(Violation::WentBack { earlier: *earlier, later: *later }.into());
        }
        last_begun = peers().chain(last_begun).max_by_key(|call| call.began);
    }
    Ok(effects.len())
}

/// The writes that anybody saw, by index. One of unknown outcome that nobody saw explains nothing.
fn effects(calls: &[Call]) -> Result<Vec<Effect<'_>>, Box<Violation>> {
    let possible = calls.iter().filter_map(|call| match call.act {
        Act::Write { expected, value, outcome: Outcome::Won(_) | Outcome::Unknown } => {
            Some((value, (call, expected)))
        }
        _ => None,
    });
    let (possible, mut effects) = (HashMap::<_, _>::from_iter(possible), HashMap::new());
    for call in calls {
        let Some(made) = call.seen().filter(|seen| *seen != ABSENT) else { continue };
        let &(write, expected) = possible.get(&made.value).ok_or(Violation::Phantom(*call))?;
        if effects.entry(made.value).or_insert(Effect { write, expected, made }).made != made {
            return Err(Violation::AppliedTwice(*call).into());
        }
    }
    let mut effects = Vec::from_iter(effects.into_values());
    effects.sort_by_key(|effect| (effect.made.index, effect.made.value));
    Ok(effects)
}

mod tests {
    use std::ops::Range;

    use rand::prelude::*;

    use super::Outcome::*;
    use super::*;

    /// In these histories, the write of a value gets ten times that as its index.
    fn version(value: u64) -> Version {
        Version { index: value * 10, value }
    }

    fn call(during: Range<u64>, act: Act) -> Call {
        let [began, ended] = [during.start, during.end].map(Duration::from_secs);
        let is_open = matches!(act, Act::Write { outcome: Unknown, .. });
        Call { server: 0, began, ended: if is_open { Duration::MAX } else { ended }, act }
    }

    fn read(during: Range<u64>, value: u64) -> Call {
        call(during, Act::Read(version(value)))
    }

    fn write(during: Range<u64>, from: u64, value: u64, outcome: Outcome) -> Call {
        call(during, Act::Write { expected: version(from).index, value, outcome })
    }

    fn violation(calls: &[Call]) -> Violation {
        *check(calls).unwrap_err()
    }

    #[test]
    fn overlapping_calls_and_late_writes_are_accepted() {
        let calls = [
            write(0..9, 0, 1, Won(10)),
            read(1..8, 1),
            read(2..3, 0),
            write(4..5, 0, 2, Lost(version(1))),
            write(10..11, 1, 3, Unknown),
            write(10..11, 1, 4, Unknown),
            write(10..11, 1, 5, Refused),
            read(20..21, 1),
            read(30..31, 3),
        ];
        assert_eq!(check(&calls), Ok(2));
    }

    #[test]
    fn a_stale_read_is_rejected() {
        let (earlier, later) = (write(2..3, 1, 2, Won(20)), read(4..5, 1));
        let calls = [write(0..1, 0, 1, Won(10)), earlier, later];
        assert_eq!(violation(&calls), Violation::WentBack { earlier, later });

        // Once a write of unknown outcome has been seen, it stands.
        let (earlier, later) = (read(2..3, 1), read(4..5, 0));
        let calls = [write(0..1, 0, 1, Unknown), earlier, later];
        assert_eq!(violation(&calls), Violation::WentBack { earlier, later });
    }

    #[test]
    fn a_lost_write_is_rejected() {
        let (earlier, later) = (write(0..1, 0, 1, Won(10)), read(2..3, 0));
        assert_eq!(violation(&[earlier, later]), Violation::WentBack { earlier, later });

        let write = write(2..3, 0, 2, Won(20));
        assert_eq!(violation(&[earlier, write]), Violation::WrongWin { write, found: version(1) });
    }

    #[test]
    fn a_double_win_is_rejected() {
        for outcome in [Won(20), Unknown] {
            let [first, write] = [write(0..5, 0, 1, Won(10)), write(0..5, 0, 2, outcome)];
            let calls = [first, write, read(6..7, 2)];
            assert_eq!(violation(&calls), Violation::WrongWin { write, found: version(1) });
        }
    }

    #[test]
    fn a_write_that_stands_against_its_answer_or_twice_is_rejected() {
        let seen = read(2..3, 1);
        assert_eq!(violation(&[write(0..1, 0, 1, Refused), seen]), Violation::Phantom(seen));
        assert_eq!(violation(&[write(0..1, 0, 1, Won(5)), seen]), Violation::AppliedTwice(seen));
    }

    #[test]
    fn the_verdict_is_that_of_trying_every_order() {
        let (mut rng, mut accepted) = (StdRng::seed_from_u64(0), 0);
        for _ in 0..20_000 {
            let mut calls: Vec<Call> = Vec::new();
            for value in 1..=5 {
                let began = value + rng.random_range(0..3);
                let during = began..began + rng.random_range(0..3);
                let seen = calls.iter().filter_map(|call| Some(call.seen()?.value));
                let from = seen.chain([0]).choose(&mut rng).unwrap();
                let other = rng.random_range(0..value);
                let outcomes = [Won(value * 10), Lost(version(other)), Refused, Unknown];
                calls.push(match outcomes.get(rng.random_range(0..5)) {
                    Some(outcome) => write(during, from, value, *outcome),
                    None => read(during, other),
                });
            }
            let is_accepted = check(&calls).is_ok();
            assert_eq!(is_accepted, has_an_order(&calls, ABSENT), "{calls:#?}");
            accepted += usize::from(is_accepted);
        }
        assert!((2_000..18_000).contains(&accepted), "{accepted} were accepted");
    }

    fn has_an_order(calls: &[Call], now: Version) -> bool {
        let may_go_first = |&n: &usize| calls.iter().all(|other| other.ended >= calls[n].began);
        let can_go_on = |n: usize| {
            let rest = [&calls[..n], &calls[n + 1..]].concat();
            let (expected, value, outcome) = match calls[n].act {
                Act::Read(seen) => return seen == now && has_an_order(&rest, now),
                Act::Write { expected, value, outcome } => (expected, value, outcome),
            };
            let wins = || expected == now.index && has_an_order(&rest, version(value));
            match outcome {
                Won(_) => wins(),
                Lost(seen) => seen == now && expected != now.index && has_an_order(&rest, now),
                Refused => has_an_order(&rest, now),
                Unknown => wins() || has_an_order(&rest, now),
            }
        };
        calls.is_empty() || (0..calls.len()).filter(may_go_first).any(can_go_on)
    }
}
