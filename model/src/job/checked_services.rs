//! Which of a group's services are handed out by their health, and the `meta` keys for that.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::{Job, Service, ServiceProvider, TaskGroup, TaskTemplate};
use crate::keyword::keywords;
use crate::{ServiceRegistration, Span, UnknownKeyword, wildcard_match};

/// The `meta` key that says whether a service's checks decide what is handed out.
pub const SERVICE_HEALTH_META: &str = "drover_service_health";
/// The `meta` key that says how long an instance is withheld before its node is told to stop it.
pub const STOP_DELAY_META: &str = "drover_service_stop_delay";

/// By default, Traefik reads the registry every 15 s and takes up to 2 s to act on it.
const DEFAULT_STOP_DELAY: Span = Span::secs(20);
const MAX_STOP_DELAY: Span = Span::mins(10);

keywords! {
    HealthPolicy "meta.drover_service_health must be \"require\" or \"ignore\"; not" {
        Require = "require",
        Ignore = "ignore",
    }
}

impl Job {
    /// A service's `meta` overrides the group's, and that the job's.
    pub fn health_policy(
        &self,
        group: &TaskGroup,
        service: &Service,
    ) -> Result<Option<HealthPolicy>, UnknownKeyword> {
        let mut metas = [&service.meta, &group.meta, &self.meta].into_iter();
        metas.find_map(|meta| meta.get(SERVICE_HEALTH_META)).map(|word| word.parse()).transpose()
    }

    /// The group's `meta` overrides the job's.
    pub fn stop_delay(&self, group: &TaskGroup) -> Result<Span, String> {
        let given = group.meta.get(STOP_DELAY_META).or_else(|| self.meta.get(STOP_DELAY_META));
        let Some(text) = given else { return Ok(DEFAULT_STOP_DELAY) };
        let delay = text.parse().ok().filter(|it| (Span::ZERO..=MAX_STOP_DELAY).contains(it));
        delay.ok_or_else(|| {
            format!(
                "meta.{STOP_DELAY_META} must be a time from 0s to {MAX_STOP_DELAY}; not {text:?}"
            )
        })
    }
}

/// Finds the `service` block behind a registration, if that block's checks count.
#[derive(Default)]
pub struct CheckedServices<'a> {
    /// By the end of the ID that clients give a registration. `None` if no check counts.
    plain: BTreeMap<String, Option<&'a Service>>,
    /// The same for the IDs with variables in them, from the most specific one.
    patterns: Vec<(String, Option<&'a Service>)>,
}

impl<'a> CheckedServices<'a> {
    pub fn of(job: &'a Job, group: &'a TaskGroup) -> Self {
        let has_checks = |service: &Service| {
            service.provider == ServiceProvider::Nomad && !service.checks.is_empty()
        };
        let mut found = Self::default();
        if !group.all_services().any(has_checks) {
            return found;
        }
        // Peers that read their own service may need each other to become ready. And if a change
        // restarts them, each restart would fail a check and cause the next.
        let templates = group.tasks.iter().flat_map(|task| &task.templates);
        let looked_up: BTreeSet<_> = templates.flat_map(services_looked_up).collect();
        let counts = |service: &&Service| match job.health_policy(group, service) {
            Ok(Some(policy)) => policy == HealthPolicy::Require,
            _ => !looked_up.contains(service.name.as_str()),
        };
        let of_tasks = group.tasks.iter().map(|task| (task.name.clone(), &task.services));
        for (owner, services) in
            of_tasks.chain([(format!("group-{}", group.name), &group.services)])
        {
            for service in services {
                let id = format!("{owner}-{}-{}", service.name, service.port_label);
                let checked = Some(service).filter(|it| has_checks(it)).filter(counts);
                if id.contains("${") {
                    found.patterns.push((with_wildcards(&id), checked));
                } else {
                    found.plain.insert(id, checked);
                }
            }
        }
        found.patterns.sort_by_key(|(pattern, _)| Reverse(pattern.len()));
        found
    }

    pub fn get(&self, registration: &ServiceRegistration) -> Option<&'a Service> {
        if self.plain.is_empty() && self.patterns.is_empty() {
            return None;
        }
        let id =
            registration.id.strip_prefix(&format!("_nomad-task-{}-", registration.alloc_id))?;
        let matching = || self.patterns.iter().find(|(pattern, _)| wildcard_match(pattern, id));
        *self.plain.get(id).or_else(|| Some(&matching()?.1))?
    }
}

/// Puts `*` for each variable, which only the client can fill in.
pub fn with_wildcards(text: &str) -> String {
    let mut parts = text.split("${");
    let start = parts.next().unwrap_or_default().to_owned();
    parts.fold(start, |text, part| text + "*" + part.split_once('}').map_or("", |(_, rest)| rest))
}

/// The names that stand in quotes in the template's calls of `nomadService`, without their tags.
fn services_looked_up(template: &TaskTemplate) -> impl Iterator<Item = &str> {
    let calls = template.data.split("nomadService").skip(1);
    let arguments = calls.filter_map(|call| call.split(template.right_delim.as_str()).next());
    let quoted = arguments.flat_map(|arguments| arguments.split('"').skip(1).step_by(2));
    quoted.filter_map(|name| name.rsplit('.').next())
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::{AllocId, from_json};

    fn service(name: &str, meta: Value) -> Value {
        json!({"Name": name, "PortLabel": "p", "Provider": "nomad", "Checks": [{}], "Meta": meta})
    }

    fn is_checked(group: Value, id: &str) -> bool {
        let (group, job): (TaskGroup, _) = (from_json(group).unwrap(), Job::default());
        let alloc_id = AllocId::random();
        let id = format!("_nomad-task-{alloc_id}-{id}").into();
        let registration = ServiceRegistration { id, alloc_id, ..Default::default() };
        CheckedServices::of(&job, &group).get(&registration).is_some()
    }

    #[test]
    fn a_registration_is_traced_to_its_block() {
        let bare = |name| json!({"Name": name, "PortLabel": "p", "Provider": "nomad"});
        let group = json!({
            "Name": "g",
            "Services": [service("${meta.a}", json!({})), bare("admin"), bare("${meta.a}-stats")],
            "Tasks": [{"Name": "t", "Services": [service("admin", json!({}))]}],
        });
        for (id, expected) in [
            ("group-g-web-p", true),
            ("group-g-admin-p", false),
            ("group-g-web-stats-p", false),
            ("t-admin-p", true),
            ("t-other-p", false),
        ] {
            assert_eq!(is_checked(group.clone(), id), expected, "{id}");
        }
    }

    #[test]
    fn a_service_opts_out_by_meta_or_by_looking_itself_up() {
        let peers = r#"{{ range nomadService 2 (env "ID") "tag.db" }}"#;
        let other = r#"{{ range nomadService "cache" }}"db""#;
        let policy = |word: &str| json!({SERVICE_HEALTH_META: word});
        for (own, of_group, template, expected) in [
            (json!({}), json!({}), other, true),
            (json!({}), json!({}), peers, false),
            (json!({}), policy("ignore"), "", false),
            (policy("require"), policy("ignore"), peers, true),
        ] {
            let task = json!({"Templates": [{"EmbeddedTmpl": template, "RightDelim": "}}"}]});
            let services = [service("db", own)];
            let group =
                json!({"Name": "g", "Meta": of_group, "Services": services, "Tasks": [task]});
            assert_eq!(is_checked(group.clone(), "group-g-db-p"), expected, "{group}");
        }
    }
}
