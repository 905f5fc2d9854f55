//! What the operator is told.

use std::fmt::Display;

use drover_model::Index;
use drover_storage::State;

#[derive(Debug, Default)]
pub struct Report {
    pub snapshot_index: Index,
    /// How many of each kind are carried over.
    pub counts: Vec<(&'static str, usize)>,
    pub losses: Vec<Loss>,
    /// What could go wrong at the switch, or after it.
    pub warnings: Vec<String>,
    /// What the import has changed on purpose.
    pub notes: Vec<String>,
}

/// Something in the snapshot that Drover cannot carry.
#[derive(Debug)]
pub struct Loss {
    pub subject: Subject,
    pub what: String,
}

/// The operator accepts each kind of loss separately, so that accepting a minor one cannot also
/// drop a job or a secret.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Subject {
    Jobs,
    JobVersions,
    Keys,
    Variables,
    Policies,
    AuthMethods,
    Volumes,
    Restrictions,
    ConsulTokens,
    Unknown,
}

impl Subject {
    pub const ALL: [Self; 10] = [
        Self::Jobs,
        Self::JobVersions,
        Self::Keys,
        Self::Variables,
        Self::Policies,
        Self::AuthMethods,
        Self::Volumes,
        Self::Restrictions,
        Self::ConsulTokens,
        Self::Unknown,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Jobs => "jobs",
            Self::JobVersions => "job-versions",
            Self::Keys => "keys",
            Self::Variables => "variables",
            Self::Policies => "policies",
            Self::AuthMethods => "auth-methods",
            Self::Volumes => "volumes",
            Self::Restrictions => "restrictions",
            Self::ConsulTokens => "consul-tokens",
            Self::Unknown => "unknown",
        }
    }
}

impl Report {
    pub(crate) fn lose(&mut self, subject: Subject, what: impl Display) {
        let place = self.losses.partition_point(|loss| loss.subject <= subject);
        self.losses.insert(place, Loss { subject, what: what.to_string() });
    }

    pub(crate) fn warn(&mut self, warning: impl Display) {
        self.warnings.push(warning.to_string());
    }

    pub(crate) fn note(&mut self, note: impl Display) {
        self.notes.push(note.to_string());
    }

    pub(crate) fn count(&mut self, state: &State) {
        let versions = || state.job_records(..).flat_map(|job| state.job_history(&job.key));
        self.counts = vec![
            ("Namespaces", state.namespaces().count()),
            ("Node pools", state.node_pools().count()),
            ("Quotas", state.quotas().count()),
            ("Nodes", state.node_count()),
            ("Jobs", state.job_records(..).count()),
            ("Job versions", versions().count()),
            ("Job sources", versions().filter_map(|job| state.job_source(job)).count()),
            ("Allocations", state.allocs(..).count()),
            ("Evaluations", state.evals(..).count()),
            ("Deployments", state.deployments(..).count()),
            ("Scaling policies", state.scaling_policies().count()),
            ("CSI plugins", state.csi_plugins(..).count()),
            ("CSI volumes", state.csi_volumes(..).count()),
            ("Services", state.services().count()),
            ("Host volumes", state.host_volumes(..).count()),
            ("Host volume claims", state.host_volume_claims(..).count()),
            ("Variables", state.variables(..).count()),
            ("Root keys", state.root_keys().count()),
            ("ACL policies", state.acl().policies().count()),
            ("ACL roles", state.acl().roles().count()),
            ("ACL tokens", state.acl().tokens().count()),
            ("Auth methods", state.acl().auth_methods().count()),
            ("Binding rules", state.acl().binding_rules().count()),
            ("Vault tokens", state.vault_accessors().count()),
        ];
    }
}
