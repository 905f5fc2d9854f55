//! Takes over a job that Nomad 1.7 to 1.11 has stored.
//!
//! It has to come out as its file would if it were submitted here, or submitting that file would
//! look like a change.

use std::sync::Arc;

use super::block::Block;
use super::problems::{JobProblems, Report};
use super::{Integrations, rules, unsupported};
use crate::{Disconnect, Job, JobType, Span, TaskGroup};

/// Where a job of Nomad's does not suit Drover.
#[derive(Debug, Default, PartialEq)]
pub struct Misfits {
    /// Why it would not run as it did.
    pub unsupported: Vec<String>,
    /// What has to change before it can be submitted again.
    pub outdated: Vec<String>,
}

impl Job {
    /// Unlike [`Job::admit`], it keeps what Nomad has stamped on the job, and adds no identity.
    pub fn adopt(&mut self, servers: &Integrations) -> Misfits {
        let mut job = match self.completed() {
            Ok(job) => job,
            Err(problems) => return Misfits { unsupported: list(problems), outdated: Vec::new() },
        };
        let mut outdated = Vec::new();
        for group in job.task_groups.iter_mut().map(Arc::make_mut) {
            drop_old_defaults(job.kind, group);
            outdated.extend(translate_disconnect(group));
        }
        let with = Integrations {
            vault_enabled: servers.vault_enabled,
            derives_vault_tokens: servers.derives_vault_tokens,
            ..Integrations::default()
        };
        outdated.extend(job.integrate(&with).err().into_iter().flat_map(list));
        outdated.extend(problems(|report| rules::check(&job, report)));
        let unsupported = problems(|report| {
            unsupported::refuse(&job, report);
            // A schedule that cannot be read would never launch.
            rules::parent::check(&job, report);
        });
        *self = Self {
            parent_id: self.parent_id.clone(),
            dispatched: self.dispatched,
            dispatch_idempotency_token: self.dispatch_idempotency_token.clone(),
            stable: self.stable,
            version_tag: self.version_tag.clone(),
            ..job
        };
        Misfits { unsupported, outdated }
    }
}

/// Older versions fill in blocks that the job's author did not write.
fn drop_old_defaults(kind: JobType, group: &mut TaskGroup) {
    if group.consul().is_none() {
        group.extra.remove("Consul");
    }
    group.reschedule_policy.take_if(|_| kind.on_every_node());
}

/// Turns the two settings that came before the `disconnect` block into one, and says so.
fn translate_disconnect(group: &mut TaskGroup) -> Option<String> {
    let lost_after = group.extra.span("MaxClientDisconnect");
    let replace = !group.extra.flag("PreventRescheduleOnLost");
    group.extra.remove("MaxClientDisconnect");
    group.extra.remove("PreventRescheduleOnLost");
    if lost_after == Span::ZERO && replace {
        return None;
    }
    group.disconnect.get_or_insert(Disconnect { lost_after, replace, ..Disconnect::default() });
    Some(format!(
        "Task group {}: max_client_disconnect and prevent_reschedule_on_lost have become \
         disconnect {{ lost_after = \"{lost_after}\", replace = {replace} }}",
        group.name
    ))
}

fn problems(check: impl FnOnce(&mut Report)) -> Vec<String> {
    let mut report = Report::default();
    check(&mut report);
    report.finish().err().map(list).unwrap_or_default()
}

fn list(problems: JobProblems) -> Vec<String> {
    problems.list().to_vec()
}
