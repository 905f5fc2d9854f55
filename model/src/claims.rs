//! What a signed identity says, under the names that Nomad gives its claims.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{
    AllocId, Allocation, Job, JobId, Namespace, Node, NodeCall, NodeId, Region, Service, Span,
    Task, Timestamp, VAULT_IDENTITY, WorkloadIdentity,
};

/// The audience of the identities that are meant for the servers themselves.
pub const OWN_AUDIENCE: &str = "nomadproject.io";
/// The name of the identity that every task has.
pub const DEFAULT_IDENTITY: &str = "default";
/// A longer value of a job's `meta` is not put into a claim, so that identities stay small.
const MAX_META_BYTES: usize = 512;

impl Service {
    /// Whether a client could have arrived at `name` by filling in the variables of this one.
    pub fn may_be_called(&self, name: &str) -> bool {
        let mut parts = self.name.split("${");
        let head = parts.next().unwrap_or_default().to_owned();
        let pattern = parts.fold(head, |pattern, part| {
            pattern + "*" + part.split_once('}').map_or("", |(_, rest)| rest)
        });
        !name.contains(':') && crate::wildcard_match(&pattern, name)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Claims {
    #[serde(skip_serializing_if = "String::is_empty")]
    pub iss: String,
    pub sub: String,
    #[serde(skip_serializing_if = "Vec::is_empty", with = "one_or_many")]
    pub aud: Vec<String>,
    pub jti: String,
    /// Unix seconds, as are `nbf` and `exp`.
    pub iat: i64,
    pub nbf: i64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exp: Option<i64>,
    #[serde(flatten)]
    pub bearer: Option<Bearer>,
    /// Whether a task gets the token, and so may show it to another service. It is not a claim.
    #[serde(skip)]
    pub is_shown: bool,
}

/// The subject of an identity. Decoding picks the variant by the claims that are present.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Bearer {
    Workload(Box<WorkloadBearer>),
    Node {
        #[serde(rename = "nomad_node_id")]
        id: NodeId,
        #[serde(rename = "nomad_node_pool")]
        pool: String,
        #[serde(rename = "nomad_node_class", default)]
        class: String,
        #[serde(rename = "nomad_node_datacenter")]
        datacenter: String,
        /// Tells the node from one that registers under its ID after it is purged. `None` if
        /// Nomad signed it, before an import.
        #[serde(rename = "drover_node_create_index")]
        create_index: Option<crate::Index>,
    },
    /// A node that has yet to register.
    Introduction {
        /// Empty if any name will do.
        #[serde(rename = "nomad_node_name")]
        name: String,
        #[serde(rename = "nomad_node_pool")]
        pool: String,
    },
    /// A call that a server passes to a node.
    NodeCall {
        #[serde(rename = "drover_call")]
        call: Box<NodeCall>,
    },
}

/// A task, or a service.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct WorkloadBearer {
    #[serde(rename = "nomad_namespace")]
    pub namespace: Namespace,
    /// Of the parent, if the job has one.
    #[serde(rename = "nomad_job_id")]
    pub job_id: JobId,
    #[serde(rename = "nomad_allocation_id")]
    pub alloc_id: AllocId,
    #[serde(rename = "nomad_task", default, skip_serializing_if = "String::is_empty")]
    pub task: String,
    #[serde(rename = "nomad_service", default, skip_serializing_if = "String::is_empty")]
    pub service: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub consul_namespace: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub vault_namespace: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub vault_role: String,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub extra_claims: BTreeMap<String, String>,
}

impl Claims {
    pub fn of_node(region: &Region, node: &Node, now: Timestamp, ttl: Span) -> Self {
        let bearer = Bearer::Node {
            id: node.id,
            pool: node.node_pool.clone(),
            class: node.node_class.clone(),
            datacenter: node.datacenter.clone(),
            create_index: Some(node.create_index),
        };
        Self::new(format!("node:{region}:{}:{}:default", node.node_pool, node.id), bearer, now, ttl)
    }

    pub fn introducing(region: &Region, name: &str, pool: &str, now: Timestamp, ttl: Span) -> Self {
        let bearer = Bearer::Introduction { name: name.to_owned(), pool: pool.to_owned() };
        Self::new(format!("node-introduction:{region}:{pool}:{name}:default"), bearer, now, ttl)
    }

    pub fn of_call(region: &Region, call: NodeCall, now: Timestamp, ttl: Span) -> Self {
        let subject = format!("node-call:{region}:{}", call.node);
        Self::new(subject, Bearer::NodeCall { call: Box::new(call) }, now, ttl)
    }

