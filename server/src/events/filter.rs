//! Which events a reader has asked for, and the rights that those need.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use drover_model::{
    Access, Caller, Capability, Namespace, Permission, Timestamp, VariableCapability, ancestor_ids,
};
use drover_rpc::Error;
use drover_rpc::methods::event::Subscribe;
use drover_storage::EventTopic;

use super::event::Event;

const ANY: &str = "*";
const MAX_KEYS: usize = 1024;
/// Nomad's topics for what Drover lacks. A reader that lists one among others is still served.
const SILENT_TOPICS: [&str; 1] = ["Operator"];

pub(super) struct Filter {
    /// `None` stands for every topic.
    keys: BTreeMap<Option<EventTopic>, BTreeSet<String>>,
    namespace: Namespace,
    times: RangeInclusive<Timestamp>,
    /// Never empty.
    permissions: Vec<Permission>,
}

impl Filter {
    pub fn new(request: &Subscribe, namespace: Namespace) -> Result<Self, Error> {
        if !(1..=MAX_KEYS).contains(&request.topics.values().map(Vec::len).sum::<usize>()) {
            return Err(Error::invalid(format_args!("give 1 to {MAX_KEYS} topics")));
        }
        let (mut keys, mut permissions) = (BTreeMap::new(), Vec::new());
        for (name, wanted) in &request.topics {
            let topic = match (name != ANY).then(|| name.parse::<EventTopic>()).transpose() {
                Err(_) if SILENT_TOPICS.contains(&name.as_str()) => continue,
                topic => topic.map_err(Error::invalid)?,
            };
            keys.insert(topic, wanted.iter().cloned().collect());
        }
        for topic in keys.keys() {
            let permission = topic.map_or(Permission::Management, EventTopic::permission);
            if !permissions.contains(&permission) {
                permissions.push(permission);
            }
        }
        if permissions.is_empty() {
            permissions.push(Permission::Operator(Access::Read));
        }
        let times = request.since.unwrap_or(Timestamp(i64::MIN))
            ..=request.until.unwrap_or(Timestamp(i64::MAX));
        if times.is_empty() {
            return Err(Error::invalid("since is later than until"));
        }
        Ok(Self { keys, namespace, times, permissions })
    }

    pub fn permissions(&self) -> &[Permission] {
        &self.permissions
    }

    pub fn has(&self, topic: EventTopic) -> bool {
        self.keys_of(topic).next().is_some()
    }

    pub fn needs_journal(&self) -> bool {
        self.keys.keys().any(|topic| *topic != Some(EventTopic::Member))
    }

    pub fn matches(&self, event: &Event, caller: &Caller) -> bool {
        let Event { namespace, key, filter_keys, .. } = event;
        let is_allowed = || match event.topic.permission() {
            Permission::Namespace(capability) => caller.may(Some(namespace), capability),
            _ if event.topic == EventTopic::Variable => {
                caller.may_on_variable(namespace, key, VariableCapability::List)
            }
            _ => true,
        };
        let is_in_scope = namespace.is_empty()
            || ((&*self.namespace == Namespace::ALL || self.namespace == *namespace)
                && is_allowed());
        let is_about_a_job = event.topic.permission() == Permission::Namespace(Capability::ReadJob);
        let keys = || filter_keys.iter().flatten().chain([key]).map(String::as_str);
        let own = || keys().chain(keys().filter(|_| is_about_a_job).flat_map(ancestor_ids));
        is_in_scope
            && self.times.contains(&event.time.unwrap_or_default().0)
            && (self.keys_of(event.topic))
                .any(|wanted| wanted.contains(ANY) || own().any(|key| wanted.contains(key)))
    }

    fn keys_of(&self, topic: EventTopic) -> impl Iterator<Item = &BTreeSet<String>> {
        [Some(topic), None].into_iter().filter_map(|topic| self.keys.get(&topic))
    }
}
