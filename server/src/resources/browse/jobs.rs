//! The list of jobs, each with its health.

use std::cmp::Reverse;

use drover_model::{JobKey, Timestamp};
use drover_rpc::methods::browse::*;
use drover_storage::{JobRecord, State, Topic};

use super::{Keywords, NaturalOrder, paginate};
use crate::resources::job::stub;
use crate::resources::prelude::*;

impl Endpoint for Jobs {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let asked = self.clone();
        call.scan(Topic::Jobs, move |scan| {
            let (state, now) = (&scan.state, Timestamp::now());
            let search = Keywords::new(&asked.sieve)?;
            // A job's children can be many, so they show under it, in a search, or once it is gone.
            let is_listed = |record: &JobRecord| {
                let parent = || JobKey::new(record.key.namespace.clone(), record.parent.clone());
                record.parent == asked.parent_id
                    || asked.parent_id.is_empty()
                        && (!search.is_empty() || state.job_record(&parent()).is_none())
            };
            let is_found = |key: &JobKey| {
                let name = || state.job(key).map_or("", |job| &job.name);
                search.is_empty() || search.matches_name(&[&key.id, name()])
            };
            let found = scan.walk(state.job_records(..)).filter(|record| {
                is_listed(record) && scan.covers(&record.key.namespace) && is_found(&record.key)
            });
            let newest = |record: &JobRecord| {
                let child = Some(&record.key).filter(|_| !record.parent.is_empty());
                child.and_then(|key| state.job(key)).map(|job| Reverse(job.create_index))
            };
            paginate(
                scan,
                &asked.sieve,
                found,
                |it| state.job_health(&it.key, now).unwrap_or_default().condition.as_str(),
                |it| (newest(it), NaturalOrder(&it.key.id), &it.key.namespace),
                |it| row(state, it, now),
            )
        })
        .await
    }
}

impl Endpoint for FindJob {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let id = self.job_id.clone();
        call.scan(Topic::Jobs, move |scan| {
            let (state, now) = (&scan.state, Timestamp::now());
            let keys = scan.walk(state.namespaces()).filter(|it| scan.covers(&it.name));
            let found =
                keys.filter_map(|it| state.job_record(&JobKey::new(it.name.clone(), id.clone())));
            paginate(
                scan,
                &Selection::default(),
                found,
                |_| "",
                |it| &it.key,
                |it| row(state, it, now),
            )
        })
        .await
    }
}

fn row(state: &State, record: &JobRecord, now: Timestamp) -> Option<JobRow> {
    Some(JobRow {
        job: stub(state, record, &Default::default())?,
        health: state.job_health(&record.key, now)?,
        next_launch: state.job(&record.key)?.schedule().and_then(|it| it.next(now)),
    })
}
