//! Nomad's records, by the number that stands for each kind.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use drover_model::{
    AclPolicy, AuthMethod, BindingRule, Index, JobId, JobKey, Namespace, NamespaceInfo, Node,
    ParsedPolicy, QuotaSpec, Region, ServiceRegistration,
};
use drover_rpc::Body;
use drover_storage::{AclRow, Row};
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::csi::CsiRecords;
use crate::jobs::JobRecords;
use crate::keys::{EncryptedVariable, KeyRecord};
use crate::quotas::{self, QuotaRecord};
use crate::{Report, Subject};

const TOO_OLD: &str = "it is from a Nomad that is older than 1.7; upgrade Nomad's servers first";
const FROM_NOMAD_2: &str = "Any setting of Nomad 2.0 or later that Drover does not know. This \
    snapshot is from such a version, and the import is tested only up to 1.11";
/// The entry among the tables' indexes that says when ACLs were bootstrapped.
const BOOTSTRAP_MARK: &str = "acl_token_bootstrap";

/// The whole snapshot is held in memory, because a record may come before those that it needs.
#[derive(Default)]
pub struct Records {
    /// The rows that depend on no other record.
    pub rows: Vec<Row>,
    pub jobs: BTreeMap<JobKey, JobRecords>,
    pub csi: CsiRecords,
    pub services: Vec<ServiceRegistration>,
    pub keys: Vec<KeyRecord>,
    pub variables: Vec<EncryptedVariable>,
    pub quotas: Vec<QuotaSpec>,
    pub auth_methods: Vec<AuthMethod>,
    pub binding_rules: Vec<BindingRule>,
    pub report: Report,
}

/// The fields by which records name themselves and their jobs. None has them all.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Names {
    #[serde(rename = "ID")]
    id: String,
    name: String,
    namespace: Namespace,
    #[serde(rename = "JobID")]
    job_id: JobId,
    #[serde(rename = "AllocID")]
    alloc_id: String,
    /// Of a scaling policy.
    target: BTreeMap<String, String>,
}

impl Records {
    pub fn add(&mut self, kind: u8, body: &Body) -> Result<()> {
        if kind == 1 && self.jobs.is_empty() {
            ensure!(has_named_identities(body), TOO_OLD);
        }
        self.file(kind, body).with_context(|| format!("cannot read a record of kind {kind}"))
    }

    pub fn finish(mut self, region: &Region) -> Result<Self> {
        // Since 1.6 a cluster always has its two built-in node pools.
        ensure!(self.rows.iter().any(|row| matches!(row, Row::NodePool(_))), TOO_OLD);
        quotas::add_rows(&mut self, region);
        Ok(self)
    }

    fn file(&mut self, kind: u8, body: &Body) -> Result<()> {
        let names = || body.decode::<Names>();
        match kind {
            0 => self.add_node(body.decode()?)?,
            1 => self.job(body)?.current = Some(body.decode()?),
            2 => self.add_index(body)?,
            3 => self.job(body)?.add_eval(body)?,
            4 => self.job(body)?.add_alloc(body)?,
            6 => self.job(body)?.launch = body.decode()?,
            7 => self.job(body)?.summary = body.decode()?,
            8 => self.rows.push(Row::VaultAccessor(body.decode()?)),
            9 => self.job(body)?.add_version(body.decode()?),
            10 => self.job(body)?.add_deployment(body)?,
            11 => self.add_policy(body.decode()?),
            12 => self.rows.push(Row::Acl(AclRow::Token(body.decode()?))),
            13 => self.add_scheduler_config(body)?,
            16 => self.job(body)?.policies.push(body.decode()?),
            17 => self.csi.add_plugin(body)?,
            18 => self.csi.add_volume(body)?,
            19 => self.job(body)?.scaling = body.decode()?,
            21 => self.services.push(body.decode()?),
            22 => self.variables.push(EncryptedVariable::new(body)?),
            24 | 30 => self.keys.push(body.decode_exact()?),
            25 => self.rows.push(Row::Acl(AclRow::Role(body.decode()?))),
            26 => self.auth_methods.push(body.decode()?),
            27 => self.binding_rules.push(body.decode()?),
            28 => self.rows.push(Row::NodePool(body.decode()?)),
            29 => self.job(body)?.add_source(body)?,
            31 => self.rows.push(Row::HostVolume(body.decode()?)),
            64 => self.add_namespace(body.decode()?),

            // Nomad's own bookkeeping: the times of indexes, its cluster's ID, variables' sizes.
            5 | 14 | 23 => {}

            15 => self.report.lose(
                Subject::ConsulTokens,
                format_args!("The duty to revoke a token of allocation {}", names()?.alloc_id),
            ),
            _ => match quotas::recognize(body) {
                Some(QuotaRecord::Spec(spec)) => self.quotas.push(spec),
                Some(QuotaRecord::Usage) => {}
                None => self.report.lose(
                    Subject::Unknown,
                    format_args!("A record of kind {kind}, from Nomad Enterprise or a newer Nomad"),
                ),
            },
        }
        Ok(())
    }

