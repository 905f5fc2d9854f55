//! Signs identities when they are asked for. None is stored, and none is on a plan's path.

pub mod vault;

use drover_model::{
    ALL_NODE_POOLS, Bearer, Claims, ClaimsBuilder, DEFAULT_IDENTITY, DEFAULT_NODE_POOL, NodeId,
    Span, Task, Time, Timestamp, VAULT_IDENTITY, WorkloadIdentity,
};
use drover_rpc::methods::alloc::AllocView;
use drover_rpc::methods::identity::*;
use drover_storage::{State, Topic};

use super::prelude::*;

pub const RESOURCE: Resource = Resource { endpoints: ENDPOINTS, routes, search: None };

endpoints! {
    identity;
    SignIdentities: Client, each(identities.alloc_id);
    DeriveVaultToken: Client, one(node_id);
    Introduce: Node(Write), one(node_name);
}

const MAX_IDENTITIES_PER_CALL: usize = 1024;

/// `None` if it cannot be signed. The node goes on with the identity or the secret that it has.
pub fn node_identity(call: &Call<'_>, id: NodeId) -> Option<String> {
    let state = call.core.ungated_state();
    let (region, node) = (&call.core.config.region, state.node(id)?);
    let pool = state.node_pool(&node.node_pool).cloned().unwrap_or_default();
    let claims = Claims::of_node(region, node, Timestamp::now(), pool.identity_ttl());
    let signed = call.core.keys.sign(&state, claims);
    signed.inspect_err(|error| tracing::warn!(%error, "cannot sign a node's identity")).ok()
}

/// Whether the call came with an identity that should be replaced.
pub fn identity_needs_renewal(call: &Call<'_>) -> bool {
    let (state, now) = (call.core.ungated_state(), Timestamp::now());
    call.signed_token(&state, now).is_some_and(|identity| identity.is_due(&state, now))
}

/// Gives each task of the caller's own allocations its default identity.
pub async fn sign_default_identities(
    call: &Call<'_>,
    views: &mut [AllocView],
) -> Result<(), Error> {
    let (node, now) = (call.caller().node(), Timestamp::now());
    let state = call.core.ungated_state();
    let (mut owners, mut claims) = (Vec::new(), Vec::new());
    for (position, AllocView { alloc, job, .. }) in views.iter().enumerate() {
        let is_wanted = Some(alloc.node_id) == node && !alloc.client_status.is_terminal();
        let group = job.group(&alloc.task_group).filter(|_| is_wanted);
        for task in group.into_iter().flat_map(|group| &group.tasks) {
            let Some(spec) = task.identity(DEFAULT_IDENTITY) else { continue };
            let builder = ClaimsBuilder { job, alloc, now };
            let own = builder.task(task, spec);
            claims.push(with_extra_claims(own, call, &state, &builder, Some(task), spec));
            owners.push((position, task.name.clone()));
        }
    }
    let tokens = call.core.keys.sign_all(&state, claims).await?;
    for ((position, task), token) in owners.into_iter().zip(tokens) {
        views[position].signed_identities.insert(task, token);
    }
    Ok(())
}

/// The claims of one identity, or the reason why there is none.
fn claims_for(
    call: &Call<'_>,
    state: &State,
    wanted: &IdentityRequest,
) -> Result<Claims, &'static str> {
    let alloc = state.alloc(wanted.alloc_id).ok_or("allocation not found")?;
    if Some(alloc.node_id) != call.caller().node() {
        return Err("allocation is on another node");
    }
    if alloc.client_status.is_terminal() {
        return Err("allocation has ended");
    }
    let job = state.job_of(alloc).ok_or("allocation not found")?;
    let group = job.group(&alloc.task_group).ok_or("task not found")?;
    let builder = ClaimsBuilder { job, alloc, now: Timestamp::now() };

    if wanted.kind == IdentityRequest::TASK {
        let task = group.tasks.iter().find(|task| task.name == wanted.workload);
        let task = task.ok_or("task not found")?;
        let spec = task.identity(&wanted.identity_name).ok_or("identity not found")?;
        let own = builder.task(task, spec);
        return Ok(with_extra_claims(own, call, state, &builder, Some(task), spec));
    }
    let of_tasks =
        group.tasks.iter().flat_map(|task| task.services.iter().map(move |s| (s, Some(task))));
    let mut services = group.services.iter().map(|service| (service, None)).chain(of_tasks);
    let found = services.find_map(|(service, task)| {
        let spec = service.identity.as_deref().filter(|spec| spec.name == wanted.identity_name)?;
        Some((service, task, spec))
    });
    let (service, task, spec) = found.ok_or("identity not found")?;
    let name = if wanted.interpolated.is_empty() { &wanted.workload } else { &wanted.interpolated };
    if !service.may_be_called(name) {
        return Err("the service has another name");
    }
    Ok(with_extra_claims(builder.service(name, task, spec), call, state, &builder, task, spec))
}

