//! Finds whom a call's token stands for. A secret costs a look-up or two, and no hashing.

use std::sync::Arc;

use drover_actors::Verified;
use drover_model::{
    Bearer, Introduction, JobKey, NodeId, NodeSecret, Principal, Timestamp, TokenSecret, Workload,
};
use drover_storage::State;

use super::{Call, Subject};

impl Call<'_> {
    /// `speaker` is a node and its secret, for the methods that carry both in their arguments.
    pub fn authenticate(
        &self,
        state: &State,
        speaker: Option<(NodeId, NodeSecret)>,
        subjects: &[Subject],
    ) -> Principal {
        let proves = |(id, secret): &(NodeId, NodeSecret)| {
            state.node(*id).is_some_and(|node| node.secret == *secret)
        };
        if let Some((node, _)) = speaker.filter(proves) {
            return Principal::Node(node);
        }
        let token = self.options.auth_token.as_str();
        let (Ok(token_secret), Ok(secret)) = (token.parse::<TokenSecret>(), token.parse()) else {
            return match token {
                "" => Principal::Anonymous,
                _ if token.contains('.') => self.identify(state).unwrap_or(Principal::Lapsed),
                _ => Principal::Unknown,
            };
        };
        if let Some(token) = state.acl().token_with_secret(token_secret) {
            return Principal::Token(token.clone());
        }
        // Machines made from one image may share a secret, so the one that the call names goes first.
        let named = subjects.first().and_then(|it| it.owner(state, &self.options.namespace));
        let named = named.filter(|node| proves(&(*node, secret)));
        let node = named.or_else(|| Some(state.node_with_secret(secret)?.id));
        node.map_or(Principal::Unknown, Principal::Node)
    }

    /// The call's token, if it is signed and valid. It is looked up once for the call.
    pub fn signed_token(&self, state: &State, now: Timestamp) -> Option<&Verified> {
        if let Some(known) = self.verified.get() {
            return known.holds(state, now).then_some(known);
        }
        let verified = self.core.keys.verify(state, &self.options.auth_token, now)?;
        Some(self.verified.get_or_init(|| verified))
    }

    /// The node, workload or introduction that a signed token names, if it is valid.
    fn identify(&self, state: &State) -> Option<Principal> {
        let identity = self.signed_token(state, Timestamp::now())?;
        Some(match &identity.bearer {
            Bearer::Node { id, create_index, .. } => {
                let created = state.node(*id)?.create_index;
                let is_imported = created <= state.position().index_offset;
                create_index.map_or(is_imported, |index| index == created).then_some(())?;
                Principal::Node(*id)
            }
            Bearer::Workload(workload) => Principal::Workload(Arc::new(Workload {
                job: JobKey::new(workload.namespace.clone(), workload.job_id.clone()),
                alloc: workload.alloc_id,
                group: state.alloc(workload.alloc_id)?.task_group.clone(),
                task: workload.task.clone(),
                expiry: identity.expiry,
            })),
            Bearer::Introduction { name, pool } => Principal::Introduced(Arc::new(Introduction {
                node_name: name.clone(),
                node_pool: pool.clone(),
            })),
        })
    }
}
