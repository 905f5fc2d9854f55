//! Renders a task's templates, and again whenever what they read changes.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::sync::Arc;
use std::time::Duration;

use drover_model::{Span, Task, TaskTemplate, Timestamp};
use drover_template::{Answer, Inputs, Output, Query, Template};
use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::env_file;
use super::hook::{
    HookContext, MAX_FILE, Preparing, REWRITE_PAUSE, TaskHook, change_action, resolve_path,
};
use super::queries::Queries;
use crate::alloc_dir::Ownership;
use crate::assignment::Assignment;
use crate::context::NodeContext;
use crate::env::Variables;
use crate::mailbox::{ChangeAction, TaskMessage};
use crate::runtime::AbortOnDrop;
use crate::{event, files};

const RECORD: &str = "rendered";
const CLOCK_RECORD: &str = "rendered-at";
/// How long to wait for an answer before an event reports it as missing.
const BRIEF_WAIT: Duration = Duration::from_secs(1);

/// A digest of what was last written to each destination. A task may change its own files, and
/// that is no reason to restart it.
type Digests = BTreeMap<String, String>;

struct TemplateFile {
    block: TaskTemplate,
    template: Template,
    /// Whether it may call `timestamp`.
    reads_clock: bool,
    destination: String,
    ownership: Ownership,
    on_change: Option<ChangeAction>,
}

/// One rendering of all the files.
#[derive(Default)]
struct Round {
    asked: BTreeSet<Query>,
    missing: BTreeSet<Query>,
    failure: Option<String>,
    /// What has to be written.
    changed: Vec<(Arc<TemplateFile>, String)>,
}

struct Renderer {
    hook: Arc<HookContext>,
    files: Vec<Arc<TemplateFile>>,
    queries: Queries,
    /// What `timestamp` gives. It moves only when something else has changed.
    clock: Timestamp,
    /// The last problem that was reported, so that it is not reported twice.
    problem: Option<String>,
}

pub struct TemplateHook;

impl TaskHook for TemplateHook {
    fn is_needed(&self, task: &Task) -> bool {
        !task.templates.is_empty()
    }

    fn prepare<'a>(&self, hook: &'a Arc<HookContext>) -> Preparing<'a> {
        let failed = |reason| format!("Template failed: {reason}");
        Box::pin(async move {
            let files = hook.run_blocking(load).await.map_err(failed)?;
            let queries = Queries::new(hook.clone());
            let saved = hook.run_blocking(|it| files::load(&it.record(CLOCK_RECORD))).await;
            let clock = saved.unwrap_or_else(|_| Timestamp::now());
            let mut renderer =
                Renderer { hook: hook.clone(), files, queries, clock, problem: None };
            if hook.is_starting {
                renderer.render_all().await.map_err(failed)?;
            }
            renderer.files.retain(|file| !file.block.once);
            Ok(Some(AbortOnDrop::spawn(async move { renderer.follow_changes().await })))
        })
    }

    fn variables(
        &self,
        ctx: &NodeContext,
        assignment: &Assignment,
        task: &Task,
    ) -> Result<Variables, String> {
        let env = ctx.environment(assignment, Some(task), Variables::new());
        let (dir, mut variables) = (ctx.alloc_dir(assignment.id), Variables::new());
        for template in task.templates.iter().filter(|template| template.is_env) {
            let path = resolve_path(dir.path(), task, &env.expand(&template.dest_path));
            let text = dir.read(&path, MAX_FILE).map_err(|error| error.to_string());
            let unreadable =
                |reason| format!("cannot read {} as variables: {reason}", path.display());
            variables.extend(text.and_then(|text| env_file::parse(&text)).map_err(unreadable)?);
        }
        Ok(variables)
    }

    fn undo(&self, ctx: &NodeContext, assignment: &Assignment, task: &Task) -> io::Result<()> {
        let record = |kind| ctx.store.task_record(assignment.id, &task.name, kind);
        files::remove(&record(RECORD)).and(files::remove(&record(CLOCK_RECORD)))
    }
}

