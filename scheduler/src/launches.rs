//! When each periodic job launches next.

use std::collections::HashMap;

use drover_model::{Index, JobKey, Timestamp};
use drover_storage::{Launch, State};

/// The most launches in one command.
const MAX_LAUNCHES: usize = 256;

/// A cache of each job's next launch. An empty one gives the same answers, only more slowly.
#[derive(Clone, Default)]
pub struct LaunchSchedule {
    /// With the index of the job's record from which each was worked out.
    next: HashMap<JobKey, (Index, Option<Timestamp>)>,
}

impl LaunchSchedule {
    /// Some of the launches that are due, and the time of the first that is not.
    pub fn review(&mut self, state: &State, now: Timestamp) -> (Vec<Launch>, Option<Timestamp>) {
        let known = std::mem::take(&mut self.next);
        let (mut launches, mut upcoming) = (Vec::new(), Vec::new());
        for job in state.scheduled_jobs() {
            let key = job.key();
            let Some(record) = state.job_record(&key) else { continue };
            let next = match known.get(&key) {
                Some(&(index, next)) if index == record.modify_index => next,
                _ => job.schedule().and_then(|schedule| schedule.next(record.launched_until)),
            };
            match next {
                Some(due) if due <= now => launches.push(Launch { job: key.clone(), due }),
                later => upcoming.extend(later),
            }
            self.next.insert(key, (record.modify_index, next));
        }
        launches.sort_by_key(|launch| launch.due);
        launches.truncate(MAX_LAUNCHES);
        (launches, upcoming.into_iter().min())
    }
}