/// Adds the namespace's claims, and then those that the servers give to identities for Vault.
fn with_extra_claims(
    mut claims: Claims,
    call: &Call<'_>,
    state: &State,
    builder: &ClaimsBuilder,
    task: Option<&Task>,
    spec: &WorkloadIdentity,
) -> Claims {
    let namespace = state.namespace(&builder.alloc.namespace);
    let mut extra = namespace.map(|it| it.extra_claims_of(spec)).unwrap_or_default();
    let for_vault = call.core.config.vault.default_identity.iter();
    extra.extend(for_vault.filter(|_| spec.name == VAULT_IDENTITY).flat_map(|it| &it.extra_claims));
    if let (Some(node), Some(Bearer::Workload(bearer))) =
        (state.node(builder.alloc.node_id), &mut claims.bearer)
    {
        let filled = (extra.into_iter())
            .map(|(name, text)| (name.clone(), builder.interpolate(text, node, task)));
        bearer.extra_claims = filled.collect();
    }
    claims
}

impl Endpoint for SignIdentities {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let count = self.identities.len();
        require(count > 0, "no identities requested")?;
        require(count <= MAX_IDENTITIES_PER_CALL, "at most 1024 identities are signed at once")?;
        let mut state = call.gated_state().await?;
        // The client may have heard of the allocation from a server that is ahead of this one.
        if self.identities.iter().any(|wanted| state.alloc(wanted.alloc_id).is_none()) {
            call.read(Topic::Allocs, |_| Ok(())).await?;
            state = call.core.ungated_state();
        }

        let (mut reply, mut granted, mut claims) = (Signatures::default(), Vec::new(), Vec::new());
        for wanted in self.identities.iter().cloned() {
            match claims_for(call, &state, &wanted) {
                Ok(its) => {
                    granted.push((wanted, Time(its.expiry().unwrap_or_default())));
                    claims.push(its);
                }
                Err(reason) => reply.rejections.push(Rejection { wanted, reason: reason.into() }),
            }
        }
        let tokens = call.core.keys.sign_all(&state, claims).await?;
        let signed = |((wanted, expiration), jwt)| Signed { wanted, jwt, expiration };
        reply.signed_identities = granted.into_iter().zip(tokens).map(signed).collect();
        Ok(Answer::at(state.index(), reply))
    }
}

impl Endpoint for Introduce {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let (config, state) = (&call.core.config, call.core.ungated_state());
        let pool = if self.node_pool.is_empty() { DEFAULT_NODE_POOL } else { &self.node_pool };
        require(pool != ALL_NODE_POOLS, "no node can be in the node pool \"all\"")?;
        require(pool.len().max(self.node_name.len()) <= 512, "names may have up to 512 bytes")?;
        require(self.ttl >= Span::ZERO, "TTL must not be negative")?;
        let ttl = match self.ttl {
            Span::ZERO => config.keyring.default_identity_ttl.into(),
            asked => asked.min(config.keyring.max_identity_ttl.into()),
        };
        let claims =
            Claims::introducing(&config.region, &self.node_name, pool, Timestamp::now(), ttl);
        Ok(Answer::at(state.index(), Introduction { jwt: call.core.keys.sign(&state, claims)? }))
    }
}

fn routes(routes: &mut Routes) {
    routes.put("/v1/acl/identity/client-introduction-token", async |r| {
        r.reply_with(r.body::<Introduce>().await?, |token| token).await
    });
}