impl Renderer {
    async fn render_all(&mut self) -> Result<(), String> {
        loop {
            self.clock = Timestamp::now();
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
                self.wait_and_splay(&round).await;
                round = self.round(false).await;
            }
            if round.changed.iter().any(|(file, _)| file.reads_clock) {
                self.clock = Timestamp::now();
                round = self.round(false).await;
            }
            let mut actions = Vec::new();
            for on_change in round.changed.iter().filter_map(|(file, _)| file.on_change.clone()) {
                actions.extend((!actions.contains(&on_change)).then_some(on_change));
            }
            if let Err(failure) = self.write(std::mem::take(&mut round.changed)).await {
                self.report_problem(Some(failure)).await;
                sleep(REWRITE_PAUSE).await;
                continue;
            }
            if actions.contains(&ChangeAction::Restart) {
                actions = vec![ChangeAction::Restart];
            }
            for on_change in actions {
                self.hook.send(TaskMessage::Changed("Template re-rendered", on_change)).await;
            }
            if self.queries.is_empty() {
                return self.report_problem(round.failure).await;
            }
            self.await_change(&round).await;
        }
    }

    /// Waits out `wait` and `splay`. That comes before the writing, so that no restart of the agent
    /// falls between a new file and the task's reaction to it.
    async fn wait_and_splay(&mut self, round: &Round) {
        let longest = |of: fn(&TemplateFile) -> Option<Span>| {
            round.changed.iter().filter_map(|(file, _)| of(file)).max().unwrap_or_default().to_std()
        };
        let (quiet, most) =
            (longest(|it| it.block.wait.as_ref()?.min), longest(|it| it.block.wait.as_ref()?.max));
        let end = Instant::now() + if most.is_zero() { quiet * 4 } else { most };
        while timeout_at(end.min(Instant::now() + quiet), self.queries.changed()).await.is_ok() {}
        let splay = longest(|it| it.block.splay.filter(|_| it.on_change.is_some()));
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
        self.report_problem(round.failure.clone().or(missing)).await;
        self.queries.changed().await;
    }

    async fn report_problem(&mut self, problem: Option<String>) {
        if let Some(text) = problem.as_ref().filter(|_| problem != self.problem) {
            self.hook.send(TaskMessage::Event(event::template(text))).await;
        }
        self.problem = problem;
    }

    async fn round(&mut self, is_first: bool) -> Round {
        let (files, answers) = (self.files.clone(), self.queries.answers.clone());
        let now = self.clock;
        let round =
            self.hook.run_blocking(move |it| render(it, files, &answers, now, is_first)).await;
        self.queries.follow(round.asked.clone());
        round
    }

    async fn write(&self, changed: Vec<(Arc<TemplateFile>, String)>) -> Result<(), String> {
        if changed.is_empty() {
            return Ok(());
        }
        let clock = changed.iter().any(|(file, _)| file.reads_clock).then_some(self.clock);
        let write = move |hook: &HookContext| {
            let mut digests = digests(hook);
            for (file, text) in &changed {
                hook.write(&file.destination, text.as_bytes(), file.ownership)?;
                digests.insert(file.destination.clone(), digest(text));
            }
            let saved = (clock
                .map_or(Ok(()), |clock| files::save(&hook.record(CLOCK_RECORD), &clock)))
            .and_then(|()| files::save(&hook.record(RECORD), &digests));
            saved.map_err(|error| files::context("cannot record what was rendered", error))
        };
        self.hook.retry_writes(write).await
    }
}

fn load(hook: &HookContext) -> Result<Vec<Arc<TemplateFile>>, String> {
    let env = hook.environment();
    let load = |block: &TaskTemplate| {
        let source = match block.source_path.as_str() {
            "" => block.data.clone(),
            path => hook.read(&env.expand(path))?,
        };
        let template = Template::parse(&source, &block.left_delim, &block.right_delim);
        let default = hook.ownership(
            u32::from_str_radix(block.perms.as_deref().unwrap_or_default(), 8).unwrap_or(0o644),
        );
        let id = |given: Option<i64>| u32::try_from(given?).ok();
        Ok(Arc::new(TemplateFile {
            template: template.map_err(|error| format!("{}: {error}", block.dest_path))?,
            reads_clock: source.contains("timestamp"),
            destination: env.expand(&block.dest_path),
            ownership: Ownership {
                uid: id(block.uid).or(default.uid),
                gid: id(block.gid).or(default.gid),
                ..default
            },
            on_change: change_action(
                &block.change_mode,
                &block.change_signal,
                block.change_script.as_ref(),
            )?,
            block: TaskTemplate { data: String::new(), ..block.clone() },
        }))
    };
    hook.task.templates.iter().map(load).collect()
}

fn render(
    hook: &HookContext,
    files: Vec<Arc<TemplateFile>>,
    answers: &BTreeMap<Query, Answer>,
    now: Timestamp,
    is_first: bool,
) -> Round {
    let (environment, digests) = (hook.environment(), digests(hook));
    let env = |name: &str| environment.lookup(name);
    let mut round = Round::default();
    for file in files {
        let error_on_missing_key = file.block.err_missing_key;
        let rendering =
            file.template.render(&Inputs { env: &env, answers, error_on_missing_key, now });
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
            None => hook.read(&file.destination).as_ref() == Ok(text),
        };
        match text {
            Ok(text) if !is_first && is_current(&text) => {}
            Ok(text) => round.changed.push((file, text)),
            Err(reason) => round.failure = Some(format!("{}: {reason}", file.block.dest_path)),
        }
    }
    round
}

fn digests(hook: &HookContext) -> Digests {
    files::load(&hook.record(RECORD)).unwrap_or_default()
}

fn digest(text: &str) -> String {
    blake2b_simd::blake2b(text.as_bytes()).to_hex().to_string()
}
