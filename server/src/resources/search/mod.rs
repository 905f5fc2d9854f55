//! `Search.*`. A caller finds only what it could list.

mod fuzzy;

use drover_model::{
    Access, AllocId, Capability, DeploymentId, EvalId, Id, JobKey, Namespace, NodeId,
    PoolCapability, VariableCapability, VariableKey,
};
use drover_rpc::methods::search::*;
use drover_rpc::{Answer, Error};
use drover_storage::Topic;

use super::pool;
use crate::pipeline::scan::Scan;
use crate::pipeline::{Call, Endpoint, Reply, permit};

/// In each context.
const MAX_PREFIX_MATCHES: usize = 20;
const SEARCHABLE: [Context; 12] = {
    use Context::*;
    [
        Allocs,
        Deployment,
        Evals,
        Jobs,
        Namespaces,
        NodePools,
        Nodes,
        ScalingPolicy,
        Vars,
        HostVolumes,
        Plugins,
        Volumes,
    ]
};

impl Call<'_> {
    /// Runs `look` on each of the contexts that are asked for and that the caller may search.
    async fn search<T: Default + Send + 'static>(
        &self,
        asked: Context,
        look: impl Fn(&Scan, Context, &mut T) -> Result<(), Error> + Send + 'static,
    ) -> Result<Answer<T>, Error> {
        let mut contexts = SEARCHABLE.to_vec();
        contexts.retain(|context| [Context::All, *context].contains(&asked));
        if contexts.is_empty() {
            return Err(Error::invalid("the parts of a job are found in the context jobs"));
        }
        let search = move |scan: &Scan| {
            let allowed = Vec::from_iter(contexts.iter().filter(|it| may_search(scan, **it)));
            permit(!allowed.is_empty())?;
            let mut found = T::default();
            allowed.into_iter().try_for_each(|context| look(scan, *context, &mut found))?;
            Ok((scan.state.index(), found))
        };
        let Answer { mut meta, value } = self.scan(Topic::Jobs, search).await?;
        meta.index = value.0;
        Ok(Answer { meta, value: value.1 })
    }
}

/// Any one of these in a namespace shows its things of a kind.
fn needed(context: Context) -> &'static [Capability] {
    match context {
        Context::Jobs => &[Capability::ListJobs, Capability::ReadJob],
        Context::ScalingPolicy => &[Capability::ListScalingPolicies, Capability::ReadJob],
        _ => &[Capability::ReadJob],
    }
}

fn may_search(scan: &Scan, context: Context) -> bool {
    let caller = scan.caller();
    let namespace = Some(&scan.options.namespace).filter(|name| &***name != Namespace::ALL);
    match context {
        Context::Nodes => caller.may_on_nodes(Access::Read),
        Context::NodePools => caller.may_in_pool(None, PoolCapability::Read),
        // These are judged one by one.
        Context::Namespaces | Context::Vars => {
            caller.is_management() || !caller.policies().is_empty()
        }
        _ => needed(context).iter().any(|wanted| caller.may(namespace, *wanted)),
    }
}

fn shows(scan: &Scan, context: Context, namespace: &Namespace) -> bool {
    scan.asks_for(namespace)
        && needed(context).iter().any(|wanted| scan.caller().may(Some(namespace), *wanted))
}

fn shows_variable(scan: &Scan, namespace: &Namespace, path: &str) -> bool {
    scan.caller().may_on_variable(namespace, path, VariableCapability::List)
}

impl Endpoint for ByPrefix {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        call.search(self.context, |scan, context, found: &mut Prefixed| {
            let (ids, has_more) = prefixed(scan, context, &scan.options.prefix)?;
            found.matches.insert(context, ids);
            found.truncations.insert(context, has_more);
            Ok(())
        })
        .await
    }
}

/// The first IDs that start with `prefix`, and whether there are more.
fn prefixed(scan: &Scan, context: Context, prefix: &str) -> Result<(Vec<String>, bool), Error> {
    fn ids<I: Id>(prefix: &str) -> impl Iterator<Item = std::ops::RangeInclusive<I>> {
        I::with_prefix(prefix).into_iter()
    }

    let (state, caller) = (&scan.state, scan.caller());
    let within = |namespace: &Namespace, id: &dyn ToString| {
        shows(scan, context, namespace).then(|| id.to_string())
    };
    // `None` for what the caller does not see.
    let rows: Box<dyn Iterator<Item = Option<String>> + '_> = match context {
        Context::Allocs => Box::new(
            (ids::<AllocId>(prefix).flat_map(|ids| state.allocs(ids)))
                .map(|it| within(&it.namespace, &it.id)),
        ),
        Context::Evals => Box::new(
            (ids::<EvalId>(prefix).flat_map(|ids| state.evals(ids)))
                .map(|it| within(&it.namespace, &it.id)),
        ),
        Context::Deployment => Box::new(
            (ids::<DeploymentId>(prefix).flat_map(|ids| state.deployments(ids)))
                .map(|it| within(&it.namespace, &it.id)),
        ),
        Context::ScalingPolicy => {
            Box::new(state.scaling_policies().map(|(job, it)| within(&job.namespace, &it.id)))
        }
        Context::Nodes => Box::new(
            ids::<NodeId>(prefix)
                .flat_map(|ids| state.nodes(ids))
                .map(|it| Some(it.id.to_string())),
        ),
        Context::Jobs => Box::new(
            (scan.names(JobKey::new)?.into_iter().flat_map(|keys| state.job_records(keys)))
                .map(|it| within(&it.key.namespace, &it.key.id)),
        ),
        Context::Vars => {
            let keys = scan.names(|namespace, path| VariableKey { namespace, path })?;
            let all = keys.into_iter().flat_map(|keys| state.variables(keys)).map(|it| &it.meta);
            Box::new(
                all.map(|it| {
                    shows_variable(scan, &it.namespace, &it.path).then(|| it.path.clone())
                }),
            )
        }
        Context::Namespaces => Box::new(
            state.namespaces().map(|it| caller.may_see(&it.name).then(|| it.name.to_string())),
        ),
        Context::NodePools => Box::new(
            state.node_pools().map(|it| pool::may_read(caller, &it.name).then(|| it.name.clone())),
        ),
        _ => Box::new(std::iter::empty()),
    };
    let mut found = Vec::new();
    for row in rows {
        scan.step()?;
        let Some(id) = row.filter(|id| id.starts_with(prefix)) else { continue };
        if found.len() == MAX_PREFIX_MATCHES {
            return Ok((found, true));
        }
        found.push(id);
    }
    Ok((found, false))
}
