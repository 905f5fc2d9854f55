//! `drover alloc`

use std::cmp::Reverse;
use std::io::{self, IsTerminal};

use anyhow::{Context, Result, bail};
use base64::prelude::{BASE64_STANDARD, Engine};
use drover_model::Timestamp;
use drover_rpc::methods::alloc::{AllocStub, AllocView};
use serde::Deserialize;

use super::lookup;
use crate::api::Api;
use crate::table::{Table, ago, short};
use crate::terminal::{self, escape};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Print what a task has written
    Logs(Logs),
}

#[derive(clap::Args)]
pub struct Logs {
    /// An allocation's ID, or the start of it
    alloc: String,
    /// The task, if the allocation has several
    task: Option<String>,
    /// Go on printing as the task writes
    #[arg(short, long)]
    follow: bool,
    /// Print the standard error, not the standard output
    #[arg(long)]
    stderr: bool,
}

impl Command {
    pub fn run(self, api: Api) -> Result<()> {
        let Self::Logs(logs) = self;
        logs.run(api)
    }
}

/// A piece of a log. One without data keeps the stream alive.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Frame {
    /// In base64.
    data: String,
}

impl Logs {
    fn run(self, api: Api) -> Result<()> {
        let alloc = lookup::alloc(&api, &self.alloc)?;
        let api = api.in_namespace(&alloc.namespace);
        let id = alloc.id.to_string();
        let view: AllocView = api.at(&["allocation", &id]).get()?;
        let tasks = view.job.group(&alloc.task_group).into_iter().flat_map(|group| &group.tasks);
        let tasks: Vec<_> = tasks.map(|task| task.name.as_str()).collect();
        let frames = api
            .at(&["client", "fs", "logs", &id])
            .with("task", choose_task(&tasks, self.task.as_deref())?)
            .with("type", if self.stderr { "stderr" } else { "stdout" })
            .with("origin", "start")
            .with("offset", 0)
            .switch("follow", self.follow)
            .stream(None)
            .with_context(|| format!("cannot read the logs on node {:?}", alloc.node_name))?;

        // A file or a pipe gets the task's bytes exactly.
        let mut screen = io::stdout().is_terminal().then(Screen::default);
        for frame in frames {
            let data = BASE64_STANDARD.decode(frame?.decode::<Frame>()?.data)?;
            match &mut screen {
                Some(screen) => terminal::raw(screen.render(&data).as_bytes())?,
                None => terminal::raw(&data)?,
            }
        }
        Ok(())
    }
}

fn choose_task<'a>(tasks: &[&'a str], named: Option<&'a str>) -> Result<&'a str> {
    match (named, tasks) {
        (Some(task), _) if tasks.contains(&task) => Ok(task),
        (Some(task), _) => bail!("the allocation has no task {task:?}; name one of {tasks:?}"),
        (None, [task]) => Ok(task),
        (None, _) => bail!("the allocation has several tasks; name one of {tasks:?} after its ID"),
    }
}

/// Makes a log safe for a terminal, though its frames may end within a character.
#[derive(Default)]
struct Screen {
    unfinished: Vec<u8>,
}

impl Screen {
    fn render(&mut self, data: &[u8]) -> String {
        let mut bytes = [&self.unfinished, data].concat();
        let held = match bytes.utf8_chunks().last().map(|chunk| chunk.invalid()) {
            Some([]) if bytes.ends_with(b"\r") => 1,
            tail => tail.map_or(0, <[u8]>::len),
        };
        self.unfinished = bytes.split_off(bytes.len() - held);
        escape(&String::from_utf8_lossy(&bytes).replace("\r\n", "\n"), &['\n', '\t'])
    }
}

/// The last part of a job's or a node's status.
pub(super) fn print_list(mut allocs: Vec<AllocStub>) -> Result<()> {
    if allocs.is_empty() {
        return terminal::paragraph("\nNo allocations");
    }
    allocs.sort_by_key(|alloc| (Reverse(alloc.create_index), alloc.name.clone()));
    let now = Timestamp::now();
    let mut table = Table::new([
        "ID", "Node ID", "Name", "Version", "Desired", "Status", "Created", "Modified",
    ]);
    for alloc in allocs {
        table.row([
            &short(alloc.id),
            &short(alloc.node_id),
            &alloc.name,
            &alloc.job_version,
            &alloc.desired_status,
            &alloc.client_status,
            &ago(alloc.create_time, now),
            &ago(alloc.modify_time, now),
        ]);
    }
    table.print_under("Allocations")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_log_reads_the_same_wherever_its_frames_end() {
        let log = "é€\x1b[2J\u{9b}\ra\tb\r\n".as_bytes();
        for size in 1..=log.len() {
            let mut screen = Screen::default();
            let shown: String = log.chunks(size).map(|frame| screen.render(frame)).collect();
            assert_eq!(shown, "é€\\u001b[2J\\u009b\\ra\tb\n", "frames of {size}");
        }
    }

    #[test]
    fn only_a_lone_task_may_go_unnamed() {
        assert_eq!(choose_task(&["a"], None).unwrap(), "a");
        assert_eq!(choose_task(&["a", "b"], Some("b")).unwrap(), "b");
        assert!(choose_task(&["a", "b"], None).is_err());
        assert!(choose_task(&["a"], Some("b")).is_err());
    }
}
