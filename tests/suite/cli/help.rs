//! Walks the help of both CLIs, to find what the stock one has and Drover's lacks.

use std::collections::BTreeSet;
use std::process::Stdio;

use drover_tests::Program;

const ABSENT: &str = include_str!("absent.txt");

/// `-help` comes last, and ends any command before it does anything.
fn help(program: Program, words: &str) -> String {
    let mut command = program.command();
    let output = command.args(words.split_whitespace()).arg("-help").stdin(Stdio::null()).output();
    let output = output.unwrap();
    String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
}

fn subcommands(help: &str) -> BTreeSet<&str> {
    let mut is_listing = false;
    let name = |line: &&str| {
        let is_heading = line.starts_with(|c: char| !c.is_whitespace());
        is_listing = if is_heading { line.ends_with("ommands:") } else { is_listing };
        is_listing && !is_heading
    };
    help.lines().filter(name).filter_map(|line| line.split_whitespace().next()).collect()
}

/// With one dash. Those that a description mentions stand further in.
fn flags(help: &str, indent: usize) -> BTreeSet<String> {
    let lines = help.lines().filter(|line| line.len() - line.trim_start().len() <= indent);
    let words = lines.flat_map(|line| line.split_whitespace().take_while(|it| it.starts_with('-')));
    let names =
        words.filter_map(|it| it.trim_start_matches('-').split(['=', ',', ':', '[']).next());
    names.filter(|name| !name.is_empty()).map(|name| format!("-{name}")).collect()
}

/// Adds each missing command with an empty flag, and each missing flag with its command.
fn walk(path: &str, missing: &mut Vec<(String, String)>, walked: &mut usize) {
    let (stock, ours) = (help(Program::Nomad, path), help(Program::Drover, path));
    *walked += 1;
    if ours.contains("unrecognized subcommand") {
        return missing.push((path.to_owned(), String::new()));
    }
    let below = subcommands(&stock);
    // The help of a group only has examples, but `monitor` is a command too.
    if below.is_empty() || subcommands(&ours).is_empty() {
        for flag in flags(&stock, 2).difference(&flags(&ours, 6)) {
            // It may be one that is taken and not listed.
            let is_hidden = || {
                !help(Program::Drover, &format!("{path} {flag}=1")).contains("unexpected argument")
            };
            if flag != "-no-color" && (is_excused(path, flag) || !is_hidden()) {
                missing.push((path.to_owned(), flag.clone()));
            }
        }
    }
    for name in below {
        let path = format!("{path} {name}").trim_start().to_owned();
        match subcommands(&ours).is_empty() {
            true => missing.push((path, String::new())),
            false => walk(&path, missing, walked),
        }
    }
}

/// Each is a command and a flag, which is empty for the whole command.
fn excuses() -> impl Iterator<Item = (&'static str, &'static str)> {
    ABSENT.lines().filter(|line| !line.is_empty() && !line.starts_with('#')).flat_map(|line| {
        let (command, flags) = line.split_at(line.find(" -").unwrap_or(line.len()));
        flags.trim_start().split(' ').map(move |flag| (command, flag))
    })
}

fn covers(excuse: (&str, &str), command: &str, flag: &str) -> bool {
    let fits = |pattern: &str, text: &str| {
        pattern.strip_suffix('*').map_or(pattern == text, |start| text.starts_with(start))
    };
    fits(excuse.0, command) && fits(excuse.1, flag)
}

fn is_excused(command: &str, flag: &str) -> bool {
    excuses().any(|excuse| covers(excuse, command, flag))
}

#[test]
fn has_every_stock_command_and_flag_but_those_left_out_on_purpose() {
    let (mut missing, mut walked) = (Vec::new(), 0);
    walk("", &mut missing, &mut walked);
    assert!(walked > 150, "only {walked} commands were found");
    let is_used = |excuse| missing.iter().any(|(command, flag)| covers(excuse, command, flag));
    let needless = Vec::from_iter(excuses().filter(|excuse| !is_used(*excuse)));
    missing.retain(|(command, flag)| !is_excused(command, flag));
    assert!(
        missing.is_empty() && needless.is_empty(),
        "missing: {missing:?}\nneedless: {needless:?}"
    );
}
