//! Follows what a task's templates read, in the name of the task.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use drover_model::Variable;
use drover_rpc::methods::service::{GetService, List};
use drover_rpc::methods::variable;
use drover_rpc::{Error, Options};
use drover_template::{Answer, Query};
use tokio::sync::mpsc;

use super::hook::HookContext;
use super::leases::{Access, SecretWatch};
use crate::connection::{Backoff, BlockingQuery, SHORTEST_TURN};
use crate::runtime::{AbortOnDrop, blocking};

/// Answers that may wait to be rendered. Further ones are not asked for meanwhile.
const MAX_UNREAD: usize = 16;
const FILE_POLL_INTERVAL: Duration = Duration::from_secs(2);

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

/// Where one query has got to. It uses the part that is for its source.
struct Position {
    servers: BlockingQuery,
    consul_index: Option<u64>,
    secret: SecretWatch,
    has_answered: bool,
}

async fn follow(hook: Arc<HookContext>, query: Query, results: mpsc::Sender<QueryResult>) {
    let (servers, secret) = (BlockingQuery::default(), SecretWatch::new(&hook));
    let mut position = Position { servers, consul_index: None, secret, has_answered: false };
    let mut backoff = Backoff::default();
    loop {
        let answer = next(&hook, &query, &mut position).await;
        let failure = answer.as_ref().err().cloned();
        position.has_answered = failure.is_none();
        if results.send((query.clone(), answer)).await.is_err() {
            return;
        }
        match failure {
            Some(error) if is_external(&query) => {
                backoff.pause(&format!("read {query}"), &error).await
            }
            _ => backoff.reset(),
        }
    }
}

/// A query of the servers paces itself.
fn is_external(query: &Query) -> bool {
    matches!(
        query,
        Query::Consul(_)
            | Query::Secret { .. }
            | Query::Secrets { .. }
            | Query::File { .. }
            | Query::Interfaces
    )
}

async fn next(
    hook: &Arc<HookContext>,
    query: &Query,
    Position { servers: watch, consul_index, secret, has_answered }: &mut Position,
) -> Result<Answer, Error> {
    let (ctx, within) = (&hook.ctx, |namespace: &str| hook.options(namespace));
    Ok(match query {
        Query::Consul(query) => {
            let consul = ctx.integrations.consul.as_ref();
            let consul = consul.ok_or_else(|| Error::invalid("this worker has no consul block"))?;
            let index = consul_index.take();
            if index.is_some() {
                tokio::time::sleep(SHORTEST_TURN).await;
            }
            let (reply, next) = consul.watch(query, index).await.map_err(Error::failed)?;
            *consul_index = Some(next);
            Answer::Json(reply.into())
        }
        Query::Secret { path, data } => {
            Answer::Json(secret.next(hook, path, Access::Read(data)).await?.into())
        }
        Query::Secrets { path } => {
            Answer::Json(secret.next(hook, path, Access::List).await?.into())
        }
        Query::File { path } => {
            if *has_answered {
                tokio::time::sleep(FILE_POLL_INTERVAL).await;
            }
            let path = path.clone();
            let text = hook.run_blocking(move |it| it.read(&path)).await.map_err(Error::failed)?;
            Answer::Json(Arc::new(text.into()))
        }
        Query::Interfaces if *has_answered => std::future::pending().await,
        Query::Interfaces => {
            Answer::Interfaces(blocking(drover_discovery::interfaces).await.map_err(Error::failed)?)
        }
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
            let args = GetService {
                service_name: name.as_str().into(),
                choose: choose.clone(),
                ..Default::default()
            };
            Answer::Instances(watch.next(&ctx.servers, within(""), &args).await?.services)
        }
        Query::Services => {
            let listing = watch.next(&ctx.servers, within(""), &List {}).await?;
            let services = listing.services.into_iter().flat_map(|namespace| namespace.services);
            Answer::Services(services.map(|it| (it.service_name.to_string(), it.tags)).collect())
        }
    })
}
