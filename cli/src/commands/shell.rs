//! `drover completion` and `manual`, which are made from the commands' own help.

use anyhow::Result;
use clap::{Arg, Args, Command};
use clap_complete::Shell;
use clap_mangen::Man;

use crate::api::Target;
use crate::{VERSION, terminal};

#[derive(clap::Args)]
#[command(after_help = "For bash, add to ~/.bashrc: source <(drover completion bash)")]
pub struct Completion {
    /// The shell
    shell: Shell,
}

impl Completion {
    pub fn run(self, mut root: Command) -> Result<()> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut root, "drover", &mut script);
        terminal::raw(&script)
    }
}

/// One page, with a part for each command.
pub fn manual(root: Command) -> Result<()> {
    let (mut page, man) = (Vec::new(), Man::new(root.clone()).source(VERSION));
    man.render_title(&mut page)?;
    man.render_name_section(&mut page)?;
    man.render_synopsis_section(&mut page)?;
    man.render_extra_section(&mut page)?;
    man.render_options_section(&mut page)?;
    let name_variable = |flag: Arg| match flag.get_env().zip(flag.get_help()) {
        Some((name, help)) => flag.clone().help(format!("{help} [env: {}]", name.display())),
        None => flag,
    };
    let connection = Target::augment_args(Command::new("drover").disable_help_flag(true));
    Man::new(connection.mut_args(name_variable)).render_options_section(&mut page)?;
    let mut page = String::from_utf8(page)?.replace(".SH EXTRA", ".SH DESCRIPTION");
    page += ".SH COMMANDS\n";
    describe_all(&root, "drover", &mut page)?;
    terminal::raw(page.as_bytes())
}

fn describe_all(group: &Command, path: &str, page: &mut String) -> Result<()> {
    for command in group.get_subcommands().filter(|command| !command.is_hide_set()) {
        let path = format!("{path} {}", command.get_name());
        if command.has_subcommands() {
            describe_all(command, &path, page)?;
            continue;
        }
        // The connection's flags are described once, above.
        let own_flags = |flag: Arg| if flag.is_global_set() { flag.hide(true) } else { flag };
        let man =
            Man::new(command.clone().bin_name(&path).disable_help_flag(true).mut_args(own_flags));
        let mut part = Vec::new();
        man.render_description_section(&mut part)?;
        man.render_synopsis_section(&mut part)?;
        man.render_options_section(&mut part)?;
        *page += &format!(".SS \"{path}\"\n");
        for line in String::from_utf8(part)?.lines().filter(|line| !line.contains(".ds Aq")) {
            *page += if line.starts_with(".SH") { ".PP" } else { line };
            page.push('\n');
        }
    }
    Ok(())
}
