//! `Browse.*`. A call scans its table once, and sorts and copies only the page that is shown.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use drover_model::{
    Allocation, Deployment, Eligibility, Evaluation, Id, JobId, JobKey, JobStatus, Node, NodeStatus,
};
use drover_rpc::methods::alloc::{AllocStub, StubFields};
use drover_rpc::methods::browse::*;
use drover_storage::{JobRecord, State, Topic};

use super::prelude::*;
use super::ui::require_enabled;

pub const RESOURCE: Resource = Resource { endpoints: ENDPOINTS, routes, search: None };

endpoints! {
    browse;
    Nodes: Node(Read), none;
    Jobs: Namespace(ListJobs), none;
    Allocs: Namespace(ReadJob), none;
    Deployments: Namespace(ReadJob), none;
    Evals: Namespace(ReadJob), none;
}

const PER_PAGE: usize = 50;
const MAX_SEARCH_WORDS: usize = 8;

type Rows<'a, T> = Box<dyn Iterator<Item = &'a Arc<T>> + 'a>;

impl Endpoint for Nodes {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let only = self.node_id.get();
        let asked = self.clone();
        call.scan(only.map_or(Topic::Nodes, Topic::Node), move |scan| {
            let state = &scan.state;
            let search = Keywords::new(&asked.sieve)?;
            let nodes: Rows<Node> = match only {
                Some(id) => Box::new(state.node(id).into_iter()),
                None => Box::new(state.nodes(..)),
            };
            let mut load = Load::default();
            let found = scan.walk(nodes).filter(|node| {
                let Node { name, datacenter, node_pool, node_class, http_addr, .. } = &***node;
                search.matches(node.id, &[name, datacenter, node_pool, node_class, http_addr])
            });
            let found = found.inspect(|node| {
                if !node.status.is_silent() {
                    add_load(&mut load, state, node);
                }
            });
            let row = |node: &Arc<Node>| Some(node_row(state, node));
            let listing =
                paginate(scan, &asked.sieve, found, node_state, |node| (&node.name, node.id), row)?;
            Ok(NodeListing { listing, load })
        })
        .await
    }
}

fn node_state(node: &Node) -> &'static str {
    match node.status {
        NodeStatus::Ready if node.drain_strategy.is_some() => "draining",
        NodeStatus::Ready if node.scheduling_eligibility == Eligibility::Ineligible => "ineligible",
        status => status.as_str(),
    }
}

fn node_row(state: &State, node: &Node) -> NodeRow {
    let mut load = Load::default();
    add_load(&mut load, state, node);
    NodeRow {
        id: node.id,
        name: node.name.clone(),
        state: node_state(node).to_owned(),
        datacenter: node.datacenter.clone(),
        node_pool: node.node_pool.clone(),
        node_class: node.node_class.clone(),
        load,
    }
}

fn add_load(load: &mut Load, state: &State, node: &Node) {
    let (used, allocs) = state.usage(node.id).map(|it| (it.amounts, it.allocs)).unwrap_or_default();
    let total = node.capacity();
    let add = |share: &mut Share, used, total| {
        share.used = share.used.saturating_add(used);
        share.total = share.total.saturating_add(total);
    };
    add(&mut load.cpu_mhz, used.cpu_mhz, total.cpu_mhz);
    add(&mut load.memory_mb, used.memory_mb, total.memory_mb);
    load.allocs += u64::from(allocs);
}

impl Endpoint for Jobs {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let asked = self.clone();
        call.scan(Topic::Jobs, move |scan| {
            let state = &scan.state;
            let search = Keywords::new(&asked.sieve)?;
            // A job's children can be many, so they show under it, in a search, or once it is gone.
            let is_listed = |record: &JobRecord| {
                let parent = || JobKey::new(record.key.namespace.clone(), record.parent.clone());
                record.parent == asked.parent_id
                    || asked.parent_id.is_empty()
                        && (!search.is_empty() || state.job_record(&parent()).is_none())
            };
            let found = scan.walk(state.job_records(..)).filter(|record| {
                is_listed(record)
                    && scan.covers(&record.key.namespace)
                    && search.matches_name(&[&record.key.id])
            });
            let newest = |record: &JobRecord| {
                let child = Some(&record.key).filter(|_| !record.parent.is_empty());
                child.and_then(|key| state.job(key)).map(|job| Reverse(job.create_index))
            };
            let row =
                |record: &Arc<JobRecord>| super::job::stub(state, record, &Default::default());
            paginate(scan, &asked.sieve, found, job_state, |it| (newest(it), &it.key), row)
        })
        .await
    }
}

