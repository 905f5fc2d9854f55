//! Which events a reader has asked for, and the rights that those need.

use std::collections::{BTreeMap, BTreeSet};

use drover_model::{Access, Caller, Capability, EventTopic, Namespace, Permission};
use drover_rpc::Error;
use drover_rpc::methods::event::Subscribe;

use super::event::Event;

const ANY: &str = "*";
const MAX_KEYS: usize = 1024;
/// Nomad's topics for what Drover lacks. A reader that lists one among others is still served.
const SILENT_TOPICS: [&str; 6] =
    ["ACLAuthMethod", "ACLBindingRule", "CSIPlugin", "CSIVolume", "HostVolume", "Operator"];

pub(super) struct Filter {
    /// `None` stands for every topic.
    keys: BTreeMap<Option<EventTopic>, BTreeSet<String>>,
    namespace: Namespace,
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
            if !SILENT_TOPICS.contains(&name.as_str()) {
                let topic = (name != ANY).then(|| name.parse()).transpose();
                keys.insert(topic.map_err(Error::invalid)?, wanted.iter().cloned().collect());
            }
        }
        for permission in keys.keys().copied().map(permission_for) {
            if !permissions.contains(&permission) {
                permissions.push(permission);
            }
        }
        if permissions.is_empty() {
            permissions.push(Permission::Operator(Access::Read));
        }
        Ok(Self { keys, namespace, permissions })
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

    pub fn admits(&self, event: &Event, caller: &Caller) -> bool {
        let Event { namespace, key, filter_keys, .. } = event;
        let is_in_reach = namespace.is_empty()
            || ((&*self.namespace == Namespace::ALL || self.namespace == *namespace)
                && caller.may(Some(namespace), Capability::ReadJob));
        let own = || filter_keys.iter().flatten().chain([key]);
        is_in_reach
            && (self.keys_of(event.topic))
                .any(|wanted| wanted.contains(ANY) || own().any(|key| wanted.contains(key)))
    }

    fn keys_of(&self, topic: EventTopic) -> impl Iterator<Item = &BTreeSet<String>> {
        [Some(topic), None].into_iter().filter_map(|topic| self.keys.get(&topic))
    }
}

fn permission_for(topic: Option<EventTopic>) -> Permission {
    use EventTopic::*;
    match topic {
        Some(Job | Evaluation | Deployment | Allocation | Service) => {
            Permission::Namespace(Capability::ReadJob)
        }
        Some(Node | Member) => Permission::Node(Access::Read),
        Some(NodePool | AclPolicy | AclRole | AclToken) | None => Permission::Management,
    }
}
