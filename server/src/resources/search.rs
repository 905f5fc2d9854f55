//! `Search.*`. Each resource says how it is searched, and a caller finds only what it could list.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::ops::RangeInclusive;

use drover_model::{Capability, Id, Namespace};
use drover_rpc::methods::search::*;
use drover_storage::Topic;
use serde::Deserialize;

use super::prelude::*;

pub const RESOURCE: Resource = Resource { endpoints: ENDPOINTS, routes, search: None };

endpoints! {
    search;
    ByPrefix: Recognized, none;
    ByText: Recognized, none;
}

/// In each context.
const MAX_PREFIX_MATCHES: usize = 20;
const MAX_NAME_MATCHES: usize = 100;
const TEXT_CHARS: RangeInclusive<usize> = 2..=512;

pub const READ_JOB: &[Capability] = &[Capability::ReadJob];

/// How a resource is searched. Its functions may stop early with [`Scan::walk`].
#[derive(Clone, Copy)]
pub struct Search {
    pub context: Context,
    /// Whether the caller may search it at all.
    pub is_allowed: fn(&Scan) -> bool,
    pub by_prefix: fn(&Scan, &mut PrefixMatches) -> Outcome,
    /// `None` if its objects have no names. A fuzzy search then goes by the prefix of their IDs.
    pub by_name: Option<fn(&Scan, &mut NameMatches) -> Outcome>,
}

type Outcome = Result<(), Error>;

/// Whether the caller has any of the capabilities in the request's namespace.
pub fn may_search(scan: &Scan, any_of: &[Capability]) -> bool {
    let namespace = Some(&scan.options.namespace).filter(|name| &***name != Namespace::ALL);
    any_of.iter().any(|wanted| scan.caller().may(namespace, *wanted))
}

/// For a resource whose objects are authorized one by one.
pub fn has_any_policy(scan: &Scan) -> bool {
    scan.caller().is_management() || !scan.caller().policies().is_empty()
}

/// Whether `namespace` is asked for, and the caller has any of the capabilities in it.
pub fn is_visible(scan: &Scan, namespace: &Namespace, any_of: &[Capability]) -> bool {
    scan.asks_for(namespace) && any_of.iter().any(|it| scan.caller().may(Some(namespace), *it))
}

/// Runs `query` on each context that is asked for and that the caller may search.
async fn search<T: Default + Send + 'static>(
    call: &Call<'_>,
    asked: Context,
    query: impl Fn(&Scan, &Search, &mut T) -> Outcome + Send + 'static,
) -> Result<Answer<T>, Error> {
    let all = super::ALL.iter().filter_map(|resource| resource.search);
    let mut searches: BTreeMap<_, _> = all.map(|search| (search.context, search)).collect();
    searches.retain(|context, _| [Context::All, *context].contains(&asked));
    require(!searches.is_empty(), "the parts of a job are found in the context jobs")?;
    let run = move |scan: &Scan| {
        let allowed = Vec::from_iter(searches.values().filter(|search| (search.is_allowed)(scan)));
        permit(!allowed.is_empty())?;
        let mut found = T::default();
        allowed.into_iter().try_for_each(|search| query(scan, search, &mut found))?;
        scan.check_time().map(|()| (scan.state.index(), found))
    };
    let Answer { mut meta, value } = call.scan(Topic::Jobs, run).await?;
    meta.index = value.0;
    Ok(Answer { meta, value: value.1 })
}

impl Endpoint for ByPrefix {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        search(call, self.context, |scan, search, reply: &mut PrefixReply| {
            let found = PrefixMatches::find(scan, search, &scan.options.prefix)?;
            reply.matches.insert(search.context, found.ids);
            reply.truncations.insert(search.context, found.has_more);
            Ok(())
        })
        .await
    }
}

/// The first IDs that start with a prefix.
pub struct PrefixMatches<'a> {
    scan: &'a Scan,
    prefix: &'a str,
    ids: Vec<String>,
    has_more: bool,
}

