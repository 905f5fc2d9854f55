//! Rules for what a client writes into a task's directory: templates, artifacts and payloads.

use super::{Report, repeats, require};
use crate::{ChangeMode, Span, Task, TaskArtifact, TaskTemplate, TemplateWait};

const ESCAPES: &str = "destination escapes allocation directory";

/// Each kind of checksum, with the number of its hexadecimal digits.
const CHECKSUMS: [(&str, usize); 4] = [("md5", 32), ("sha1", 40), ("sha256", 64), ("sha512", 128)];

pub fn check(task: &Task, report: &mut Report) {
    report.numbered("Artifact", &task.artifacts, check_artifact);
    report.numbered("Template", &task.templates, check_template);
    let destinations = task.templates.iter().map(|template| &template.dest_path);
    for (_, number, first) in repeats(destinations) {
        report.problem(format_args!("Template {number} has same destination as {first}"));
    }
    if let Some(payload) = &task.dispatch_payload {
        // The file is placed under the task's `local` directory.
        let inside = !escapes(&payload.file, 2);
        require!(report, inside, "Dispatch Payload validation failed: {ESCAPES}");
    }
}

/// Whether `path` ever leaves a directory, when it starts `depth` levels inside it.
pub fn escapes(path: &str, depth: usize) -> bool {
    let end = path.split(['/', '\\']).try_fold(depth, |depth, part| match part {
        "" | "." => Some(depth),
        ".." => depth.checked_sub(1),
        _ => Some(depth + 1),
    });
    end.is_none()
}

fn check_template(template: &TaskTemplate, report: &mut Report) {
    require!(
        report,
        !template.source_path.is_empty() || !template.data.is_empty(),
        "Must specify a source path or have an embedded template"
    );
    let destination = &template.dest_path;
    require!(report, !destination.is_empty(), "Must specify a destination for the template");
    require!(report, !escapes(destination, 1), "{ESCAPES}");
    match template.change_mode.known() {
        Some(ChangeMode::Noop | ChangeMode::Restart) => {}
        Some(ChangeMode::Signal) => {
            require!(report, !template.is_env, "cannot use signals with env var templates");
        }
        Some(ChangeMode::Script) => require!(
            report,
            template.change_script.as_ref().is_some_and(|script| !script.command.is_empty()),
            "must specify change script configuration value when change mode is script"
        ),
        None => report.problem(
            "Invalid change mode. Must be one of the following: noop, signal, script, restart",
        ),
    }
    let splay = template.splay.unwrap_or_default();
    require!(report, splay >= Span::ZERO, "Must specify positive splay value");
    let perms = template.perms.as_deref().unwrap_or_default();
    require!(
        report,
        perms.is_empty() || u16::from_str_radix(perms, 8).is_ok_and(|bits| bits <= 0o7777),
        "Failed to parse {perms:?} as octal"
    );
    if let Some(TemplateWait { min, max: Some(max), .. }) = template.wait {
        let min = min.unwrap_or_default();
        require!(report, min <= max, "wait min {min} is greater than max {max}");
    }
}

fn check_artifact(artifact: &TaskArtifact, report: &mut Report) {
    require!(report, !artifact.source.is_empty(), "source must be specified");
    let mode = &*artifact.mode;
    require!(
        report,
        matches!(mode, "any" | "file" | "dir"),
        "invalid artifact mode {mode:?}; must be one of: any, file, dir"
    );
    require!(report, !escapes(artifact.destination.as_deref().unwrap_or_default(), 1), "{ESCAPES}");
    if let Some(checksum) = artifact.options.get("checksum") {
        check_checksum(checksum.trim(), report);
    }
}

fn check_checksum(checksum: &str, report: &mut Report) {
    // Only the client can resolve a variable or fetch a file of sums.
    if checksum.contains("${") || checksum.starts_with("file:") {
        return;
    }
    let Some((kind, sum)) = checksum.split_once(':') else {
        return report
            .problem(format_args!("checksum must be given as \"type:value\"; got {checksum:?}"));
    };
    match CHECKSUMS.iter().find(|(known, _)| *known == kind) {
        Some(&(_, digits)) => require!(
            report,
            sum.len() == digits && sum.bytes().all(|byte| byte.is_ascii_hexdigit()),
            "invalid {kind} checksum: {sum}"
        ),
        None => report.problem(format_args!("unsupported checksum type: {kind}")),
    }
}
