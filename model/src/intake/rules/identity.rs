//! Rules for `identity` and `vault` blocks.

use super::{Report, files, repeats, require};
use crate::ChangeMode::{Noop, Restart, Signal};
use crate::MaybeKeyword::{Known, Unset};
use crate::{DEFAULT_CLUSTER, DEFAULT_IDENTITY, Span, Task, TaskVault, WorkloadIdentity};

const MAX_NAME_BYTES: usize = 128;
/// Each is signed whenever one of the task's allocations starts.
const MAX_PER_TASK: usize = 64;

pub fn check_task(task: &Task, report: &mut Report) {
    if let Some(identity) = &task.default_identity {
        let name = &identity.name;
        require!(report, name == DEFAULT_IDENTITY, "Identity must be named \"default\"");
        require!(report, identity.ttl == Span::ZERO, "ttl for default identity not yet supported");
        check(identity, report);
    }
    require!(
        report,
        task.identities.len() <= MAX_PER_TASK,
        "at most {MAX_PER_TASK} identities are allowed"
    );
    for (name, ..) in repeats(task.identities.iter().map(|identity| &identity.name)) {
        report.problem(format_args!("Identity {name:?} is defined more than once"));
    }
    for identity in &task.identities {
        let name = &identity.name;
        let plain = |c: char| c.is_ascii_alphanumeric() || c == '-' || c == '_';
        report.within(format_args!("Identity {name}"), |report| {
            let valid = name.len() <= MAX_NAME_BYTES && name.chars().all(plain);
            require!(
                report,
                valid,
                "invalid name {name:?}: use up to 128 letters, digits, - and _"
            );
            check_named(identity, report);
        });
    }
    if let Some(vault) = &task.vault {
        report.within("Vault", |report| check_vault(vault, report));
    }
}

pub fn check_named(identity: &WorkloadIdentity, report: &mut Report) {
    check(identity, report);
    if identity.audience.is_empty() {
        report.warn("identities without an audience are insecure");
    }
    if identity.ttl == Span::ZERO {
        report.warn("identities without an expiration are insecure");
    }
}

fn check(identity: &WorkloadIdentity, report: &mut Report) {
    require!(report, !lists(&identity.audience, ""), "an empty string is an invalid audience");
    require!(report, identity.ttl >= Span::ZERO, "ttl must be >= 0");
    let (mode, signal) = (&identity.change_mode, &identity.change_signal);
    match mode {
        Known(Signal) => require!(
            report,
            !signal.is_empty(),
            "change_signal must be specified when using change_mode=\"signal\""
        ),
        Unset | Known(Noop | Restart) => require!(
            report,
            signal.is_empty(),
            "can only use change_signal={signal:?} with change_mode=\"signal\""
        ),
        _ => report.problem(format_args!("invalid change_mode: {mode}")),
    }
    let path = &identity.filepath;
    require!(
        report,
        path.is_empty() || identity.file,
        "file parameter must be true in order to specify filepath"
    );
    require!(report, !files::escapes(path, 1), "filepath escapes allocation directory");
}

fn check_vault(vault: &TaskVault, report: &mut Report) {
    let (mode, cluster) = (&vault.change_mode, &vault.cluster);
    require!(
        report,
        matches!(mode, Known(Noop | Restart | Signal)),
        "Unknown change mode {:?}",
        mode.to_string()
    );
    require!(
        report,
        cluster == DEFAULT_CLUSTER,
        "Vault {cluster:?} not enabled but used in the job"
    );
    require!(report, !lists(&vault.policies, "root"), "Can not specify \"root\" policy");
    require!(report, !lists(&vault.policies, ""), "a policy's name cannot be empty");
}

/// Vault takes a name whatever its case, and the space around it.
fn lists(items: &[String], name: &str) -> bool {
    items.iter().any(|item| item.trim().eq_ignore_ascii_case(name))
}