    /// What is filed under the job that this record is, or belongs to.
    fn job(&mut self, body: &Body) -> Result<&mut JobRecords> {
        let Names { id, namespace, job_id, target, .. } = body.decode()?;
        let key = match target.get("Namespace").zip(target.get("Job")) {
            Some((namespace, id)) => JobKey::new(namespace.as_str(), id.as_str()),
            None if job_id.is_empty() => JobKey::new(namespace, id),
            None => JobKey::new(namespace, job_id),
        };
        Ok(self.jobs.entry(key).or_default())
    }

    fn add_node(&mut self, mut node: Node) -> Result<()> {
        node.admit().map_err(|why| anyhow!("node {}: {why}", node.id))?;
        self.rows.push(Row::Node(Arc::new(node)));
        Ok(())
    }

    /// Nomad 2.0 kept the file's format. It shows in this record, which every cluster has.
    fn add_scheduler_config(&mut self, body: &Body) -> Result<()> {
        let fields: BTreeMap<String, IgnoredAny> = body.decode_exact()?;
        if fields.contains_key("NodeLimitForFeasibilityChecks") {
            self.report.lose(Subject::Unknown, FROM_NOMAD_2);
        }
        self.rows.push(Row::SchedulerConfig(body.decode()?));
        Ok(())
    }

    fn add_index(&mut self, body: &Body) -> Result<()> {
        #[derive(Deserialize)]
        #[serde(rename_all = "PascalCase")]
        struct Entry {
            key: String,
            value: Index,
        }
        let Entry { key, value } = body.decode()?;
        self.rows.extend((key == BOOTSTRAP_MARK).then_some(Row::Acl(AclRow::Bootstrap(value))));
        Ok(())
    }

    fn add_policy(&mut self, source: AclPolicy) {
        match drover_config::policy::parse(&source.rules) {
            Ok(rules) => {
                self.rows.push(Row::Acl(AclRow::Policy(Arc::new(ParsedPolicy { source, rules }))));
            }
            Err(why) => self.report.lose(
                Subject::Policies,
                format_args!(
                    "Policy {:?}, with all that it grants and denies: {why}",
                    &*source.name
                ),
            ),
        }
    }

    fn add_namespace(&mut self, mut namespace: NamespaceInfo) {
        for block in namespace.restrictions() {
            let what = format!("The {block} of namespace {:?}", &*namespace.name);
            self.report.lose(Subject::Restrictions, what);
        }
        namespace.extra.clear();
        self.rows.push(Row::Namespace(Arc::new(namespace)));
    }
}

/// A snapshot does not say which Nomad wrote it. But Nomad writes every field of a task, set or not,
/// and this one came with 1.7.
fn has_named_identities(job: &Body) -> bool {
    #[derive(Deserialize)]
    #[serde(rename_all = "PascalCase")]
    struct Job {
        task_groups: Vec<Group>,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "PascalCase")]
    struct Group {
        tasks: Vec<BTreeMap<String, IgnoredAny>>,
    }
    let groups = job.decode_exact::<Job>().into_iter().flat_map(|job| job.task_groups);
    groups.flat_map(|group| group.tasks).all(|task| task.contains_key("Identities"))
}