impl<'a> PrefixMatches<'a> {
    fn find(scan: &'a Scan, search: &Search, prefix: &'a str) -> Result<Self, Error> {
        let mut found = Self { scan, prefix, ids: Vec::new(), has_more: false };
        (search.by_prefix)(scan, &mut found).map(|()| found)
    }

    /// The UUIDs that have the prefix, as one range or none.
    pub fn id_range<I: Id>(&self) -> std::option::IntoIter<RangeInclusive<I>> {
        I::with_prefix(self.prefix).into_iter()
    }

    /// `visible_id` returns `None` for a row that the caller may not see.
    pub fn add<R, I: Display>(
        &mut self,
        rows: impl Iterator<Item = R>,
        visible_id: impl Fn(R) -> Option<I>,
    ) -> Outcome {
        let ids = self.scan.walk(rows).filter_map(visible_id).map(|id| id.to_string());
        let mut ids = ids.filter(|id| id.starts_with(self.prefix)).fuse();
        self.ids.extend(ids.by_ref().take(MAX_PREFIX_MATCHES));
        self.has_more = ids.next().is_some();
        self.scan.check_time()
    }
}

impl Endpoint for ByText {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        require(
            TEXT_CHARS.contains(&self.text.chars().count()),
            "fuzzy search query must be at least 2 characters, and at most 512",
        )?;
        let text = self.text.to_lowercase();
        search(call, self.context, move |scan, search, reply: &mut FuzzyReply| {
            let has_more = if let Some(by_name) = search.by_name {
                let mut found = NameMatches { text: &text, best: BTreeMap::new(), has_more: false };
                by_name(scan, &mut found)?;
                for (context, ranked) in found.best {
                    reply.matches.insert(context, ranked.into_iter().map(|(_, it)| it).collect());
                }
                found.has_more
            } else {
                let found = PrefixMatches::find(scan, search, &text)?;
                let matches = found.ids.into_iter().map(|id| Match { id, scope: Vec::new() });
                reply.matches.insert(search.context, matches.collect());
                found.has_more
            };
            reply.truncations.insert(search.context, has_more);
            Ok(())
        })
        .await
    }
}

/// Where the text starts in a name, and the name's length. A lower rank is a closer match.
type Rank = (usize, usize);

/// The closest names that hold a text, in any case.
pub struct NameMatches<'a> {
    /// In lower case.
    text: &'a str,
    best: BTreeMap<Context, BTreeSet<(Rank, Match)>>,
    has_more: bool,
}

impl NameMatches<'_> {
    /// Keeps `name` if it is among the closest. `scope` is what it takes to find the object again.
    pub fn offer(&mut self, context: Context, name: &str, scope: &[&dyn Display]) {
        let Some(start) = name.to_lowercase().find(self.text) else { return };
        let (rank, ranked) = ((start, name.len()), self.best.entry(context).or_default());
        if ranked.len() == MAX_NAME_MATCHES {
            self.has_more = true;
            if ranked.last().is_some_and(|(worst, _)| *worst <= rank) {
                return;
            }
            ranked.pop_last();
        }
        let scope = scope.iter().map(ToString::to_string).collect();
        ranked.insert((rank, Match { id: name.to_owned(), scope }));
    }
}

fn routes(routes: &mut Routes) {
    routes.put("/v1/search", by_prefix);
    routes.put("/v1/search/fuzzy", async |r| r.reply(r.body::<ByText>().await?).await);
}

async fn by_prefix(mut request: Request) -> Response {
    #[derive(Default, Deserialize)]
    #[serde(default, rename_all = "PascalCase")]
    struct RequestBody {
        prefix: String,
        context: Context,
    }

    let RequestBody { prefix, context } = request.body().await?;
    request.options.prefix = prefix;
    request.reply(ByPrefix { context }).await
}
