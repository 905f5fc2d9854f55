//! Rules for `identity` and `vault` blocks.

use super::{Block, Report, files, repeats, require};
use crate::{DEFAULT_CLUSTER, DEFAULT_IDENTITY, Extra, Task};

const MAX_NAME_BYTES: usize = 128;
/// Each is signed whenever one of the task's allocations starts.
const MAX_PER_TASK: usize = 64;

pub fn check_task(task: &Task, report: &mut Report) {
    if let Some(identity) = task.extra.block("Identity") {
        let name = identity.text("Name");
        require!(report, name == DEFAULT_IDENTITY, "Identity must be named \"default\"");
        require!(report, identity.int("TTL") == 0, "ttl for default identity not yet supported");
        check(identity, report);
    }
    let named = || task.extra.blocks("Identities");
    require!(
        report,
        named().count() <= MAX_PER_TASK,
        "at most {MAX_PER_TASK} identities are allowed"
    );
    for (name, ..) in repeats(named().map(|identity| identity.text("Name"))) {
        report.problem(format_args!("Identity {name:?} is defined more than once"));
    }
    for identity in named() {
        let name = identity.text("Name");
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
    if let Some(vault) = task.extra.block("Vault") {
        report.within("Vault", |report| check_vault(vault, report));
    }
}

pub fn check_named(identity: &Extra, report: &mut Report) {
    check(identity, report);
    if !identity.contains_key("Audience") {
        report.warn("identities without an audience are insecure");
    }
    if identity.int("TTL") == 0 {
        report.warn("identities without an expiration are insecure");
    }
}

fn check(identity: &Extra, report: &mut Report) {
    require!(report, !lists(identity, "Audience", ""), "an empty string is an invalid audience");
    require!(report, identity.int("TTL") >= 0, "ttl must be >= 0");
    let (mode, signal) = (identity.text("ChangeMode"), identity.text("ChangeSignal"));
    match mode {
        "signal" => require!(
            report,
            !signal.is_empty(),
            "change_signal must be specified when using change_mode=\"signal\""
        ),
        "" | "noop" | "restart" => require!(
            report,
            signal.is_empty(),
            "can only use change_signal={signal:?} with change_mode=\"signal\""
        ),
        _ => report.problem(format_args!("invalid change_mode: {mode}")),
    }
    let path = identity.text("Filepath");
    require!(
        report,
        path.is_empty() || identity.flag("File"),
        "file parameter must be true in order to specify filepath"
    );
    require!(report, !files::escapes(path, 1), "filepath escapes allocation directory");
}

fn check_vault(vault: &Extra, report: &mut Report) {
    let (mode, cluster) = (vault.text("ChangeMode"), vault.text("Cluster"));
    require!(report, matches!(mode, "noop" | "restart" | "signal"), "Unknown change mode {mode:?}");
    require!(
        report,
        cluster == DEFAULT_CLUSTER,
        "Vault {cluster:?} not enabled but used in the job"
    );
    require!(report, !lists(vault, "Policies", "root"), "Can not specify \"root\" policy");
    require!(report, !lists(vault, "Policies", ""), "a policy's name cannot be empty");
}

/// Vault takes a name whatever its case, and the space around it.
fn lists(block: &Extra, field: &str, name: &str) -> bool {
    let items = block.get(field).and_then(|list| list.as_array()).into_iter().flatten();
    items.filter_map(|item| item.as_str()).any(|item| item.trim().eq_ignore_ascii_case(name))
}
