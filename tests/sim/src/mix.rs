//! What a seed concentrates on. With everything at once, failures of the servers would hide the
//! rare meetings of operators' actions.

use std::time::Duration;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mix {
    /// Any fault, and few actions.
    Faults,
    /// Any fault, and many actions.
    Both,
    /// Many actions, on servers that never fail.
    Operators,
}

impl Mix {
    pub fn of(seed: u32) -> Self {
        match seed % 4 {
            0 | 1 => Self::Faults,
            2 => Self::Both,
            _ => Self::Operators,
        }
    }

    /// The longest that an operator waits between bursts of actions.
    pub fn pace(self) -> Duration {
        Duration::from_secs(if self == Self::Faults { 20 } else { 6 })
    }
}
