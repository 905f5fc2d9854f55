//! From the job that a user submits to the job that is stored.
//!
//! | Step | File | `from_api` | `admit` |
//! |---|---|---|---|
//! | Check types, and fill in fixed defaults | `shape` | yes | yes |
//! | Hand policies down from job to group to task | `inherit` | yes | |
//! | Fill in defaults that depend on other fields | `defaults` | yes | yes |
//! | Add the tasks and ports of Consul's mesh | `connect` | | yes |
//! | Add the constraints that the job implies | `implied` | | yes |
//! | Refuse what is invalid or unsupported | `rules`, `unsupported` | | yes |
//!
//! Then `integrate`, in `identities`, adds what depends on the servers' settings. A job that Nomad
//! stored takes the same steps in `adopt`.
//!
//! A job comes out the same whether it arrives over HTTP or over RPC. If it did not, submitting it
//! the other way would look like a change, and restart its tasks.

mod adopt;
mod connect;
mod defaults;
mod identities;
mod implied;
mod inherit;
mod problems;
mod rules;
mod shape;
#[cfg(test)]
mod tests;
mod unsupported;

use serde_json::Value;

pub use self::adopt::ImportProblems;
pub use self::identities::{IdentityDefaults, Integrations};
pub use self::problems::JobProblems;
use self::problems::Report;
use crate::schema::{Block, OnSubmit};
use crate::{Extra, Job, Namespace, Region, from_json};

impl Job {
    /// Turns the `Job` object of an HTTP request into the stored shape, with every default.
    ///
    /// `region` and `namespace` apply if the job names none. The result has yet to pass
    /// [`Job::admit`].
    pub fn from_api(
        json: Value,
        region: &Region,
        namespace: &Namespace,
    ) -> Result<Self, JobProblems> {
        let mut json = shape::conform(json)?;
        for stamp in Self::SCHEMA.fields.iter().filter(|field| field.on_submit == OnSubmit::Stamped)
        {
            json.remove(stamp.name);
        }
        inherit::inherit_policies(&mut json)?;
        let mut job = decode(json)?;
        defaults::fill_empty(&mut job.region, region.clone());
        defaults::fill_empty(&mut job.namespace, namespace.clone());
        defaults::fill(&mut job);
        Ok(job)
    }

    /// Completes and validates a job in the stored shape, and returns warnings for its author.
    ///
    /// A refused job is left as it was, and admitting a job twice changes nothing.
    pub fn admit(&mut self) -> Result<Vec<String>, JobProblems> {
        let job = self.completed()?;
        let mut report = Report::default();
        unsupported::refuse(&job, &mut report);
        rules::check(&job, &mut report);
        let warnings = report.finish()?;
        *self = job;
        Ok(warnings)
    }

    fn completed(&self) -> Result<Self, JobProblems> {
        let mut job = self.with_defaults()?;
        if connect::rewrite(&mut job) {
            job = job.with_defaults()?;
        }
        implied::add_constraints(&mut job);
        Ok(job)
    }

    fn with_defaults(&self) -> Result<Self, JobProblems> {
        let json = serde_json::to_value(self).map_err(JobProblems::one)?;
        let mut job = decode(shape::conform(json)?)?;
        defaults::fill(&mut job);
        Ok(job)
    }
}

fn decode(job: Extra) -> Result<Job, JobProblems> {
    from_json(job.into()).map_err(JobProblems::one)
}
