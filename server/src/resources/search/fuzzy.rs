//! Finds a text anywhere in a name, whatever its case.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;

use drover_model::{Job, JobKey, VariableKey};
use drover_rpc::Error;
use drover_rpc::methods::search::*;

use super::{prefixed, shows, shows_variable};
use crate::pipeline::scan::Scan;
use crate::pipeline::{Call, Endpoint, Reply};
use crate::resources::{pool, require};

const TEXT_CHARS: std::ops::RangeInclusive<usize> = 2..=512;
/// Of each kind.
const MAX_MATCHES: usize = 100;

impl Endpoint for ByText {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        require(
            TEXT_CHARS.contains(&self.text.chars().count()),
            "fuzzy search query must be at least 2 characters, and at most 512",
        )?;
        let text = self.text.to_lowercase();
        call.search(self.context, move |scan, context, found: &mut Found| {
            let has_more =
                if let Context::Deployment | Context::Evals | Context::ScalingPolicy = context {
                    // These have no names.
                    let (ids, has_more) = prefixed(scan, context, &text)?;
                    let matches = ids.into_iter().map(|id| Match { id, scope: Vec::new() });
                    found.matches.insert(context, matches.collect());
                    has_more
                } else {
                    let mut best = Best { text: &text, matches: BTreeMap::new(), has_more: false };
                    best.search(scan, context)?;
                    for (kind, ranked) in best.matches {
                        found.matches.insert(kind, ranked.into_iter().map(|(_, it)| it).collect());
                    }
                    best.has_more
                };
            found.truncations.insert(context, has_more);
            Ok(())
        })
        .await
    }
}

/// Where the text starts in a name, and the name's length. The lower is the closer.
type Rank = (usize, usize);

struct Best<'a> {
    /// In lower case.
    text: &'a str,
    matches: BTreeMap<Context, BTreeSet<(Rank, Match)>>,
    has_more: bool,
}

impl Best<'_> {
    fn search(&mut self, scan: &Scan, context: Context) -> Result<(), Error> {
        let (state, caller) = (&scan.state, scan.caller());
        match context {
            Context::Jobs => {
                let keys = scan.names(JobKey::new)?.into_iter();
                each(scan, keys.flat_map(|keys| state.job_records(keys)), |record| {
                    let job =
                        state.job(&record.key).filter(|it| shows(scan, context, &it.namespace));
                    let Some(job) = job else { return };
                    self.offer(context, &job.name, &[&job.namespace, &job.id]);
                    if shows(scan, Context::Groups, &job.namespace) {
                        self.offer_parts(job);
                    }
                })
            }
            Context::Allocs => each(scan, state.allocs(..), |alloc| {
                if shows(scan, context, &alloc.namespace) {
                    self.offer(context, &alloc.name, &[&alloc.namespace, &alloc.id]);
                }
            }),
            Context::Nodes => {
                each(scan, state.nodes(..), |node| self.offer(context, &node.name, &[&node.id]))
            }
            Context::NodePools => each(scan, state.node_pools(), |it| {
                if pool::may_read(caller, &it.name) {
                    self.offer(context, &it.name, &[&it.name]);
                }
            }),
            Context::Namespaces => each(scan, state.namespaces(), |it| {
                if caller.may_see(&it.name) {
                    self.offer(context, &it.name, &[]);
                }
            }),
            Context::Vars => {
                let keys = scan.names(|namespace, path| VariableKey { namespace, path })?;
                each(scan, keys.into_iter().flat_map(|keys| state.variables(keys)), |variable| {
                    let (namespace, path) = (&variable.meta.namespace, &variable.meta.path);
                    if shows_variable(scan, namespace, path) {
                        self.offer(context, path, &[namespace, path]);
                    }
                })
            }
            _ => Ok(()),
        }
    }

    fn offer_parts(&mut self, job: &Job) {
        for group in &job.task_groups {
            let scope: [&dyn Display; 3] = [&job.namespace, &job.id, &group.name];
            self.offer(Context::Groups, &group.name, &scope[..2]);
            group.services.iter().for_each(|it| self.offer(Context::Services, &it.name, &scope));
            for task in &group.tasks {
                self.offer(Context::Tasks, &task.name, &scope);
                let scope = [scope[0], scope[1], scope[2], &task.name];
                task.services.iter().for_each(|it| self.offer(Context::Services, &it.name, &scope));
                let (kind, setting) = match task.driver.as_str() {
                    "docker" | "podman" => (Context::Images, "image"),
                    "exec" | "raw_exec" => (Context::Commands, "command"),
                    "java" => (Context::Classes, "class"),
                    _ => continue,
                };
                if let Some(name) = task.config.get(setting).and_then(|value| value.as_str()) {
                    self.offer(kind, name, &scope);
                }
            }
        }
    }

    fn offer(&mut self, kind: Context, name: &str, scope: &[&dyn Display]) {
        let Some(start) = name.to_lowercase().find(self.text) else { return };
        let (rank, ranked) = ((start, name.len()), self.matches.entry(kind).or_default());
        if ranked.len() == MAX_MATCHES {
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

fn each<R>(
    scan: &Scan,
    mut rows: impl Iterator<Item = R>,
    mut visit: impl FnMut(R),
) -> Result<(), Error> {
    rows.try_for_each(|row| scan.step().map(|()| visit(row)))
}
