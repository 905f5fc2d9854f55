//! Bounds the memory that large messages hold together.
//!
//! A small message is never refused here, so a heartbeat gets through however much else is under
//! way. The [`Meter`] of its connection counts it.

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::meter::{Hold, Meter};
use crate::{Error, ErrorKind};

/// Memory is counted in whole units, and a message's last part of one is left to the meter.
pub(crate) const UNIT: usize = 128 << 10;
/// About what a value takes once it is decoded.
const VALUE_BYTES: usize = 64;

#[derive(Clone)]
pub struct Budget {
    /// Its own, and those of the budgets that it is a share of.
    pools: Vec<Arc<Semaphore>>,
    units: usize,
}

/// What one message holds of a [`Budget`], until this is dropped.
#[derive(Default)]
pub struct Charge {
    permits: Vec<OwnedSemaphorePermit>,
    units: usize,
    /// The part that is less than a unit.
    rest: Option<Hold>,
}

impl Charge {
    /// For a message on a stream, whose connection may have a meter.
    pub(crate) fn on(meter: Option<&Arc<Meter>>) -> Self {
        Self { rest: meter.map(Meter::hold), ..Self::default() }
    }

    fn hold_rest(&mut self, bytes: usize) {
        if let Some(rest) = &mut self.rest {
            rest.set(bytes % UNIT);
        }
    }
}

impl Budget {
    /// It has no bound.
    pub const NONE: &Self = &Self { pools: Vec::new(), units: 0 };

    /// A budget of `bytes`, whose charges count against this one too.
    pub fn share(&self, bytes: usize) -> Self {
        let units = bytes / UNIT;
        Self { pools: [&self.pools[..], &[Arc::new(Semaphore::new(units))]].concat(), units }
    }

    /// Raises `charge` to what a request holds that has got this far.
    pub fn cover(&self, charge: &mut Charge, bytes: usize, values: u64) -> Result<(), Error> {
        let bytes = bytes + values as usize * VALUE_BYTES;
        charge.hold_rest(bytes);
        let busy = || Error::unavailable("too many large requests are under way; try again");
        self.raise(charge, bytes / UNIT).ok_or_else(busy)
    }

    /// A reply counts for half of the budget at most, so that none is too long ever to be sent.
    pub fn hold_reply(&self, bytes: usize) -> Result<Charge, Error> {
        self.cover_reply(Charge::default(), bytes)
    }

    pub(crate) fn cover_reply(&self, mut charge: Charge, bytes: usize) -> Result<Charge, Error> {
        charge.hold_rest(bytes);
        let raised = self.raise(&mut charge, (bytes / UNIT).min(self.units / 2));
        raised.map(|()| charge).ok_or_else(unread_replies)
    }

    pub(crate) fn is_bounded(&self) -> bool {
        !self.pools.is_empty()
    }

    /// Whether less than an eighth of it is left, here or in what it is a share of.
    pub(crate) fn is_nearly_spent(&self) -> bool {
        self.pools.iter().any(|pool| pool.available_permits() < self.units / 8)
    }

    pub(crate) fn draw_unit(&self) -> Option<Charge> {
        let mut charge = Charge::default();
        self.raise(&mut charge, 1).map(|()| charge)
    }

    /// It never waits: messages that each held a part, and waited for the rest, would wait for ever.
    fn raise(&self, charge: &mut Charge, units: usize) -> Option<()> {
        if units > charge.units {
            let more = u32::try_from(units - charge.units).ok()?;
            for pool in &self.pools {
                charge.permits.push(pool.clone().try_acquire_many_owned(more).ok()?);
            }
            charge.units = units;
        }
        Some(())
    }
}

pub(crate) fn unread_replies() -> Error {
    Error::new(ErrorKind::Interrupted, "too many large replies are waiting to be read; try again")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shares_draw_on_the_whole_and_small_messages_always_pass() {
        let whole = Budget::NONE.share(6 * UNIT);
        let [one, other] = [(); 2].map(|()| whole.share(4 * UNIT));
        let fits = |budget: &Budget, bytes| budget.cover(&mut Charge::default(), bytes, 0).is_ok();

        let mut held = Charge::default();
        one.cover(&mut held, UNIT, 0).unwrap();
        one.cover(&mut held, 3 * UNIT, (UNIT / VALUE_BYTES) as u64).unwrap();
        assert!(!fits(&one, UNIT) && fits(&one, UNIT - 1));
        assert!(!fits(&other, 3 * UNIT) && fits(&other, 2 * UNIT));

        let _longest = other.hold_reply(usize::MAX).unwrap();
        assert!(other.hold_reply(UNIT).is_err() && other.hold_reply(UNIT - 1).is_ok());
        drop(held);
        assert!(fits(&one, 4 * UNIT));
    }
}
