//! A template's `change_script`.

use std::sync::Arc;

use crate::alloc::launch;
use crate::assignment::Assignment;
use crate::blocks::ChangeScript;
use crate::context::Site;
use crate::mailbox::{Note, Notes, TaskNote};
use crate::process::Guest;
use crate::{blocking, event};

pub async fn run(
    site: Arc<Site>,
    assignment: Arc<Assignment>,
    task: String,
    script: ChangeScript,
    notes: Notes,
) {
    let ChangeScript { command, args, timeout, fail_on_error } = script;
    let (name, line) = (task.clone(), [vec![command.clone()], args].concat());
    let ran = async {
        let launch = blocking(move || launch::of_guest(&site, &assignment, &name, &line)).await?;
        let mut guest = Guest::silent(&launch).map_err(|error| format!("{error:#}"))?;
        match tokio::time::timeout(timeout.to_std(), guest.ended()).await {
            Ok(Ok(exit)) if exit.code == 0 => Ok(()),
            Ok(Ok(exit)) => Err(format!("it exited with code {}", exit.code)),
            Ok(Err(error)) => Err(error.to_string()),
            Err(_) => Err(format!("it took longer than {timeout}")),
        }
    };
    let note = match ran.await.map_err(|reason| format!("The script {command} failed: {reason}")) {
        Ok(()) => TaskNote::News(event::template(&format!("Ran the script {command}"))),
        Err(failure) if fail_on_error => TaskNote::Abort(event::aborted(&failure)),
        Err(failure) => TaskNote::News(event::template(&failure)),
    };
    notes.send(Note::Task(task, note)).await;
}
