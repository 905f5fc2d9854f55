//! Logs a task in to Vault with its identity, and keeps its token alive.

use std::io;
use std::sync::Arc;

use drover_discovery::vault::Request;
use drover_model::{Span, Task, TaskVault, Timestamp, VAULT_IDENTITY};
use drover_rpc::Error;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::time::sleep;

use super::hook::{HookContext, Preparing, REWRITE_PAUSE, TaskHook, change_action};
use super::identity::sign;
use crate::alloc_dir::secret_mode;
use crate::assignment::Assignment;
use crate::connection::{Backoff, is_outage};
use crate::context::NodeContext;
use crate::env::Variables;
use crate::integrations::Vault;
use crate::mailbox::TaskMessage;
use crate::runtime::{AbortOnDrop, sleep_until};
use crate::{event, files};

const RECORD: &str = "vault";

/// The life of a token or of a secret.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Lease {
    first_seconds: i64,
    /// `None` if it never expires.
    pub renew_at: Option<Timestamp>,
}

impl Lease {
    /// `granted` is the part of a reply that has `lease_duration`.
    pub fn new(granted: &Value) -> Self {
        let seconds = granted["lease_duration"].as_u64().unwrap_or_default();
        let seconds = i64::from(u32::try_from(seconds).unwrap_or(u32::MAX));
        let half = Span(Span::secs(seconds).0 / 2);
        Self { first_seconds: seconds, renew_at: (seconds > 0).then(|| Timestamp::now() + half) }
    }

    /// `None` once it is so near its maximum that it has to be replaced.
    pub fn renewed(self, granted: &Value) -> Option<Self> {
        let next = Self::new(granted);
        (next.first_seconds * 3 > self.first_seconds)
            .then_some(Self { renew_at: next.renew_at, ..self })
    }
}

#[derive(Clone, Serialize, Deserialize)]
struct Login {
    token: String,
    lease: Lease,
}

struct Session {
    hook: Arc<HookContext>,
    block: TaskVault,
    vault: Vault,
}

pub struct VaultHook;

impl TaskHook for VaultHook {
    fn is_needed(&self, task: &Task) -> bool {
        task.vault.is_some()
    }

    fn prepare<'a>(&self, hook: &'a Arc<HookContext>) -> Preparing<'a> {
        Box::pin(async {
            let vault = hook.ctx.integrations.vault.clone().ok_or("this worker has no Vault")?;
            let block = hook.task.vault.as_deref().cloned().unwrap_or_default();
            let session = Session { hook: hook.clone(), block, vault };
            let saved = hook.run_blocking(|it| files::load::<Login>(&it.record(RECORD))).await;
            let login = if hook.is_starting {
                let login = match session.log_in().await {
                    Ok(login) => login,
                    Err(error) => hook.fail_for_now(event::vault(&refused(&error))).await,
                };
                session.write(&login).await?;
                login
            } else if let Ok(login) = saved {
                login
            } else {
                session.replace().await
            };
            session.share(&login);
            Ok(Some(AbortOnDrop::spawn(async move { session.keep(login).await })))
        })
    }

    fn variables(
        &self,
        ctx: &NodeContext,
        assignment: &Assignment,
        task: &Task,
    ) -> Result<Variables, String> {
        let Some(block) = task.vault.as_ref().filter(|it| it.env != Some(false)) else {
            return Ok(Variables::new());
        };
        let saved = files::load::<Login>(&ctx.store.task_record(assignment.id, &task.name, RECORD));
        let token = saved.map_err(|_| "the task's Vault token is lost")?.token;
        let all = [("VAULT_TOKEN", token), ("VAULT_NAMESPACE", block.namespace.clone())];
        let set = all.into_iter().filter(|(_, value)| !value.is_empty());
        Ok(set.map(|(name, value)| (name.to_owned(), value)).collect())
    }

    fn undo(&self, ctx: &NodeContext, assignment: &Assignment, task: &Task) -> io::Result<()> {
        files::remove(&ctx.store.task_record(assignment.id, &task.name, RECORD))
    }
}

fn refused(error: &Error) -> String {
    format!("Cannot log in to Vault: {error}")
}

