//! Renders a task's templates, and again whenever what they read changes.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use drover_model::Span;
use drover_template::{Answer, Inputs, Output, Query, Template};
use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::queries::Queries;
use super::{REWRITE_PAUSE, Supplier, env_file, reaction};
use crate::alloc_dir::Ownership;
use crate::blocks::TemplateBlock;
use crate::mailbox::{Reaction, TaskNote};
use crate::{event, files};

const RECORD: &str = "rendered";
/// A first answer usually comes sooner, and then no event need say that it was missing.
const BRIEF_WAIT: Duration = Duration::from_secs(1);

/// A digest of what was last written to each destination. A task may change its own files, and
/// that is no reason to restart it.
type Digests = BTreeMap<String, String>;

struct File {
    block: TemplateBlock,
    template: Template,
    destination: String,
    ownership: Ownership,
    reaction: Option<Reaction>,
}

/// One rendering of all the files.
#[derive(Default)]
struct Round {
    asked: BTreeSet<Query>,
    missing: BTreeSet<Query>,
    failure: Option<String>,
    /// What has to be written.
    changed: Vec<(Arc<File>, String)>,
}

struct Renderer {
    supplier: Arc<Supplier>,
    files: Vec<Arc<File>>,
    queries: Queries,
    /// The last thing that an event said was wrong.
    complaint: Option<String>,
}

/// Says when the task may start, and returns once nothing can change any more.
pub async fn keep(supplier: &Arc<Supplier>) -> Result<(), String> {
    let files = supplier.on_disk(load).await?;
    let queries = Queries::new(supplier.clone());
    let mut renderer = Renderer { supplier: supplier.clone(), files, queries, complaint: None };
    if supplier.is_awaited {
        renderer.render_all().await?;
        supplier.tell(TaskNote::Supplied).await;
    }
    renderer.files.retain(|file| !file.block.once);
    renderer.follow_changes().await;
    Ok(())
}

impl Renderer {
    async fn render_all(&mut self) -> Result<(), String> {
        loop {
            let round = self.round(true).await;
            if let Some(failure) = round.failure {
                return Err(failure);
            }
            if round.missing.is_empty() {
                return self.write(round.changed).await;
            }
            self.await_change(&round).await;
        }
    }

    /// Whatever goes wrong here, the task keeps the files that it has.
    async fn follow_changes(&mut self) {
        loop {
            let mut round = self.round(false).await;
            if !round.changed.is_empty() {
                self.hold_back(&round).await;
                round = self.round(false).await;
            }
            let mut reactions = Vec::new();
            for reaction in round.changed.iter().filter_map(|(file, _)| file.reaction.clone()) {
                reactions.extend((!reactions.contains(&reaction)).then_some(reaction));
            }
            if let Err(failure) = self.write(std::mem::take(&mut round.changed)).await {
                self.complain(Some(failure)).await;
                sleep(REWRITE_PAUSE).await;
                continue;
            }
            if reactions.contains(&Reaction::Restart) {
                reactions = vec![Reaction::Restart];
            }
            for reaction in reactions {
                self.supplier.tell(TaskNote::Changed("Template re-rendered", reaction)).await;
            }
            if self.queries.is_empty() {
                return self.complain(round.failure).await;
            }
            self.await_change(&round).await;
        }
    }

    /// Waits out `wait` and `splay`. That comes before the writing, so that no restart of the agent
    /// falls between a new file and the task's reaction to it.
    async fn hold_back(&mut self, round: &Round) {
        let longest = |of: fn(&File) -> Span| {
            round.changed.iter().map(|(file, _)| of(file)).max().unwrap_or_default().to_std()
        };
        let (quiet, most) = (longest(|it| it.block.wait.min), longest(|it| it.block.wait.max));
        let end = Instant::now() + if most.is_zero() { quiet * 4 } else { most };
        while timeout_at(end.min(Instant::now() + quiet), self.queries.changed()).await.is_ok() {}
        let splay = longest(|it| if it.reaction.is_some() { it.block.splay } else { Span::ZERO });
        let end = Instant::now() + splay.mul_f64(rand::random());
        while timeout_at(end, self.queries.changed()).await.is_ok() {}
    }

