//! Imports a job that Nomad 1.7 to 1.11 has stored.
//!
//! It has to come out as its file would if it were submitted here, or submitting that file would
//! look like a change.

use std::sync::Arc;

use super::identities::{CONSUL_IDENTITY, knows_named_identities};
use super::problems::{JobProblems, Report};
use super::{Integrations, rules, unsupported};
use crate::{Job, Periodic, Task, TaskGroup, cron_as_in_nomad};

/// What is wrong with a job that is imported from Nomad.
#[derive(Debug, Default, PartialEq)]
pub struct ImportProblems {
    /// Why it would not run as it did.
    pub unsupported: Vec<String>,
    /// What has to change before it can be submitted again.
    pub outdated: Vec<String>,
}

impl Job {
    /// Unlike [`Job::admit`], it keeps what Nomad has stamped on the job, and adds no identity.
    pub fn adopt(&mut self, servers: &Integrations) -> ImportProblems {
        let mut job = match self.completed() {
            Ok(job) => job,
            Err(problems) => {
                return ImportProblems { unsupported: list(problems), outdated: Vec::new() };
            }
        };
        // Until then Nomad wrote this field, if only as empty text.
        let is_before_1_10 = self.vault_token.is_some();
        let mut outdated = Vec::from_iter(job.periodic.as_mut().and_then(keep_launch_times));
        for group in job.task_groups.iter_mut().map(Arc::make_mut) {
            // Older versions store one of zeros.
            group.reschedule_policy.take_if(|_| job.kind.on_every_node());
            if is_before_1_10 {
                outdated.extend(drop_implied_consul(group, servers));
            }
            // A submitted job gets this one last, after those that an older Nomad did not imply.
            let last = knows_named_identities();
            group.constraints.sort_by_key(|constraint| *constraint == last);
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
        ImportProblems { unsupported, outdated }
    }
}

/// Before 1.10 every group had a `consul` block, and it was a template that gave a task its identity
/// for Consul. Says so if the job's file has to make up for that.
fn drop_implied_consul(group: &mut TaskGroup, servers: &Integrations) -> Option<String> {
    let relies_on_it =
        |task: &&Task| task.identity(CONSUL_IDENTITY).is_some() && task.consul.is_none();
    if group.custom_consul().is_some() {
        return None;
    }
    let Some(task) = group.tasks.iter().find(relies_on_it) else {
        group.consul = None;
        return None;
    };
    servers.task_identity.map(|_| {
        format!(
            "Task {}: a template no longer implies the identity {CONSUL_IDENTITY}; declare it, or \
             the task is replaced by one without",
            task.name
        )
    })
}

/// Rewrites each expression that Drover would read otherwise than Nomad did, and says so.
fn keep_launch_times(periodic: &mut Periodic) -> Option<String> {
    let written = Vec::from_iter(periodic.expressions().cloned());
    let meant = Vec::from_iter(written.iter().filter_map(|text| cron_as_in_nomad(text)));
    if meant == written {
        return None;
    }
    let Some(first) = meant.first() else {
        periodic.enabled = false;
        return Some(format!("{written:?} runs backwards and never launched, so it is disabled"));
    };
    if periodic.spec.is_empty() {
        periodic.specs = meant.clone();
    } else {
        periodic.spec = first.clone();
    }
    Some(format!("{written:?} has become {meant:?}, which launches when it did in Nomad"))
}

fn problems(check: impl FnOnce(&mut Report)) -> Vec<String> {
    let mut report = Report::default();
    check(&mut report);
    report.finish().err().map(list).unwrap_or_default()
}

fn list(problems: JobProblems) -> Vec<String> {
    problems.list().to_vec()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::{IdentityDefaults, Span, from_json};

    /// A job as Nomad stores it, with more in its group and in its task.
    fn stored(before_1_10: bool, in_group: Value, identities: Value) -> Job {
        let task = json!({"Name": "t", "Driver": "raw_exec", "Identities": identities});
        let job = json!({"ID": "j", "TaskGroups": [{"Name": "g", "Tasks": [task]}]});
        let mut job = json!(Job::from_api(job, &"global".into(), &"default".into()).unwrap());
        job["TaskGroups"][0]
            .as_object_mut()
            .unwrap()
            .extend(from_json::<crate::Extra>(in_group).unwrap());
        job[Job::VAULT_TOKEN] = before_1_10.then_some("").into();
        from_json(job).unwrap()
    }

    #[test]
    fn a_consul_block_goes_only_if_nomad_put_it_there_and_no_task_needs_it() {
        let defaults = IdentityDefaults::default();
        let servers = Integrations { task_identity: Some(&defaults), ..Integrations::default() };
        let identity = json!([{"Name": CONSUL_IDENTITY, "Audience": ["consul.io"]}]);
        for (before_1_10, identities, expected) in [
            (true, json!([]), (false, 0)),
            (false, json!([]), (true, 0)),
            (true, identity, (true, 1)),
        ] {
            let mut job =
                stored(before_1_10, json!({"Consul": {"Cluster": "default"}}), identities);
            let outdated = job.adopt(&servers).outdated.len();
            assert_eq!((job.task_groups[0].consul.is_some(), outdated), expected);
        }
    }

    #[test]
    fn the_settings_from_before_the_disconnect_block_become_one() {
        let old = json!({"MaxClientDisconnect": Span::hours(1), "PreventRescheduleOnLost": true});
        let mut job = stored(true, old, json!([]));
        assert_eq!(job.adopt(&Integrations::default()), ImportProblems::default());
        let disconnect = job.task_groups[0].disconnect.unwrap();
        assert_eq!((disconnect.lost_after, disconnect.replace), (Span::hours(1), false));
    }

    #[test]
    fn a_schedule_keeps_its_times_and_the_author_is_told() {
        for (written, kept, is_enabled) in
            [("0 9 * * FRI-SUN", "0 9 * * 5-6", true), ("0 22-2 * * *", "0 22-2 * * *", false)]
        {
            let periodic = json!({"Specs": [written]});
            let groups = json!([{"Name": "g", "Tasks": [{"Name": "t", "Driver": "raw_exec"}]}]);
            let job =
                json!({"ID": "j", "Type": "batch", "Periodic": periodic, "TaskGroups": groups});
            let mut job = Job::from_api(job, &"global".into(), &"default".into()).unwrap();
            let ImportProblems { unsupported, outdated } = job.adopt(&Integrations::default());
            assert_eq!(unsupported, [""; 0]);
            assert!(matches!(&outdated[..], [one] if one.contains(written)), "{outdated:?}");
            let periodic = job.periodic.unwrap();
            assert_eq!((&*periodic.specs[0], periodic.enabled), (kept, is_enabled));
        }
    }
}
