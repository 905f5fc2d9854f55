//! All the chance in a plan.

use drover_model::Id;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

pub struct Random(StdRng);

impl Random {
    pub fn new(seed: u64) -> Self {
        Self(StdRng::seed_from_u64(seed))
    }

    pub fn id<T: Id>(&mut self) -> T {
        T::from_bits(self.0.random())
    }

    /// Every port from `low` to `high` once, starting anywhere.
    pub fn ports(&mut self, low: u16, high: u16) -> impl Iterator<Item = u16> + use<> {
        let start = self.0.random_range(low..=high.max(low));
        (start..=high).chain(low..start)
    }
}
