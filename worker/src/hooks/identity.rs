//! A task's workload identities. The default one comes with the allocation, and named ones are
//! signed on request and renewed.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use drover_model::{Span, Task, Timestamp, WorkloadIdentity};
use drover_rpc::Error;
use drover_rpc::methods::identity::{IdentityRequest, SignIdentities, Signed};
use serde::{Deserialize, Serialize};

use super::hook::{HookContext, Preparing, REWRITE_PAUSE, TaskHook, change_action};
use crate::alloc_dir::secret_mode;
use crate::assignment::Assignment;
use crate::connection::{Backoff, CALL_TIMEOUT};
use crate::context::NodeContext;
use crate::env::Variables;
use crate::mailbox::TaskMessage;
use crate::runtime::{AbortOnDrop, sleep_until};
use crate::{event, files};

const RECORD: &str = "tokens";
/// Keeps a clock that is far ahead of the servers' from causing a busy loop.
const SHORTEST_RENEWAL: Span = Span::secs(1);

/// By the identity's name.
type Tokens = BTreeMap<String, Token>;

#[derive(Clone, Serialize, Deserialize)]
pub struct Token {
    pub jwt: String,
    renew_at: Option<Timestamp>,
}

pub struct IdentityHook;

impl TaskHook for IdentityHook {
    fn is_needed(&self, task: &Task) -> bool {
        task.all_identities().any(WorkloadIdentity::is_shown)
    }

    fn prepare<'a>(&self, hook: &'a Arc<HookContext>) -> Preparing<'a> {
        Box::pin(async {
            let (tokens, hook) = (obtain(hook).await?, hook.clone());
            Ok(Some(AbortOnDrop::spawn(async move { renew(&hook, tokens).await })))
        })
    }

    fn variables(
        &self,
        ctx: &NodeContext,
        assignment: &Assignment,
        task: &Task,
    ) -> Result<Variables, String> {
        let mut variables = Variables::new();
        if task.default_identity.as_ref().is_some_and(|identity| identity.env) {
            variables.insert("NOMAD_TOKEN".to_owned(), default_token(assignment, task)?.to_owned());
        }
        for name in named(task).filter(|identity| identity.env).map(|identity| &identity.name) {
            let saved =
                files::load::<Tokens>(&ctx.store.task_record(assignment.id, &task.name, RECORD));
            let token = saved.ok().and_then(|mut tokens| tokens.remove(name));
            let token =
                token.ok_or_else(|| format!("the token of the identity {name:?} is lost"))?;
            variables.insert(format!("NOMAD_TOKEN_{}", name.replace('-', "_")), token.jwt);
        }
        Ok(variables)
    }

    fn undo(&self, ctx: &NodeContext, assignment: &Assignment, task: &Task) -> io::Result<()> {
        files::remove(&ctx.store.task_record(assignment.id, &task.name, RECORD))
    }
}

/// Waits until the task has each of its identities.
async fn obtain(hook: &Arc<HookContext>) -> Result<Tokens, String> {
    let saved = hook.run_blocking(|it| files::load::<Tokens>(&it.record(RECORD))).await;
    let mut tokens = saved.ok().filter(|_| !hook.is_starting).unwrap_or_default();
    let held = tokens.len();
    for identity in named(&hook.task) {
        if !tokens.contains_key(&identity.name) {
            tokens.insert(identity.name.clone(), sign(hook, identity).await);
        }
    }
    if hook.is_starting || tokens.len() > held {
        write(hook, &tokens).await?;
    }
    Ok(tokens)
}

