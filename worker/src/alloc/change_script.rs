//! A template's `change_script`.

use std::sync::Arc;

use drover_model::ChangeScript;

use super::launch;
use crate::assignment::Assignment;
use crate::context::NodeContext;
use crate::event;
use crate::mailbox::{Mailbox, Message, TaskMessage};
use crate::process::ExecProcess;
use crate::runtime::blocking;

pub async fn run(
    ctx: Arc<NodeContext>,
    assignment: Arc<Assignment>,
    task: String,
    script: ChangeScript,
    mailbox: Mailbox,
) {
    let ChangeScript { command, args, timeout, fail_on_error, .. } = script;
    let timeout = timeout.unwrap_or_default();
    let (name, line) = (task.clone(), [vec![command.clone()], args].concat());
    let ran = async {
        let launch = blocking(move || launch::exec(&ctx, &assignment, &name, &line, false)).await?;
        let mut process = ExecProcess::silent(&launch).map_err(|error| format!("{error:#}"))?;
        match tokio::time::timeout(timeout.to_std(), process.ended()).await {
            Ok(Ok(exit)) if exit.code == 0 => Ok(()),
            Ok(Ok(exit)) => Err(format!("it exited with code {}", exit.code)),
            Ok(Err(error)) => Err(error.to_string()),
            Err(_) => Err(format!("it took longer than {timeout}")),
        }
    };
    let message = match ran.await.map_err(|reason| format!("The script {command} failed: {reason}"))
    {
        Ok(()) => TaskMessage::Event(event::template(&format!("Ran the script {command}"))),
        Err(failure) if fail_on_error => TaskMessage::Abort(event::aborted(&failure)),
        Err(failure) => TaskMessage::Event(event::template(&failure)),
    };
    mailbox.send(Message::Task(task, message)).await;
}
