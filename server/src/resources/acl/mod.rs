//! `ACL.*`. A management token sees everything, and any other sees what it holds itself.

mod policy;
mod role;
mod routes;
mod token;

use drover_model::{Caller, Index, Principal};
use drover_rpc::methods::acl::{GetReplica, Replica};
use drover_rpc::{Answer, Error};
use drover_storage::{Acl, AclCommand, Command, Topic};

pub use self::routes::{routes, shown as token_as_json};
pub use self::token::shown as shown_token;
use super::require;
use crate::pipeline::page::Page;
use crate::pipeline::scan::Scan;
use crate::pipeline::{Call, Endpoint, Reply, permit};

impl Call<'_> {
    fn require_acls(&self) -> Result<(), Error> {
        require(self.core.config.acl.enabled, "ACL support disabled")
    }

    /// A replica's own tokens must not learn secrets that work in other regions.
    fn may_see_global_secrets(&self) -> bool {
        !self.is_replica() || matches!(&self.caller().principal, Principal::Token(it) if it.global)
    }

    async fn read_acl<T>(
        &self,
        look: impl FnOnce(&Acl, &Caller) -> Result<T, Error>,
    ) -> Result<Answer<T>, Error> {
        self.require_acls()?;
        self.read(Topic::Acl, |state| look(state.acl(), &self.caller())).await
    }

    async fn list_acl<T: Send + 'static, R>(
        &self,
        page: impl Fn(&Scan) -> Result<Page<T>, Error> + Send + 'static,
        wrap: impl FnOnce(Vec<T>) -> R,
    ) -> Result<Answer<R>, Error> {
        self.require_acls()?;
        self.list(Topic::Acl, page, wrap).await
    }

    async fn change_acl(&self, command: AclCommand) -> Result<Index, Error> {
        self.require_acls()?;
        Ok(self.leader()?.commit(Command::Acl(command)).await?.index)
    }
}

/// Nomad's methods take lists, and its HTTP API gives them one at a time.
fn sole<T: Clone>(items: &[T], what: &str) -> Result<T, Error> {
    match items {
        [item] => Ok(item.clone()),
        _ => Err(Error::invalid(format_args!("must specify exactly one {what}"))),
    }
}

impl Endpoint for GetReplica {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        call.require_acls()?;
        permit(call.may_see_global_secrets())?;
        call.read(Topic::Acl, |state| {
            let acl = state.acl();
            Ok(Replica {
                policies: acl.policies().cloned().collect(),
                roles: acl.roles().cloned().collect(),
                tokens: acl.tokens().filter(|token| token.global).cloned().collect(),
                namespaces: state.namespaces().cloned().collect(),
            })
        })
        .await
    }
}
