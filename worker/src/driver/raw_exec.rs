//! The `raw_exec` driver, which runs a command on the host without isolation.

use std::io;
use std::path::{Path, PathBuf};

use drover_config::ClientConfig;
use drover_model::Task;
use serde_json::Value;

use super::interface::{Prepared, StartError, TaskConfig, TaskDriver, TaskUsage};
use super::sampler::Sampler;
use crate::alloc_dir::AllocDir;
use crate::env::Environment;
use crate::event;
use crate::process::{Cgroup, LaunchSpec, parse_signal, process_group, saved_cgroup};

const MAX_OOM_SCORE: u16 = 1000;

pub struct RawExec {
    is_enabled: bool,
    cgroup: Option<Cgroup>,
    sampler: Sampler,
}

impl RawExec {
    pub fn new(config: &ClientConfig, cgroup: Option<Cgroup>) -> Self {
        Self { is_enabled: config.raw_exec_enabled, cgroup, sampler: Sampler::default() }
    }
}

impl TaskDriver for RawExec {
    fn fault(&self) -> Option<&str> {
        (!self.is_enabled).then_some("disabled")
    }

    fn prepare(&self, config: TaskConfig) -> Result<Prepared, StartError> {
        let (limits, alloc_id) = (config.limits(), config.assignment.id);
        let TaskConfig { task, network, env, dir, .. } = config;
        let mut launch = launch(task, env, &dir).map_err(|it| event::failed_validation(&it))?;
        // If it cannot be, starting it says why.
        let _ = dir.make_executable(&dir.task(&task.name).join(&launch.program));
        launch.network = network.map(|(namespace, _)| namespace.path());
        let mut warning = None;
        if let Some((parent, limits)) = self.cgroup.as_ref().zip(limits) {
            let cgroup = parent.child(&format!("{alloc_id}.{}.scope", task.name));
            match cgroup.create(&limits) {
                Ok(()) => launch.cgroup = Some(cgroup),
                Err(error) => {
                    cgroup.destroy();
                    warning = Some(event::unlimited(&error.to_string()));
                }
            }
        }
        Ok(Prepared { launch, warning })
    }

    fn exec(&self, config: TaskConfig, line: &[String], _: bool) -> Result<LaunchSpec, String> {
        let (program, args) = line.split_first().ok_or("command is not present")?;
        Ok(LaunchSpec {
            program: program.into(),
            args: args.to_vec(),
            cgroup: saved_cgroup(&config.run_dir),
            network: config.network.map(|(namespace, _)| namespace.path()),
            ..launch(config.task, config.env, &config.dir)?
        })
    }

    fn measure(&self, run_dir: &Path) -> io::Result<Option<TaskUsage>> {
        process_group(run_dir).map(|own| self.sampler.measure(|_, group| group == own)).transpose()
    }
}

/// An error says what is wrong with the task's settings.
fn launch(task: &Task, env: Environment, dir: &AllocDir) -> Result<LaunchSpec, String> {
    let task_dir = dir.task(&task.name);
    let (mut command, mut args, mut work_dir) = (String::new(), Vec::new(), task_dir.clone());
    let mut oom_score_adj = 0;
    for (key, value) in &task.config {
        let text = |value: &Value| match value {
            Value::String(text) => env.expand_setting(text),
            Value::Bool(flag) => Ok(flag.to_string()),
            // A job's numbers arrive as floats, and 3 should not become "3.0".
            Value::Number(number) => Ok(number.as_f64().unwrap_or_default().to_string()),
            _ => Err(format!("{key:?} must hold text")),
        };
        match (key.as_str(), value) {
            ("command", _) => command = text(value)?,
            ("args", Value::Array(items)) => {
                args = items.iter().map(text).collect::<Result<_, _>>()?
            }
            ("args", _) => return Err("\"args\" must be a list".to_owned()),
            ("work_dir", _) => work_dir = text(value)?.into(),
            ("oom_score_adj", _) => {
                let given = text(value)?.parse().ok().filter(|score| *score <= MAX_OOM_SCORE);
                oom_score_adj = given.ok_or("\"oom_score_adj\" must be from 0 to 1000")?;
            }
            _ => {
                return Err(format!("the setting {key:?} is not supported by the built-in worker"));
            }
        }
    }
    if command.is_empty() {
        return Err("Missing required argument: \"command\"".to_owned());
    }
    if !work_dir.is_absolute() {
        return Err("\"work_dir\" must be an absolute path".to_owned());
    }
    if !task.kill_signal.is_empty() {
        parse_signal(&task.kill_signal)?;
    }
    // The task's own files come before the PATH.
    let own = [task_dir.join("local").join(&command), task_dir.join(&command)];
    Ok(LaunchSpec {
        program: own.into_iter().find(|path| path.is_file()).unwrap_or(PathBuf::from(command)),
        args,
        env: env.variables,
        work_dir,
        user: Some(task.user.clone()).filter(|user| !user.is_empty()),
        oom_score_adj,
        task: task.name.clone(),
        alloc_dir: dir.path().to_owned(),
        logs: task.log_config,
        ..LaunchSpec::default()
    })
}

#[cfg(test)]
mod tests {
    use drover_model::{Node, from_json};
    use serde_json::json;

    use super::*;
    use crate::driver::interface::limits;

    #[test]
    fn settings_become_a_command_or_an_error() {
        for (config, expected) in [
            (
                json!({"command": "a", "args": ["b c", 3.0, 0.5, true]}),
                r#"a ["b c", "3", "0.5", "true"]"#,
            ),
            (json!({"args": []}), "Missing required argument"),
            (json!({"command": "a", "args": "b"}), r#""args" must be a list"#),
            (json!({"command": ["a"]}), r#""command" must hold text"#),
            (json!({"command": "a", "work_dir": "b"}), r#""work_dir" must be an absolute path"#),
            (json!({"command": "${X}"}), "Unknown variable"),
            (json!({"command": "a", "image": "b"}), r#"the setting "image" is not supported"#),
        ] {
            let task: Task = from_json(json!({"Name": "t", "Config": config})).unwrap();
            let env = Environment::new(Node::default().into(), "global".into(), []);
            let text = launch(&task, env, &AllocDir::at("/absent".into()))
                .map_or_else(|error| error, |it| format!("{} {:?}", it.program.display(), it.args));
            assert!(text.starts_with(expected), "{text}");
        }
    }

    #[test]
    fn the_memory_limit_leaves_out_secrets_whether_or_not_the_servers_added_them() {
        let task = from_json(json!({"Resources": {"MemoryMB": 256, "SecretsMB": 200}})).unwrap();
        for (mb, max_mb) in [(456, 0), (456, 712), (456, -1), (256, 0), (256, 512)] {
            let given = json!({"Memory": {"MemoryMB": mb, "MemoryMaxMB": max_mb}});
            let memory = limits(&task, &from_json(given).unwrap()).memory;
            assert_eq!((memory.mb, memory.max_mb), (256, max_mb));
        }
    }
}
