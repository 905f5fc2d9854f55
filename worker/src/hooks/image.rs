//! Pulls a task's image, and keeps it from collection until the allocation has finished.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use drover_fetch::Deadline;
use drover_fetch::image::{CredentialSources, Credentials, Progress, Pull, Reference};
use drover_model::{DriverKind, Span, Task};
use tokio::sync::watch;

use super::hook::{HookContext, Preparing, TaskHook};
use crate::assignment::Assignment;
use crate::context::NodeContext;
use crate::driver::{Runtime, Settings, container_id};
use crate::event;
use crate::mailbox::TaskMessage;
use crate::runtime::blocking;

/// A task keeps only its last ten events.
const PROGRESS_INTERVAL: Duration = Duration::from_secs(30);

pub struct ImageHook;

impl TaskHook for ImageHook {
    fn is_needed(&self, task: &Task) -> bool {
        task.driver_kind().is_some_and(DriverKind::runs_images)
    }

    fn prepare<'a>(&self, hook: &'a Arc<HookContext>) -> Preparing<'a> {
        Box::pin(async {
            if hook.is_starting {
                pull(hook).await?;
            }
            Ok(None)
        })
    }

    fn undo(&self, ctx: &NodeContext, assignment: &Assignment, task: &Task) -> io::Result<()> {
        let user = container_id(assignment.id, &task.name);
        ctx.drivers.runtime().map_or(Ok(()), |runtime| runtime.images.release(&user))
    }
}

struct Request {
    runtime: Arc<Runtime>,
    image: Reference,
    user: String,
    /// The job's own come before the node's.
    credentials: Option<Credentials>,
    /// If the node's credentials cannot be had, it pulls without.
    auth_soft_fail: bool,
    force: bool,
    timeout: Duration,
}

async fn pull(hook: &Arc<HookContext>) -> Result<(), String> {
    let request = hook.run_blocking(Request::of).await?;
    let (name, (sender, mut progress)) = (request.image.to_string(), watch::channel(None));
    let (deadline, _wanted) = Deadline::after(request.timeout);
    let pulled =
        blocking(move || request.run(&deadline, &|now| _ = sender.send_replace(Some(now))));
    let report = async {
        let mut is_first = true;
        while progress.changed().await.is_ok() {
            let now = progress.borrow_and_update().filter(|_| !std::mem::take(&mut is_first));
            hook.send(TaskMessage::Event(event::pulling(&name, now))).await;
            tokio::time::sleep(PROGRESS_INTERVAL).await;
        }
        std::future::pending().await
    };
    let pulled = tokio::select! {
        biased;
        never = report => never,
        pulled = pulled => pulled,
    };
    match pulled {
        Ok(()) => Ok(()),
        Err(error) => hook.fail_for_now(event::driver_failure(&error.to_string())).await,
    }
}

impl Request {
    /// Settings may use what templates have put in the environment, such as a password.
    fn of(hook: &HookContext) -> Result<Self, String> {
        let (HookContext { ctx, task, .. }, assignment) = (hook, hook.desired.assignment());
        let runtime = ctx.drivers.runtime().map_err(str::to_owned)?.clone();
        let env =
            ctx.environment(&assignment, Some(task), super::variables(ctx, &assignment, task)?);
        let settings = Settings::of(task, &env)?;
        let auth = settings.blocks("auth")?.pop().unwrap_or_default();
        auth.only("auth", &["username", "password", "email", "server_address"])?;
        let password = auth.text("password")?.unwrap_or_default();
        let timeout = settings.parsed::<Span>("image_pull_timeout", "a duration")?;
        Ok(Self {
            image: settings.required("image")?.parse::<Reference>().map_err(|it| it.to_string())?,
            user: container_id(assignment.id, &task.name),
            credentials: auth
                .text("username")?
                .map(|user| Credentials::Password { user, password }),
            auth_soft_fail: settings.flag("auth_soft_fail")?,
            force: settings.flag("force_pull")?,
            timeout: timeout.map_or(runtime.config.docker.image_pull_timeout, Span::to_std),
            runtime,
        })
    }

    fn run(
        &self,
        deadline: &Deadline,
        progress: &(dyn Fn(Progress) + Sync),
    ) -> Result<(), drover_fetch::Error> {
        let Self { runtime, image, user, force, .. } = self;
        let docker = &runtime.config.docker;
        let (config_file, helper) = (docker.auth_config.clone(), docker.auth_helper.clone());
        let sources = CredentialSources { config_file, helper };
        let credentials = || match &self.credentials {
            Some(own) => Ok(Some(own.clone())),
            None if self.auth_soft_fail => Ok(sources.find(image, deadline).unwrap_or_default()),
            None => sources.find(image, deadline),
        };
        let pull =
            Pull { image, user, credentials: &credentials, force: *force, deadline, progress };
        runtime.images.pull(&pull).map(drop)
    }
}