impl Session {
    /// It waits out an outage, and fails only if Vault refuses.
    async fn log_in(&self) -> Result<Login, Error> {
        let identity = self.hook.task.identity(VAULT_IDENTITY).ok_or_else(|| {
            Error::invalid(format_args!("the task has no identity named {VAULT_IDENTITY}"))
        })?;
        let vault = self.vault.as_holder("", &self.block.namespace)?;
        let (mut backoff, mut has_reported) = (Backoff::default(), false);
        loop {
            let body =
                json!({"jwt": sign(&self.hook, identity).await.jwt, "role": self.block.role});
            let error = match vault.call(Request::post(&vault.login_path, body)).await {
                Ok(reply) => {
                    let token = reply["auth"]["client_token"].as_str();
                    let token = token.ok_or_else(|| Error::failed("its reply has no token"))?;
                    return Ok(Login {
                        token: token.to_owned(),
                        lease: Lease::new(&reply["auth"]),
                    });
                }
                Err(error) if is_outage(&error) => error,
                Err(error) => return Err(error),
            };
            if !std::mem::replace(&mut has_reported, true) {
                self.report(&format!("Waiting for Vault: {error}")).await;
            }
            backoff.pause("log in to Vault", &error).await;
        }
    }

    /// Whatever goes wrong here, the task runs on.
    async fn keep(&self, mut login: Login) {
        loop {
            sleep_until(login.lease.renew_at.filter(|_| !self.block.allow_token_expiration)).await;
            if let Some(lease) = self.renew(&login).await {
                login.lease = lease;
                // If this fails, the next agent only renews sooner.
                let saved = login.clone();
                let _ =
                    self.hook.run_blocking(move |it| files::save(&it.record(RECORD), &saved)).await;
            } else {
                login = self.replace().await;
                self.share(&login);
            }
        }
    }

    /// `None` if the token has to be replaced.
    async fn renew(&self, login: &Login) -> Option<Lease> {
        let vault = self.vault.as_holder(&login.token, &self.block.namespace).ok()?;
        let renewal = || Request::post("auth/token/renew-self", json!({}));
        let reply = outlasting_outages(&vault, renewal).await.ok()?;
        login.lease.renewed(&reply["auth"])
    }

    /// Gives a running task a new token, and applies its `change_mode`.
    async fn replace(&self) -> Login {
        let mut last_problem = None;
        let login = loop {
            let problem = match self.log_in().await {
                Ok(login) => match self.write(&login).await {
                    Ok(()) => break login,
                    Err(problem) => problem,
                },
                Err(error) => refused(&error),
            };
            if last_problem.replace(problem.clone()).as_ref() != Some(&problem) {
                self.report(&problem).await;
            }
            sleep(REWRITE_PAUSE).await;
        };
        match change_action(&self.block.change_mode, &self.block.change_signal, None) {
            Ok(None) => {}
            Ok(Some(how)) => {
                self.hook.send(TaskMessage::Changed("Vault: new Vault token acquired", how)).await;
            }
            Err(reason) => self.report(&reason).await,
        }
        login
    }

    async fn write(&self, login: &Login) -> Result<(), String> {
        let (login, has_file) = (login.clone(), !self.block.disable_file);
        let write = move |hook: &HookContext| {
            if has_file {
                hook.write(
                    "secrets/vault_token",
                    login.token.as_bytes(),
                    hook.ownership(secret_mode(&hook.task)),
                )?;
            }
            let saved = files::save(&hook.record(RECORD), &login);
            saved.map_err(|error| files::context("cannot save the task's Vault token", error))
        };
        self.hook.retry_writes(write).await
    }

    fn share(&self, login: &Login) {
        self.hook
            .vault
            .send_replace(self.vault.as_holder(&login.token, &self.block.namespace).ok());
    }

    async fn report(&self, text: &str) {
        self.hook.send(TaskMessage::Event(event::vault(text))).await;
    }
}

/// It fails only if Vault refuses.
pub async fn outlasting_outages(
    vault: &Vault,
    request: impl Fn() -> Request,
) -> Result<Value, Error> {
    let mut backoff = Backoff::default();
    loop {
        match vault.call(request()).await {
            Err(error) if is_outage(&error) => {
                backoff.pause("renew a lease in Vault", &error).await
            }
            outcome => return outcome,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lease_is_replaced_when_renewal_gains_little() {
        let granted = |seconds: u64| json!({"lease_duration": seconds});
        let lease = Lease::new(&granted(60)).renewed(&granted(30)).unwrap();
        assert!(lease.renew_at.unwrap() <= Timestamp::now() + Span::secs(15));
        assert!(lease.renewed(&granted(15)).is_none());
        assert!(Lease::new(&granted(0)).renew_at.is_none());
        assert!(Lease::new(&granted(u64::MAX)).renew_at.unwrap() > Timestamp::now());
    }
}
