//! Task events, with the types and texts that Nomad's users and tools know.

use drover_fetch::image::Progress;
use drover_model::{AllocId, Span, TaskEvent};
use nix::sys::signal::Signal;
use serde_json::Value;

use crate::process::Exit;

/// Longer text is cut, since a job's own settings can end up in it.
const MAX_TEXT: usize = 1024;

fn event(kind: &str, display: &str) -> TaskEvent {
    TaskEvent { kind: kind.to_owned(), display_message: cut(display), ..TaskEvent::default() }
}

fn cut(text: &str) -> String {
    text[..text.floor_char_boundary(MAX_TEXT)].to_owned()
}

/// Nomad gives each fact twice: as a field of its own, and as text among the details.
fn with(
    mut event: TaskEvent,
    field: &str,
    value: impl Into<Value>,
    key: &str,
    text: &str,
) -> TaskEvent {
    event.extra.insert(field.to_owned(), value.into());
    event.details.insert(key.to_owned(), cut(text));
    event
}

fn reasoned(kind: &str, field: &str, key: &str, reason: &str) -> TaskEvent {
    with(event(kind, reason), field, cut(reason), key, reason)
}

fn message(kind: &str, text: &str) -> TaskEvent {
    let details = [("message".to_owned(), cut(text))].into();
    TaskEvent { message: cut(text), details, ..event(kind, text) }
}

fn failing(mut event: TaskEvent) -> TaskEvent {
    event.details.insert("fails_task".to_owned(), "true".to_owned());
    TaskEvent { fails_task: true, ..event }
}

pub fn received() -> TaskEvent {
    event("Received", "Task received by client")
}

pub fn waiting_for(id: AllocId) -> TaskEvent {
    message("Task Setup", &format!("Waiting for allocation {id:.8} to stop"))
}

pub fn waiting_for_turn(awaited: &str) -> TaskEvent {
    message("Task Setup", &format!("Waiting for {awaited}"))
}

pub fn migrating(id: AllocId) -> TaskEvent {
    message("Task Setup", &format!("Migrating the disk of allocation {id:.8}"))
}

pub fn migration_retry(id: AllocId, reason: &str) -> TaskEvent {
    message("Task Setup", &format!("Still trying for the disk of allocation {id:.8}: {reason}"))
}

pub fn waiting_for_disk_space(reason: &str) -> TaskEvent {
    message("Task Setup", &format!("Waiting for disk space: {reason}"))
}

pub fn not_migrated(id: AllocId, reason: &str) -> TaskEvent {
    message("Task Setup", &format!("Starting without the disk of allocation {id:.8}: {reason}"))
}

pub fn unlimited(reason: &str) -> TaskEvent {
    message("Task Setup", &format!("Starting without CPU and memory limits: {reason}"))
}

pub fn template(text: &str) -> TaskEvent {
    message("Template", text)
}

pub fn identity(text: &str) -> TaskEvent {
    message("Identity", text)
}

pub fn vault(text: &str) -> TaskEvent {
    message("Vault", text)
}

pub fn secret(text: &str) -> TaskEvent {
    message("Secret", text)
}

pub fn unregistered(reason: &str) -> TaskEvent {
    message("Service", &format!("Cannot register services: {reason}"))
}

pub fn aborted(reason: &str) -> TaskEvent {
    failing(reasoned("Killing", "KillReason", "kill_reason", reason))
}

pub fn disconnected(limit: Span) -> TaskEvent {
    aborted(&format!("No server was in reach for stop_on_client_after of {limit}"))
}

pub fn waiting_for_server() -> TaskEvent {
    message("Task Setup", "Waiting for a server to confirm the allocation")
}

pub fn building_directory() -> TaskEvent {
    message("Task Setup", "Building Task Directory")
}

pub fn downloading_artifacts() -> TaskEvent {
    event("Downloading Artifacts", "Client is downloading artifacts")
}

