//! Rules for what a client writes into a task's directory: templates, artifacts and payloads.

use super::{Block, Report, repeats, require};
use crate::{Extra, Span};

const ESCAPES: &str = "destination escapes allocation directory";

/// Each kind of checksum, with the number of its hexadecimal digits.
const CHECKSUMS: [(&str, usize); 4] = [("md5", 32), ("sha1", 40), ("sha256", 64), ("sha512", 128)];

pub fn check(task: &Extra, report: &mut Report) {
    report.numbered("Artifact", task.blocks("Artifacts"), check_artifact);
    report.numbered("Template", task.blocks("Templates"), check_template);
    let destinations = task.blocks("Templates").map(|template| template.text("DestPath"));
    for (_, number, first) in repeats(destinations) {
        report.problem(format_args!("Template {number} has same destination as {first}"));
    }
    if let Some(payload) = task.block("DispatchPayload") {
        // The file is placed under the task's `local` directory.
        let inside = !escapes(payload.text("File"), 2);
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

fn check_template(template: &Extra, report: &mut Report) {
    require!(
        report,
        template.contains_key("SourcePath") || template.contains_key("EmbeddedTmpl"),
        "Must specify a source path or have an embedded template"
    );
    let destination = template.text("DestPath");
    require!(report, !destination.is_empty(), "Must specify a destination for the template");
    require!(report, !escapes(destination, 1), "{ESCAPES}");
    match template.text("ChangeMode") {
        "noop" | "restart" => {}
        "signal" => {
            require!(
                report,
                !template.flag("Envvars"),
                "cannot use signals with env var templates"
            );
        }
        "script" => require!(
            report,
            template.block("ChangeScript").is_some_and(|script| script.contains_key("Command")),
            "must specify change script configuration value when change mode is script"
        ),
        _ => report.problem(
            "Invalid change mode. Must be one of the following: noop, signal, script, restart",
        ),
    }
    require!(report, template.span("Splay") >= Span::ZERO, "Must specify positive splay value");
    let perms = template.text("Perms");
    require!(
        report,
        perms.is_empty() || u16::from_str_radix(perms, 8).is_ok_and(|bits| bits <= 0o7777),
        "Failed to parse {perms:?} as octal"
    );
    if let Some(wait) = template.block("Wait").filter(|wait| wait.contains_key("Max")) {
        let (min, max) = (wait.span("Min"), wait.span("Max"));
        require!(report, min <= max, "wait min {min} is greater than max {max}");
    }
}

fn check_artifact(artifact: &Extra, report: &mut Report) {
    require!(report, artifact.contains_key("GetterSource"), "source must be specified");
    let mode = artifact.text("GetterMode");
    require!(
        report,
        matches!(mode, "any" | "file" | "dir"),
        "invalid artifact mode {mode:?}; must be one of: any, file, dir"
    );
    require!(report, !escapes(artifact.text("RelativeDest"), 1), "{ESCAPES}");
    let options = artifact.block("GetterOptions");
    if let Some(checksum) = options.and_then(|options| options.get("checksum")?.as_str()) {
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
