//! Who is calling, and what they may do.

use std::collections::BTreeSet;
use std::sync::{Arc, LazyLock};

use super::rules::{allows, closest_allows, distance, rules_allow, rules_deny, rules_ever_allow};
use super::{AclToken, Level, NodeCall, ParsedPolicy, Rules, VariableRule};
use crate::{
    ALL_NODE_POOLS, Access, AllocId, Capability, DEFAULT_NODE_POOL, GroupName, Job, JobKey,
    Namespace, Node, NodeId, Operation, PoolCapability, Timestamp, VariableCapability,
    VolumeCapability,
};

/// Whom a call's token stands for.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Principal {
    /// There is no token.
    #[default]
    Anonymous,
    Token(Arc<AclToken>),
    /// By its secret or its identity.
    Node(NodeId),
    Workload(Arc<Workload>),
    /// A node that is yet to register.
    Introduced(Arc<Introduction>),
    /// A node that is checking a call which a server passed to it.
    NodeCall(Arc<NodeCall>),
    /// No such token exists.
    Unknown,
    /// The token has expired, or is an identity that cannot be verified or whose owner is gone.
    Lapsed,
}

/// What a workload identity says.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Workload {
    /// For a dispatched or periodic job, its parent.
    pub job: JobKey,
    pub alloc: AllocId,
    pub group: GroupName,
    /// Empty for a group's service.
    pub task: String,
    pub expiry: Option<Timestamp>,
}

/// What a client introduction token says.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Introduction {
    /// Empty for any name.
    pub node_name: String,
    pub node_pool: String,
}

impl Introduction {
    pub fn admits(&self, node: &Node) -> bool {
        let pool = if node.node_pool.is_empty() { DEFAULT_NODE_POOL } else { &node.node_pool };
        self.node_pool == pool && (self.node_name.is_empty() || self.node_name == node.name)
    }
}

#[derive(Clone, Debug)]
pub enum Rights {
    /// All rights: a management token has them, and so does everyone while ACLs are off.
    All,
    Policies(Vec<Arc<ParsedPolicy>>),
}

impl Default for Rights {
    fn default() -> Self {
        Self::Policies(Vec::new())
    }
}

/// The default caller has no rights.
#[derive(Clone, Debug, Default)]
pub struct Caller {
    pub principal: Principal,
    pub rights: Rights,
}

impl Caller {
    pub fn is_management(&self) -> bool {
        matches!(self.rights, Rights::All)
    }

    pub fn node(&self) -> Option<NodeId> {
        if let Principal::Node(id) = self.principal { Some(id) } else { None }
    }

    pub fn workload(&self) -> Option<&Workload> {
        if let Principal::Workload(workload) = &self.principal { Some(workload) } else { None }
    }

    /// When the token stops working by itself.
    pub fn expiry(&self) -> Option<Timestamp> {
        match &self.principal {
            Principal::Token(token) => token.expiry(),
            Principal::Workload(workload) => workload.expiry,
            _ => None,
        }
    }

    /// Empty for a caller with all rights.
    pub fn policies(&self) -> &[Arc<ParsedPolicy>] {
        match &self.rights {
            Rights::All => &[],
            Rights::Policies(policies) => policies,
        }
    }

    fn rules(&self) -> impl Iterator<Item = &Rules> + Clone {
        self.policies().iter().map(|policy| &policy.rules)
    }

    /// Whether the caller has `wanted` in `namespace`, or in any at all for `None`.
    pub fn may(&self, namespace: Option<&Namespace>, wanted: Capability) -> bool {
        let rules = self.rules().flat_map(|rules| &rules.namespaces);
        self.is_management()
            || match namespace {
                Some(name) => rules_allow(rules, name, wanted),
                None => rules_ever_allow(rules, wanted),
            }
    }

    /// Whether the caller has any capability in `namespace`, and so may know of it.
    pub fn may_see(&self, namespace: &Namespace) -> bool {
        let rules = self.rules().flat_map(|rules| &rules.namespaces);
        let mut held = rules.flat_map(|rule| &rule.grants);
        self.is_management() || held.any(|capability| self.may(Some(namespace), *capability))
    }

    /// Whether the caller has `wanted` in `pool`, or in any at all for `None`.
    pub fn may_in_pool(&self, pool: Option<&str>, wanted: PoolCapability) -> bool {
        let rules = self.rules().flat_map(|rules| &rules.node_pools);
        self.is_management()
            || match pool {
                Some(name) => rules_allow(rules, name, wanted),
                None => rules_ever_allow(rules, wanted),
            }
    }

