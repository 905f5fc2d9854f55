//! Rules for `secret` blocks.

use super::{Report, repeats, require};
use crate::{Task, TaskSecret};

const MAX_NAME_BYTES: usize = 128;

pub fn check_task(task: &Task, report: &mut Report) {
    for (name, ..) in repeats(task.secrets.iter().map(|secret| &secret.name)) {
        report.problem(format_args!("Duplicate secret {name:?} found"));
    }
    for secret in &task.secrets {
        report.within(format_args!("Secret {}", secret.name), |report| check(secret, task, report));
    }
}

fn check(secret: &TaskSecret, task: &Task, report: &mut Report) {
    let TaskSecret { name, provider, path, config, env, .. } = secret;
    let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    require!(
        report,
        is_plain && (1..=MAX_NAME_BYTES).contains(&name.len()),
        "secret name must have 1 to {MAX_NAME_BYTES} letters, digits and underscores"
    );
    require!(report, !path.is_empty(), "secret path cannot be empty");
    match provider.as_str() {
        "" => report.problem("secret provider cannot be empty"),
        "nomad" | "vault" => {
            require!(report, env.is_empty(), "{provider} provider cannot use the env block");
        }
        _ => require!(
            report,
            config.is_empty(),
            "custom plugin provider {provider} cannot use the config block"
        ),
    }
    require!(
        report,
        provider != "vault" || task.vault.is_some(),
        "Secret {name:?} has provider \"vault\" but no vault block"
    );
}