    async fn await_change(&mut self, round: &Round) {
        if timeout(BRIEF_WAIT, self.queries.changed()).await.is_ok() {
            return;
        }
        let describe = |query: &Query| match self.queries.failures.get(query) {
            Some(error) => format!("{query}: {error}"),
            None => query.to_string(),
        };
        let missing: Vec<_> = round.missing.iter().map(describe).collect();
        let missing = (!missing.is_empty()).then(|| format!("Missing: {}", missing.join(", ")));
        self.complain(round.failure.clone().or(missing)).await;
        self.queries.changed().await;
    }

    async fn complain(&mut self, complaint: Option<String>) {
        if let Some(text) = complaint.as_ref().filter(|_| complaint != self.complaint) {
            self.supplier.tell(TaskNote::News(event::template(text))).await;
        }
        self.complaint = complaint;
    }

    async fn round(&mut self, is_first: bool) -> Round {
        let (files, answers) = (self.files.clone(), self.queries.answers.clone());
        let round = self.supplier.on_disk(move |it| render(it, files, &answers, is_first)).await;
        self.queries.follow(round.asked.clone());
        round
    }

    async fn write(&self, changed: Vec<(Arc<File>, String)>) -> Result<(), String> {
        if changed.is_empty() {
            return Ok(());
        }
        let write = move |supplier: &Supplier| {
            let mut digests = digests(supplier);
            for (file, text) in &changed {
                supplier.write(&file.destination, text.as_bytes(), file.ownership)?;
                digests.insert(file.destination.clone(), digest(text));
            }
            let saved = files::save(&supplier.record(RECORD), &digests);
            saved.map_err(|error| files::context("cannot record what was rendered", error))
        };
        self.supplier.store(write).await
    }
}

fn load(supplier: &Supplier) -> Result<Vec<Arc<File>>, String> {
    let env = supplier.environment();
    let load = |block: &TemplateBlock| {
        let source = match block.source_path.as_str() {
            "" => block.data.clone(),
            path => supplier.read(&env.expand(path))?,
        };
        let template = Template::parse(&source, &block.left_delim, &block.right_delim);
        let usual = supplier.ownership(u32::from_str_radix(&block.perms, 8).unwrap_or(0o644));
        let id = |given: Option<i64>| u32::try_from(given?).ok();
        Ok(Arc::new(File {
            template: template.map_err(|error| format!("{}: {error}", block.dest_path))?,
            destination: env.expand(&block.dest_path),
            ownership: Ownership {
                uid: id(block.uid).or(usual.uid),
                gid: id(block.gid).or(usual.gid),
                ..usual
            },
            reaction: reaction(block.change_mode, &block.change_signal, &block.change_script)?,
            block: TemplateBlock { data: String::new(), ..block.clone() },
        }))
    };
    supplier.blocks.templates.iter().map(load).collect()
}

fn render(
    supplier: &Supplier,
    files: Vec<Arc<File>>,
    answers: &BTreeMap<Query, Answer>,
    is_first: bool,
) -> Round {
    let (environment, digests) = (supplier.environment(), digests(supplier));
    let env = |name: &str| environment.lookup(name);
    let mut round = Round::default();
    for file in files {
        let error_on_missing_key = file.block.err_missing_key;
        let rendering = file.template.render(&Inputs { env: &env, answers, error_on_missing_key });
        round.asked.extend(rendering.asked);
        let text = match rendering.output {
            Output::Missing(queries) => {
                round.missing.extend(queries);
                continue;
            }
            Output::Failed(error) => Err(error.to_string()),
            Output::Text(text) if file.block.is_env => env_file::parse(&text).map(|_| text),
            Output::Text(text) => Ok(text),
        };
        let is_current = |text: &String| match digests.get(&file.destination) {
            Some(written) => *written == digest(text),
            None => supplier.read(&file.destination).as_ref() == Ok(text),
        };
        match text {
            Ok(text) if !is_first && is_current(&text) => {}
            Ok(text) => round.changed.push((file, text)),
            Err(reason) => round.failure = Some(format!("{}: {reason}", file.block.dest_path)),
        }
    }
    round
}

fn digests(supplier: &Supplier) -> Digests {
    files::load(&supplier.record(RECORD)).unwrap_or_default()
}

fn digest(text: &str) -> String {
    blake2b_simd::blake2b(text.as_bytes()).to_hex().to_string()
}
