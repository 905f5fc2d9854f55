//! Follows what a task's templates read, in the name of the task.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use drover_model::Variable;
use drover_rpc::methods::service::{GetService, List};
use drover_rpc::methods::variable;
use drover_rpc::{Error, Options};
use drover_template::{Answer, Query};
use tokio::sync::mpsc;

use super::Supplier;
use crate::connection::Follower;
use crate::mailbox::Helper;

/// Answers that may wait to be rendered. Further ones are not asked for meanwhile.
const MAX_UNREAD: usize = 16;

type Heard = (Query, Result<Answer, Error>);

pub struct Queries {
    supplier: Arc<Supplier>,
    followers: BTreeMap<Query, Helper>,
    channel: (mpsc::Sender<Heard>, mpsc::Receiver<Heard>),
    /// The last good ones, which stand while a query fails.
    pub answers: Arc<BTreeMap<Query, Answer>>,
    pub failures: BTreeMap<Query, Error>,
}

impl Queries {
    pub fn new(supplier: Arc<Supplier>) -> Self {
        let (followers, answers, failures) = Default::default();
        Self { supplier, followers, channel: mpsc::channel(MAX_UNREAD), answers, failures }
    }

    /// Follows these, and no others.
    pub fn follow(&mut self, asked: BTreeSet<Query>) {
        self.followers.retain(|query, _| asked.contains(query));
        self.failures.retain(|query, _| asked.contains(query));
        Arc::make_mut(&mut self.answers).retain(|query, _| asked.contains(query));
        for query in asked {
            let work = |query: &Query| {
                follow(self.supplier.clone(), query.clone(), self.channel.0.clone())
            };
            self.followers.entry(query).or_insert_with_key(|query| Helper::spawn(work(query)));
        }
    }

    pub fn is_empty(&self) -> bool {
        self.followers.is_empty()
    }

    /// Waits for a different answer or failure. Cancelling loses nothing.
    pub async fn changed(&mut self) {
        let mut heard = Vec::new();
        loop {
            self.channel.1.recv_many(&mut heard, MAX_UNREAD).await;
            if heard.drain(..).fold(false, |any, heard| self.take(heard) | any) {
                return;
            }
        }
    }

    fn take(&mut self, (query, result): Heard) -> bool {
        match result {
            _ if !self.followers.contains_key(&query) => false,
            Err(error) => self.failures.insert(query, error).is_none(),
            Ok(answer) => {
                let is_news = self.answers.get(&query) != Some(&answer);
                let has_recovered = self.failures.remove(&query).is_some();
                Arc::make_mut(&mut self.answers).insert(query, answer);
                is_news || has_recovered
            }
        }
    }
}

async fn follow(supplier: Arc<Supplier>, query: Query, heard: mpsc::Sender<Heard>) {
    let mut follower = Follower::default();
    loop {
        let answer = next(&supplier, &query, &mut follower).await;
        if heard.send((query.clone(), answer)).await.is_err() {
            return;
        }
    }
}

async fn next(
    supplier: &Supplier,
    query: &Query,
    follower: &mut Follower,
) -> Result<Answer, Error> {
    let (site, assignment) = (&supplier.site, supplier.wishes.assignment());
    let within = |namespace: &str| Options {
        // Never the node's secret, which would let a job read more than its own share.
        auth_token: assignment
            .signed_identities
            .get(&supplier.task.name)
            .cloned()
            .unwrap_or_default(),
        namespace: if namespace.is_empty() {
            assignment.namespace.clone()
        } else {
            namespace.into()
        },
        ..site.options()
    };
    Ok(match query {
        Query::Variable { path, namespace } => {
            let args = variable::Read { path: path.clone() };
            Answer::Variables(Vec::from_iter(
                follower.next(site, within(namespace), &args).await?.data,
            ))
        }
        Query::Variables { prefix, namespace } => {
            let options = Options { prefix: prefix.clone(), ..within(namespace) };
            let listed = follower.next(site, options, &variable::List {}).await?.data.into_iter();
            Answer::Variables(listed.map(|meta| Variable { meta, ..Variable::default() }).collect())
        }
        Query::Service { name, choose } => {
            let args = GetService { service_name: name.as_str().into(), choose: choose.clone() };
            Answer::Instances(follower.next(site, within(""), &args).await?.services)
        }
        Query::Services => {
            let listing = follower.next(site, within(""), &List {}).await?;
            let services = listing.services.into_iter().flat_map(|namespace| namespace.services);
            Answer::Services(services.map(|it| (it.service_name.to_string(), it.tags)).collect())
        }
    })
}
