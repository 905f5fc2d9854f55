//! The history's keys. Each begins with a byte that no name in its family does, a copy and a
//! generation, and goes on in one of two ways:
//!
//! | Then | Value |
//! |---|---|
//! | `r`, a run's end and allocation, and a number for the kind of row | The row |
//! | `j`, a namespace, a job, and a run's end and allocation | Whether the run is a failure |

use std::collections::BTreeSet;
use std::ops::Range;

use drover_model::{AllocId, Id, Namespace, Run, RunKey, Timestamp, ancestor_ids};

pub(in crate::disk) const FIRST_BYTE: u8 = 0x80;
const RUN_KEY_BYTES: usize = 24;
/// Flipping it puts signed times in the order of their bytes.
const SIGN: u64 = 1 << 63;

/// A key, or the start of several.
#[derive(Clone)]
pub(super) struct Prefix(pub Vec<u8>);

impl Prefix {
    pub fn everything() -> Self {
        Self(vec![FIRST_BYTE])
    }

    pub fn of_copy(copy: u64) -> Self {
        Self::everything().and(&copy.to_be_bytes())
    }

    pub fn of_generation(copy: u64, generation: u64) -> Self {
        Self::of_copy(copy).and(&generation.to_be_bytes())
    }

    pub fn rows(&self) -> Self {
        self.and(b"r")
    }

    pub fn row(&self, (run, kind): (RunKey, u8)) -> Self {
        self.rows().run(run).and(&[kind])
    }

    pub fn namespace(&self, namespace: &Namespace) -> Self {
        self.and(b"j").name(namespace)
    }

    pub fn name(&self, name: &str) -> Self {
        self.and(&(name.len() as u32).to_be_bytes()).and(name.as_bytes())
    }

    pub fn time(&self, time: Timestamp) -> Self {
        self.and(&(time.0.cast_unsigned() ^ SIGN).to_be_bytes())
    }

    pub fn run(&self, run: RunKey) -> Self {
        self.time(run.end_time).and(&run.alloc.bits().to_be_bytes())
    }

    /// A run is listed under its job, and under each job that this descends from.
    pub fn listings(&self, run: &Run) -> impl Iterator<Item = Self> {
        let jobs = ancestor_ids(&run.job_id).chain([&*run.job_id, &*run.parent_id]);
        let namespace = self.namespace(&run.namespace);
        let jobs = BTreeSet::from_iter(jobs.filter(|job| !job.is_empty())).into_iter();
        jobs.map(move |job| namespace.name(job).run(run.key()))
    }

    /// The first key after all that begin with it.
    pub fn end(&self) -> Vec<u8> {
        let last = self.0.iter().rposition(|byte| *byte < u8::MAX).expect("the first byte is");
        [&self.0[..last], &[self.0[last] + 1]].concat()
    }

    pub fn range(&self) -> Range<Vec<u8>> {
        self.0.clone()..self.end()
    }

    fn and(&self, bytes: &[u8]) -> Self {
        Self([&self.0, bytes].concat())
    }
}

/// The run that a listing's key ends with.
pub(super) fn listed_run(key: &[u8]) -> Option<RunKey> {
    let (time, alloc) = key.last_chunk::<RUN_KEY_BYTES>()?.split_first_chunk()?;
    Some(RunKey {
        end_time: Timestamp((u64::from_be_bytes(*time) ^ SIGN).cast_signed()),
        alloc: AllocId::from_bits(u128::from_be_bytes(alloc.try_into().ok()?)),
    })
}
