//! Which rows and commands may hold secrets. One that is not listed here counts as if it did.

use std::sync::Arc;

use drover_model::{AclToken, Node, NodeSecret, SealedVariable, TokenSecret};

use crate::{AclRow, Command, HistoryRow, Row};

impl Row {
    /// The others are most of a cluster's data, and stay unencrypted so that they compress.
    pub(crate) fn may_hold_secrets(&self) -> bool {
        !matches!(
            self,
            Self::Alloc(_)
                | Self::Eval(_)
                | Self::Deployment(_)
                | Self::Service(_)
                | Self::History(HistoryRow::Run(_))
                | Self::HistoryPeriod(_)
        )
    }

    /// The row without the cluster's own secrets. `None` if it has to be left out whole.
    pub(crate) fn redacted(self) -> Option<Self> {
        Some(match self {
            Self::Node(node) => {
                Self::Node(Arc::new(Node { secret: NodeSecret::default(), ..Node::clone(&node) }))
            }
            Self::Acl(AclRow::Token(token)) => {
                let token = AclToken { secret: TokenSecret::default(), ..AclToken::clone(&token) };
                Self::Acl(AclRow::Token(Arc::new(token)))
            }
            Self::Acl(AclRow::AuthMethod(method)) => {
                Self::Acl(AclRow::AuthMethod(Arc::new(method.redacted())))
            }
            Self::Variable(variable) => {
                let mut meta = variable.meta.clone();
                meta.lock = None;
                Self::Variable(Arc::new(SealedVariable { meta, items: None }))
            }
            Self::HostVolume(mut volume) => {
                Arc::make_mut(&mut volume).parameters.clear();
                Self::HostVolume(volume)
            }
            Self::CsiVolume(volume) => Self::CsiVolume(Arc::new(volume.redacted())),
            Self::Acl(AclRow::Policy(_) | AclRow::Role(_) | AclRow::Bootstrap(_))
            | Self::Acl(AclRow::BindingRule(_))
            | Self::Job(_)
            | Self::JobVersion(_)
            | Self::Alloc(_)
            | Self::Eval(_)
            | Self::Deployment(_)
            | Self::Rebalance(_)
            | Self::Scaling(_)
            | Self::History(HistoryRow::Run(_))
            | Self::HistoryPeriod(_)
            | Self::CsiPlugin(_)
            | Self::CsiClaim(_)
            | Self::Service(_)
            | Self::HostVolumeClaim(_)
            | Self::Namespace(_)
            | Self::NodePool(_)
            | Self::Quota(_)
            | Self::SchedulerConfig(_)
            | Self::AutopilotConfig(_)
            | Self::LongestTtl(_) => self,
            _ => return None,
        })
    }
}

impl Command {
    pub(crate) fn may_hold_secrets(&self) -> bool {
        !matches!(self, Self::ApplyPlans(_) | Self::ReportAllocs(_))
    }
}