    /// With a `ttl` of zero, they never expire.
    fn new(sub: String, bearer: Bearer, now: Timestamp, ttl: Span) -> Self {
        Self {
            sub,
            aud: vec![OWN_AUDIENCE.to_owned()],
            iat: now.unix_secs(),
            nbf: now.unix_secs(),
            exp: (ttl > Span::ZERO).then(|| (now + ttl).unix_secs()),
            bearer: Some(bearer),
            ..Self::default()
        }
    }

    /// Whether the servers accept these claims as a credential. An identity for another audience,
    /// such as Vault, is not one.
    pub fn are_for_servers(&self) -> bool {
        // The name of a service's identity ends in a port's label, which may hold anything.
        let is_service =
            matches!(&self.bearer, Some(Bearer::Workload(it)) if !it.service.is_empty());
        self.aud.iter().any(|audience| audience == OWN_AUDIENCE)
            || (self.sub.rsplit(':').next() == Some(DEFAULT_IDENTITY) && !is_service)
            // Nomad before 1.7 set no audience, and such a task may still run after an import.
            || (self.aud.is_empty() && !self.sub.contains(':'))
    }

    pub fn expiry(&self) -> Option<Timestamp> {
        self.exp.map(Timestamp::from_unix_secs)
    }
}

/// Makes the claims for the identities of one allocation's tasks and services.
pub struct ClaimsBuilder<'a> {
    pub job: &'a Job,
    pub alloc: &'a Allocation,
    pub now: Timestamp,
}

impl ClaimsBuilder<'_> {
    pub fn task(&self, task: &Task, spec: &WorkloadIdentity) -> Claims {
        let vault = task.vault.as_deref().filter(|_| spec.name == VAULT_IDENTITY);
        let bearer = WorkloadBearer {
            task: task.name.clone(),
            consul_namespace: self.consul_namespace(Some(task), spec),
            vault_namespace: vault.map(|vault| vault.namespace.clone()).unwrap_or_default(),
            vault_role: vault.map(|vault| vault.role.clone()).unwrap_or_default(),
            ..WorkloadBearer::default()
        };
        self.claims(&task.name, spec, bearer)
    }

    /// `name` is the service's, with its variables filled in.
    pub fn service(&self, name: &str, task: Option<&Task>, spec: &WorkloadIdentity) -> Claims {
        let bearer = WorkloadBearer {
            service: name.to_owned(),
            consul_namespace: self.consul_namespace(task, spec),
            ..WorkloadBearer::default()
        };
        self.claims(name, spec, bearer)
    }

    /// Fills in the variables that an extra claim may hold. A group's service has no task.
    pub fn interpolate(&self, text: &str, node: &Node, task: Option<&Task>) -> String {
        let vault = task.and_then(|task| task.vault.clone()).unwrap_or_default();
        let value = |variable: &str| {
            Some(match variable {
                "job.region" => self.job.region.to_string(),
                "job.namespace" => self.job.namespace.to_string(),
                "job.id" => self.job_id().to_string(),
                "job.node_pool" => self.job.node_pool.clone(),
                "group.name" => self.alloc.task_group.to_string(),
                "alloc.id" => self.alloc.id.to_string(),
                "task.name" => task.map(|task| task.name.clone()).unwrap_or_default(),
                "node.id" => node.id.to_string(),
                "node.datacenter" => node.datacenter.clone(),
                "node.pool" => node.node_pool.clone(),
                "node.class" => node.node_class.clone(),
                "vault.cluster" => crate::DEFAULT_CLUSTER.to_owned(),
                "vault.namespace" => vault.namespace.clone(),
                "vault.role" => vault.role.clone(),
                _ => {
                    let value = self.job.meta.get(variable.strip_prefix("job.meta.")?);
                    value.filter(|value| value.len() <= MAX_META_BYTES)?.clone()
                }
            })
        };
        // In one pass, so that a name that its user chose is never taken for a variable.
        let mut parts = text.split("${");
        let head = parts.next().unwrap_or_default().to_owned();
        parts.fold(head, |filled, part| {
            match part.split_once('}').and_then(|(name, rest)| Some((value(name)?, rest))) {
                Some((value, rest)) => filled + &value + rest,
                None => filled + "${" + part,
            }
        })
    }

    fn claims(&self, workload: &str, spec: &WorkloadIdentity, bearer: WorkloadBearer) -> Claims {
        let Allocation { id, namespace, task_group, .. } = self.alloc;
        let (region, job_id) = (&self.job.region, self.job_id());
        let sub = format!("{region}:{namespace}:{job_id}:{task_group}:{workload}:{}", spec.name);
        let bearer =
            WorkloadBearer { namespace: namespace.clone(), job_id, alloc_id: *id, ..bearer };
        let claims = Claims::new(sub, Bearer::Workload(Box::new(bearer)), self.now, spec.ttl);
        Claims { aud: spec.audience.clone(), is_shown: spec.is_shown(), ..claims }
    }

    fn job_id(&self) -> JobId {
        let Job { id, parent_id, .. } = self.job;
        if parent_id.is_empty() { id } else { parent_id }.clone()
    }

    fn consul_namespace(&self, task: Option<&Task>, spec: &WorkloadIdentity) -> String {
        let of_group = self.job.group(&self.alloc.task_group).and_then(|it| it.consul.as_ref());
        let blocks = task.and_then(|task| task.consul.as_ref()).into_iter().chain(of_group);
        let namespace = blocks.map(|consul| &consul.namespace).find(|name| !name.is_empty());
        // Clients know an identity for Consul by its name.
        namespace.filter(|_| spec.name.starts_with("consul")).cloned().unwrap_or_default()
    }
}