    /// Whether the caller may run work in `pool`, which takes no grant, only the lack of a `deny`.
    /// `all` reaches every pool, present or future, so any `deny` covers it.
    pub fn may_run_in_pool(&self, pool: &str) -> bool {
        let mut rules = self.rules().flat_map(|rules| &rules.node_pools);
        match pool {
            ALL_NODE_POOLS => !rules.any(|rule| rule.grants.contains(&PoolCapability::Deny)),
            name => !rules_deny(rules, name),
        }
    }

    /// Whether the caller may run the CSI plugins of `job`, and mount all that it asks for.
    pub fn may_run(&self, job: &Job) -> bool {
        let may = |wanted| self.may(Some(&job.namespace), wanted);
        let may_mount = || may(Capability::CsiMountVolume) && self.may_on_plugins(Level::Read);
        (!job.runs_csi_plugin() || may(Capability::CsiRegisterPlugin))
            && (!job.mounts_csi_volume() || may_mount())
            && self.may_mount_host_volumes(job)
    }

    fn may_mount_host_volumes(&self, job: &Job) -> bool {
        use VolumeCapability::{MountReadOnly, MountReadWrite};
        let rules = self.rules().flat_map(|rules| &rules.host_volumes);
        let volumes = job.task_groups.iter().flat_map(|group| group.volumes.values());
        self.is_management()
            || volumes.filter(|volume| !volume.is_csi()).all(|volume| {
                let wanted = if volume.read_only { MountReadOnly } else { MountReadWrite };
                rules_allow(rules.clone(), &volume.source, wanted)
            })
    }

    /// A task reads its own job's variables, unless a rule for that very path says otherwise.
    pub fn may_on_variable(
        &self,
        namespace: &Namespace,
        path: &str,
        wanted: VariableCapability,
    ) -> bool {
        static OWN: LazyLock<BTreeSet<VariableCapability>> =
            LazyLock::new(|| [VariableCapability::Read].into());
        let is_denied = rules_deny(self.rules().flat_map(|rules| &rules.namespaces), namespace);
        let rules = self.rules().flat_map(|rules| &rules.variables).filter(move |_| !is_denied);
        let matches = rules.filter_map(|VariableRule { namespace: within, path: rule }| {
            let [far, further] = [distance(within, namespace)?, distance(&rule.pattern, path)?];
            // Each pattern with a star in it adds one, which must not count twice.
            let rank = far + further - usize::from(far > 0 && further > 0);
            Some(((rank, Some((within, &rule.pattern))), &rule.grants))
        });
        let owns = self.workload().is_some_and(|workload| workload.owns(namespace, path));
        let own = owns.then_some(((1, None), &*OWN));
        self.is_management() || closest_allows(matches.chain(own), wanted)
    }

    /// Whether a rule grants `wanted` on any path. A closer rule may still take it away.
    pub fn may_on_some_variable(&self, wanted: VariableCapability) -> bool {
        let mut rules = self.rules().flat_map(|rules| &rules.variables);
        self.is_management() || rules.any(|rule| allows(rule.path.grants.iter().copied(), wanted))
    }

    pub fn may_on_nodes(&self, access: Access) -> bool {
        self.has_level(|rules| rules.node, access)
    }

    pub fn may_on_plugins(&self, wanted: Level) -> bool {
        self.is_management() || allows(self.rules().filter_map(|rules| rules.plugin), wanted)
    }

    pub fn may_on_agents(&self, access: Access) -> bool {
        self.has_level(|rules| rules.agent, access)
    }

    pub fn may_operate(&self, access: Access) -> bool {
        self.has_level(|rules| rules.operator, access)
    }

    pub fn may_on_quotas(&self, access: Access) -> bool {
        self.has_level(|rules| rules.quota, access)
    }

    pub fn may_perform(&self, operation: Operation) -> bool {
        let held = self.rules().flat_map(|rules| rules.operations.iter().copied());
        self.is_management() || allows(held, operation)
    }

    pub fn may_register_nodes(&self) -> bool {
        self.has_level(|rules| rules.node_rpc, Access::Write)
    }

    fn has_level(&self, level: fn(&Rules) -> Option<Level>, access: Access) -> bool {
        self.is_management() || allows(self.rules().filter_map(level), access.into())
    }
}

impl Workload {
    /// Whether `path` is `nomad/jobs`, or that followed by its job, its group and its task in turn.
    fn owns(&self, namespace: &Namespace, path: &str) -> bool {
        let mut rest = path.strip_prefix("nomad/jobs");
        for part in [&*self.job.id, &*self.group, &self.task] {
            if rest != Some("") {
                let below = rest.and_then(|rest| rest.strip_prefix('/')?.strip_prefix(part));
                rest = below.filter(|_| !part.is_empty());
            }
        }
        *namespace == self.job.namespace && rest == Some("")
    }
}
