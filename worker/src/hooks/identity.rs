//! A task's workload identities. The default one comes with the allocation, and named ones are
//! signed on request and renewed.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use drover_model::{Span, Task, Timestamp};
use drover_rpc::Error;
use drover_rpc::methods::identity::{IdentityRequest, SignIdentities, Signed};
use serde::{Deserialize, Serialize};

use super::{REWRITE_PAUSE, Supplier, reaction};
use crate::assignment::Assignment;
use crate::blocks::{ChangeScript, Identity, TaskBlocks};
use crate::context::Site;
use crate::mailbox::TaskNote;
use crate::sync::{CALL_TIMEOUT, Retries};
use crate::{event, files};

const RECORD: &str = "tokens";
/// Keeps a clock that is far ahead of the servers' from causing a busy loop.
const SHORTEST_RENEWAL: Span = Span::secs(1);

/// By the identity's name.
pub type Tokens = BTreeMap<String, Token>;

#[derive(Clone, Serialize, Deserialize)]
pub struct Token {
    jwt: String,
    renew_at: Option<Timestamp>,
}

/// Waits until the task has each of its identities.
pub async fn obtain(supplier: &Arc<Supplier>) -> Result<Tokens, String> {
    let saved = supplier.on_disk(|it| files::load::<Tokens>(&it.record(RECORD))).await;
    let mut tokens = saved.ok().filter(|_| !supplier.is_awaited).unwrap_or_default();
    let held = tokens.len();
    for identity in named(&supplier.blocks) {
        if !tokens.contains_key(&identity.name) {
            tokens.insert(identity.name.clone(), sign(supplier, identity).await);
        }
    }
    if supplier.is_awaited || tokens.len() > held {
        write(supplier, &tokens).await?;
    }
    Ok(tokens)
}

/// Renews each named token at half its life, and rewrites the default one when the servers do.
pub async fn keep(supplier: &Arc<Supplier>, mut tokens: Tokens) {
    let mut wishes = supplier.wishes.clone();
    loop {
        let due =
            named(&supplier.blocks).filter_map(|it| Some((tokens.get(&it.name)?.renew_at?, it)));
        let next = due.min_by_key(|(at, _)| *at);
        let renewed = tokio::select! {
            () = crate::sleep_until(next.map(|(at, _)| at)) => next.map(|(_, identity)| identity),
            () = wishes.changed(), if supplier.blocks.identity.file => None,
        };
        if let Some(identity) = renewed {
            tokens.insert(identity.name.clone(), sign(supplier, identity).await);
        }
        // The token in the task's file would run out before the next renewal.
        let mut has_complained = false;
        while let Err(reason) = write(supplier, &tokens).await {
            if !std::mem::replace(&mut has_complained, true) {
                supplier.tell(TaskNote::News(event::identity(&reason))).await;
            }
            tokio::time::sleep(REWRITE_PAUSE).await;
        }
        let react = match renewed {
            Some(it) => reaction(it.change_mode, &it.change_signal, &ChangeScript::default()),
            None => Ok(None),
        };
        match react {
            Ok(None) => {}
            Ok(Some(how)) => supplier.tell(TaskNote::Changed("Identity renewed", how)).await,
            Err(reason) => supplier.tell(TaskNote::News(event::identity(&reason))).await,
        }
    }
}

pub fn variables(
    site: &Site,
    assignment: &Assignment,
    task: &Task,
    blocks: &TaskBlocks,
) -> Result<BTreeMap<String, String>, String> {
    let mut variables = BTreeMap::new();
    if blocks.identity.env {
        variables.insert("NOMAD_TOKEN".to_owned(), default_token(assignment, task)?.to_owned());
    }
    for name in named(blocks).filter(|identity| identity.env).map(|identity| &identity.name) {
        let saved =
            files::load::<Tokens>(&site.store.task_record(assignment.id, &task.name, RECORD));
        let token = saved.ok().and_then(|mut tokens| tokens.remove(name));
        let token = token.ok_or_else(|| format!("the token of the identity {name:?} is lost"))?;
        variables.insert(format!("NOMAD_TOKEN_{}", name.replace('-', "_")), token.jwt);
    }
    Ok(variables)
}

fn named(blocks: &TaskBlocks) -> impl Iterator<Item = &Identity> {
    blocks.identities.iter().filter(|identity| identity.is_shown())
}

fn default_token<'a>(assignment: &'a Assignment, task: &Task) -> Result<&'a str, String> {
    let token = assignment.signed_identities.get(&task.name);
    Ok(token.ok_or("the servers sent no identity for the task")?)
}

/// Tries until it succeeds, and says in an event why it is still trying.
async fn sign(supplier: &Supplier, identity: &Identity) -> Token {
    let (Supplier { site, task, .. }, name) = (supplier, &identity.name);
    let alloc_id = supplier.wishes.assignment().id;
    let wanted = IdentityRequest {
        alloc_id,
        workload: task.name.clone(),
        identity_name: name.clone(),
        kind: IdentityRequest::TASK,
        ..IdentityRequest::default()
    };
    let args = SignIdentities { identities: vec![wanted] };
    let (mut retries, mut has_complained) = (Retries::default(), false);
    loop {
        let error = match site.servers.call_for_task(&site.options(), &args, CALL_TIMEOUT).await {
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
        if !std::mem::replace(&mut has_complained, true) {
            let reason = format!("Waiting for a server to sign the identity {name:?}: {error}");
            supplier.tell(TaskNote::News(event::identity(&reason))).await;
        }
        retries.pause("have an identity signed", &error).await;
    }
}

async fn write(supplier: &Arc<Supplier>, tokens: &Tokens) -> Result<(), String> {
    let tokens = tokens.clone();
    let write = move |supplier: &Supplier| {
        let Supplier { blocks, task, .. } = supplier;
        let show = |identity: &Identity, usual: String, jwt: &str| {
            let path = if identity.filepath.is_empty() { &usual } else { &identity.filepath };
            supplier.write(path, jwt.as_bytes(), supplier.ownership(0o600))
        };
        if blocks.identity.file {
            let assignment = supplier.wishes.assignment();
            show(
                &blocks.identity,
                "secrets/nomad_token".into(),
                default_token(&assignment, task).map_err(io::Error::other)?,
            )?;
        }
        for identity in named(blocks).filter(|identity| identity.file) {
            let usual = format!("secrets/nomad_{}.jwt", identity.name);
            tokens.get(&identity.name).map_or(Ok(()), |token| show(identity, usual, &token.jwt))?;
        }
        if tokens.is_empty() {
            return Ok(());
        }
        let saved = files::save(&supplier.record(RECORD), &tokens);
        saved.map_err(|error| files::context("cannot save the task's identities", error))
    };
    supplier.store(write).await
}