fn job_state(record: &JobRecord) -> &'static str {
    let waits = record.absent.values().any(|group| group.queued > 0);
    if waits && record.status != JobStatus::Dead { "unplaced" } else { record.status.as_str() }
}

impl Endpoint for Allocs {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let (job, node) = (one_job(call, &self.job_id), self.node_id.get());
        let topic = job.clone().map(Topic::Job).or(node.map(Topic::NodeAllocs));
        let asked = self.clone();
        call.scan(topic.unwrap_or(Topic::Allocs), move |scan| {
            let state = &scan.state;
            let search = Keywords::new(&asked.sieve)?;
            let allocs: Rows<Allocation> = match (&job, node) {
                (Some(job), _) => Box::new(state.job_allocs(job)),
                (None, Some(node)) => Box::new(state.node_allocs(node)),
                (None, None) => Box::new(state.allocs(..)),
            };
            let found = scan.walk(allocs).filter(|alloc| {
                scan.covers(&alloc.namespace)
                    && node.is_none_or(|node| alloc.node_id == node)
                    && search.matches(alloc.id, &[&alloc.name, &alloc.node_name])
            });
            let fields = StubFields { resources: false, task_states: false };
            paginate(
                scan,
                &asked.sieve,
                found,
                |alloc| alloc.client_status.as_str(),
                |alloc| (alloc.is_terminal(), Reverse(alloc.create_index), &alloc.name, alloc.id),
                |alloc| Some(AllocStub::new(alloc, state.job_of(alloc)?, &fields)),
            )
        })
        .await
    }
}

impl Endpoint for Deployments {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let job = one_job(call, &self.job_id);
        let asked = self.clone();
        call.scan(job.clone().map_or(Topic::Deployments, Topic::Job), move |scan| {
            let state = &scan.state;
            let search = Keywords::new(&asked.sieve)?;
            let all: Rows<Deployment> = match &job {
                Some(job) => Box::new(state.job_deployments(job)),
                None => Box::new(state.deployments(..)),
            };
            paginate(
                scan,
                &asked.sieve,
                scan.walk(all).filter(|it| {
                    scan.covers(&it.namespace) && search.matches(it.id, &[&it.job_id])
                }),
                |it| it.status.as_str(),
                |it| (!it.is_active(), Reverse(it.create_index), it.id),
                |it| Some(it.clone()),
            )
        })
        .await
    }
}

impl Endpoint for Evals {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let job = one_job(call, &self.job_id);
        let asked = self.clone();
        call.scan(job.clone().map_or(Topic::Evals, Topic::Job), move |scan| {
            let state = &scan.state;
            let search = Keywords::new(&asked.sieve)?;
            let all: Rows<Evaluation> = match &job {
                Some(job) => Box::new(state.job_evals(job)),
                None => Box::new(state.evals(..)),
            };
            let found = scan.walk(all).filter(|eval| {
                scan.covers(&eval.namespace)
                    && search.matches(eval.id, &[&eval.job_id, eval.triggered_by.as_str()])
            });
            paginate(
                scan,
                &asked.sieve,
                found,
                |eval| eval.status.as_str(),
                |eval| (Reverse(eval.create_index), eval.id),
                |eval| Some(eval.clone()),
            )
        })
        .await
    }
}

fn one_job(call: &Call<'_>, id: &JobId) -> Option<JobKey> {
    (!id.is_empty()).then(|| JobKey::new(call.options.namespace.clone(), id.clone()))
}

struct Keywords<'a>(Vec<&'a str>);

impl<'a> Keywords<'a> {
    fn new(sieve: &'a Selection) -> Result<Self, Error> {
        let words: Vec<_> = sieve.search.split_whitespace().take(MAX_SEARCH_WORDS + 1).collect();
        let problem = format!("a search has at most {MAX_SEARCH_WORDS} words");
        require(words.len() <= MAX_SEARCH_WORDS, &problem).map(|()| Self(words))
    }

    fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn matches(&self, id: impl Id, names: &[&str]) -> bool {
        self.0.iter().all(|word| is_in(word, names) || is_id_prefix(word, id))
    }

    fn matches_name(&self, names: &[&str]) -> bool {
        self.0.iter().all(|word| is_in(word, names))
    }
}

fn is_in(word: &str, names: &[&str]) -> bool {
    let mut parts = names.iter().flat_map(|name| name.as_bytes().windows(word.len()));
    parts.any(|part| part.eq_ignore_ascii_case(word.as_bytes()))
}

/// A shorter word, such as `db`, would start many IDs by chance.
fn is_id_prefix(word: &str, id: impl Id) -> bool {
    let mut digits = word.chars().filter(|c| *c != '-');
    let own = (0..32).rev().map(|place| (id.bits() >> (4 * place)) as u32 & 0xf);
    digits.clone().count() >= 4
        && own.zip(&mut digits).all(|(own, digit)| digit.to_digit(16) == Some(own))
        && digits.next().is_none()
}

/// Counts `found` by state, and shows the page that the caller selects.
fn paginate<'a, T: 'a, K: Ord, R: Default>(
    scan: &Scan,
    sieve: &Selection,
    found: impl Iterator<Item = &'a Arc<T>>,
    state_of: impl Fn(&T) -> &'static str,
    order: impl Fn(&'a T) -> K,
    show: impl Fn(&'a Arc<T>) -> Option<R>,
) -> Result<Listing<R>, Error> {
    let (mut counts, mut rows) = (BTreeMap::<_, usize>::new(), Vec::new());
    for row in found {
        let state = state_of(row);
        *counts.entry(state).or_default() += 1;
        if sieve.state.is_empty() || sieve.state == state {
            rows.push((order(row), row));
        }
    }
    scan.check_time()?;
    let page = sieve.page.min(rows.len().saturating_sub(1) / PER_PAGE);
    let (matching, by_key) = (rows.len(), |a: &(K, _), b: &(K, _)| a.0.cmp(&b.0));
    let (start, end) = (page * PER_PAGE, matching.min((page + 1) * PER_PAGE));
    if matching > PER_PAGE {
        rows.select_nth_unstable_by(end - 1, by_key);
        rows[..end].select_nth_unstable_by(start, by_key);
    }
    rows[start..end].sort_unstable_by(by_key);
    Ok(Listing {
        counts: counts.into_iter().map(|(state, count)| (state.to_owned(), count)).collect(),
        matching,
        page,
        per_page: PER_PAGE,
        rows: rows[start..end].iter().filter_map(|(_, row)| show(row)).collect(),
    })
}

fn routes(routes: &mut Routes) {
    routes.get("/ui/data/nodes", async |r| {
        list(&r, Nodes { sieve: sieve(&r)?, node_id: r.param("node")?.unwrap_or_default() }).await
    });
    routes.get("/ui/data/jobs", async |r| {
        list(&r, Jobs { sieve: sieve(&r)?, parent_id: r.text("parent").into() }).await
    });
    routes.get("/ui/data/allocations", async |r| {
        let (job_id, node_id) = (r.text("job").into(), r.param("node")?.unwrap_or_default());
        list(&r, Allocs { sieve: sieve(&r)?, job_id, node_id }).await
    });
    routes.get("/ui/data/deployments", async |r| {
        list(&r, Deployments { sieve: sieve(&r)?, job_id: r.text("job").into() }).await
    });
    routes.get("/ui/data/evaluations", async |r| {
        list(&r, Evals { sieve: sieve(&r)?, job_id: r.text("job").into() }).await
    });
}

fn sieve(request: &Request) -> Result<Selection, Error> {
    Ok(Selection {
        search: request.text("search").to_owned(),
        state: request.text("state").to_owned(),
        page: request.param("page")?.unwrap_or_default(),
    })
}

async fn list(request: &Request, args: impl Endpoint) -> Response {
    require_enabled(request)?;
    request.reply_with(args, |listing| listing).await
}