/// A single audience is written as text, and not as a list of one.
mod one_or_many {
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    pub fn serialize<S: Serializer>(list: &[String], serializer: S) -> Result<S::Ok, S::Error> {
        match list {
            [one] => one.serialize(serializer),
            many => many.serialize(serializer),
        }
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<String>, D::Error> {
        #[derive(Deserialize)]
        #[serde(untagged)]
        enum Written {
            One(String),
            Many(Vec<String>),
        }
        Ok(match Written::deserialize(from)? {
            Written::One(one) => vec![one],
            Written::Many(many) => many,
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::from_json;

    #[test]
    fn each_kind_of_bearer_is_read_back_as_itself() {
        let (region, now) = ("eu".into(), Timestamp::from_unix_secs(100));
        let (job, alloc, task) = (Job::default(), Allocation::default(), Task::default());
        let builder = ClaimsBuilder { job: &job, alloc: &alloc, now };
        for claims in [
            Claims::of_node(&region, &Node::default(), now, Span::secs(5)),
            Claims::introducing(&region, "", "default", now, Span::secs(5)),
            builder.task(&task, &WorkloadIdentity::default()),
            Claims::of_call(&region, NodeCall::default(), now, Span::secs(5)),
        ] {
            assert_eq!(from_json::<Claims>(json!(claims)).unwrap(), claims);
        }
    }

    #[test]
    fn a_services_identity_cannot_be_named_so_as_to_pass_for_a_tasks_own() {
        let (job, alloc) = (Job::default(), Allocation::default());
        let builder = ClaimsBuilder { job: &job, alloc: &alloc, now: Timestamp::NEVER };
        let named =
            |name: &str| WorkloadIdentity { name: name.to_owned(), ..WorkloadIdentity::default() };
        assert!(builder.task(&Task::default(), &named("default")).are_for_servers());
        assert!(!builder.service("db", None, &named("db-port:default")).are_for_servers());
    }

    #[test]
    fn a_client_can_fill_in_a_services_variables_and_change_nothing_else() {
        let service = |name: &str| Service { name: name.to_owned(), ..Service::default() };
        assert!(service("db").may_be_called("db"));
        assert!(!service("db").may_be_called("payments"));
        assert!(service("db-${NOMAD_ALLOC_INDEX}-ro").may_be_called("db-3-ro"));
        assert!(!service("db-${NOMAD_ALLOC_INDEX}-ro").may_be_called("payments-3-ro"));
    }

    #[test]
    fn extra_claims_are_filled_in_once() {
        let meta = [("a".into(), "b".into()), ("long".into(), "x".repeat(513))].into();
        let job = Job { id: "${node.pool}".into(), meta, ..Job::default() };
        let node = Node { node_pool: "gpu".into(), ..Node::default() };
        let builder =
            ClaimsBuilder { job: &job, alloc: &Allocation::default(), now: Timestamp::NEVER };
        let filled = builder.interpolate("${job.id}/${node.pool}/${other}", &node, None);
        assert_eq!(filled, "${node.pool}/gpu/${other}");
        let filled = builder.interpolate("${job.meta.a}/${job.meta.long}", &node, None);
        assert_eq!(filled, "b/${job.meta.long}");
    }
}
