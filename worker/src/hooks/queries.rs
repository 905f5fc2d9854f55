//! Follows what a task's templates read, in the name of the task.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use drover_model::Variable;
use drover_rpc::methods::service::{GetService, List};
use drover_rpc::methods::variable;
use drover_rpc::{Error, Options};
use drover_template::{Answer, Query};
use tokio::sync::mpsc;

use super::hook::HookContext;
use crate::connection::BlockingQuery;
use crate::runtime::AbortOnDrop;

/// Answers that may wait to be rendered. Further ones are not asked for meanwhile.
const MAX_UNREAD: usize = 16;

type QueryResult = (Query, Result<Answer, Error>);

pub struct Queries {
    hook: Arc<HookContext>,
    watches: BTreeMap<Query, AbortOnDrop>,
    channel: (mpsc::Sender<QueryResult>, mpsc::Receiver<QueryResult>),
    /// The last good answers, which are kept while a query fails.
    pub answers: Arc<BTreeMap<Query, Answer>>,
    pub failures: BTreeMap<Query, Error>,
}

impl Queries {
    pub fn new(hook: Arc<HookContext>) -> Self {
        let (watches, answers, failures) = Default::default();
        Self { hook, watches, channel: mpsc::channel(MAX_UNREAD), answers, failures }
    }

    /// Follows these, and no others.
    pub fn follow(&mut self, asked: BTreeSet<Query>) {
        self.watches.retain(|query, _| asked.contains(query));
        self.failures.retain(|query, _| asked.contains(query));
        Arc::make_mut(&mut self.answers).retain(|query, _| asked.contains(query));
        for query in asked {
            let work =
                |query: &Query| follow(self.hook.clone(), query.clone(), self.channel.0.clone());
            self.watches.entry(query).or_insert_with_key(|query| AbortOnDrop::spawn(work(query)));
        }
    }

    pub fn is_empty(&self) -> bool {
        self.watches.is_empty()
    }

    /// Waits for a different answer or failure. Cancelling loses nothing.
    pub async fn changed(&mut self) {
        let mut results = Vec::new();
        loop {
            self.channel.1.recv_many(&mut results, MAX_UNREAD).await;
            if results.drain(..).fold(false, |any, results| self.take(results) | any) {
                return;
            }
        }
    }

    fn take(&mut self, (query, result): QueryResult) -> bool {
        match result {
            _ if !self.watches.contains_key(&query) => false,
            Err(error) => self.failures.insert(query, error).is_none(),
            Ok(answer) => {
                let has_changed = self.answers.get(&query) != Some(&answer);
                let has_recovered = self.failures.remove(&query).is_some();
                Arc::make_mut(&mut self.answers).insert(query, answer);
                has_changed || has_recovered
            }
        }
    }
}

async fn follow(hook: Arc<HookContext>, query: Query, results: mpsc::Sender<QueryResult>) {
    let mut watch = BlockingQuery::default();
    loop {
        let answer = next(&hook, &query, &mut watch).await;
        if results.send((query.clone(), answer)).await.is_err() {
            return;
        }
    }
}

async fn next(
    hook: &HookContext,
    query: &Query,
    watch: &mut BlockingQuery,
) -> Result<Answer, Error> {
    let (ctx, assignment) = (&hook.ctx, hook.desired.assignment());
    let within = |namespace: &str| Options {
        // Never the node's secret, which would let a job read more than its own share.
        auth_token: assignment.signed_identities.get(&hook.task.name).cloned().unwrap_or_default(),
        namespace: if namespace.is_empty() {
            assignment.namespace.clone()
        } else {
            namespace.into()
        },
        ..ctx.options()
    };
    Ok(match query {
        Query::Variable { path, namespace } => {
            let args = variable::Read { path: path.clone() };
            Answer::Variables(Vec::from_iter(
                watch.next(&ctx.servers, within(namespace), &args).await?.data,
            ))
        }
        Query::Variables { prefix, namespace } => {
            let options = Options { prefix: prefix.clone(), ..within(namespace) };
            let listed =
                watch.next(&ctx.servers, options, &variable::List {}).await?.data.into_iter();
            Answer::Variables(listed.map(|meta| Variable { meta, ..Variable::default() }).collect())
        }
        Query::Service { name, choose } => {
            let args = GetService { service_name: name.as_str().into(), choose: choose.clone() };
            Answer::Instances(watch.next(&ctx.servers, within(""), &args).await?.services)
        }
        Query::Services => {
            let listing = watch.next(&ctx.servers, within(""), &List {}).await?;
            let services = listing.services.into_iter().flat_map(|namespace| namespace.services);
            Answer::Services(services.map(|it| (it.service_name.to_string(), it.tags)).collect())
        }
    })
}
