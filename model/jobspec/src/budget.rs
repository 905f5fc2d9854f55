//! The bound on the work that one job file may cause.

use super::value::Value;

pub(super) const MAX_VALUE_DEPTH: usize = 64;
/// The bytes of values that one file may compute. Every step costs some, so this bounds time too.
const MAX_WORK: usize = 64 << 20;
/// What one field of an API object costs.
pub(super) const FIELD_WEIGHT: usize = 64;

pub(super) struct Budget {
    left: usize,
}

impl Default for Budget {
    fn default() -> Self {
        Self { left: MAX_WORK }
    }
}

impl Budget {
    pub fn spend(&mut self, bytes: usize) -> Result<(), String> {
        self.left = self.left.saturating_sub(bytes);
        if self.left == 0 {
            return Err(format!("the job computes more than {} MiB of values", MAX_WORK >> 20));
        }
        Ok(())
    }

    pub fn admit(&mut self, value: Value) -> Result<Value, String> {
        let (bytes, depth) = value.measure();
        if depth > MAX_VALUE_DEPTH {
            return Err(format!("this value is nested more than {MAX_VALUE_DEPTH} levels deep"));
        }
        self.spend(bytes).map(|()| value)
    }
}
