//! Go's flag syntax, which Nomad's users and their scripts write, turned into clap's.

use std::ffi::OsString;

use clap::builder::{BoolishValueParser, StyledStr};
use clap::error::{ContextKind, ContextValue};
use clap::{Arg, Command};

pub struct Line {
    pub args: Vec<OsString>,
    /// The last word of the command's name, such as `run`.
    pub verb: String,
    usage: StyledStr,
}

impl Line {
    /// Gives an error the usage line of the command's help. clap's own has each flag that was
    /// given, or set in the environment, as if it were required.
    pub fn with_usage(&self, mut misuse: clap::Error) -> clap::Error {
        if misuse.get(ContextKind::Usage).is_some() {
            misuse.insert(ContextKind::Usage, ContextValue::StyledStr(self.usage.clone()));
        }
        misuse
    }
}

/// Rewrites `-name` as `--name`, `-switch=true` as `--switch`, and `-switch=false` as nothing.
///
/// A flag's value stays as it is. So does all that follows `--`, or the first argument of a command
/// that ends in another command.
pub fn normalize(mut root: Command, args: impl IntoIterator<Item = OsString>) -> Line {
    root.build();
    let mut command = &mut root;
    let mut args = args.into_iter();
    let mut normal = Vec::from_iter(args.next());
    while let Some(arg) = args.next() {
        if arg == "--" {
            normal.push(arg);
            break;
        }
        let Some((name, value)) = arg.to_str().and_then(split_flag) else {
            if command.get_positionals().any(Arg::is_trailing_var_arg_set) {
                normal.extend(["--".into(), arg]);
                normal.extend(args.next().filter(|next| next != "--"));
                break;
            }
            if command.find_subcommand(&arg).is_some() {
                command = command.find_subcommand_mut(&arg).expect("just found");
            }
            normal.push(arg);
            continue;
        };
        let flag = command.get_arguments().find(|flag| {
            flag.get_long() == Some(name) || flag.get_short().is_some_and(|c| name.chars().eq([c]))
        });
        let mut spelt = OsString::from(match flag.and_then(|flag| flag.get_long()) {
            Some(long) => format!("--{long}"),
            None if name.chars().count() == 1 => format!("-{name}"),
            None => format!("--{name}"),
        });
        let takes_value = flag.is_some_and(|flag| flag.get_action().takes_values());
        let value = match value {
            None if takes_value && !flag.is_some_and(Arg::is_require_equals_set) => args.next(),
            Some("1" | "t" | "T" | "true" | "True" | "TRUE") if !takes_value => None,
            Some("0" | "f" | "F" | "false" | "False" | "FALSE")
                if flag.is_some() && !takes_value =>
            {
                normal.retain(|earlier| *earlier != spelt);
                continue;
            }
            value => value.map(OsString::from),
        };
        if let Some(value) = value {
            spelt.push("=");
            spelt.push(value);
        }
        normal.push(spelt);
    }
    normal.extend(args);
    Line { args: normal, verb: command.get_name().to_owned(), usage: command.render_usage() }
}

fn split_flag(arg: &str) -> Option<(&str, Option<&str>)> {
    let flag = arg.strip_prefix("--").or(arg.strip_prefix('-')).filter(|flag| !flag.is_empty())?;
    Some(flag.split_once('=').map_or((flag, None), |(name, value)| (name, Some(value))))
}

pub trait Toggle {
    /// For an `Option<bool>`: a switch whose absence is not the same as `=false`.
    fn toggle(self) -> Self;
}

impl Toggle for Arg {
    fn toggle(self) -> Self {
        let optional = self.num_args(0..=1).require_equals(true).default_missing_value("true");
        optional.value_parser(BoolishValueParser::new()).value_name("BOOL")
    }
}

/// Parses the value of a flag such as `-meta rack=r1`.
pub fn key_value(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) =
        text.split_once('=').filter(|(key, _)| !key.is_empty()).ok_or("write it as KEY=VALUE")?;
    Ok((key.to_owned(), value.to_owned()))
}

#[cfg(test)]
mod tests {
    use clap::{CommandFactory, Parser};

    use super::*;
    use crate::Cli;

    fn normalized(line: &str) -> Vec<OsString> {
        normalize(Cli::command(), format!("drover {line}").split(' ').map(OsString::from)).args
    }

    #[test]
    fn no_two_flags_of_a_command_clash() {
        Cli::command().debug_assert();
    }

    #[test]
    fn gos_spellings_become_claps() {
        for (given, expected) in [
            ("agent -dev -config a --config=b", "agent --dev --config=a --config=b"),
            ("agent -node -dev", "agent --node=-dev"),
            ("agent -node=false -meta a=b=c", "agent --node=false --meta=a=b=c"),
            ("job run -detach=true -", "job run --detach -"),
            ("job run -detach -detach=false f", "job run f"),
            ("job status -address=h:1 -json", "job status --address=h:1 --json"),
            ("job -region run status", "job --region=run status"),
            ("job stop -purge -- -purge=false", "job stop --purge -- -purge=false"),
            ("alloc logs -f -stderr=1 ab", "alloc logs --follow --stderr ab"),
            ("operator raft list-peers -stale", "operator raft list-peers --stale"),
            ("exec -i=false -t ab ls -la -- -t", "exec -i=false -t -- ab ls -la -- -t"),
            ("alloc exec -task web ab -- ls -l", "alloc exec --task=web -- ab ls -l"),
            ("job plan -diff f -diff=false", "job plan --diff f --diff=false"),
            ("job allocs -t {{.}} web", "job allocs -t={{.}} web"),
            ("-version", "--version"),
            ("-v", "-v"),
        ] {
            let args = normalized(given);
            assert_eq!(args[1..], expected.split(' ').collect::<Vec<_>>(), "{given}");
            assert_eq!(Cli::try_parse_from(args).err().map(|e| e.to_string()), None, "{given}");
        }
    }

    #[test]
    fn a_usage_line_has_only_what_is_required() {
        let line = "drover job run -detach -address a".split(' ').map(OsString::from);
        let line = normalize(Cli::command(), line);
        let error = line.with_usage(Cli::try_parse_from(&line.args).err().unwrap()).to_string();
        assert!(error.contains("Usage: drover job run [OPTIONS] <FILE>\n"), "{error}");
    }

    #[test]
    fn misuse_is_named() {
        for (given, expected) in [
            ("job run -detatch f", "--detach"),
            ("job run -detatch=false f", "--detach"),
            ("job run -detach=maybe f", "maybe"),
            ("agent -config", "a value is required"),
            ("agent -meta rack", "KEY=VALUE"),
            ("agent -log-level loud", "must be trace, debug"),
            ("operator raft recover", "--data-dir"),
        ] {
            let error = Cli::try_parse_from(normalized(given)).err().expect(given).to_string();
            assert!(error.contains(expected), "{given}: {error}");
        }
    }
}