/// Without `progress`, the pull has just begun.
pub fn pulling(image: &str, progress: Option<Progress>) -> TaskEvent {
    let text = progress.map_or("Downloading image".to_owned(), |it| {
        let Progress { layers, total_layers, .. } = it;
        let [mb, total_mb] = [it.bytes, it.total_bytes].map(|bytes| bytes >> 20);
        format!("Pulled {layers}/{total_layers} layers ({mb}/{total_mb} MiB)")
    });
    with(event("Driver", &text), "DriverMessage", text.as_str(), "image", image)
}

pub fn failed_download(reason: &str) -> TaskEvent {
    reasoned("Failed Artifact Download", "DownloadError", "download_error", reason)
}

pub fn setup_failure(reason: &str) -> TaskEvent {
    failing(reasoned("Setup Failure", "SetupError", "setup_error", reason))
}

pub fn failed_validation(reason: &str) -> TaskEvent {
    reasoned("Failed Validation", "ValidationError", "validation_error", reason)
}

pub fn driver_failure(reason: &str) -> TaskEvent {
    reasoned("Driver Failure", "DriverError", "driver_error", reason)
}

pub fn started() -> TaskEvent {
    event("Started", "Task started by client")
}

pub fn terminated(Exit { code, signal, out_of_memory, .. }: Exit) -> TaskEvent {
    let by = if signal == 0 { String::new() } else { format!(", Signal: {signal}") };
    let why = if out_of_memory { ", Exit Message: \"OOM Killed\"" } else { "" };
    let details = [
        ("exit_code", code.to_string()),
        ("signal", signal.to_string()),
        ("oom_killed", out_of_memory.to_string()),
    ];
    TaskEvent {
        exit_code: code.into(),
        signal: signal.into(),
        details: details.map(|(key, value)| (key.to_owned(), value)).into(),
        ..event("Terminated", &format!("Exit Code: {code}{by}{why}"))
    }
}

pub fn lost() -> TaskEvent {
    message("Failed Restoring Task", "The task ended with its supervisor, and left no exit code")
}

pub fn interrupted() -> TaskEvent {
    message("Failed Restoring Task", "The task was ended by a shutdown of the machine")
}

pub fn restarting(reason: &str, delay: Span) -> TaskEvent {
    let event = event("Restarting", &format!("Task restarting in {delay}"));
    let event = with(event, "RestartReason", reason, "restart_reason", reason);
    with(event, "StartDelay", delay.0, "start_delay", &delay.0.to_string())
}

pub fn not_restarting(reason: &str) -> TaskEvent {
    failing(reasoned("Not Restarting", "RestartReason", "restart_reason", reason))
}

pub fn restart_signaled(reason: &str) -> TaskEvent {
    reasoned("Restart Signaled", "RestartReason", "restart_reason", reason)
}

pub fn signaling(signal: Signal) -> TaskEvent {
    let event = event("Signaling", &format!("Task being sent signal {signal}"));
    with(event, "TaskSignal", signal.as_str(), "signal", signal.as_str())
}

pub fn shutdown_delay(delay: Span) -> TaskEvent {
    let text = format!("Waiting for shutdown_delay of {delay} before killing the task.");
    event("Waiting for shutdown delay", &text)
}

pub fn killing(timeout: Span) -> TaskEvent {
    let event =
        event("Killing", &format!("Sent interrupt. Waiting {timeout} before force killing"));
    with(event, "KillTimeout", timeout.0, "kill_timeout", &timeout.to_string())
}

pub fn killed() -> TaskEvent {
    event("Killed", "Task successfully killed")
}

pub fn sibling_failed(name: &str) -> TaskEvent {
    let event = event("Sibling Task Failed", &format!("Task's sibling {name:?} failed"));
    with(event, "FailedSibling", name, "failed_sibling", name)
}

pub fn leader_dead() -> TaskEvent {
    event("Leader Task Dead", "Leader Task in Group dead")
}

pub fn main_tasks_dead() -> TaskEvent {
    event("Main Tasks Dead", "Main tasks in the group died")
}

pub fn unhealthy(reason: &str) -> TaskEvent {
    message("Alloc Unhealthy", reason)
}

pub fn reconnected() -> TaskEvent {
    event("Reconnected", "Client reconnected")
}