/// Renews each named token at half its life, and rewrites the default one when the servers do.
async fn renew(hook: &Arc<HookContext>, mut tokens: Tokens) {
    let mut desired = hook.desired.clone();
    loop {
        let has_default_file = hook.task.default_identity.as_ref().is_some_and(|it| it.file);
        let due = named(&hook.task).filter_map(|it| Some((tokens.get(&it.name)?.renew_at?, it)));
        let next = due.min_by_key(|(at, _)| *at);
        let renewed = tokio::select! {
            () = sleep_until(next.map(|(at, _)| at)) => next.map(|(_, identity)| identity),
            () = desired.changed(), if has_default_file => None,
        };
        if let Some(identity) = renewed {
            tokens.insert(identity.name.clone(), sign(hook, identity).await);
        }
        // Retry until it is written, or the token in the task's file would expire before the next
        // renewal.
        let mut has_reported = false;
        while let Err(reason) = write(hook, &tokens).await {
            if !std::mem::replace(&mut has_reported, true) {
                hook.send(TaskMessage::Event(event::identity(&reason))).await;
            }
            tokio::time::sleep(REWRITE_PAUSE).await;
        }
        let react = match renewed {
            Some(it) => change_action(&it.change_mode, &it.change_signal, None),
            None => Ok(None),
        };
        match react {
            Ok(None) => {}
            Ok(Some(how)) => hook.send(TaskMessage::Changed("Identity renewed", how)).await,
            Err(reason) => hook.send(TaskMessage::Event(event::identity(&reason))).await,
        }
    }
}

fn named(task: &Task) -> impl Iterator<Item = &WorkloadIdentity> {
    task.identities.iter().filter(|identity| identity.is_shown())
}

fn default_token<'a>(assignment: &'a Assignment, task: &Task) -> Result<&'a str, String> {
    let token = assignment.signed_identities.get(&task.name);
    Ok(token.ok_or("the servers sent no identity for the task")?)
}

/// Tries until it succeeds, and says in an event why it is still trying.
pub async fn sign(hook: &HookContext, identity: &WorkloadIdentity) -> Token {
    let (HookContext { ctx, task, .. }, name) = (hook, &identity.name);
    let alloc_id = hook.desired.assignment().id;
    let wanted = IdentityRequest {
        alloc_id,
        workload: task.name.clone(),
        identity_name: name.clone(),
        kind: IdentityRequest::TASK,
        ..IdentityRequest::default()
    };
    let args = SignIdentities { identities: vec![wanted] };
    let (mut backoff, mut has_reported) = (Backoff::default(), false);
    loop {
        let error = match ctx.servers.call_for_task(&ctx.options(), &args, CALL_TIMEOUT).await {
            Ok(mut answer) => match answer.value.signed_identities.pop() {
                Some(Signed { jwt, expiration, .. }) => {
                    let now = Timestamp::now();
                    let half = |end: Timestamp| now + Span((end - now).0 / 2).max(SHORTEST_RENEWAL);
                    return Token { jwt, renew_at: expiration.get().map(half) };
                }
                None => Error::failed(answer.value.rejections.pop().unwrap_or_default().reason),
            },
            Err(error) => error,
        };
        if !std::mem::replace(&mut has_reported, true) {
            let reason = format!("Waiting for a server to sign the identity {name:?}: {error}");
            hook.send(TaskMessage::Event(event::identity(&reason))).await;
        }
        backoff.pause("have an identity signed", &error).await;
    }
}

async fn write(hook: &Arc<HookContext>, tokens: &Tokens) -> Result<(), String> {
    let tokens = tokens.clone();
    let write = move |hook: &HookContext| {
        let task = &hook.task;
        let show = |identity: &WorkloadIdentity, default: String, jwt: &str| {
            let path = if identity.filepath.is_empty() { &default } else { &identity.filepath };
            hook.write(path, jwt.as_bytes(), hook.ownership(secret_mode(task)))
        };
        if let Some(identity) = task.default_identity.as_ref().filter(|it| it.file) {
            let assignment = hook.desired.assignment();
            show(
                identity,
                "secrets/nomad_token".into(),
                default_token(&assignment, task).map_err(io::Error::other)?,
            )?;
        }
        for identity in named(task).filter(|identity| identity.file) {
            let default = format!("secrets/nomad_{}.jwt", identity.name);
            tokens
                .get(&identity.name)
                .map_or(Ok(()), |token| show(identity, default, &token.jwt))?;
        }
        if tokens.is_empty() {
            return Ok(());
        }
        let saved = files::save(&hook.record(RECORD), &tokens);
        saved.map_err(|error| files::context("cannot save the task's identities", error))
    };
    hook.retry_writes(write).await
}
